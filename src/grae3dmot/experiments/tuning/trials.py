"""Tracking and scoring under given rules, just as `grae track` and `grae evaluate` would."""

import logging
import math
import tempfile
from collections.abc import Iterator
from contextlib import chdir, contextmanager
from dataclasses import dataclass, replace
from itertools import chain, islice, product
from pathlib import Path

import numpy as np

from grae3dmot import evaluation
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.benchmarks.table import RowsResampled, row_scores
from grae3dmot.evaluation.files import Tracked, read_tracked
from grae3dmot.evaluation.report import Comparable, labels_of
from grae3dmot.experiments.tuning.sequences import LabelledSequence
from grae3dmot.experiments.tuning.space import Rules
from grae3dmot.formats import load_format
from grae3dmot.formats.profiles import PROFILES
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.jobs.track_files import TrackerRecipe
from grae3dmot.jobs.workers.interface import Workers

Figures = dict[str, float]  # the first is the one to maximise


@dataclass
class Bench:
    """One tracker on some sequences. Workers are handed it whole, so it holds only plain data."""

    dataset: str
    source: Source
    model: str | Path
    sequences: list[LabelledSequence]

    def track(self, trials: list[Rules], workers: Workers) -> list[list[Boxes]]:
        """Return each trial's tracks, by sequence. All workers share each trial."""
        scenes = [sequence.detected for sequence in self.sequences]
        size = math.ceil(len(scenes) / workers.count)
        parts = [scenes[start : start + size] for start in range(0, len(scenes), size)]
        recipes = [TrackerRecipe(self.dataset, self.model, rules) for rules in trials]
        done = workers.map(_track, product(recipes, parts))
        return [list(chain(*islice(done, len(parts)))) for _ in trials]

    def check(self, tracks: list[Boxes]) -> None:
        """Refuse, or warn of, all that `grae evaluate` would. Trials then need not."""
        self._through_file(tracks, self.source)

    def figures(self, tracks: list[Boxes]) -> Figures:
        """Score one trial's tracks, given by sequence. The first figure is to be maximised."""
        read = self._as_scored(tracks)
        if self.dataset == "table":
            return row_scores(read.scenes, read.tracks)
        report = evaluation.score(self.dataset, read.scenes, read.tracks)
        if self.dataset != "kitti":
            return report.overall
        # KITTI's mean skips a class without tracks, and dropping the hard class is no gain.
        scored = [own["HOTA"] for kind, own in report.by_class.items() if self._has(kind)]
        return report.overall | {"HOTA": float(np.mean(scored or 0))}

    def resampled(self, tracks: list[Boxes]) -> Comparable:
        """Prepare one trial's tracks for a bootstrap over the sequences."""
        read = self._as_scored(tracks)
        if self.dataset == "table":
            return RowsResampled(read.scenes, read.tracks)
        return evaluation.resampled(self.dataset, read.scenes, read.tracks)

    def _as_scored(self, tracks: list[Boxes]) -> Tracked:
        """A trial's odd tracks get a low score, and are not taken for a wrong unit."""
        unchecked = self.source.settings.changed({"check_units": False})
        with _quiet():
            return self._through_file(tracks, replace(self.source, settings=unchecked))

    def _through_file(self, tracks: list[Boxes], source: Source) -> Tracked:
        """Written and read back, since the format decides which rows meet which labels."""
        detected = [sequence.detected for sequence in self.sequences]
        labelled = [sequence.labelled for sequence in self.sequences]
        path = Path("tracks" + PROFILES[self.dataset].suffixes[0])  # as messages will call it
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            results = zip(detected, tracks, strict=True)
            load_format(self.dataset).write_tracks(path, results, Provenance())
            return read_tracked(self.dataset, path, labelled, source)

    def _has(self, kind: str) -> bool:
        """Whether both the detections and the labels have this class."""
        index = self.sequences[0].detected.class_names.index(kind)
        return any(index in s.detected.detections.classes for s in self.sequences) and any(
            index in labels_of(s.labelled).classes for s in self.sequences
        )


def _track(task: tuple[TrackerRecipe, list[Scene]]) -> list[Boxes]:
    recipe, scenes = task
    with _quiet():
        return list(map(recipe.build().track_scene, scenes))


@contextmanager
def _quiet() -> Iterator[None]:
    """What there is to say about the files need not be said again in every trial."""
    before = logging.root.manager.disable
    logging.disable(logging.WARNING)
    try:
        yield
    finally:
        logging.disable(before)
