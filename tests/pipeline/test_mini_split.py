"""The real `dvc repro` on the mini split. The tests build on each other's outputs, in order."""

import csv
import json
from pathlib import Path

import pytest

from grae3dmot.pipeline import params

FLOORS = json.loads((Path(__file__).parent / "mini_floors.json").read_text())


@pytest.fixture(scope="module", autouse=True)
def reproduced(project):
    project.run("dvc", "pull", "data.dvc")
    project.run("grae", "use", "experiments/mini.yaml")
    project.run("dvc", "repro")


def metrics(project, name):
    return json.loads((project.folder / "outputs" / name / "metrics.json").read_text())


@pytest.mark.parametrize(("name", "metric"), [("nuscenes", "amota"), ("waymo", "mota")])
def test_scores_stay_above_the_recorded_ones_and_training_beats_greedy(project, name, metric):
    found = {tracker: figures[metric] for tracker, figures in metrics(project, name).items()}
    for tracker, floor in FLOORS[name].items():
        assert found[tracker] >= floor, tracker
    assert found["default"] > found["greedy"] + 0.05


def test_one_run_holds_everything_and_can_be_named_as_the_model(project):
    client, runs = project.runs()
    assert len(runs) == 6
    (run,) = (
        r
        for r in runs
        if r.info.run_name == "default" and r.data.params["data.format"] == "nuscenes"
    )
    assert (
        run.data.tags["mlflow.source.git.commit"] == project.run("git", "rev-parse", "HEAD").strip()
    )
    assert (
        run.data.tags["dvc_data_hash"].partition("+")[0]
        in (project.folder / "dvc.lock").read_text()
    )
    assert {"model.width", "train.seed", "track.max_track_age"} < set(run.data.params)
    assert {"amota", "amota/car", "val_amota"} < set(run.data.metrics)
    assert len(client.get_metric_history(run.info.run_id, "loss_total")) == 30
    assert {file.path for file in client.list_artifacts(run.info.run_id)} == {
        "weights.safetensors",
        "clip.gif",
    }
    where = "--root", "data/nuscenes", "--split", "sim_val", "--model", f"runs:/{run.info.run_id}"
    project.run(
        "grae", "track", "data/nuscenes/detections/simulated/sim_val.json", "-o", "t.json", *where
    )
    ours, pipelines = (
        json.loads((project.folder / p).read_text())
        for p in ("t.json", "outputs/nuscenes/tracks/model.json")
    )
    assert ours["results"] == pipelines["results"]


def test_a_second_run_does_nothing(project):
    assert project.stages_run("dvc", "repro") == []


def test_a_new_lambda_reruns_only_tracking_and_evaluation_and_is_logged(project):
    project.set(
        data={"nuscenes": params.read_yaml(project.folder / "params.yaml")["data"]["nuscenes"]}
    )
    before = metrics(project, "nuscenes")["default"]
    stages = project.stages_run(
        "dvc", "exp", "run", "--name", "short-age", "-S", "track.max_track_age=1"
    )
    assert stages == ["track@nuscenes", "evaluate@nuscenes"]
    assert metrics(project, "nuscenes")["default"]["ids"] > before["ids"]
    (run,) = (run for run in project.runs()[1] if run.data.params.get("track.max_track_age") == "1")
    assert run.data.tags["dvc_experiment"] == "short-age"
    assert {"loss_total", "amota"} < set(run.data.metrics)


def test_a_study_goes_from_one_file_to_its_tables_and_shares_trainings(project):
    project.set(
        train={"epochs": 1, "steps_per_epoch": 30},
        track={"max_track_age": 0},
        ablations={"resamples": 100},
    )
    rows = {
        "=full": {},
        "narrow": {"model.width": 16},
        "narrow, λ 1": {"model.width": 16, "track.max_track_age": 1},
    }
    params.write_yaml(
        project.folder / "experiments/studies/own.yaml",
        {
            "title": "Mine & yours",
            "rows": rows,
            "columns": ["amota", "gflops"],
            "measure_cost": True,
        },
    )
    assert sum("train" in stage for stage in project.stages_run("grae", "ablations", "own")) == 2
    stem = project.folder / "experiments/results/own"
    table = list(csv.DictReader(stem.with_suffix(".csv").read_text().splitlines()))
    runs = {
        run.info.run_id: run for run in project.runs()[1] if run.data.tags.get("study") == "own"
    }
    assert [row["row"] for row in table] == ["'=full", "narrow", "narrow, λ 1"]
    for row in table:
        assert float(row["amota"]) == pytest.approx(
            runs[row["run"]].data.metrics["amota"], abs=1e-5
        )
        gap = float(row["amota"]) - float(table[0]["amota"])
        assert float(row["amota_difference"]) == pytest.approx(gap, abs=1e-5)
    assert float(table[0]["gflops"]) > float(table[1]["gflops"]) > 0
    assert r"Mine \& yours" in stem.with_suffix(".tex").read_text()

    count, text = len(project.runs()[1]), stem.with_suffix(".md").read_text()
    next(project.folder.glob("outputs/nuscenes/studies/results/*")).unlink()  # as if interrupted
    assert not any("train" in stage for stage in project.stages_run("grae", "ablations", "own"))
    assert (len(project.runs()[1]), stem.with_suffix(".md").read_text()) == (count, text)
