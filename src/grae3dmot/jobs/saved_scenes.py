"""Each scene's tracks, kept until their file is complete, so that a killed run can go on."""

import pkgutil
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import is_stream, load_arrays, real_path, save_arrays
from grae3dmot.core.io.fingerprints import fingerprint
from grae3dmot.core.scene import Scene
from grae3dmot.jobs.shared_tracker import SharedTracker
from grae3dmot.jobs.track_files import SceneTracks
from grae3dmot.jobs.workers.interface import Task, Unusable, WorkerLost, Workers

_KIND, _VERSION = "tracked scene", 1
_OUR_CLASS = re.compile(r"grae3dmot(\.[a-z]\w*)+:[A-Z]\w*")


@contextmanager
def scene_folder(output: Path) -> Iterator[Path | None]:
    """A hidden folder, which stays only after an interrupt or the loss of workers."""
    if is_stream(output):
        yield None
        return
    output = real_path(output)
    home = output if output.is_dir() else output.parent
    folder = home / f".grae-scenes-{fingerprint(output.name)[:16]}"
    try:
        yield folder
    except (WorkerLost, Unusable):
        raise
    except Exception:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


def tracked_scenes(
    scenes: Iterable[Scene], tracker: SharedTracker, workers: Workers, folder: Path | None
) -> Iterator[tuple[Scene, SceneTracks]]:
    """In order. Those that `folder` holds are not tracked again, and the others are added to it."""

    def submitted() -> Iterator[tuple[Scene, Path | None, SceneTracks | Task[SceneTracks]]]:
        for index, scene in enumerate(scenes):
            file = folder and folder / fingerprint([tracker.fingerprint, scene])
            # Until a scene is done there is no bar of scenes, and there may be only this one.
            track = partial(tracker.track, show_frames=workers.is_here and not index)
            yield scene, file, (file and _load(file)) or workers.submit(track, scene)

    for scene, file, tracks in workers.ahead(submitted()):
        if isinstance(tracks, Task):
            try:
                tracks = tracks.result()
            except WorkerLost as error:
                raise WorkerLost(f"scene {scene.name!r}: {error}") from None
            if file:
                _save(file, tracks)
        yield scene, tracks


def _save(file: Path, tracks: SceneTracks) -> None:
    file.parent.mkdir(0o700, parents=True, exist_ok=True)  # the output may be private
    kind = type(tracks.boxes)
    header = vars(tracks) | {"boxes": f"{kind.__module__}:{kind.__name__}"}
    save_arrays(file, _KIND, _VERSION, vars(tracks.boxes), header)


def _load(file: Path) -> SceneTracks | None:
    try:
        columns, header = load_arrays(file, _KIND, _VERSION)
    except (OSError, GraeError):
        return None
    # Boxes may be of a subclass with more columns. The file can name nothing else.
    kind = _OUR_CLASS.fullmatch(header["boxes"]) and pkgutil.resolve_name(header["boxes"])
    if not (isinstance(kind, type) and issubclass(kind, Boxes)):
        return None
    return SceneTracks(kind(**columns), header["left_out"], header["was_trained_on"])
