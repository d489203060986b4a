"""`grae tune`, with the real Optuna and MLflow."""

import csv
import json
import math
from dataclasses import replace
from itertools import product

import pytest
from support import REPOSITORY, CommandFailed, scene_of

from grae3dmot import Tracker
from grae3dmot.evaluation.compare import Difference
from grae3dmot.experiments.runs import RunStore
from grae3dmot.experiments.tuning.sequences import LabelledSequence, halves
from grae3dmot.experiments.tuning.space import RANGES, with_tuned
from grae3dmot.experiments.tuning.trials import Bench
from grae3dmot.experiments.tuning.verdict import Verdict
from grae3dmot.simulation.mini import simulated_scenes
from grae3dmot.simulation.native import write_tables
from grae3dmot.tracking.settings import TrackerSettings
from grae3dmot.tracking.settings_file import read_rules

TUNE = "tune", "boxes.csv", "--labels", "labels.csv", "--model", "kalman", "--workers", 1, "--json"


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scenes = [scene for scene, _ in simulated_scenes("nuscenes", 0, 6, 12, 20)]
    write_tables(tmp_path / "boxes.csv", tmp_path / "labels.csv", scenes)
    return tmp_path


def keep_rows(source, target, wanted):
    with source.open(newline="") as file:
        rows = list(csv.DictReader(file))
    with target.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(filter(wanted, rows))


def trial_runs():
    return [run for run in RunStore().find() if run.info.run_name.startswith("trial")]


def test_the_reported_gain_is_what_track_and_evaluate_give_on_the_held_out_sequences(grae, folder):
    # Labels at half the rate: every frame must still be tracked.
    labels = folder / "labels.csv"
    keep_rows(labels, labels, lambda row: round(2 * float(row["timestamp"])) % 2 == 0)
    (folder / "poor.yaml").write_text("min_output_score: 0.9\n")
    options = "--settings", "poor.yaml", "--set", "nms_iou=0.25", "--trials", 8
    found = json.loads(grae(*TUNE, *options, "-o", "tuned.yaml"))
    assert found["better"] and not set(found["searched"]) & set(found["held_out"])
    assert Tracker("kalman", settings="tuned.yaml").settings.nms_iou == 0.25

    with (folder / "tuned.yaml").open("a") as file:
        file.write("# checked on the test track\n")
    with pytest.raises(CommandFailed, match="has been changed since"):
        grae(*TUNE, *options, "-o", "tuned.yaml")

    for name in ("boxes.csv", "labels.csv"):
        keep_rows(folder / name, folder / name, lambda row: row["sequence"] in found["held_out"])
    for side, settings in (("a", "poor.yaml"), ("b", "tuned.yaml")):
        rules = "--model", "kalman", "--settings", settings, "--set", "nms_iou=0.25"
        grae("track", "boxes.csv", "-o", "t.csv", *rules)
        scores = json.loads(grae("evaluate", "t.csv", "--labels", "labels.csv", "--json"))
        assert scores["hota"] == pytest.approx(found["on_held_out"][side])

    best = max(trial_runs(), key=lambda run: run.data.metrics["hota"])
    assert len(trial_runs()) == 8 and best.data.metrics["hota"] == found["on_searched"][1]
    assert best.data.params == {name: str(value) for name, value in found["best"].items()}


def test_a_search_resumes_to_the_same_end_unless_an_input_changed(grae, folder, monkeypatch):
    scored, figures = [], Bench.figures

    def counted(bench, tracks):
        scored.append(tracks)
        if len(scored) == 6 and not (folder / "tuned.yaml").exists():
            raise KeyboardInterrupt
        return figures(bench, tracks)

    def tune(*more):
        scored.clear()
        return json.loads(grae(*TUNE, "--trials", 10, "-o", "tuned.yaml", *more))

    with monkeypatch.context() as patch:
        patch.setattr(Bench, "figures", counted)
        with pytest.raises(CommandFailed):
            tune()
        assert not (folder / "tuned.yaml").exists()
        tune()
        assert len(scored) == 5
        resumed = tune("--trials", 16)
        assert len(scored) == 6 and len(trial_runs()) == 16
        tried = {run.info.run_name: run.data.params for run in trial_runs()}

        labels = folder / "labels.csv"
        before = labels.read_bytes()
        labels.write_bytes(b"".join(before.splitlines(keepends=True)[:-1]))
        tune("--trials", 2)
        assert len(scored) == 2
        labels.write_bytes(before)

    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{folder}/other.db")
    assert tune("--trials", 16, "--workers", 2) == resumed
    assert {run.info.run_name: run.data.params for run in trial_runs()} == tried


@pytest.mark.parametrize(
    ("detections", "root", "metric"),
    [
        ("nuscenes/detections/simulated/sim_val.json", "nuscenes", "amota"),
        ("waymo/detections/simulated/sim_val.pkl", "waymo/labels", "mota"),
    ],
)
def test_a_benchmark_is_tuned_for_its_own_score(grae, folder, mini, detections, root, metric):
    data = mini / detections, "--root", mini / root, "--split", "sim_val", "--model", "kalman"
    found = json.loads(grae("tune", *data, "--trials", 2, "--workers", 1, "-o", "s.yaml", "--json"))
    assert found["metric"] == metric and 0.2 < found["on_held_out"]["a"] < 1
    assert read_rules("s.yaml")["min_output_score"] == 0


@pytest.mark.parametrize(
    ("low", "high", "said", "written"),
    [
        (0.1, 3.0, "The tuned settings are better", 0.5),
        (-0.1, 3.0, "The defaults are as good", 0.3),
        (-3.0, -0.1, "The defaults are better", 0.3),
        (math.nan, math.nan, "too little is held out", 0.3),
    ],
)
def test_tuned_rules_are_written_only_if_they_win_beyond_noise(tmp_path, low, high, said, written):
    gap, rules = Difference(60.0, 61.0, 1.0, low, high), ({"nms_iou": 0.3}, {"nms_iou": 0.5})
    verdict = Verdict("kalman", "hota", 9, ["a"], ["b", "c"], *rules, (60.0, 70.0), gap)
    (tmp_path / "s.yaml").write_text(verdict.as_yaml())
    assert said in verdict.conclusion()
    assert read_rules(tmp_path / "s.yaml") == {"nms_iou": written}


@pytest.mark.parametrize(
    ("floor", "fixed", "wanted"),
    [
        (0.45, [], (0.7, 0.6, 0.7)),
        (0.45, ["floor_score"], (0.45, 0.45, 0.45)),
        (0, [], (0, 0.6, 0.7)),
    ],
)
def test_no_tuned_threshold_lies_above_the_floor(floor, fixed, wanted):
    tuned = {"min_output_score": 0.6, "class_min_output_score": {"car": 0.7}}
    rules = with_tuned(TrackerSettings(floor_score=floor).model_dump(), tuned, fixed)
    car = rules["class_min_output_score"]["car"]
    assert (rules["floor_score"], rules["min_output_score"], car) == wanted


@pytest.mark.parametrize("everywhere", [True, False])
def test_a_class_gets_its_own_threshold_only_if_that_helps_on_held_out_sequences(
    grae, folder, everywhere
):
    """People score below the threshold. They are real everywhere, or only in the search."""
    scenes = [replace(scene_of(frames=1), name=name, drive=name) for name in "abcdef"]
    searched = [s.detected.name for s in halves([LabelledSequence(s, s) for s in scenes], 0)[0]]
    header = "sequence,timestamp,class,x,y,z,length,width,height,yaw"
    boxes, labels = [f"{header},score"], [f"{header},track_id"]
    for drive, frame, k in product("abcdef", range(4), range(37)):
        name, score = [("car", 0.9), ("pedestrian", 0.3)][k % 2] if k else ("bus", 0.3)
        row = f"{drive},{frame / 2},{name},{8 * k},5,1,4,2,1.5,0"
        boxes.append(f"{row},{score}")
        if name != "pedestrian" or everywhere or drive in searched:
            labels.append(f"{row},{k}")
    (folder / "boxes.csv").write_text("\n".join(boxes))
    (folder / "labels.csv").write_text("\n".join(labels))
    found = json.loads(grae(*TUNE, "--model", "greedy", "--trials", 1, "-o", "tuned.yaml"))
    assert found["better"] == everywhere
    wanted = {"pedestrian": 0.25} if everywhere else {}  # there are too few buses to tell
    assert read_rules("tuned.yaml")["class_min_output_score"] == wanted


def test_a_drive_stays_in_one_half():
    scenes = [replace(scene_of(frames=1), name=str(n), drive=d) for n, d in enumerate("aaabbcdd")]
    for seed in range(5):
        parts = halves([LabelledSequence(scene, scene) for scene in scenes], seed)
        searched, held_out = ({sequence.detected.drive for sequence in part} for part in parts)
        assert not searched & held_out and list(map(len, parts)) == [4, 4]


def test_the_ends_of_every_range_are_valid_rules():
    for name, values in RANGES.items():
        for value in getattr(values, "choices", None) or (values.low, values.high):
            assert getattr(TrackerSettings().changed({name: value}), name) == value


def test_what_cannot_work_is_refused_before_any_trial(grae, folder):
    (folder / "mine.yaml").write_text("nms_iou: 0.2\n")
    one = REPOSITORY / "examples/boxes.csv", "--labels", REPOSITORY / "examples/labels.csv"
    for arguments, cause in [
        ((*TUNE, "-o", "mine.yaml"), "give --force"),
        ((*TUNE, "-o", "mine.yaml", "--settings", "mine.yaml", "--force"), "also an input"),
        ((*TUNE, "-o", "s.json"), "ends in .yaml"),
        ((*TUNE, "-o", "s.yaml", "--set", "nms=1"), "unknown key 'nms'"),
        (("tune", *one, "--model", "kalman", "-o", "s.yaml"), "two or more sequences"),
    ]:
        with pytest.raises(CommandFailed, match=cause):
            grae(*arguments)
    assert not (folder / "mlflow.db").exists()
