"""`grae track --offline` and `--details`, on every format."""

import csv
import json
import shutil

import pytest
from bags import AUTOWARE, messages, raw_messages, scene_entries, write_bag
from support import REPOSITORY, CommandFailed, scene_of

from grae3dmot import OfflineTracker
from grae3dmot.core.shipped import REFINERS
from grae3dmot.tracking.offline.refiner import Refiner

BOXES, LABELS = REPOSITORY / "examples/boxes.csv", REPOSITORY / "examples/labels.csv"
TOPIC = "/grae/tracks"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_a_table_gains_and_says_that_it_is_offline(grae, folder):
    def scores():
        return json.loads(grae("evaluate", "t.csv", "--labels", LABELS, "--json"))

    grae("track", BOXES, "-o", "t.csv", "--offline")
    offline = scores()
    assert offline["offline"] and "Offline" in grae("evaluate", "t.csv", "--labels", LABELS)
    notes = json.loads(grae("diagnose", "t.csv", "--labels", LABELS, "--json"))["notes"]
    assert "offline" in notes[-1]
    grae("track", BOXES, "-o", "t.csv")
    online = scores()
    assert "offline" not in online and not (folder / "t.csv.provenance.json").exists()
    assert offline["hota"] > online["hota"] + 1
    assert offline["motion"]["vne"] < 0.7 * online["motion"]["vne"]


def test_a_table_of_tracks_is_refined_and_keeps_its_ids_in_a_column(grae, folder):
    grae("track", BOXES, "-o", "theirs.csv", "--model", "greedy", "--details")
    theirs = rows_of(folder / "theirs.csv")
    assert float(theirs[0]["cov_x_x"]) > 0
    with pytest.raises(CommandFailed, match="to refine tracks, give --offline"):
        grae("track", "theirs.csv", "-o", "t.csv")
    grae("track", "theirs.csv", "-o", "t.csv", "--offline")
    ours = rows_of(folder / "t.csv")
    details = "cov_", "age", "hits", "un", "yaw_", "vz", "class_probability_"
    stale = {name for name in theirs[0] if name.startswith(details)}
    assert set(ours[0]) == set(theirs[0]) - stale | {"given_track_id"}

    def detected(rows, column):
        keys = "sequence", "timestamp", column
        return {tuple(map(row.get, keys)) for row in rows if row["predicted"] == "0"}

    assert detected(ours, "given_track_id") <= detected(theirs, "track_id")
    before, after = (
        json.loads(grae("evaluate", name, "--labels", LABELS, "--json"))["hota"]
        for name in ("theirs.csv", "t.csv")
    )
    assert after > before + 1


def test_a_trackers_predictions_are_no_detections_however_they_are_marked(grae, folder):
    grae("track", BOXES, "-o", "theirs.csv")
    lines = (folder / "theirs.csv").read_text().splitlines()
    column = lines[0].split(",").index("predicted")
    rows = [line.split(",") for line in lines]
    for row in rows:
        row[column] = {"0": "FALSE", "1": "True"}.get(row[column], "Predicted")
    assert any(row[column] == "True" for row in rows)
    (folder / "saved.csv").write_text("\n".join(map(",".join, rows)))
    for name in ("theirs", "saved"):
        grae("track", f"{name}.csv", "-o", f"{name}_refined.csv", "--offline")
    assert rows_of(folder / "saved_refined.csv") == rows_of(folder / "theirs_refined.csv")


@pytest.mark.parametrize(
    ("dataset", "detections", "output"),
    [("nuscenes", "sim_val.json", "t.json"), ("waymo", "sim_val.pkl", "t.bin")],
)
def test_a_data_set_is_tracked_and_refined(grae, mini, dataset, detections, output):
    root = mini / dataset / ("v1.0-trainval" if dataset == "nuscenes" else "labels")
    place = "--root", root, "--split", "sim_val"
    grae(
        "track",
        mini / dataset / "detections/simulated" / detections,
        "-o",
        output,
        *place,
        "--model",
        "greedy",
    )
    grae("track", output, "-o", f"refined{output}", *place, "--offline")
    text = grae("compare", output, f"refined{output}", *place, "--json", "--resamples", 100)
    result = json.loads(text)
    assert result["note"].startswith("Offline, with later frames: B.")
    assert next(iter(result["metrics"].values()))["difference"] > 0


def test_a_bag_is_tracked_and_refined(grae, folder):
    write_bag(folder / "drive.mcap", scene_entries(scene_of(frames=12), AUTOWARE))
    grae("track", "drive.mcap", "-o", "online.mcap")
    for given, output in (("drive.mcap", "a.mcap"), ("online.mcap", "b.mcap")):
        grae("track", given, "-o", output, "--offline")
        assert len([message for message in messages(folder / output) if message.objects]) == 12
        assert json.loads((folder / f"{output}.provenance.json").read_text())["offline"]
    grae("track", "drive.mcap", "-o", "a.mcap")
    assert raw_messages(folder / "a.mcap", TOPIC) == raw_messages(folder / "online.mcap", TOPIC)
    assert not (folder / "a.mcap.provenance.json").exists()


def test_online_tracks_in_a_folder_are_not_taken_for_offline_ones(grae, folder):
    (folder / "drives").mkdir()
    shutil.copy(BOXES, "drives/a.csv")
    grae("track", BOXES, "-o", "alone.csv", "--offline")
    grae("track", "drives", "-o", "tracks")
    grae("track", "drives", "-o", "tracks", "--offline")
    assert (folder / "tracks/a.csv").read_bytes() == (folder / "alone.csv").read_bytes()


def test_details_are_refused_where_they_cannot_be_written(grae):
    with pytest.raises(CommandFailed, match="--details is for online tracks"):
        grae("track", BOXES, "-o", "t.csv", "--offline", "--details")


@pytest.mark.parametrize("model", ["open", "kalman"])
def test_a_free_model_gets_the_free_judge(model):
    assert [Refiner.load(path).terms for path in REFINERS] == ["non-commercial", "free"]
    assert all(key.startswith("sim") for key in OfflineTracker(model).trained_on)


def test_kitti_results_of_another_tracker_gain(grae, real_data):
    kitti = real_data / "kitti"
    place = "--root", kitti / "training", "--split", "val"
    theirs, poses = kitti / "peer_results/castrack_casa_online", kitti / "training/poses_orbslam3"
    grae("track", theirs, "-o", "t", *place, "--poses", poses, "--offline")
    assert json.loads(grae("evaluate", "t", *place, "--json"))["car"]["HOTA"] > 82.65 + 1
