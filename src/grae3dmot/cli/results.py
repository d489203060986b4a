"""What the stages record: MLflow runs, and DVC's metrics and plots."""

import csv
import io
import json
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grae3dmot.cli.params import Parameters, read_yaml
from grae3dmot.core.files import write_text
from grae3dmot.datasets import load_format
from grae3dmot.datasets.table.sheet import as_text_cell
from grae3dmot.evaluation.files import Scores, read_tracked, score_file
from grae3dmot.evaluation.report import Report
from grae3dmot.reporting.runs import WEIGHTS_FILE, Runs, digest, git_tags

TRAINING_FILE = "training.json"
_CLIP_FRAMES = 60


def pipeline_tags(parameters: Parameters, name: str) -> dict[str, str]:
    """The commit, and DVC's hashes of the labels and the detections that were extracted."""
    data, lock = parameters.dataset(name), Path("dvc.lock")
    stage = (read_yaml(lock) if lock.exists() else {}).get("stages", {}).get(f"extract@{name}", {})
    hashes = {Path(dep["path"]): dep["md5"] for dep in stage.get("deps", ())}
    known = "+".join(hashes.get(path, "none") for path in (data.root, data.detections))
    tags = {"dvc_data_hash": known, "data": data.description or name, **git_tags()}
    return tags | (
        {"dvc_experiment": os.environ["DVC_EXP_NAME"]} if "DVC_EXP_NAME" in os.environ else {}
    )


def _settings(parameters: Parameters, name: str, *sections: str) -> dict[str, Any]:
    values = parameters.model_dump(include=set(sections))
    return values | {"data": parameters.dataset(name).model_dump(exclude={"description"})}


_TRAINING = ("preset", "extract", "cache", "model", "train", "compute")


class TrainingLog:
    """Opens its run on first use, which happens in the first process only."""

    def __init__(self, parameters: Parameters, name: str, fingerprint: str) -> None:
        self.parameters, self.name, self.fingerprint = parameters, name, fingerprint
        self.opened: tuple[Runs, Any] | None = None

    def _open(self) -> tuple[Runs, Any]:
        if self.opened is None:
            runs = Runs()
            run = runs.open(self.name, self.parameters.preset, self.fingerprint, None)
            settings = _settings(self.parameters, self.name, *_TRAINING)
            runs.log(run, settings, pipeline_tags(self.parameters, self.name))
            self.opened = runs, run
        return self.opened

    def add(self, curves: list[dict[str, float]]) -> None:
        runs, run = self._open()
        runs.log(run, curves=curves)

    def finish(self, weights: Path) -> None:
        runs, run = self._open()
        runs.log(run, files=[weights])
        runs.client.set_terminated(run.info.run_id)


class Results:
    """Scores and logs trackers on one data set's evaluation split."""

    def __init__(self, parameters: Parameters, name: str) -> None:
        self.parameters, self.name, self.data = parameters, name, parameters.dataset(name)
        self.source = self.data.source(self.data.eval_split, None, parameters.extract)
        scenes = list(load_format(self.data.format).read_scenes(self.source, True))
        self.scenes = scenes if any(s.labels is not None and len(s.labels) for s in scenes) else []

    def score(self, tracks: Path) -> Scores:
        official = self.parameters.evaluate.official
        return score_file(self.data.format, tracks, self.scenes, self.source, official)

    def log(
        self,
        label: str,
        tracker: Path | str,
        tracks: Path,
        scores: Scores,
        tags: Mapping[str, str] = {},
        metrics: Mapping[str, float] = {},
    ) -> str:
        """`tracker` is a trained model's folder, or a baseline's name. Returns the result's key."""
        runs, training, curves, files = Runs(), None, [], []
        settings = _settings(self.parameters, self.name, "extract", "evaluate")
        settings["tracker"] = self.parameters.preset if isinstance(tracker, Path) else tracker
        if isinstance(tracker, Path):
            record = json.loads((tracker / TRAINING_FILE).read_text())
            training, curves, files = record["training"], record["curves"], [tracker / WEIGHTS_FILE]
            settings |= _settings(self.parameters, self.name, *_TRAINING) | {
                "track": self.parameters.rules
            }
        figures, about = _figures(scores), pipeline_tags(self.parameters, self.name)
        key = digest([settings, training, about["dvc_data_hash"], tags, figures])
        run = runs.open(self.name, label, training, key)
        if "result" in run.data.tags and run.info.status == "FINISHED":
            return key
        step = max((record["step"] for record in curves), default=0)
        with tempfile.TemporaryDirectory() as scratch:
            if training is not None and self.parameters.evaluate.clip and not tags:
                files.append(self._clip(tracks, Path(scratch, "clip.gif")))
            runs.log(
                run,
                settings,
                about | dict(tags),
                [*curves, {"step": step, **figures, **metrics}],
                files,
            )
        runs.client.update_run(run.info.run_id, name=label)
        runs.client.set_terminated(run.info.run_id)
        runs.log(run, tags={"result": key})
        return key

    def _clip(self, tracks: Path, path: Path) -> Path:
        from grae3dmot.reporting.viewer import render

        tracked = read_tracked(self.data.format, tracks, self.scenes, self.source)
        scene, boxes = tracked.scenes[0], tracked.tracks[0]
        scene.timestamps_us = scene.timestamps_us[:_CLIP_FRAMES]
        render(path, scene, boxes[boxes.scores >= 0.3])
        return path


def _headline(scores: Scores) -> tuple[Report, str]:
    """The report that may stand alone, and what to call it if it covers training scenes."""
    if scores.seen and scores.unseen is None:
        return scores.whole, "on_training_scenes."
    return scores.unseen or scores.whole, ""


def _figures(scores: Scores) -> dict[str, float]:
    report, prefix = _headline(scores)
    figures = {prefix + name: value for name, value in report.overall.items()}
    for kind, values in report.by_class.items():
        safe = re.sub(r"[^\w-]", "_", kind)
        figures |= {f"{prefix}{name}/{safe}": value for name, value in values.items()}
    if scores.unseen is not None:
        figures |= {f"with_training_scenes.{k}": v for k, v in scores.whole.overall.items()}
    return figures


def write_scores(folder: Path, scores: dict[str, Scores]) -> None:
    metrics, text = {}, io.StringIO()
    writer = csv.writer(text)
    writer.writerow(["tracker", "class", "x", "y"])
    for tracker, score in scores.items():
        figures = _figures(score).items()
        metrics[tracker] = {name: round(v, 6) for name, v in figures if "/" not in name and v == v}
        for point in _headline(score)[0].curves:
            writer.writerow([tracker, as_text_cell(point["class"]), point["x"], point["y"]])
    write_text(folder / "metrics.json", json.dumps(metrics, indent=2) + "\n")
    write_text(folder / "curves.csv", text.getvalue())
