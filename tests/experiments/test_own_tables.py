"""Fine-tuning on a user's tables through DVC."""

import json
import shutil
import signal
import sys
from pathlib import Path

import pytest
import torch
from support import manual_associator

from grae3dmot.experiments.params import load
from grae3dmot.tracking.storage.weights import Weights

STORE = "outputs/store/runs.db"
SHORT_REFINER = (
    "import functools; CLIPS, fit_refiner = 12, functools.partial(fit_refiner, steps=2)\n"
)


@pytest.fixture(scope="module", autouse=True)
def root(project):
    """With every kind of input that dvc.yaml cannot name."""
    root = project.use_tables()
    shutil.copytree(root / "labels", root / "more/labels")
    shutil.copytree(root / "detections/mine", root / "more/detections/other")
    (root / "detections/mine").rename(root / "linked")
    (root / "detections/mine").symlink_to(root / "linked")
    (root / "poses").mkdir()
    (root / "poses/0000.txt").write_text("1 0 0 0 0 1 0 0 0 0 1 0\n")
    (project.folder / "tuned.yaml").write_text("max_track_age: 7\n")
    (project.folder / STORE).parent.mkdir(parents=True)
    project.env["MLFLOW_TRACKING_URI"] = f"sqlite:///{STORE}"
    more = {part: f"external/own/more/{part}" for part in ("labels", "detections")}
    further = {"name": "more", "format": "table", "root": more["labels"], "train_split": "val"}
    further |= {"detections": more["detections"], "detectors": ["other"]}
    project.set(
        data={"own": {"poses": "external/own/poses", "also_train_on": [further]}},
        train={"epochs": 3, "steps_per_epoch": 30, "clips_per_batch": 1, "validation_folds": 2},
        track={"settings": "tuned.yaml", "baselines": [manual_associator(project.folder)]},
        refiner={"own": {"models": ["kalman"]}},
        evaluate={"clip": False},
    )
    with (project.folder / "src/grae3dmot/experiments/stages/judge.py").open("a") as code:
        code.write(SHORT_REFINER)
    return root


@pytest.fixture(scope="module", autouse=True)
def resumed(project, root):
    """Stops the training and goes on. Gives the runs in between, and the second output."""
    project.interrupt(["dvc", "repro"], "outputs/own/checkpoints/*/last.ckpt", signal.SIGINT)
    return project.runs(STORE)[1], project.run("dvc", "repro")


def test_ctrl_c_marks_the_run_as_killed_and_it_resumes_as_the_same_run(project, resumed):
    (killed,), output = resumed
    assert killed.info.status == "KILLED"
    assert "resuming from" in output
    runs = {run.info.run_name: run for run in project.runs(STORE)[1]}
    assert [run.info.status for run in project.runs(STORE)[1]] == ["FINISHED"] * 2
    assert runs.keys() == {"default", "my_tracker:Nearest"}
    assert runs["default"].info.run_id == killed.info.run_id
    assert runs["default"].data.params["track.max_track_age"] == "7"
    outputs = project.folder / "outputs/own"
    assert "tram" in Weights.load(outputs / "model/weights.safetensors").card.classes
    assert json.loads((outputs / "metrics.json").read_text())["default"]["amota"] > 0.6
    assert (outputs / "refiner.safetensors").is_file()
    assert not {"mlflow.db", "mlruns"} & {path.name for path in project.folder.iterdir()}


def test_each_stage_declares_what_it_imports_and_opens(project):
    project.check_dependencies("own", refiner=True)


@pytest.mark.parametrize(
    "files",
    [
        {"extract": "external/own/poses/0000.txt", "track": "tuned.yaml"},
        {"extract": "external/own/more/labels/val.csv", "track": "my_tracker.py"},
        {"extract": "external/own/linked/val.csv"},
        {"train": "src/grae3dmot/weights/default.safetensors"},
    ],
    ids=lambda files: Path(next(iter(files.values()))).parent.name,
)
def test_dvc_sees_a_change_to_a_file_that_only_the_parameters_name(project, files):
    with project.changed(*(project.folder / file for file in files.values())):
        status = json.dumps(project.json("dvc", "status"))
    seen = {kind for kind in ("extract", "train", "track") if f"/inputs/{kind}" in status}
    assert seen == files.keys()


def test_training_again_leaves_the_finished_run_as_it_was(project, grae, clone, monkeypatch):
    client, before = project.runs(STORE)
    (first,) = (run for run in before if run.info.run_name == "default")
    stored = Path(client.download_artifacts(first.info.run_id, "weights.safetensors"))
    weights, commit = stored.read_bytes(), project.commit()
    monkeypatch.chdir(project.folder)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", project.env["MLFLOW_TRACKING_URI"])
    # Equal settings give other weights on another machine.
    monkeypatch.setattr(torch, "manual_seed", lambda seed: torch.random.manual_seed(seed + 1))
    for stage in ("train", "track", "evaluate"):
        grae("stage", stage, "own")

    new, *old = project.runs(STORE)[1]
    assert [run.to_dictionary() for run in old] == [run.to_dictionary() for run in before]
    stored, again = (
        Path(client.download_artifacts(run.info.run_id, "weights.safetensors")).read_bytes()
        for run in (first, new)
    )
    assert stored == weights != again == Path("outputs/own/model/weights.safetensors").read_bytes()
    assert new.data.tags["training"] == first.data.tags["training"]
    assert new.data.tags["mlflow.source.git.commit"] == commit
    scores = json.loads(Path("outputs/own/metrics.json").read_text())["default"]
    assert new.data.metrics["amotp"] == pytest.approx(scores["amotp"], abs=1e-6)


def test_a_queued_experiment_runs_its_own_code_on_linked_data(project, tmp_path):
    project.commit()
    code = project.folder / "src/grae3dmot/experiments/stages/extract.py"
    text, note = code.read_text(), tmp_path / "ran"
    code.write_text(f"{text}\nPath({str(note)!r}).write_text(__file__)\n")
    project.run("dvc", "exp", "run", "--queue", "--name", "queued", "extract@own")
    code.write_text(text)
    project.run("dvc", "exp", "run", "--run-all")
    assert ".dvc/tmp/exps" in note.read_text()
    assert "Success" in project.run("dvc", "queue", "status")
    assert project.untracked() == []


def test_two_processes_resume_to_the_weights_of_an_unbroken_run(project):
    before = {run.info.run_id for run in project.runs(STORE)[1]}
    train = {"epochs": 2, "steps_per_epoch": 12, "init": "", "validation_fold": 1}
    project.set(compute={"devices": 2}, train=train)
    project.run(sys.executable, Path(__file__).parent / "train_thrice.py")
    first, *others = (
        torch.load(project.folder / f"{attempt}-{rank}.pt")
        for attempt in ("unbroken", "resumed")
        for rank in (0, 1)
    )
    for other in others:
        torch.testing.assert_close(first, other, atol=0, rtol=0)
    runs = [run for run in project.runs(STORE)[1] if run.info.run_id not in before]
    assert [run.info.status for run in runs] == ["FINISHED"] * 2

    from grae3dmot.training.data.datamodule import GraphCacheData

    settings = load(project.folder / "params.yaml").train
    aside = len(GraphCacheData(project.folder / "outputs/own/cache", settings, 1).validation)
    assert [run.data.metrics["val_scenes"] for run in runs] == [aside] * 2
    assert aside % 2  # so the two processes had unequal shares
