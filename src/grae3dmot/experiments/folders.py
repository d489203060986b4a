"""Where the stages keep their files."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.outputs import FolderKind
from grae3dmot.core.scene import Scene
from grae3dmot.formats import load_format

EXTERNAL = Path("external")  # links to the user's data sets
OUTPUTS = Path("outputs")  # holds a folder for each data set, with these in it:
INPUTS, TRAIN_SCENES, EVAL_SCENES, CACHE = "inputs", "train_scenes", "eval_scenes", "cache"
MODEL, TRACKS, METRICS_FILE = "model", "tracks", "metrics.json"
REFINER_FILE, REVISER_FILE = "refiner.safetensors", "reviser.safetensors"
SOURCES_FILE = "sources.json"  # in TRAIN_SCENES: the names of its sources' folders, in order
WEIGHTS_FILE, TRAINING_FILE = "weights.safetensors", "training.json"  # in MODEL

# No option can point these folders elsewhere, and DVC deletes them whole before a rerun.
STAGE_FOLDER = FolderKind("a stage's output", lambda _: True, lambda _: True, nested=".*")


def project_folder() -> Path:
    """Find the real project, since a queued `dvc exp run` works in a temporary copy."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def scenes_in(folder: Path) -> Iterator[Scene]:
    """Load a folder's extracted scenes one at a time, in the order of their split."""
    if not (paths := sorted(folder.glob("*.safetensors"))):
        raise GraeError(f"{folder}: holds no scenes; run the extract stage first")
    return map(Scene.load, paths)


def safe_name(tracker: str) -> str:
    """Make a name for a file or a DVC stage: `module:Class` becomes `module-Class`."""
    return re.sub(r"\W", "-", tracker)


def tracks_path(folder: Path, dataset: str, tracker: str) -> Path:
    """Name a tracker's output in `folder`, with the ending of the format `dataset`."""
    return folder / f"{safe_name(tracker)}{load_format(dataset).suffixes[0]}"
