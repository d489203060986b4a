"""KITTI's HOTA on 2D boxes, computed by the trackeval package."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, require
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.report import Report, labels_of
from grae3dmot.formats.kitti.results import result_text

_CLASSES = ("car", "pedestrian")
_PERCENTAGES = {"HOTA": ("HOTA", "DetA", "AssA", "LocA"), "CLEAR": ("MOTA",), "Identity": ("IDF1",)}


def score(scenes: list[Scene], tracks: list[Boxes]) -> Report:
    return Resampled(scenes, tracks).report(np.ones(len(scenes), int))


class Resampled:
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
        labels_of(scene)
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
