"""AMOTA and its companions, which sweep a score threshold, equal to the nuScenes devkit's."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.metrics.clear import COUNTS, Matcher
from grae3dmot.evaluation.metrics.pool import Pool
from grae3dmot.evaluation.report import Report, labels_of

RECALLS = np.linspace(0.1, 1, 40).round(12)[::-1]
METRICS = (
    *("amota", "amotp", "recall", "motar", "gt", "mota", "motp", "mt", "ml", "faf"),
    *("tp", "fp", "fn", "ids", "frag", "tid", "lgd"),
)
_SUMMED = ("mt", "ml", "tp", "fp", "fn", "ids", "frag")
_WORST = {"motp": 2.0, "faf": 500.0}
_BOXES_AT_ONCE = 150_000
BOXES_IN_A_PART = 50_000  # enough for a worker to match many scenes in step


@dataclass(frozen=True)
class SweepRules:
    """What the definitions of the metrics leave open."""

    prepare: Callable[[Scene, Boxes], Boxes]  # labels and tracks alike, before they are matched
    frame_s: Callable[[Scene], float]  # what a frame adds to TID and LGD
    untracked_wait_s: float  # TID and LGD of a class that reaches no recall


def with_mean_scores(boxes: Boxes) -> Boxes:
    """A threshold then keeps or drops a track whole."""
    order, lengths = by_track(boxes)
    scores = np.empty(len(boxes))
    scores[order] = _track_means(boxes.scores[order], lengths)
    return boxes.with_(scores=scores)


def by_track(boxes: Boxes) -> tuple[np.ndarray, np.ndarray]:
    """The rows track by track, and each track's length.

    Tracks come by first appearance, which is the order in which the devkit fills gaps.
    """
    _, first, track = np.unique(boxes.ids, return_index=True, return_inverse=True)
    return np.argsort(first[track], kind="stable"), np.bincount(track)[np.argsort(first)]


def _track_means(scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Summed in numpy's own order: the last bit decides which side of a threshold a track is on."""
    starts, means = np.cumsum(lengths) - lengths, np.empty(len(lengths))
    for length in np.unique(lengths):
        same = lengths == length
        means[same] = scores[starts[same, None] + np.arange(length)].mean(1)
    return np.repeat(means, lengths)


def matchers(scenes: list[Scene], tracks: list[Boxes], rules: SweepRules) -> Iterator[Matcher]:
    """Scenes in batches of bounded size, so that time and memory per scene stay constant."""
    labelled: list[Boxes] = []
    tracked: list[Boxes] = []
    for index, (scene, boxes) in enumerate(zip(scenes, tracks, strict=True), 1):
        labelled.append(rules.prepare(scene, labels_of(scene)))
        tracked.append(rules.prepare(scene, boxes))
        if index == len(scenes) or sum(map(len, labelled + tracked)) > _BOXES_AT_ONCE:
            frame_s = list(map(rules.frame_s, scenes[index - len(labelled) : index]))
            yield Matcher(labelled, tracked, len(scene.class_names), frame_s)
            labelled, tracked = [], []


def recall_thresholds(falling_scores: np.ndarray, label_count: float) -> np.ndarray:
    """The score at which each of RECALLS is reached; NaN for those that never are."""
    if not len(falling_scores):
        return np.full(len(RECALLS), np.nan)
    reached = np.arange(1, len(falling_scores) + 1) / label_count
    return np.where(reached[-1] < RECALLS, np.nan, np.interp(RECALLS, reached, falling_scores))


def figures_by_recall(counts: np.ndarray) -> dict[str, np.ndarray]:
    """Each figure from (recalls, COUNTS) sums."""
    c = dict(zip(COUNTS, counts.T, strict=True))
    gt, tp, ids, fp = c["gt"], c["tp"], c["ids"], c["fp"]
    fn = gt - tp - ids
    with np.errstate(all="ignore"):
        recall = tp / gt
        motar = np.maximum(0, 1 - (fn + ids + fp - (1 - recall) * gt) / (recall * gt))
        return {name: c[name] for name in ("gt", "mt", "ml", "tp", "fp", "ids", "frag")} | {
            "fn": fn,
            "recall": (tp + ids) / gt,
            "motar": np.where(tp > 0, motar, np.nan),
            "mota": np.maximum(0, 1.0 - (fn + ids + fp) / gt),
            "motp": c["distance"] / (tp + ids),
            "faf": fp / c["frames"] * 100,
            "tid": c["tid"] / c["found"],
            "lgd": c["lgd"] / c["found"],
        }


def class_figures(counts: np.ndarray, reached: np.ndarray, rules: SweepRules) -> dict[str, float]:
    """One class's summary. Where a recall is not `reached`, `counts` is that of no tracks."""
    if counts[0, 0] == 0:
        return dict.fromkeys(METRICS, np.nan)
    curves = figures_by_recall(counts)
    best = int(np.where(reached, curves["mota"], -1).argmax())
    figures = {name: float(curve[best]) for name, curve in curves.items()}
    if not reached.any():
        figures |= _WORST | {"motar": 0.0} | dict.fromkeys(("fp", "ids", "frag"), np.nan)
        figures |= dict.fromkeys(("tid", "lgd"), rules.untracked_wait_s)
    figures["amota"] = float(np.nan_to_num(curves["motar"], nan=0).mean())
    figures["amotp"] = float(np.nan_to_num(curves["motp"], nan=_WORST["motp"]).mean())
    return {name: figures[name] for name in METRICS}


def overall_figures(classes: list[dict[str, float]]) -> dict[str, float]:
    """Sum the counts and average the rest, over the classes that have each figure."""
    overall = {}
    for name in METRICS:
        known = [figures[name] for figures in classes if not np.isnan(figures[name])]
        mean = np.mean(known) if known else np.nan
        overall[name] = float(sum(known) if name in _SUMMED else mean)
    return overall


def true_scores(
    scenes: list[Scene], tracks: list[Boxes], rules: SweepRules
) -> tuple[np.ndarray, list[np.ndarray]]:
    """Give by class the number of labels, and the scores of the rows that match one."""
    count, batches = len(scenes[0].class_names), list(matchers(scenes, tracks, rules))
    scores, groups = map(np.concatenate, zip(*(m.true_scores() for m in batches), strict=True))
    labels = np.bincount(np.concatenate([m.labels.classes for m in batches]), minlength=count)
    return labels, [scores[groups % count == kind] for kind in range(count)]


def sweep(
    pool: Pool, found: list[tuple[np.ndarray, list[np.ndarray]]], rules: SweepRules
) -> Report:
    """Set each recall's threshold from the parts' `true_scores`, and count the parts at them."""
    by_class: list[list[np.ndarray]] = [[] for _ in pool.class_names]
    for part, (_, scores) in zip(pool.parts, found, strict=True):
        for kind, own in zip(pool.classes_of(part), scores, strict=True):
            by_class[kind].append(own)
    falling = (np.sort(np.concatenate(own))[::-1] for own in by_class)
    levels = list(map(recall_thresholds, falling, pool.added(labels for labels, _ in found)))
    thresholds = np.nan_to_num(np.stack(levels, axis=1), nan=np.inf)
    by_part = [thresholds[:, pool.classes_of(part)] for part in pool.parts]
    counts = pool.added(pool.recount(partial(_count_at, rules), by_part))
    return _report(pool.class_names, counts.swapaxes(0, 1), thresholds, rules)


def _count_at(
    rules: SweepRules, scenes: list[Scene], tracks: list[Boxes], thresholds: np.ndarray
) -> np.ndarray:
    """(classes, recalls, COUNTS). Scenes are added in order, so they sum alike in any batches."""
    total = np.zeros((*thresholds.shape, len(COUNTS)))
    for matcher in matchers(scenes, tracks, rules):
        by_group = matcher.count(np.tile(thresholds, matcher.group_count // thresholds.shape[1]))
        for own in by_group.reshape(len(RECALLS), -1, *total.shape[1:]).swapaxes(0, 1):
            total += own
    return total.swapaxes(0, 1)


def _report(
    names: list[str], counts: np.ndarray, thresholds: np.ndarray, rules: SweepRules
) -> Report:
    reached = np.isfinite(thresholds)
    by_class = {
        name: class_figures(counts[:, k], reached[:, k], rules) for k, name in enumerate(names)
    }
    report = make_report(by_class)
    for k, name in enumerate(names):
        curves = figures_by_recall(counts[:, k])
        report.curves += [
            {"class": name, "x": float(RECALLS[r]), "y": float(curves["motar"][r])}
            for r in np.flatnonzero(reached[:, k])
        ]
    return report


def make_report(by_class: dict[str, dict[str, float]]) -> Report:
    """Lay each class's METRICS out as the devkit's summary does."""
    overall = overall_figures(list(by_class.values()))
    label_metrics = {m: {name: figures[m] for name, figures in by_class.items()} for m in METRICS}
    return Report({**overall, "label_metrics": label_metrics}, overall, by_class)


class ResampledSweep:
    """Holds each scene's counts at every score that it has, so that each resample gets the very
    thresholds and figures that the devkit would give it."""

    def __init__(self, scenes: list[Scene], tracks: list[Boxes], rules: SweepRules) -> None:
        self.rules = rules
        self.class_count = len(scenes[0].class_names)
        self.batches = list(matchers(scenes, tracks, rules))
        self.levels: list[np.ndarray] = []  # by group: its rising scores, then infinity
        self.counts: list[np.ndarray] = []  # by group: (levels, COUNTS)
        scores, groups = [], []
        for matcher in self.batches:
            true_scores, true_groups = matcher.true_scores()
            scores.append(true_scores)
            groups.append(true_groups + len(self.levels))
            levels = [
                np.unique(np.append(matcher.tracks.scores[matcher.track_group == group], np.inf))
                for group in range(matcher.group_count)
            ]
            rows = np.arange(max(map(len, levels)))
            table = np.array([own[np.minimum(rows, len(own) - 1)] for own in levels]).T
            counts = np.concatenate([matcher.count(table[r : r + 40]) for r in rows[::40]])
            self.levels += levels
            self.counts += [counts[: len(own), group].copy() for group, own in enumerate(levels)]
        order = np.argsort(-np.concatenate(scores))
        self.scores, self.groups = np.concatenate(scores)[order], np.concatenate(groups)[order]

    def _class_counts(self, kind: int, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(resamples, recalls) thresholds and (resamples, recalls, COUNTS) sums."""
        groups = range(kind, len(self.levels), self.class_count)
        own = self.groups % self.class_count == kind
        scores, scenes = self.scores[own], self.groups[own] // self.class_count
        label_counts = np.array([self.counts[group][0, 0] for group in groups])
        thresholds = np.nan_to_num(
            [recall_thresholds(np.repeat(scores, w[scenes]), w @ label_counts) for w in weights],
            nan=np.inf,
        )
        counts = np.zeros((*thresholds.shape, len(COUNTS)))
        for group, weight in zip(groups, weights.T, strict=True):
            found = self.counts[group][np.searchsorted(self.levels[group], thresholds)]
            counts += weight[:, None, None] * found
        return thresholds, counts

    def figures(self, weights: np.ndarray) -> list[dict[str, float]]:
        """Give the overall figures for each row of (resamples, scenes) repeat counts."""
        by_class = []
        for kind in range(self.class_count):
            thresholds, counts = self._class_counts(kind, weights)
            resamples = zip(counts, np.isfinite(thresholds), strict=True)
            by_class.append([class_figures(*own, self.rules) for own in resamples])
        return [overall_figures(list(classes)) for classes in zip(*by_class, strict=True)]

    def errors(self) -> tuple[np.ndarray, dict[tuple[int, int], int]]:
        """Count errors by scene and matched frames by object, at the thresholds of best MOTA."""
        once = np.ones((1, len(self.levels) // self.class_count), np.int64)
        best = []
        for kind in range(self.class_count):
            (thresholds,), (counts,) = self._class_counts(kind, once)
            mota = np.where(np.isfinite(thresholds), figures_by_recall(counts)["mota"], -1)
            best.append(thresholds[mota.argmax()])
        errors: list[float] = []
        hits = Counter[tuple[int, int]]()
        for matcher in self.batches:
            thresholds = np.tile(best, (1, matcher.group_count // self.class_count))
            matched, switched = matcher.match(thresholds)
            hit = (matched[0] >= 0) & ~switched[0]
            scenes = len(errors) + matcher.label_group[hit] // self.class_count
            hits.update(zip(scenes.tolist(), matcher.labels.ids[hit].tolist(), strict=True))
            figures = figures_by_recall(matcher.count(thresholds)[0])
            wrong = figures["fn"] + figures["fp"] + figures["ids"]
            errors += wrong.reshape(-1, self.class_count).sum(1).tolist()
        return np.array(errors), hits
