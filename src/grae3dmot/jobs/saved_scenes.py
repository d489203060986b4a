"""Each scene's tracks, kept until their file is complete, so that a killed run can go on."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import partial
from pathlib import Path

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import is_stream, load_arrays, real_path, save_arrays
from grae3dmot.core.io.fingerprints import fingerprint
from grae3dmot.core.io.receipts import Receipt, finished, written_fingerprint
from grae3dmot.core.scene import Scene
from grae3dmot.jobs.shared_tracker import SharedTracker
from grae3dmot.jobs.track_files import SceneTracks
from grae3dmot.jobs.workers.interface import Task, Unusable, WorkerLost, Workers

_KIND, _VERSION = "tracked scene", 1


@contextmanager
def scene_folder(output: Path) -> Iterator[Path | None]:
    """Yield a hidden folder, which stays unless the run ends well or its files are refused."""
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
    except (GraeError, OSError):
        shutil.rmtree(folder, ignore_errors=True)
        raise
    shutil.rmtree(folder, ignore_errors=True)


def tracked_scenes(
    scenes: Iterable[Scene], tracker: SharedTracker, workers: Workers, folder: Path | None
) -> Iterator[tuple[Scene, SceneTracks]]:
    """Yield the tracks in order, from `folder` if it holds them, or else saved there first."""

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
    save_arrays(file, _KIND, _VERSION, vars(tracks.boxes), {})
    counts = {key: value for key, value in vars(tracks).items() if key != "boxes"}
    Receipt(made_from=file.name, written=written_fingerprint(file), counts=counts).save(file)


def _load(file: Path) -> SceneTracks | None:
    if not (receipt := finished(file, made_from=file.name)):
        return None
    columns, _ = load_arrays(file, _KIND, _VERSION)
    kind = Boxes if len(columns) == len(fields(Boxes)) else DetailedBoxes
    return SceneTracks(kind(**columns), **receipt.counts)
