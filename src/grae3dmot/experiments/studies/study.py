"""A study's file: its rows, and what they are set against."""

import itertools
from pathlib import Path
from typing import Any, Self

from pydantic import model_validator

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.settings import Settings
from grae3dmot.experiments.data_settings import DataParameters, FormatName
from grae3dmot.experiments.params import Baseline

STUDIES = Path("experiments/studies")
_SECTIONS = ("preset", "model", "train", "track")
_SYMBOLS = {"spatial_radius": "d_S", "max_track_age": "λ", "width": "C"}


class Study(Settings):
    """A file under experiments/studies names some trackers to compare."""

    title: str  # of its table
    # it runs on the first data set with this name and `format`, and is skipped if there is none
    data: str | None = None
    format: FormatName | None = None  # see `data`
    columns: list[str] = []  # metrics of the runs; empty for all overall ones
    settings: dict[str, Any] = {}  # changes for every trained row
    matrix: dict[str, list[Any]] = {}  # a row for each combination
    rows: dict[str, dict[str, Any]] = {}  # named rows, each with its changes
    weights: dict[str, str] = {}  # rows that track with shipped weights or a weights file
    baselines: list[Baseline] = []  # rows for `greedy`, `kalman` or a `package.module:Class`
    files: dict[str, Path] = {}  # rows that are anyone's tracks, in the data set's format
    reference: str | None = None  # a row; if unset, the model with no row's changes
    measure_cost: bool = False  # adds fps, parameters and gflops
    curve: bool = False  # plots the score against the frames of training, a line for each preset

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        labels = self.labels
        if not labels:
            raise ValueError("has no rows; give 'matrix' or 'rows'")
        if twice := sorted({label for label in labels if labels.count(label) > 1}):
            raise ValueError(f"each row needs a name of its own: {listing(twice)}")
        if self.reference not in (None, *labels):
            raise ValueError(f"the reference '{self.reference}' is none of {listing(labels, 20)}")
        for key in itertools.chain(self.settings, self.matrix, *self.rows.values()):
            if key.partition(".")[0] not in _SECTIONS:
                raise ValueError(f"'{key}': a row can change only {', '.join(_SECTIONS)}")
        return self

    @property
    def trained(self) -> list[tuple[str, dict[str, Any]]]:
        """These are the labels of the rows that train a model, each with its changes."""
        rows = list(self.rows.items())
        for values in itertools.product(*self.matrix.values()) if self.matrix else ():
            changes = dict(zip(self.matrix, values, strict=True))
            names = ((key.rpartition(".")[2], value) for key, value in changes.items())
            label = ", ".join(
                f"{_SYMBOLS.get(k, k)} = {'∞' if v == float('inf') else v}" for k, v in names
            )
            rows.append((label, changes))
        return rows

    @property
    def labels(self) -> list[str]:
        """These are all rows' names, in the order of the table."""
        return [*(label for label, _ in self.trained), *self.weights, *self.baselines, *self.files]

    def data_set(self, parameters: DataParameters) -> str | None:
        """Name the first configured data set that fits, or return None."""
        fitting = (
            name
            for name, data in parameters.data.items()
            if self.data in (None, name) and self.format in (None, data.format)
        )
        return next(fitting, None)


def find_studies(names: list[str]) -> dict[str, Path]:
    """Map titles to files. A folder stands for its studies, and no name for the top folder."""
    paths = sorted(STUDIES.rglob("*.yaml"))
    files = {path.relative_to(STUDIES).with_suffix("").as_posix(): path for path in paths}
    found: dict[str, Path] = {}
    for name in names or [""]:
        chosen = {k: path for k, path in files.items() if name in (k, k.rpartition("/")[0])}
        if not chosen:
            raise GraeError(f"{STUDIES}: has no study {name}; it has {listing(files, 20)}")
        found |= chosen
    return found
