"""Output thresholds by class, which are searched one class at a time after the other rules."""

import logging
from collections import Counter
from collections.abc import Callable

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.names import canonical_class
from grae3dmot.evaluation.compare import Difference
from grae3dmot.evaluation.report import labels_of
from grae3dmot.experiments.tuning.space import Rules, sweeps_threshold, with_tuned
from grae3dmot.experiments.tuning.trials import Bench
from grae3dmot.jobs.workers.interface import Workers
from grae3dmot.tracking.settings import TrackerSettings, laid_over

log = logging.getLogger(__name__)
_ENOUGH_OBJECTS = 50  # labelled ones of a class on the searched sequences; fewer would fit noise
_STEPS = (0.0, -0.1, 0.1, -0.2, 0.2, -0.3, 0.3)  # from the present threshold; the earlier wins ties


def with_class_thresholds(
    bench: Bench,
    rules: Rules,
    fixed: Rules,
    gain: Callable[[Rules, Rules], Difference],
    workers: Workers,
) -> Rules:
    """Add each class's best threshold on `bench`, if its held-out `gain` is beyond noise."""
    given = set(map(canonical_class, fixed.get("class_min_output_score", {})))
    names = [name for name in _frequent_classes(bench) if canonical_class(name) not in given]
    if not names or sweeps_threshold(bench.dataset):
        return rules
    # A threshold changes no track, so each one is tried by leaving rows out.
    (everything,) = bench.track([laid_over(rules, {"min_output_score": 0})], workers)
    for name in names:
        now = TrackerSettings(**rules).output_threshold(name)
        thresholds = [round(now + step, 6) for step in _STEPS if 0 <= now + step < 1]
        changes = [{"class_min_output_score": {name: least}} for least in thresholds]
        options = [with_tuned(rules, change, fixed) for change in changes]
        kept = (_output(bench, everything, option, rules["floor_score"]) for option in options)
        scores = [next(iter(figures.values())) for figures in workers.map(bench.figures, kept)]
        best = int(np.nan_to_num(scores, nan=-np.inf).argmax())
        if best and gain(rules, options[best]).low > 0:
            rules = options[best]
        log.info("threshold of %s: %g", name, TrackerSettings(**rules).output_threshold(name))
    return rules


def _frequent_classes(bench: Bench) -> list[str]:
    """The detected classes with enough labels, the commonest first; none if there is only one."""
    objects, detected = Counter[str](), set[str]()
    for sequence in bench.sequences:
        scene, labels = sequence.detected, labels_of(sequence.labelled)
        classes = labels.classes[np.unique(labels.ids, return_index=True)[1]]
        objects.update(canonical_class(sequence.labelled.class_names[k]) for k in classes)
        detected.update(scene.class_names[k] for k in np.unique(scene.detections.classes))
    counts = Counter({name: objects[canonical_class(name)] for name in sorted(detected)})
    return [name for name, n in counts.most_common() if n >= _ENOUGH_OBJECTS and len(detected) > 1]


def _output(bench: Bench, everything: list[Boxes], rules: Rules, floor: float) -> list[Boxes]:
    """The rows that `rules` would output. Those that lie on the earlier `floor` rise with it."""
    settings, kept = TrackerSettings(**rules), []
    for sequence, tracks in zip(bench.sequences, everything, strict=True):
        least = np.array(list(map(settings.output_threshold, sequence.detected.class_names)))
        scores = np.where(tracks.scores == floor, settings.floor_score, tracks.scores)
        kept.append(tracks[scores >= least[tracks.classes]])
    return kept
