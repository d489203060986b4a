"""MLflow runs. Each is found again by a key, so logging twice never makes a second one."""

import logging
import os
import sqlite3
import subprocess
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, closing, nullcontext
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError, require
from grae3dmot.core.io.fingerprints import fingerprint, sha256_of
from grae3dmot.experiments.folders import WEIGHTS_FILE, project_folder
from grae3dmot.experiments.sections import flatten

_SQLITE, _ARTIFACTS = "sqlite:///", "mlartifacts"


def digest(value: object) -> str:
    """Hash plain values into 16 hex digits, whatever the order of their keys."""
    return fingerprint(value)[:16]


def file_digest(path: Path) -> str:
    """Hash a file's content into 16 hex digits."""
    return sha256_of(path)[:16]


def git(*arguments: str | Path) -> str:
    """Run git and return its output, which is empty if it fails or is not installed."""
    try:
        done = subprocess.run(["git", *arguments], capture_output=True, check=False)
    except FileNotFoundError:
        return ""
    return done.stdout.decode(errors="replace").strip()


def git_tags() -> dict[str, str]:
    """Return the tags that name the commit, and say whether src/ differs from it."""
    changed = git("status", "--porcelain", "--", "src")
    return {
        "mlflow.source.git.commit": git("rev-parse", "--verify", "--quiet", "HEAD") or "none",
        "uncommitted_code": str(bool(changed)).lower(),
    }


class RunStore:
    """The project's MLflow store is mlflow.db, or the one in MLFLOW_TRACKING_URI."""

    def __init__(self) -> None:
        require("train", "mlflow")
        os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
        os.environ.setdefault("MLFLOW_MODEL_CATALOG_URI", "")
        os.environ.setdefault("MLFLOW_ENABLE_ARTIFACTS_PROGRESS_BAR", "false")
        import mlflow
        from filelock import FileLock

        for name in ("mlflow", "alembic"):
            logging.getLogger(name).setLevel(logging.WARNING)
        uri = os.environ.get("MLFLOW_TRACKING_URI") or f"{_SQLITE}mlflow.db"
        self.artifacts = None  # a server chooses the place itself
        # MLflow lets two processes make the same tables or experiment at once, and one then fails.
        self._alone: AbstractContextManager = nullcontext()
        if uri.startswith(_SQLITE):
            name, mark, options = uri.removeprefix(_SQLITE).partition("?")
            database = project_folder() / name
            uri = f"{_SQLITE}{database}{mark}{options}"
            self.artifacts = database.with_name(_ARTIFACTS).as_uri()
            self._alone = FileLock(f"{database}.lock")
            _follow_move(database, self.artifacts)
        self.entities = mlflow.entities
        with self._alone:
            self.client = mlflow.MlflowClient(uri)

    def find(self, experiment: str | None = None, **tags: str) -> list[Any]:
        """List the runs with these tags, newest first. The values must be our own digests."""
        known = self.client.search_experiments()
        experiments = [e.experiment_id for e in known if experiment in (None, e.name)]
        query = " and ".join(f"tags.{name} = '{value}'" for name, value in tags.items())
        return list(self.client.search_runs(experiments, query, max_results=50_000))

    def create(self, experiment: str, name: str, tags: Mapping[str, str] = {}) -> Any:
        """Start a run, and first create or restore its experiment if need be."""
        with self._alone:
            known = self.client.get_experiment_by_name(experiment)
            if known is None:
                where = self.client.create_experiment(experiment, self.artifacts)
            else:
                where = known.experiment_id
                if known.lifecycle_stage == "deleted":
                    self.client.restore_experiment(where)
        return self.client.create_run(where, run_name=name, tags=dict(tags))

    def open(self, experiment: str, name: str, weights: str | None, result: str) -> Any:
        """Find or start a result's run. A training's first result joins that training's run."""
        trained = [] if weights is None else self.find(experiment, weights=weights)
        found = [run for run in trained if "result" not in run.data.tags]
        found = found or self.find(result=result)
        return found[0] if found else self.create(experiment, name)

    def log(
        self,
        run: Any,
        params: Mapping[str, Any] = {},
        tags: Mapping[str, str] = {},
        curves: list[dict[str, float]] = [],  # noqa: B006
        files: list[Path] = [],  # noqa: B006
    ) -> None:
        """Add what the run lacks. Each record of `curves` holds a `step` and its metrics."""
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


def _follow_move(database: Path, artifacts: str) -> None:
    """MLflow stores where artifacts are as absolute paths, and has no call that changes them."""
    if not database.is_file() or not database.with_name(_ARTIFACTS).is_dir():
        return
    with closing(sqlite3.connect(database, timeout=60)) as store, store:
        if not store.execute("SELECT 1 FROM sqlite_master WHERE name = 'runs'").fetchone():
            return
        places = store.execute(
            "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location LIKE ? "
            "AND artifact_location != ?",
            (f"file:%/{_ARTIFACTS}", artifacts),
        )
        for (old,) in places.fetchall():
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                store.execute(
                    f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"old": old, "new": artifacts},
                )
