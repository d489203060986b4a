"""What a trial's score depends on, so that a changed input is never taken as done."""

import hashlib
import inspect
from pathlib import Path

import numpy as np

import grae3dmot
from grae3dmot.core.boxes import Boxes
from grae3dmot.pipeline.runs import digest, file_digest
from grae3dmot.pipeline.tuning.trials import Bench
from grae3dmot.tracking.models import find_weights, load_model
from grae3dmot.tracking.weights import Weights


def fingerprint(bench: Bench, default_tracks: list[Boxes]) -> str:
    """Of the boxes as they were read, the model and our code. Names and dates of files don't count.

    The default tracks stand in for whatever else an associator of the user's own reads.
    """
    loaded = load_model(bench.model)
    is_weights = isinstance(loaded, Weights)
    model = find_weights(bench.model) if is_weights else Path(inspect.getfile(type(loaded)))
    code = sorted(Path(grae3dmot.__file__).parent.rglob("*.py"))
    files = list(map(file_digest, (model, *code)))
    data = _plain([bench.sequences, default_tracks])
    return digest(
        [bench.dataset, type(loaded).__name__, bench.source.settings.model_dump(), files, data]
    )


def _plain(value: object) -> object:
    """Scenes and boxes as JSON can hold them, with a hash for each array."""
    if isinstance(value, np.ndarray):
        return hashlib.sha256(value.tobytes()).hexdigest()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(fields := getattr(value, "__dict__", value), dict):
        return {name: _plain(field) for name, field in fields.items()}
    return value
