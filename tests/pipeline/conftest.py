import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from support import REPOSITORY

from grae3dmot.core.settings import merge
from grae3dmot.pipeline import params


class Project:
    """A fresh copy of the pipeline's files, in a git repository of its own."""

    def __init__(self, folder):
        self.folder = folder
        self.env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
        }
        self.env |= {"DVC_NO_ANALYTICS": "1", "DVC_SITE_CACHE_DIR": str(folder / ".dvc/tmp/site")}
        skipped = shutil.ignore_patterns(
            "__pycache__", "cache", "tmp", "config.local", "dvc.*", "results"
        )
        for name in ("src", ".dvc", "experiments"):
            shutil.copytree(REPOSITORY / name, folder / name, ignore=skipped)
        for name in ("dvc.yaml", "params.yaml", "data.dvc", ".gitignore", ".dvcignore"):
            shutil.copy(REPOSITORY / name, folder)
        self.run("git", "init", "--quiet")
        self.run("git", "add", ".")
        self.run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.org",
            "commit",
            "-qm",
            "test",
        )

    def run(self, *command):
        done = subprocess.run(
            command,
            cwd=self.folder,
            env=self.env,
            capture_output=True,
            text=True,
            timeout=900,
            check=False,
        )
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout + done.stderr

    def stages_run(self, *command):
        return [
            line.split("'")[1]
            for line in self.run(*command).splitlines()
            if line.startswith("Running stage")
        ]

    def set(self, **sections):
        path = self.folder / "params.yaml"
        values = params.read_yaml(path)
        params.write_yaml(
            path, merge(values, sections) | {"data": sections.get("data", values["data"])}
        )

    def runs(self):
        import mlflow

        client = mlflow.MlflowClient(
            self.env.get("MLFLOW_TRACKING_URI", f"sqlite:///{self.folder}/mlflow.db")
        )
        return client, client.search_runs([e.experiment_id for e in client.search_experiments()])


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """The working directory, with the pipeline's two files, for commands run in this process."""
    for name in ("params.yaml", "dvc.yaml"):
        shutil.copy(REPOSITORY / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    for module in ("dvc", "mlflow", "lightning"):
        pytest.importorskip(module, reason="needs the pipeline extra")
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    return Project(tmp_path_factory.mktemp("project"))
