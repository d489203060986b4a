"""The link stage: a folder of links for each later stage, to files that dvc.yaml cannot name.

DVC has no dependency that is optional or a list, and does not look into linked subfolders.
"""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import to_json, write_text
from grae3dmot.experiments.data_settings import DataSettings, FurtherFiles
from grae3dmot.experiments.folders import EXTERNAL, INPUTS, OUTPUTS, project_folder, safe_name
from grae3dmot.experiments.params import Parameters
from grae3dmot.jobs.tracker_files import code_of, files_of
from grae3dmot.tracking.models import find_weights

_ABOUT = "Links to further files that this stage reads, for DVC to watch.\n"


def link(parameters: Parameters, name: str) -> None:
    """Make outputs/NAME/inputs anew, from the files that the parameters name."""
    # A queued experiment's copy of the project has only what git and DVC track.
    if not os.path.lexists(EXTERNAL) and (project_folder() / EXTERNAL).exists():
        EXTERNAL.symlink_to(project_folder() / EXTERNAL)
    train, track = parameters.train, parameters.track
    trackers = {f"{safe_name(tracker)}.yaml": file for tracker, file in track.files.items()}
    for baseline in track.baselines:
        trackers |= files_of(baseline)
    data = parameters.dataset(name)
    # The code of formats from outside the package. `track` watches the folder of `train` too.
    code = {k: v for files in data.all_files for k, v in code_of(files.format)[0].items()}
    groups = {
        "extract": dict(_data_files(data)) | code,
        "train": ({"init": find_weights(train.init)} if train.init else {}) | code,
        "track": {label: _found(file) for label, file in trackers.items()},
    }
    # Replacing a folder in the usual way would pass permissions on, through the links.
    shutil.rmtree(folder := OUTPUTS / name / INPUTS, ignore_errors=True)
    for stage, files in groups.items():
        write_text(folder / stage / "ABOUT", _ABOUT)  # DVC warns of an empty folder
        for label, file in files.items():
            _link(folder / stage / label, file)
    # `dvc repro --pull` runs a stage only if it fails to fetch an output, and never fetches links.
    names = {stage: list(files) for stage, files in groups.items()}
    write_text(folder.with_suffix(".json"), to_json({name: names}))


def _data_files(data: DataSettings) -> Iterator[tuple[str, Path]]:
    for files in data.all_files:
        prefix = f"also/{files.name}/" if isinstance(files, FurtherFiles) else ""
        for path in files.paths:
            is_named = not prefix and path != files.poses  # by dvc.yaml
            role = {files.root: "root", files.poses: "poses"}.get(path, f"detections/{path.name}")
            watched = is_named and (path == files.root or not path.is_symlink())
            for file in _unwatched(_found(path), watched):
                yield (Path(prefix, role) / file.relative_to(path)).as_posix(), file


def _unwatched(path: Path, watched: bool, above: tuple[Path, ...] = ()) -> Iterator[Path]:
    """The files in `path`; if DVC watches it, only those in linked subfolders."""
    if path.is_file() and not watched:
        yield path
    elif path.is_dir() and (real := path.resolve()) not in above:  # links may form a loop
        for entry in sorted(path.iterdir()):
            inner = watched and not (entry.is_symlink() and entry.is_dir())
            yield from _unwatched(entry, inner, (*above, real))


def _found(path: Path) -> Path:
    if path.exists():
        return path
    is_left_behind = (project_folder() / path).exists()
    hint = f"; a queued experiment sees only {EXTERNAL}/ and what git or DVC track"
    raise GraeError(f"{path}: not found{hint if is_left_behind else ''}")


def _link(place: Path, file: Path) -> None:
    """Within the project by a relative path, so that it can be moved."""
    place.parent.mkdir(parents=True, exist_ok=True)
    target = file.absolute()
    is_inside = target.is_relative_to(Path.cwd())
    place.symlink_to(os.path.relpath(target, place.parent.resolve()) if is_inside else target)
