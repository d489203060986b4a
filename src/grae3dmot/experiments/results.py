"""Scoring the pipeline's tracks, and recording the scores for MLflow and DVC."""

import csv
import io
import json
import re
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from grae3dmot.core.io.files import read_text, write_text
from grae3dmot.evaluation.files import Scores, read_tracked, score_tracked
from grae3dmot.experiments.folders import METRICS_FILE, MODEL, TRAINING_FILE, WEIGHTS_FILE
from grae3dmot.experiments.params import TRAINING_SECTIONS, Parameters
from grae3dmot.experiments.run_details import pipeline_tags, run_settings
from grae3dmot.experiments.runs import RunStore, digest, file_digest
from grae3dmot.formats import load_format
from grae3dmot.formats.table.sheet import as_text_cell

_CLIP_FRAMES = 60
_OF_TRAINING = ("mlflow.source.git.commit", "uncommitted_code", "training")


class Results:
    """Scores and logs trackers on one data set's evaluation split."""

    def __init__(self, parameters: Parameters, name: str) -> None:
        self.parameters, self.name, self.data = parameters, name, parameters.dataset(name)
        self.source = self.data.source(self.data.eval_split, None, parameters.extract)
        scenes = list(load_format(self.data.format).read_scenes(self.source, True))
        self.scenes = scenes if any(s.labels is not None and len(s.labels) for s in scenes) else []

    def score(self, tracks: Path) -> Scores:
        """Score a file of tracks with the evaluator that the parameters choose."""
        official = (tracks, self.source) if self.parameters.evaluate.official else None
        tracked = read_tracked(self.data.format, tracks, self.scenes, self.source)
        return score_tracked(self.data.format, tracked, official)

    def log(
        self,
        label: str,
        tracker: Path | str,
        tracks: Path,
        scores: Scores,
        tags: Mapping[str, str] = {},
        metrics: Mapping[str, float] = {},
        measure: Callable[[], Mapping[str, float]] = dict,
    ) -> str:
        """Log a trained model's folder or a baseline's name, and return the result's key.

        A result that has a finished run is left alone. Only a new one gets what `measure` adds.
        """
        runs, settings = RunStore(), self._settings(tracker)
        weights = file_digest(tracker / WEIGHTS_FILE) if isinstance(tracker, Path) else None
        figures, about = _figures(scores) | dict(metrics), pipeline_tags(self.parameters, self.name)
        data = [self.name, about["data"], about["dvc_data_hash"], settings["data"]]
        # A study's row is known by its tags, so that it outlives changes to the default rules.
        what = [weights or tracker, tags or settings["track"], settings["evaluate"]]
        key = digest([data, what, figures])
        run = runs.open(self.name, label, weights, key)
        if "result" in run.data.tags and run.info.status == "FINISHED":
            return key
        about["mode"] = "offline" if scores.offline else "online"
        about["scored_at_commit"] = about["mlflow.source.git.commit"]
        curves, files = [], []
        if isinstance(tracker, Path):
            record = json.loads(read_text(tracker / TRAINING_FILE))
            curves, files = record["curves"], [tracker / WEIGHTS_FILE]
            about |= {"training": record["training"], "weights": str(weights)}
        if "weights" in run.data.tags:  # it keeps its weights, and says what code made them
            files = [] if runs.client.list_artifacts(run.info.run_id) else files
            about = {k: v for k, v in about.items() if k not in _OF_TRAINING}
        runs.client.update_run(run.info.run_id, "RUNNING", label)
        runs.log(run, tags=about | dict(tags) | {"result": key})
        step = max((record["step"] for record in curves), default=0)
        with tempfile.TemporaryDirectory() as scratch:
            if weights is not None and self.parameters.evaluate.clip and not tags:
                files.append(self._clip(tracks, Path(scratch, "clip.gif")))
            runs.log(run, settings, {}, [*curves, {"step": step, **figures, **measure()}], files)
        runs.client.set_terminated(run.info.run_id)
        return key

    def _settings(self, tracker: Path | str) -> dict[str, Any]:
        parameters, is_trained = self.parameters, isinstance(tracker, Path)
        sections = TRAINING_SECTIONS if is_trained else ("extract",)
        settings = run_settings(parameters, self.name, *sections)
        settings["data"]["eval_split"] = self.data.eval_split
        return settings | {
            "tracker": parameters.preset if is_trained else tracker,
            "track": parameters.rules_of(MODEL if is_trained else str(tracker)),
            "evaluate": {"official": parameters.evaluate.official},
        }

    def _clip(self, tracks: Path, path: Path) -> Path:
        from grae3dmot.viewer.clips import render

        tracked = read_tracked(self.data.format, tracks, self.scenes, self.source)
        scene, boxes = tracked.scenes[0], tracked.tracks[0]
        scene.timestamps_us = scene.timestamps_us[:_CLIP_FRAMES]
        render(path, scene, boxes[boxes.scores >= 0.3])
        return path


def _figures(scores: Scores) -> dict[str, float]:
    report = scores.headline
    prefix = "on_training_scenes." if scores.seen and scores.unseen is None else ""
    figures = {prefix + name: value for name, value in report.overall.items()}
    for kind, values in report.by_class.items():
        safe = re.sub(r"[^\w-]", "_", kind)
        figures |= {f"{prefix}{name}/{safe}": value for name, value in values.items()}
    figures |= {f"{prefix}motion/{k}": v for k, v in report.motion.items() if k != "by_class"}
    if scores.unseen is not None:
        figures |= {f"with_training_scenes.{k}": v for k, v in scores.whole.overall.items()}
    return figures


def write_scores(folder: Path, scores: dict[str, Scores]) -> None:
    """Write each tracker's overall figures and curves, as DVC's metrics and plots."""
    metrics, text = {}, io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["tracker", "class", "x", "y"])
    for tracker, score in scores.items():
        figures = _figures(score).items()
        metrics[tracker] = {name: round(v, 6) for name, v in figures if "/" not in name and v == v}
        for point in score.headline.curves:
            x, y = (f"{point[axis]:.4g}" for axis in "xy")
            writer.writerow([tracker, as_text_cell(point["class"]), x, y])
    write_text(folder / METRICS_FILE, json.dumps(metrics, indent=2) + "\n")
    write_text(folder / "curves.csv", text.getvalue())
