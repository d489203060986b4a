import json
import pickle

import numpy as np
import pandas as pd
import pytest
from labelled import BOX, TURN, assert_same, by_reader, drive, in_world, loaded, saved
from support import CommandFailed

from grae3dmot.formats import format_at

CATEGORIES = {"car": "REGULAR_VEHICLE", "bus": "BUS", "pedestrian": "PEDESTRIAN"}
LOGS, POSES = ("log-a", "log-b"), "city_SE3_egovehicle.feather"

# av2 makes its own labels from the logs, scores each submission, and reads the logs that we wrote.
AV2 = """
import contextlib, json, multiprocessing, pickle, sys
from pathlib import Path
import numpy as np
from av2.evaluation.tracking import constants, eval as tracking
from av2.structures.cuboid import CuboidList
from av2.utils.io import read_city_SE3_ego, read_feather
folder = Path(sys.argv[1])

def frames_of(log):
    poses, rows = read_city_SE3_ego(log), read_feather(log / "annotations.feather")
    cuboids = CuboidList.from_feather(log / "annotations.feather").cuboids
    for stamp, own in rows.groupby("timestamp_ns"):
        boxes = [cuboids[row].transform(poses[stamp]) for row in own.index]
        yield {
            "seq_id": log.name, "timestamp_ns": stamp,
            "ego_translation_m": list(poses[stamp].translation),
            "translation_m": np.array([box.xyz_center_m for box in boxes]),
            "size": np.array([box.dims_lwh_m for box in boxes]),
            "yaw": np.array([np.arctan2(*box.dst_SE3_object.rotation[[1, 0], 0]) for box in boxes]),
            "name": np.array(list(own.category)), "track_id": np.array(list(own.track_uuid)),
        }

labels = {log.name: list(frames_of(log)) for log in (folder / "data/val").iterdir()}
answer = {"categories": constants.AV2_CATEGORIES}
constants.AV2_CATEGORIES = ("BUS", "PEDESTRIAN", "REGULAR_VEHICLE")  # the others only cost time
multiprocessing.cpu_count = lambda: 1
settings = tracking.trackeval.Evaluator.get_default_eval_config()
settings |= dict.fromkeys(["PLOT_CURVES", "OUTPUT_SUMMARY", "OUTPUT_DETAILED", "LOG_ON_ERROR"])
tracking.trackeval.Evaluator.get_default_eval_config = staticmethod(settings.copy)
for name in ("tracked", "converted"):
    tracks = pickle.load(open(folder / f"{name}.pkl", "rb"))
    with contextlib.chdir(folder):
        answer[name] = tracking.evaluate(tracks, labels, "HOTA", 50, None, "out/scores.json")[1]
answer["boxes"] = [
    row for log in sorted((folder / "ours").glob("log*")) for frame in frames_of(log)
    for row in np.column_stack([frame["translation_m"], frame["size"], frame["yaw"]]).tolist()
]
print(json.dumps(answer))
"""


@pytest.fixture
def split(tmp_path):
    """Two logs and a detector's file, as the data set lays them out. Times have odd nanoseconds."""
    table = drive(LOGS)
    rows = pd.DataFrame(
        {
            "log_id": table.sequence,
            "timestamp_ns": (table.timestamp * 10).round().astype("int64") * 10**8 + 17,
            "track_uuid": table.track_id,
            "category": table["class"].map(CATEGORIES),
            **{f"{name}_m": table[name] for name in BOX[3:6]},
            **{"qw": np.cos(table.yaw / 2), "qx": 0.0, "qy": 0.0, "qz": np.sin(table.yaw / 2)},
            **{f"t{name}_m": table[name] for name in "xyz"},
        }
    )
    for name, own in rows.groupby("log_id"):
        (log := tmp_path / "data/val" / name).mkdir(parents=True)
        labels = own.drop(columns="log_id").assign(num_interior_pts=9)
        labels.reset_index(drop=True).to_feather(log / "annotations.feather")
        poses = table.loc[own.index, [*TURN, "ego_x", "ego_y", "ego_z"]]
        poses.columns = "qx", "qy", "qz", "qw", "tx_m", "ty_m", "tz_m"
        poses = poses.assign(timestamp_ns=own.timestamp_ns).drop_duplicates()
        between = poses.assign(timestamp_ns=poses.timestamp_ns + 5 * 10**6, tx_m=0.0)
        pd.concat([between, poses], ignore_index=True).to_feather(log / POSES)
    rows.drop(columns="track_uuid").assign(score=0.9).to_feather(tmp_path / "boxes.feather")
    return tmp_path / "data/val"


def test_a_split_a_log_and_its_file_are_read_with_their_poses(grae, split, tmp_path):
    table = drive(LOGS)
    first = table[table.sequence == "log-a"]
    for path, wanted in {
        split: table,
        split / "log-a": first,
        split / "log-a/annotations.feather": first,
    }.items():
        grae("convert", path, "-o", tmp_path / "labels.csv")
        assert_same(loaded(tmp_path / "labels.csv"), wanted, "sequence", "track_id")


def test_av2_scores_the_submission_and_reads_the_logs(grae, split, tmp_path):
    data = "--dataset", "argoverse", "--root", split.parent, "--split", "val"
    grae("track", tmp_path / "boxes.feather", *data, "--offline", "-o", tmp_path / "tracked.pkl")
    grae("convert", split, "-o", tmp_path / "converted.pkl")
    table = drive(LOGS)
    grae("convert", saved(table, tmp_path / "in.csv"), "-o", tmp_path / "ours", "--to", "argoverse")
    scores = json.loads(grae("evaluate", tmp_path / "converted.pkl", *data[2:], "--json"))
    assert scores["hota"] == pytest.approx(100)
    answer = by_reader(AV2, tmp_path)
    assert answer["converted"] == pytest.approx(dict.fromkeys(CATEGORIES.values(), 1))
    assert min(answer["tracked"].values()) > 0.9
    found, wanted = np.sort(answer["boxes"], 0), np.sort(in_world(table), 0)
    np.testing.assert_allclose(found, wanted, atol=1e-3, rtol=0)
    frame = pickle.loads((tmp_path / "tracked.pkl").read_bytes())["log-b"][0]
    assert [answer["categories"][label] for label in frame["label"]] == list(frame["name"])


@pytest.mark.parametrize("name", ["logs", "tracks.feather", "tracks.pkl"])
def test_a_round_trip_keeps_boxes_ids_scores_and_predictions(grae, tmp_path, name):
    table = drive(LOGS)
    for _ in range(2):
        grae(
            "convert", saved(table, tmp_path / "in.csv"), "-o", tmp_path / name, "--to", "argoverse"
        )
    grae("convert", tmp_path / name, "-o", tmp_path / "back.csv")
    assert_same(loaded(tmp_path / "back.csv"), table, "sequence", "track_id", "score", "predicted")


def test_a_lone_feather_file_stays_a_table_and_takes_poses_on_request(grae, split, tmp_path):
    boxes, output = tmp_path / "boxes.feather", tmp_path / "tracks.feather"
    assert format_at(boxes).name == "table"
    grae("track", boxes, "-o", output)
    assert "ego_x" not in pd.read_feather(output)
    grae("track", boxes, "--dataset", "argoverse", "--poses", split, "-o", output)
    assert {"track_id", "tx_m", "timestamp_ns", "ego_x"} <= set(pd.read_feather(output))


def test_what_is_missing_is_named(grae, split, tmp_path):
    def refused(message, *arguments):
        with pytest.raises(CommandFailed, match=message):
            grae("convert", *arguments, "-o", tmp_path / "out.pkl")

    boxes = tmp_path / "boxes.feather", "--dataset", "argoverse", "--poses"
    refused("the log log-b has no poses", *boxes, split / "log-a")
    refused("has no log with a city_SE3_egovehicle.feather", *boxes, tmp_path / "data")
    (split / "log-a" / POSES).replace(split / "log-b" / POSES)
    refused(r"log-b.*has no pose at timestamp_ns 1700000100000000017", split / "log-b")
    kites = saved(drive().replace({"class": {"bus": "kite"}}), tmp_path / "kites.csv")
    refused("has no class kite; give --class-map", kites)


def test_a_submission_runs_no_code(grae, tmp_path):
    class Call:
        def __reduce__(self):
            return (tmp_path / "ran").touch, ()

    frame = {"timestamp_ns": 1, "translation_m": Call()}
    (path := tmp_path / "tracks.pkl").write_bytes(pickle.dumps({"log": [frame]}))
    with pytest.raises(CommandFailed, match="only plain containers"):
        grae("convert", path, "-o", tmp_path / "out.csv")
    assert not (tmp_path / "ran").exists()
    path.write_bytes(pickle.dumps({"log": [frame | {"translation_m": [], "name": ["BUS"]}]}))
    with pytest.raises(CommandFailed, match="log log, frame 0: "):
        grae("convert", path, "-o", tmp_path / "out.csv")
