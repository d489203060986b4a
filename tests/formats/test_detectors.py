"""Files laid out as mmdetection3d and OpenPCDet write them, with real tensors in the pickles."""

import enum
import json
import os
import pickle
import sys
import types
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from support import CommandFailed, run_python

BOX = ["x", "y", "z", "length", "width", "height", "yaw", "vx", "vy"]
RATE, CARS = ("--frame-rate", 10), ("--class-map", "0=car")
SEEN = (0, 1, 2, 4, 5)  # the fourth of six frames is empty


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def car(frame):
    """Its centre is 0.75 m above the road, which is 1.7 m below the sensor."""
    return [20 + frame, 3, -0.95, 4.4, 1.9, 1.5, 0.2, 10, 0.5]


def boxes(frame, axes="LiDAR"):
    """The car by its bottom centre, as mmdetection3d's manual draws each kind of axes."""
    rows = {
        "LiDAR": [20 + frame, 3, -1.7, 4.4, 1.9, 1.5, 0.2, 10, 0.5],
        "Camera": [-3, 1.7, 20 + frame, 4.4, 1.5, 1.9, -0.2 - np.pi / 2, -0.5, 10],
        "Depth": [-3, 20 + frame, -1.7, 4.4, 1.9, 1.5, 0.2 + np.pi / 2, -0.5, 10],
    }
    return np.array([rows[axes]] * (frame in SEEN), np.float32).reshape(-1, 9)


def converted(grae, path, *options):
    grae("convert", path, "-o", "t.csv", *options)
    return pd.read_csv("t.csv", dtype={"frame_name": str})


def assert_is_the_car(table, width=9):
    assert table.timestamp.tolist() == pytest.approx(np.arange(6) / 10)
    table = table.dropna(subset="x")
    np.testing.assert_allclose(table[BOX[:width]], [car(f)[:width] for f in SEEN], atol=1e-5)
    assert (set(table["class"]), set(table.score)) == ({"car"}, {0.75})


def write_predictions(axes="LiDAR", name="{:06d}".format):
    Path("out/preds").mkdir(parents=True)
    for frame in range(6):
        rows = boxes(frame, axes).tolist()
        found = {"labels_3d": [0] * len(rows), "scores_3d": [0.75] * len(rows), "bboxes_3d": rows}
        Path(f"out/preds/{name(frame)}.json").write_text(json.dumps(found | {"box_type_3d": axes}))


@pytest.mark.parametrize("axes", ["LiDAR", "Camera", "Depth"])
def test_an_inferencers_folder(grae, axes):
    write_predictions(axes)
    assert_is_the_car(table := converted(grae, "out", *RATE, *CARS))
    assert table.frame_name[1] == "000001"


@pytest.fixture
def mmdet3d(monkeypatch):
    """Its classes, as far as pickling goes, under their real names."""
    module = types.ModuleType("mmdet3d.structures")
    for name in ("mmdet3d", module.__name__):
        monkeypatch.setitem(sys.modules, name, module)
    module.Box3DMode = enum.IntEnum("Box3DMode", {"LIDAR": 0}, module=module.__name__)

    def make(frame, axes):
        name = f"{axes}Instance3DBoxes"
        kind = vars(module).setdefault(name, type(name, (), {"__module__": module.__name__}))
        made, wide = kind(), torch.from_numpy(np.tile(boxes(frame, axes), 2))
        vars(made).update(tensor=wide[:, 9:], box_dim=9, with_yaw=True)  # a view, with an offset
        count = len(wide)
        scores = torch.full((count,), 0.75)
        return made, {"scores_3d": scores, "labels_3d": torch.zeros(count, dtype=torch.int64)}

    module.make = make
    return module


@pytest.mark.parametrize("axes", ["LiDAR", "Camera"])
@pytest.mark.parametrize("layout", ["data samples", "before 1.1"])
def test_a_pickle_of_tensors(grae, mmdet3d, layout, axes):
    entries = []
    for frame in range(6):
        made, rest = mmdet3d.make(frame, axes)
        sample = {"lidar_path": f"data/own/points/{frame:06d}.pcd.bin", "sample_idx": frame}
        sample |= {"box_type_3d": type(made), "box_mode_3d": mmdet3d.Box3DMode.LIDAR}
        entries.append(
            sample | {"pred_instances_3d": {"bboxes_3d": made, **rest}, "pred_instances": {}}
            if layout == "data samples"
            else {"pts_bbox": {"boxes_3d": made, **rest}}
        )
    Path("results.pkl").write_bytes(pickle.dumps(entries, protocol=2))
    assert_is_the_car(converted(grae, "results.pkl", *RATE, *CARS))
    if (layout, axes) == ("data samples", "LiDAR"):
        code = "grae3dmot.convert('results.pkl', 'u.csv', frame_rate=10)"
        assert (
            run_python(f"import sys, grae3dmot; {code}; print('torch' in sys.modules)") == "False\n"
        )


def test_the_pickle_of_its_kitti_metric(grae):
    entries = [
        {"name": np.array(["Car"] * len(rows)), "score": np.full(len(rows), 0.75)}
        | {"location": rows[:, :3], "dimensions": rows[:, 3:6], "rotation_y": rows[:, 6]}
        | {"sample_idx": np.full(len(rows), frame)}
        for frame, rows in enumerate(boxes(frame, "Camera") for frame in range(6))
    ]
    Path("pred_instances_3d.pkl").write_bytes(pickle.dumps(entries, protocol=2))
    assert_is_the_car(converted(grae, "pred_instances_3d.pkl", *RATE), width=7)


def result(name="{:06d}".format, change=lambda entries: entries):
    """OpenPCDet leaves an empty frame's names an array of floats."""
    entries = [
        {"name": np.array(["Car"]), "score": np.float32([0.75]), "pred_labels": np.array([1])}
        | {"boxes_lidar": np.float32([car(frame)[:7]]), "frame_id": np.str_(name(frame))}
        for frame in range(6)
    ]
    entries[3] |= {key: np.zeros(0) for key in ("name", "score", "pred_labels")}
    entries[3]["boxes_lidar"] = np.zeros((0, 7))
    Path("result.pkl").write_bytes(pickle.dumps(change(entries)))
    return "result.pkl"


def test_openpcdets_frames_follow_their_ids_and_may_repeat(grae):
    path = result(change=lambda entries: entries[::-1] + entries[:1])
    assert_is_the_car(converted(grae, path, *RATE), width=7)


@pytest.mark.parametrize(
    "name",
    ["1700000000.{}00000", "1700000000_{}00000000", "lidar_1700000000{}00", "1700000000{}00000000"],
)
def test_names_that_are_times_need_no_rate(grae, name):
    table = converted(grae, result(name.format))
    assert (table.timestamp - 1.7e9).tolist() == pytest.approx(np.arange(6) / 10, abs=1e-6)


def test_names_tell_sequences_apart(grae):
    table = converted(grae, result(lambda frame: f"{'ab'[frame // 3]}_{frame % 3:04d}"), *RATE)
    assert list(zip(table.sequence, table.frame, strict=True)) == [
        (s, n) for s in "ab" for n in range(3)
    ]


def test_a_table_of_poses_gives_times_and_a_world_in_which_the_car_is_tracked(grae):
    write_predictions(name="scan{}.pcd".format)
    poses = {
        "frame_name": [f"lidar/scan{n}.pcd.bin" for n in range(6)],
        "timestamp": 5 + np.arange(6) / 10,
    }
    poses |= {"ego_x": -np.arange(6.0), "ego_y": 0, "ego_z": 0, "ego_yaw": 0}
    pd.DataFrame(poses)[::-1].to_csv("poses.csv", index=False)
    grae("track", "out/preds", "-o", "t.csv", "--poses", "poses.csv", *CARS, "--model", "kalman")
    table = pd.read_csv("t.csv")
    assert (table.track_id.nunique(), table.timestamp.min()) == (1, 5)
    assert table.query("predicted == 1")[["frame_name", "ego_x"]].values.tolist() == [
        ["scan3.pcd", -3]
    ]


def test_they_are_scored_as_a_tracks_detections_at_the_times_of_a_table(grae):
    grae("track", result(), "-o", "t.csv", *RATE, "--model", "kalman")
    pd.DataFrame({"frame": range(6), "timestamp": np.arange(6) / 10}).to_csv("p.csv", index=False)
    files = "--labels", "t.csv", "--detections", "result.pkl", "--poses", "p.csv"
    assert json.loads(grae("evaluate", "t.csv", *files, "--json"))["trust"]


def test_numbered_classes_are_pointed_out(grae, said):
    write_predictions()
    converted(grae, "out", *RATE)
    assert any("--class-map 0=car" in line for line in said)


class Command:
    def __reduce__(self):
        return os.mkdir, ("ran",)


class HiddenCommand:
    def __reduce__(self):
        return torch.storage._load_from_bytes, (pickle.dumps(Command(), protocol=2),)


class BeyondItsStorage:
    def __reduce__(self):
        rebuild, (storage, *_) = torch.zeros(2).__reduce_ex__(2)
        return rebuild, (storage, 0, (2,), (10**6,), False, {})


@pytest.mark.parametrize("value", [Command(), HiddenCommand(), BeyondItsStorage()])
def test_a_pickle_runs_no_code_and_reads_no_other_memory(grae, value):
    Path("results.pkl").write_bytes(pickle.dumps([{"scores_3d": value}], protocol=2))
    with pytest.raises(CommandFailed, match="cannot be loaded as a pickle"):
        converted(grae, "results.pkl", *RATE)
    assert not Path("ran").exists()


@pytest.mark.parametrize(
    ("changed", "options", "cause"),
    [
        ({}, (), "no times; give --frame-rate"),
        ({"boxes_lidar": np.ones((1, 6))}, RATE, "entry 2: has boxes of shape"),
        ({"boxes_lidar": np.full((1, 7), np.nan)}, RATE, "frame 000002, box 0: the box has a"),
        ({"frame_id": "000003"}, RATE, "two different frames named '000003'"),
    ],
)
def test_faults_are_named(grae, changed, options, cause):
    path = result(change=lambda entries: [*entries[:2], entries[2] | changed, *entries[3:]])
    with pytest.raises(CommandFailed, match=cause):
        converted(grae, path, *options)
