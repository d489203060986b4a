import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from support import REPOSITORY, scene_of

from grae3dmot.core.io.files import read_yaml
from grae3dmot.core.settings import merge
from grae3dmot.experiments.params import write_yaml
from grae3dmot.simulation.native import write_tables

_FILES = "dvc.yaml", "dvc.lock", "params.yaml", "data.dvc", ".gitignore", ".dvcignore"
_SCORES = "outputs/*/metrics.json", "outputs/*/curves.csv"


class Project:
    """A fresh copy of the pipeline's files, in a git repository of its own."""

    def __init__(self, folder):
        self.folder, self.audit = folder / "project", folder / "audit"
        self.audit.mkdir()
        self.env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "PYTHONPATH": f"{Path(__file__).parent / 'audit'}{os.pathsep}{REPOSITORY / 'src'}",
            "AUDIT_FOLDER": str(self.audit),
            "DVC_NO_ANALYTICS": "1",
            "DVC_SITE_CACHE_DIR": str(folder / "site"),
        }
        skipped = shutil.ignore_patterns("__pycache__", "cache", "tmp", "config.local")
        for name in ("src", ".dvc", "experiments"):
            shutil.copytree(REPOSITORY / name, self.folder / name, ignore=skipped)
        for path in (path for pattern in (*_FILES, *_SCORES) for path in REPOSITORY.glob(pattern)):
            copy = self.folder / path.relative_to(REPOSITORY)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, copy)
        # Compiled kernels are shared with the other tests.
        for package in REPOSITORY.glob("src/**/__init__.py"):
            (cache := package.with_name("__pycache__")).mkdir(exist_ok=True)
            (self.folder / cache.relative_to(REPOSITORY)).symlink_to(cache)
        self.run("git", "init", "--quiet")
        self.run("git", "config", "user.name", "test")
        self.run("git", "config", "user.email", "test@example.org")
        self.run("git", "config", "commit.gpgsign", "false")
        (self.folder / ".git/info").mkdir(exist_ok=True)
        (self.folder / ".git/info/exclude").write_text("__pycache__\n")
        self.commit()

    def run(self, *command, fails=False):
        done = subprocess.run(
            command, cwd=self.folder, env=self.env, capture_output=True, text=True, timeout=1800
        )
        assert bool(done.returncode) == fails, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout + done.stderr

    def json(self, *command):
        return json.JSONDecoder().raw_decode(self.run(*command, "--json"))[0]

    def interrupt(self, command, pattern, number):
        """Sends a signal to all of the command's processes, once a file matches `pattern`."""
        process = subprocess.Popen(
            command,
            cwd=self.folder,
            env=self.env,
            start_new_session=True,
            stdout=subprocess.DEVNULL,
            # A shell's background job, as CI may be, hands down a Ctrl-C that is ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        while not list(self.folder.glob(pattern)):
            assert process.poll() is None
            time.sleep(0.02)
        os.killpg(process.pid, number)
        assert process.wait()

    @contextmanager
    def changed(self, *paths):
        contents = [path.read_bytes() for path in paths]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content + b"\n")
        yield
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content)

    def commit(self):
        self.run("git", "add", ".")
        self.run("git", "commit", "--quiet", "--allow-empty", "--message", "test")
        return self.run("git", "rev-parse", "HEAD").strip()

    def stages_run(self, *command):
        lines = self.run(*command).splitlines()
        return [line.split("'")[1] for line in lines if line.startswith("Running stage")]

    def untracked(self):
        lines = self.run("git", "status", "--porcelain", "--untracked-files").splitlines()
        return [line[3:] for line in lines if line.startswith("??")]

    def set(self, **sections):
        values = read_yaml(path := self.folder / "params.yaml")
        write_yaml(path, merge(values, sections))

    def runs(self, database="mlflow.db"):
        import mlflow

        client = mlflow.MlflowClient(f"sqlite:///{self.folder / database}")
        return client, client.search_runs([e.experiment_id for e in client.search_experiments()])

    def use_tables(self):
        """Small simulated tables outside the project, with a class of their own."""
        lengths = 30, 3, 12, 2, 20, 7, 9, 14, 16
        scenes = [scene_of(seed, frames, 12) for seed, frames in enumerate(lengths)]
        for scene in scenes:
            scene.class_names = [name.replace("bus", "tram") for name in scene.class_names]
            scene.detections = scene.detections[scene.detections.frames % 5 != 1]  # no pairs
        root = self.folder.with_name("own")
        for split, part in (("train", scenes[:7]), ("val", scenes[7:])):
            write_tables(root / f"detections/mine/{split}.csv", root / f"labels/{split}.csv", part)
        self.run("grae", "use", "experiments/own_tables.yaml", "--root", root, "--force")
        return root

    def undeclared(self, stage, deps, outs):
        """The project's files that a stage's last run imported or opened beyond `deps`."""
        places = [self.folder / path for path in (*deps, *outs)]
        known = {file.resolve() for place in places for file in (place, *place.rglob("*"))}
        read = {
            (self.folder / path).resolve() for path in json.loads((self.audit / stage).read_text())
        }
        assert any(path.is_relative_to(self.folder / "src") for path in read)
        return sorted(
            str(path)
            for path in read - known
            if path.is_file()
            and (path.is_relative_to(self.folder.parent) or path.is_relative_to(REPOSITORY / "src"))
            and not {"__pycache__", "checkpoints", "mlartifacts"} & set(path.parts)
            # The other commands are only registered, and the lock only gives a tag.
            and (path.parent.name != "cli" or path.name == "stages.py")
            and path.name not in ("__init__.py", "__main__.py", "params.yaml", "dvc.lock")
            and "egg-info" not in path.parent.name
        )

    def check_dependencies(self, name, refiner=False):
        stages = read_yaml(self.folder / "dvc.lock")["stages"]
        for kind in read_yaml(self.folder / "dvc.yaml")["stages"]:
            if kind == "judge" and not refiner:
                assert f"{kind}@{name}" not in stages
                continue
            stage = stages[f"{kind}@{name}"]
            deps, outs = ([item["path"] for item in stage[part]] for part in ("deps", "outs"))
            assert self.undeclared(f"{kind}@{name}", deps, outs) == [], kind


@pytest.fixture
def clone(tmp_path, monkeypatch):
    """The working directory, with the pipeline's two files, for commands run in this process."""
    for name in ("params.yaml", "dvc.yaml"):
        shutil.copy(REPOSITORY / name, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())  # a stage adds the project to it
    return tmp_path


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    for module in ("dvc", "mlflow", "lightning"):
        pytest.importorskip(module, reason="needs the pipeline extra")
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    return Project(tmp_path_factory.mktemp("pipeline").resolve())
