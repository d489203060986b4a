"""Scores from the benchmarks' own packages."""

import contextlib
import json
import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

from grae3dmot.core.errors import GraeError, require
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation import nuscenes, waymo
from grae3dmot.evaluation.report import Report, labels_of
from grae3dmot.formats.nuscenes.splits import find_split
from grae3dmot.formats.nuscenes.tables import CLASSES
from grae3dmot.formats.waymo.scenes import write_objects

WAYMO_PYTHON = "GRAE_WAYMO_PYTHON"


def score_nuscenes(tracks: Path, root: Path, split: str) -> Report:
    require("nuscenes", "nuscenes", "motmetrics")
    from nuscenes.eval.common.config import config_factory
    from nuscenes.eval.tracking.evaluate import TrackingEval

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
    report = nuscenes.make_report(
        {c: {m: figures[m][c] for m in nuscenes.METRICS} for c in CLASSES}
    )
    report.overall = {name: metrics.compute_metric(name) for name in nuscenes.METRICS}
    report.summary |= report.overall
    report.curves = [
        {"class": name, "x": float(recall), "y": float(motar)}
        for name in CLASSES
        for recall, motar in zip(details[name].recall_hypo, details[name].motar, strict=True)
        if recall == recall and motar == motar
    ]
    return report


def waymo_python() -> Path:
    python = Path(os.environ.get(WAYMO_PYTHON, ".venv-waymo/bin/python"))
    if not python.exists():
        raise GraeError(
            f"{python}: not found. Waymo's package needs an environment of its own: run "
            f"'make waymo-env' in your clone, or set {WAYMO_PYTHON} to such an environment's python"
        )
    return python


def score_waymo(tracks: Path, scenes: list[Scene], labels: Path | None) -> Report:
    """LEVEL_2 only: the package's LEVEL_1 just repeats it."""
    python, script = waymo_python(), Path(__file__).with_name("official_waymo.py")
    with tempfile.TemporaryDirectory() as scratch:
        if labels is None or labels.suffix != ".bin":
            labels = Path(scratch, "labels.bin")
            write_objects(labels, ((scene, labels_of(scene)) for scene in scenes), labels=True)
        command = [python, "-I", script, tracks, labels, Path(scratch, "scores.json")]
        done = subprocess.run(command, capture_output=True, text=True, check=False)  # type: ignore[arg-type]
        if done.returncode:
            raise GraeError(f"Waymo's package failed: {done.stderr.strip()[-500:]}")
        summary = json.loads(Path(scratch, "scores.json").read_text())
    return waymo.make_report(summary, waymo.labelled_classes(scenes))
