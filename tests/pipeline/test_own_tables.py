"""Training on a user's tables and classes: in two processes, and killed half way."""

import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch
from support import scene_of

from grae3dmot.datasets.simulator.native import write_tables
from grae3dmot.model.weights import Weights
from grae3dmot.pipeline import params


@pytest.fixture(scope="module", autouse=True)
def tables(project):
    scenes = [
        scene_of(seed, frames, 12) for seed, frames in enumerate((30, 3, 12, 2, 20, 7, 9, 14, 16))
    ]
    for scene in scenes:
        scene.class_names = [name.replace("bus", "tram") for name in scene.class_names]
        scene.detections = scene.detections[
            scene.detections.frames % 5 != 1
        ]  # frames with no pairs
    for split, part in (("train", scenes[:7]), ("val", scenes[7:])):
        write_tables(
            project.folder / f"own/detections/mine/{split}.csv",
            project.folder / f"own/labels/{split}.csv",
            part,
        )
    project.run("grae", "use", "experiments/own_tables.yaml", "--root", "own")
    project.env["MLFLOW_TRACKING_URI"] = f"sqlite:///{project.folder}/elsewhere.db"
    project.set(
        train={"epochs": 4, "steps_per_epoch": 25, "clips_per_batch": 1, "validation_folds": 2}
    )


def test_fine_tuning_resumes_after_a_kill_and_ends_as_one_run(project):
    process = subprocess.Popen(
        ["dvc", "repro"],
        cwd=project.folder,
        env=project.env,
        start_new_session=True,
        stdout=subprocess.DEVNULL,
    )
    while not list(project.folder.glob("outputs/own/checkpoints/*/last.ckpt")):
        assert process.poll() is None
        time.sleep(0.02)
    os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    assert "resuming from" in project.run("dvc", "repro")
    assert (
        "tram"
        in Weights.load(project.folder / "outputs/own/model/weights.safetensors").card.classes
    )
    assert (
        json.loads((project.folder / "outputs/own/metrics.json").read_text())["default"]["amota"]
        > 0.6
    )
    assert sorted(run.info.run_name for run in project.runs()[1]) == ["default", "greedy", "kalman"]
    assert not (project.folder / "mlflow.db").exists()


def test_two_processes_end_with_equal_weights_and_one_run(project):
    project.run("dvc", "repro", "cache")
    before = {run.info.run_id for run in project.runs()[1]}
    project.set(compute={"devices": 2}, train={"epochs": 2, "init": "", "validation_fold": 1})
    project.run(
        sys.executable, Path(__file__).parent / "train_and_keep.py", "stage", "train", "own"
    )
    first, second = (torch.load(project.folder / f"rank{rank}.pt") for rank in (0, 1))
    torch.testing.assert_close(first, second, atol=0, rtol=0)
    (run,) = (run for run in project.runs()[1] if run.info.run_id not in before)

    from grae3dmot.training.data import GraphCacheData

    settings = params.load(project.folder / "params.yaml").train
    aside = len(GraphCacheData(project.folder / "outputs/own/cache", settings).validation)
    assert run.data.metrics["val_scenes"] == aside
    assert aside % 2  # so the two processes had unequal shares
