"""MLflow runs. Each is found again by a key, so logging twice never makes a second one."""

import hashlib
import json
import logging
import os
import subprocess
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError, require
from grae3dmot.pipeline.folders import WEIGHTS_FILE


def project_folder() -> Path:
    """A queued `dvc exp run` works in a temporary copy; its runs belong to the real project."""
    return Path(os.environ.get("DVC_ROOT", ".")).resolve()


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()[:16]


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in values.items():
        is_section = isinstance(value, Mapping) and key != "class_map"
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {prefix + key: value}
    return flat


def git_tags() -> dict[str, str]:
    def git(*arguments: str) -> str:
        return subprocess.run(
            ["git", *arguments], capture_output=True, text=True, check=False
        ).stdout.strip()

    changed = git("status", "--porcelain", "--untracked-files=no", "--", "src")
    return {
        "mlflow.source.git.commit": git("rev-parse", "--verify", "--quiet", "HEAD") or "none",
        "uncommitted_code": str(bool(changed)).lower(),
    }


class Runs:
    def __init__(self) -> None:
        require("train", "mlflow")
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        import mlflow

        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.WARNING)
        given = os.environ.get("MLFLOW_TRACKING_URI")
        self.artifacts = None if given else (project_folder() / "mlartifacts").as_uri()
        self.entities = mlflow.entities
        self.client = mlflow.MlflowClient(given or f"sqlite:///{project_folder() / 'mlflow.db'}")

    def find(self, **tags: str) -> list[Any]:
        """Newest first. Tag values are digests of ours, never users' text."""
        experiments = [experiment.experiment_id for experiment in self.client.search_experiments()]
        query = " and ".join(f"tags.{name} = '{value}'" for name, value in tags.items())
        return list(self.client.search_runs(experiments, query))

    def open(self, experiment: str, name: str, training: str | None, result: str | None) -> Any:
        """The run of a result. A training's first result joins the run that it logged to."""
        if result is not None and (found := self.find(result=result)):
            return found[0]
        if training is not None:
            trained = self.find(training=training)
            unclaimed = [run for run in trained if "result" not in run.data.tags]
            if usable := unclaimed or (trained if result is None else []):
                return usable[0]
        known = self.client.get_experiment_by_name(experiment)
        if known is not None and known.lifecycle_stage == "deleted":
            self.client.restore_experiment(known.experiment_id)
        where = (
            known.experiment_id
            if known
            else self.client.create_experiment(experiment, self.artifacts)
        )
        return self.client.create_run(where, run_name=name, tags={"training": training or "none"})

    def log(
        self,
        run: Any,
        params: Mapping[str, Any] = {},
        tags: Mapping[str, str] = {},
        curves: list[dict[str, float]] = [],  # noqa: B006
        files: list[Path] = [],  # noqa: B006
    ) -> None:
        """Adds what the run lacks."""
        identity, kinds, now = run.info.run_id, self.entities, int(time.time() * 1000)
        names = {name for record in curves for name in record} - {"step"}
        logged = {
            (name, point.step)
            for name in names & set(self.client.get_run(identity).data.metrics)
            for point in self.client.get_metric_history(identity, name)
        }
        self.client.log_batch(
            identity,
            [
                kinds.Metric(name, value, now, int(record["step"]))
                for record in curves
                for name, value in record.items()
                if name in names and (name, record["step"]) not in logged and value == value
            ],
            [
                kinds.Param(k, str(v))
                for k, v in flatten(params).items()
                if k not in run.data.params
            ],
            [kinds.RunTag(name, value) for name, value in tags.items()],
        )
        for file in files:
            self.client.log_artifact(identity, str(file))

    def weights_of(self, name: str, folder: Path) -> Path:
        """Fetch the weights of the run with this id, or of the newest with this name."""
        runs = [r for r in self.find() if name in (r.info.run_id, r.info.run_name)]
        for run in runs:
            if any(
                file.path == WEIGHTS_FILE for file in self.client.list_artifacts(run.info.run_id)
            ):
                return Path(
                    self.client.download_artifacts(run.info.run_id, WEIGHTS_FILE, str(folder))
                )
        cause = (
            "has no weights" if runs else f"is not in {self.client.tracking_uri.rpartition('@')[2]}"
        )
        raise GraeError(f"the MLflow run '{name}' {cause}")
