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
from grae3dmot.evaluation.benchmarks import benchmark_of
from grae3dmot.evaluation.files import Tracked, read_tracked
from grae3dmot.evaluation.report import Comparable, labels_of
from grae3dmot.experiments.tuning.sequences import LabelledSequence
from grae3dmot.experiments.tuning.space import Rules
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.jobs.trackers import TrackerRecipe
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
        read, benchmark = self._as_scored(tracks), benchmark_of(self.dataset)
        if quick := benchmark.quick(read.scenes, read.tracks):
            return quick.figures(np.ones((1, len(read.scenes)), np.int64))[0]
        report = evaluation.score(benchmark, read.scenes, read.tracks)
        return benchmark.search_figures(report, self._classes())

    def resampled(self, tracks: list[Boxes]) -> Comparable:
        """Prepare one trial's tracks for a bootstrap over the sequences."""
        read = self._as_scored(tracks)
        quick = benchmark_of(self.dataset).quick(read.scenes, read.tracks)
        return quick or evaluation.resampled(self.dataset, read.scenes, read.tracks)

    def _as_scored(self, tracks: list[Boxes]) -> Tracked:
        """A trial's odd tracks get a low score, and are not taken for a wrong unit."""
        unchecked = self.source.settings.changed({"check_units": False})
        with _quiet():
            return self._through_file(tracks, replace(self.source, settings=unchecked))

    def _through_file(self, tracks: list[Boxes], source: Source) -> Tracked:
        """Written and read back, since the format decides which rows meet which labels."""
        detected = [sequence.detected for sequence in self.sequences]
        labelled = [sequence.labelled for sequence in self.sequences]
        path = Path("tracks" + load_format(self.dataset).suffixes[0])  # as messages will call it
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            results = zip(detected, tracks, strict=True)
            load_format(self.dataset).write_tracks(path, results, Provenance())
            return read_tracked(self.dataset, path, labelled, source)

    def _classes(self) -> set[str]:
        """Those that both the detections and the labels have."""
        detected, labelled = (
            [s.detected for s in self.sequences],
            [s.labelled for s in self.sequences],
        )
        found = {s.class_names[k] for s in detected for k in np.unique(s.detections.classes)}
        return found & {s.class_names[k] for s in labelled for k in np.unique(labels_of(s).classes)}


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
