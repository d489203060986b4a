"""KITTI's HOTA on 2D boxes, computed by the trackeval package."""

import tempfile
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import IGNORED, Boxes
from grae3dmot.core.errors import GraeError, require
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.evaluation.benchmarks.interface import Benchmark, without_class
from grae3dmot.evaluation.metrics.pool import Pool
from grae3dmot.evaluation.report import Comparable, Report, labels_of
from grae3dmot.formats.kitti.calibration import image_boxes
from grae3dmot.formats.kitti.results import result_text
from grae3dmot.formats.kitti.rows import LABELS, Lines, read_rows
from grae3dmot.formats.kitti.scenes import flag_unscored

_CLASSES = ("car", "pedestrian")
_MOST_OCCLUSION = 2  # of a label that counts, on KITTI's scale from 0 to 3
_MOST_LABELS = 500  # in a frame: trackeval compares each with every row. KITTI has under 50
_PERCENTAGES = {"HOTA": ("HOTA", "DetA", "AssA", "LocA"), "CLEAR": ("MOTA",), "Identity": ("IDF1",)}


class KittiBenchmark(Benchmark):
    """HOTA, MOTA and IDF1 of cars and pedestrians in the camera's image."""

    hota_note = (
        "This HOTA matches centres within 2 m, so it is not KITTI's, which is on 2D boxes. "
        "Like that one, it leaves out cyclists, vans, truncated and hidden objects, and unmatched "
        "rows that are small, out of view or in DontCare regions."
    )
    is_official = True
    untracked_note = "As in KITTI's overall figures, the class without tracks is left out."

    def count(self, scenes: list[Scene], tracks: list[Boxes]) -> Any:
        """Have trackeval score each sequence."""
        return _SequenceResults(scenes, tracks)

    def report(self, pool: Pool) -> Report:
        """Have trackeval combine the sequences."""
        whole = copy(pool.parts[0].counts)
        whole.results = [result for part in pool.parts for result in part.counts.results]
        return whole.report(np.ones(len(whole.results), int))

    def resampled(self, scenes: list[Scene], tracks: list[Boxes]) -> Comparable:
        """Keep each sequence's results apart."""
        return _SequenceResults(scenes, tracks)

    def check_installed(self) -> None:
        """Ask for trackeval."""
        require("kitti", "trackeval")

    def search_figures(self, report: Report, classes: set[str]) -> dict[str, float]:
        """Count a class without tracks too, since dropping the hard class is no gain."""
        scored = [own["HOTA"] for kind, own in report.by_class.items() if kind in classes]
        return report.overall | {"HOTA": float(np.mean(scored or 0))}

    def as_scored(self, scene: Scene, tracks: Boxes) -> tuple[Scene, Boxes]:
        """Apply trackeval's rules to the outlines of the rows' 3D boxes in the image."""
        labels, tracks = _flag_unscored(scene, labels_of(scene), tracks)
        return super().as_scored(replace(scene, labels=labels), tracks)


class _SequenceResults:
    """trackeval's results for each sequence. Tracks read from files keep those files' 2D boxes."""

    def __init__(self, scenes: list[Scene], tracks: list[Boxes]) -> None:
        require("kitti", "trackeval")
        import trackeval

        quiet, kinds = {"PRINT_CONFIG": False}, trackeval.metrics
        self.metrics = {
            "HOTA": kinds.HOTA(),
            "CLEAR": kinds.CLEAR(quiet),
            "Identity": kinds.Identity(quiet),
        }
        texts = [
            scene.meta["result_text"] if "result_text" in scene.meta else result_text(scene, boxes)
            for scene, boxes in zip(scenes, tracks, strict=True)
        ]
        with tempfile.TemporaryDirectory() as scratch:
            dataset = trackeval.datasets.Kitti2DBox(quiet | _lay_out(Path(scratch), scenes, texts))
            work = "grae", _CLASSES, list(self.metrics.values()), list(self.metrics)
            try:
                self.results = [
                    trackeval.eval.eval_sequence(f"{index:04d}", dataset, *work)
                    for index in range(len(scenes))
                ]
            except trackeval.utils.TrackEvalException as error:
                raise GraeError(f"trackeval refused the tracks: {error}") from None

    def report(self, weights: np.ndarray) -> Report:
        """The overall figures are means over the classes that have both labels and tracks."""
        results = [self.results[index] for index in np.repeat(np.arange(len(weights)), weights)]
        by_class, curves, tracked = {}, [], []
        for kind in _CLASSES:
            combined = {
                name: metric.combine_sequences({i: r[kind][name] for i, r in enumerate(results)})
                for name, metric in self.metrics.items()
            }
            clear = combined["CLEAR"]
            by_class[kind] = {
                key: 100 * float(np.mean(combined[name][key]))
                for name, keys in _PERCENTAGES.items()
                for key in keys
            } | {key: float(clear[key]) for key in ("IDSW", "CLR_TP", "CLR_FP", "CLR_FN")}
            curves += [
                {"class": kind, "x": round(float(x), 2), "y": 100 * float(y)}
                for x, y in zip(
                    self.metrics["HOTA"].array_labels, combined["HOTA"]["HOTA"], strict=True
                )
            ]
            if clear["CLR_TP"] + clear["CLR_FN"] and clear["CLR_TP"] + clear["CLR_FP"]:
                tracked.append(kind)
        overall = {
            key: float(np.mean([by_class[kind][key] for kind in tracked or _CLASSES]))
            for keys in _PERCENTAGES.values()
            for key in keys
        }
        return Report(dict(by_class), overall, by_class, curves)

    def figures(self, weights: np.ndarray) -> list[dict[str, float]]:
        return [self.report(row).overall for row in weights]

    def errors(self) -> tuple[np.ndarray, dict[tuple[int, int], int]]:
        """trackeval doesn't say which objects it matched."""
        keys = "CLR_FN", "CLR_FP", "IDSW"
        wrong = [
            sum(r[kind]["CLEAR"][key] for kind in _CLASSES for key in keys) for r in self.results
        ]
        return np.array(wrong), {}


def _lay_out(folder: Path, scenes: list[Scene], texts: list[str]) -> dict[str, Any]:
    """Write the folders that trackeval reads, and return its settings for them."""
    for name in ("label_02", "grae/data"):
        (folder / name).mkdir(parents=True)
    seqmap = ""
    for index, (scene, text) in enumerate(zip(scenes, texts, strict=True)):
        if (most := np.bincount(labels_of(scene).frames).max(initial=0)) > _MOST_LABELS:
            raise GraeError(
                f"sequence {scene.name} has {most} labels in one frame; "
                f"KITTI's scorer takes at most {_MOST_LABELS}"
            )
        (folder / f"label_02/{index:04d}.txt").write_bytes(scene.extras["label_text"].tobytes())
        (folder / f"grae/data/{index:04d}.txt").write_text(text)
        seqmap += f"{index:04d} empty 000000 {len(scene):06d}\n"
    (folder / "evaluate_tracking.seqmap.val").write_text(seqmap)
    return {
        "GT_FOLDER": str(folder),
        "TRACKERS_FOLDER": str(folder),
        "TRACKERS_TO_EVAL": ["grae"],
        "SPLIT_TO_EVAL": "val",
    }


def _flag_unscored(scene: Scene, labels: Boxes, tracks: Boxes) -> tuple[Boxes, Boxes]:
    results = scene.meta.get("result_text", "").lower()
    if not len(tracks) and (" car " in results or " pedestrian " in results):
        raise GraeError(f"the tracks of sequence {scene.name} have no 3D boxes, which this needs")
    texts = scene.extras["label_text"].tobytes().decode().splitlines()
    given = read_rows(Lines(texts, [None] * len(texts), [0] * len(texts)), LABELS)  # type: ignore[list-item]
    states = np.array([text.split()[3:5] for text in texts], float).reshape(-1, 2)
    truncation, occlusion = states[given.ids >= 0][labels.sources].astype(int).T
    hard = (truncation > 0) | (occlusion > _MOST_OCCLUSION)
    labels = labels.with_(flags=labels.flags | IGNORED * hard)

    tracks = tracks[~tracks.flagged(IGNORED)]  # rows that call themselves vans
    local = tracks if scene.poses is None else to_ego(tracks, scene.poses)
    camera = scene.extras["projection"], scene.extras["image_size"]
    outlines, in_view = image_boxes(local.geometry, *camera)
    tracks.flags[~in_view] |= IGNORED
    flag_unscored(tracks, outlines, given[given.types == "dontcare"])
    return without_class(scene, "cyclist", labels), without_class(scene, "cyclist", tracks)
