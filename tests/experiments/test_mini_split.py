"""The real `dvc repro` in a fresh clone."""

import json
import shutil
from pathlib import Path

import pytest

FLOORS = json.loads((Path(__file__).parent / "mini_floors.json").read_text())


@pytest.fixture(scope="module", autouse=True)
def reproduced(project):
    project.run("grae", "use", "experiments/mini.yaml")
    project.run("dvc", "repro", "--pull")


@pytest.fixture(scope="module")
def short_age(project):
    """Runs an experiment with another λ, which stays in the workspace. Gives the stages run."""
    project.commit()
    command = "dvc", "exp", "run", "--name", "short-age", "-S", "track.max_track_age=1"
    return project.stages_run(*command, "evaluate@nuscenes")


def metrics(project, name):
    return json.loads((project.folder / "outputs" / name / "metrics.json").read_text())


def trained_run(project):
    wanted = {"tracker": "default", "data.format": "nuscenes", "track.max_track_age": "0"}
    (run,) = (run for run in project.runs()[1] if wanted.items() <= run.data.params.items())
    return run


@pytest.mark.parametrize(("name", "metric"), [("nuscenes", "amota"), ("waymo", "mota")])
def test_scores_stay_above_the_recorded_ones_and_training_beats_greedy(project, name, metric):
    found = {tracker: figures[metric] for tracker, figures in metrics(project, name).items()}
    for tracker, floor in FLOORS[name].items():
        assert found[tracker] >= floor, tracker
    assert found["default"] > found["greedy"] + 0.05


@pytest.mark.parametrize("name", ["nuscenes", "waymo"])
def test_each_stage_declares_what_it_imports_and_opens(project, name):
    project.check_dependencies(name)


def test_one_run_holds_everything(project):
    client, runs = project.runs()
    assert [run.info.status for run in runs] == ["FINISHED"] * 6
    run = trained_run(project)
    commit = project.run("git", "rev-parse", "HEAD").strip()
    assert run.data.tags["mlflow.source.git.commit"] == commit
    labels_hash = run.data.tags["dvc_data_hash"].partition("+")[0]
    assert labels_hash in (project.folder / "dvc.lock").read_text()
    assert {"model.width", "train.seed", "track.max_track_age"} < set(run.data.params)
    assert {"amota", "amota/car", "val_amota"} < set(run.data.metrics)
    assert len(client.get_metric_history(run.info.run_id, "loss_total")) == 30
    files = {file.path for file in client.list_artifacts(run.info.run_id)}
    assert files == {"weights.safetensors", "clip.gif"}


def test_a_second_run_does_nothing(project):
    assert project.stages_run("dvc", "repro") == []


def test_a_fix_to_code_that_training_does_not_run_leaves_the_model_alone(project):
    folders = (project.folder / "src/grae3dmot" / name for name in ("formats/ros", "viewer", "cli"))
    with project.changed(*(folder / "__init__.py" for folder in folders)):
        stale = {stage.partition("@")[0] for stage in project.json("dvc", "status")}
    assert "evaluate" in stale and not stale & {"cache", "train"}


def test_a_new_lambda_reruns_only_tracking_and_evaluation_and_is_logged(project, short_age):
    assert short_age == ["track@nuscenes", "evaluate@nuscenes"]
    (run,) = (run for run in project.runs()[1] if run.data.params.get("track.max_track_age") == "1")
    assert run.data.tags["dvc_experiment"] == "short-age"
    assert {"loss_total", "amota"} < set(run.data.metrics)
    assert len(project.runs()[1]) == 7  # the baselines' runs are the same as before


def test_dvc_shows_the_old_and_the_new_values(project, short_age):
    age = project.json("dvc", "params", "diff")["params.yaml"]["track.max_track_age"]
    assert (age["old"], age["new"]) == (0, 1)
    ids = project.json("dvc", "metrics", "diff")["outputs/nuscenes/metrics.json"]["default.ids"]
    assert trained_run(project).data.metrics["ids"] == ids["old"] < ids["new"]
    _, commit = project.json("dvc", "exp", "show")
    (experiment,) = commit["experiments"]
    scores = (rev["data"]["metrics"] for rev in (commit, *experiment["revs"]))
    shown = [files["outputs/nuscenes/metrics.json"]["data"]["default"]["ids"] for files in scores]
    assert shown == [ids["old"], ids["new"]]
    project.run("dvc", "plots", "diff")
    page = (project.folder / "dvc_plots/index.html").read_text()
    assert '"rev": "HEAD"' in page and '"rev": "workspace"' in page
    assert project.untracked() == []


def test_turning_the_clip_off_adds_no_run(project, short_age, grae, clone, monkeypatch):
    project.set(evaluate={"clip": False})
    monkeypatch.chdir(project.folder)
    grae("stage", "evaluate", "nuscenes")
    assert len(project.runs()[1]) == 7


def test_a_run_can_be_named_as_the_model_after_the_project_has_moved(
    project, short_age, grae, monkeypatch
):
    model = f"runs:/{trained_run(project).info.run_id}"
    project.folder = shutil.move(project.folder, project.folder.with_name("moved"))
    monkeypatch.chdir(project.folder)
    where = "--root", "data/nuscenes", "--split", "sim_val", "--set", "max_track_age=1"
    detections = "data/nuscenes/detections/simulated/sim_val.json"
    grae("track", detections, "-o", "t.json", "--model", model, *where)
    paths = "t.json", "outputs/nuscenes/tracks/model.json"
    ours, pipelines = (json.loads(Path(path).read_text()) for path in paths)
    assert ours["results"] == pipelines["results"]
