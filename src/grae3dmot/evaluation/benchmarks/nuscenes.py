"""The nuScenes benchmark, with what its devkit does to boxes before it matches them."""

import contextlib
import sys
import tempfile
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import IGNORED, NO_POINTS, Boxes
from grae3dmot.core.errors import GraeError, require
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import rotation_from_quaternion
from grae3dmot.core.spatial.search import all_pairs
from grae3dmot.evaluation.benchmarks.interface import Benchmark
from grae3dmot.evaluation.metrics import amota
from grae3dmot.evaluation.metrics.amota import by_track, with_mean_scores
from grae3dmot.evaluation.metrics.pool import Pool
from grae3dmot.evaluation.report import Comparable, Report, labels_of
from grae3dmot.formats.source import Source

_RACKED = ("bicycle", "motorcycle")


def prepare(scene: Scene, boxes: Boxes) -> Boxes:
    """Filter, replace each score by its track's mean, and fill the gaps in tracks."""
    boxes = with_mean_scores(boxes[counted(scene, boxes)])
    filled = _gap_boxes(boxes[by_track(boxes)[0]], scene.timestamps_us)
    return Boxes.concatenate([boxes, filled]).in_frame_order()


def counted(scene: Scene, boxes: Boxes) -> np.ndarray:
    """Mask the boxes that have points, are within their class's range and stand in no rack."""
    keep = ~boxes.flagged(NO_POINTS)
    if "racks" not in scene.extras or scene.poses is None:
        return keep  # simulated scenes have no map, and no class has a range
    names = np.array(scene.class_names)
    limits = np.where(np.isin(names, [*_RACKED, "pedestrian"]), 40, 50)
    offsets = boxes.xy - scene.poses[boxes.frames, :2, 3]
    keep &= np.sqrt((offsets**2).sum(1)) < limits[boxes.classes]
    racks = scene.extras["racks"]
    cycles = np.flatnonzero(np.isin(names, _RACKED)[boxes.classes])
    cycle, rack = all_pairs(boxes.frames[cycles], racks[:, 0].astype(np.int64))
    rows, racks = cycles[cycle], racks[rack]
    local = np.einsum(
        "nji,nj->ni",
        rotation_from_quaternion(racks[:, 7:]),
        boxes.geometry[rows, :3] - racks[:, 1:4],
    )
    keep[rows[(abs(local) <= racks[:, 4:7] / 2).all(1)]] = False
    return keep


def _gap_boxes(rows: Boxes, timestamps_us: np.ndarray) -> Boxes:
    gaps = (np.diff(rows.frames) - 1) * (np.diff(rows.ids) == 0)
    before = np.repeat(np.arange(len(gaps)), gaps)
    left, right = rows[before], rows[before + 1]
    frames = left.frames + 1 + np.arange(len(before)) - np.repeat(np.cumsum(gaps) - gaps, gaps)
    end = timestamps_us[right.frames]
    # The devkit gives the right box the weight that is due to the left one.
    weight = (end - timestamps_us[frames]) / (end - timestamps_us[left.frames])
    return right.with_(
        geometry=(1.0 - weight[:, None]) * left.geometry + weight[:, None] * right.geometry,
        scores=(1.0 - weight) * left.scores + weight * right.scores,
        frames=frames,
    )


def _key_frame_s(scene: Scene) -> float:
    return 0.5


DEVKIT = amota.SweepRules(prepare, _key_frame_s, untracked_wait_s=20.0)


class NuScenesBenchmark(Benchmark):
    """AMOTA and its companions, equal to the devkit's, oddities included."""

    hota_note = (
        "nuScenes has no HOTA of its own. This one matches centres within 2 m, and leaves out what "
        "the benchmark does: boxes beyond its ranges or in racks, and labels without points."
    )
    boxes_in_a_part = amota.BOXES_IN_A_PART
    sweeps_threshold, threshold_rule = True, "Tracks count from a mean score"

    def count(self, scenes: list[Scene], tracks: list[Boxes]) -> Any:
        """Collect the scores from which the thresholds follow."""
        return amota.true_scores(scenes, tracks, DEVKIT)

    def report(self, pool: Pool) -> Report:
        """Read the parts again, at each class's thresholds."""
        return amota.sweep(pool, [part.counts for part in pool.parts], DEVKIT)

    def resampled(self, scenes: list[Scene], tracks: list[Boxes]) -> Comparable:
        """Count each scene at every score that it has."""
        return amota.ResampledSweep(scenes, tracks, DEVKIT)

    def official(self, tracks: Path, scenes: list[Scene], source: Source) -> Report:
        """Run the devkit, which reads the labels itself."""
        return _run_devkit(tracks, *source.root_and_split("nuscenes"))

    def as_scored(self, scene: Scene, tracks: Boxes) -> tuple[Scene, Boxes]:
        """Keep the boxes that are `counted`, and give each row its track's mean score."""
        labels = labels_of(scene)
        scene = replace(scene, labels=labels.with_(flags=IGNORED * ~counted(scene, labels)))
        return super().as_scored(scene, with_mean_scores(tracks[counted(scene, tracks)]))


def _run_devkit(tracks: Path, root: Path, split: str) -> Report:
    require("nuscenes", "nuscenes", "motmetrics")
    from nuscenes.eval.common.config import config_factory
    from nuscenes.eval.tracking.evaluate import TrackingEval

    # Only here, so that training, which scores without the devkit, depends on no reader.
    from grae3dmot.formats.nuscenes.splits import find_split
    from grae3dmot.formats.nuscenes.tables import CLASSES

    tables = find_split(root, split)[0].absolute()
    with (
        tempfile.TemporaryDirectory() as scratch,
        contextlib.redirect_stdout(sys.stderr),
        warnings.catch_warnings(action="ignore"),
    ):
        config = config_factory("tracking_nips_2019")
        try:
            run = TrackingEval(
                config, str(tracks), split, scratch, tables.name, str(tables.parent), False
            )
            metrics, details = run.evaluate()
        except Exception as error:  # it raises bare Exception and AssertionError
            raise GraeError(f"{tracks}: the nuScenes devkit failed: {error!r}") from None
    figures = metrics.label_metrics
    report = amota.make_report({c: {m: figures[m][c] for m in amota.METRICS} for c in CLASSES})
    report.overall = {name: metrics.compute_metric(name) for name in amota.METRICS}
    report.summary |= report.overall
    report.curves = [
        {"class": name, "x": float(recall), "y": float(motar)}
        for name in CLASSES
        for recall, motar in zip(details[name].recall_hypo, details[name].motar, strict=True)
        if recall == recall and motar == motar
    ]
    return report
