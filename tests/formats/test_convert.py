"""Conversions, held to each format's own rules as these tests spell them, and to the devkit."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation
from support import CommandFailed, released_weights

import grae3dmot
from grae3dmot.formats.waymo.messages import MESSAGES

PLACE, SIZE, EGO = ["x", "y", "z"], ["length", "width", "height"], ["ego_x", "ego_y", "ego_z"]
TURN = ["ego_qx", "ego_qy", "ego_qz", "ego_qw"]
KALMAN = "--model", "kalman"
KITTI = "--root", "kitti", "--split", "val"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("kitti/training/calib").mkdir(parents=True)
    Path("kitti/training/calib/0001.txt").write_text("P2: 700 0 600 0 0 700 180 0 0 0 1 0\n")
    Path("kitti/training/evaluate_tracking.seqmap.val").write_text("0001 empty 000000 000006\n")


@pytest.fixture
def nuscenes(mini):
    return "--root", mini / "nuscenes", "--split", "sim_val"


def drive(ids=("007", "walker")):
    """A car ahead and a pedestrian behind a tilted, turning ego. The car is predicted once."""
    rows = []
    for frame in range(6):
        turn = Rotation.from_euler("zyx", [0.8 + 0.02 * frame, 0.03, -0.02]).as_quat()
        ego = dict(zip(EGO + TURN, [500 + frame / 2, -300 + frame / 2, 12, *turn], strict=True))
        for name, kind, box in (
            (ids[0], "car", [20.1234, -3, 0.75, 4.4, 1.9, 1.5, 0.3]),
            (ids[1], "pedestrian", [-8, 2 + frame / 10, 0.9, 0.7, 0.6, 1.8, -2.9]),
        ):
            rows.append(
                {"sequence": "0001", "timestamp": frame / 10, "track_id": name, "class": kind}
                | {"score": 0.75, **dict(zip([*PLACE, *SIZE, "yaw"], box, strict=True))}
                | {"predicted": int(frame == 3 and kind == "car"), "locked": int(frame == 0)}
                | ego
            )
    return pd.DataFrame(rows)


def as_role(table, role):
    dropped = {"tracks": [], "labels": ["score"], "detections": ["track_id", "locked"]}[role]
    return table.drop(columns=dropped + ["predicted"] * (role != "tracks"))


def saved(table, name="in.csv"):
    Path(name).parent.mkdir(exist_ok=True)
    table.to_csv(name, index=False)
    return name


def read(name):
    return pd.read_csv(name, dtype={"track_id": str, "sequence": str}).dropna(subset="x")


def in_world(table):
    return (
        Rotation.from_quat(table[TURN].to_numpy()).apply(table[PLACE].to_numpy(copy=True))
        + table[EGO].to_numpy()
    )


def assert_same_boxes(back, given):
    np.testing.assert_allclose(back[PLACE + SIZE], given[PLACE + SIZE], atol=1e-3, rtol=0)
    assert abs(np.exp(1j * back.yaw.to_numpy()) - np.exp(1j * given.yaw.to_numpy())).max() < 2e-4
    np.testing.assert_allclose(back.timestamp, given.timestamp, atol=1e-6, rtol=0)
    assert ("score" in back, "track_id" in back) == ("score" in given, "track_id" in given)


@pytest.mark.parametrize("role", ["detections", "tracks", "labels"])
@pytest.mark.parametrize(
    ("name", "there", "back"),
    [("t.bin", (), ()), ("results", ("--to", "kitti", *KITTI), KITTI), ("t.parquet", (), ())],
)
def test_a_round_trip_keeps_the_boxes_and_what_they_are(grae, said, role, name, there, back):
    given = as_role(drive(ids=("7", "12")), role)
    grae("convert", saved(given), "-o", name, *there)
    grae("convert", name, "-o", "back.csv", *back)
    assert_same_boxes(table := read("back.csv"), given)
    assert said[-1].startswith(f"back.csv: table {role} in 6 frames; 12 rows")
    assert role == "detections" or table.track_id.tolist() == ["7", "12"] * 6


def test_waymo_gets_the_vehicles_frame_the_ids_and_the_marks(grae, said):
    grae("convert", saved(drive()), "-o", "t.bin")
    first = MESSAGES["Objects"].FromString(Path("t.bin").read_bytes()).objects[2]
    assert (first.context_name, first.frame_timestamp_micros) == ("0001", 100_000)
    assert (first.object.id, first.object.type, first.object.box.width) == ("007", 1, 1.9)
    assert first.object.box.center_x == pytest.approx(20.1234)
    assert {"class car is written as vehicle", "waymo has no room for: the ego's poses"} < {*said}
    grae("convert", "t.bin", "-o", "back.csv")
    marks = ["track_id", "predicted", "locked"]
    assert read("back.csv")[marks].equals(drive()[marks])


def test_waymos_poses_bring_a_detectors_pickle_into_the_world_and_back(grae, mini):
    data = "--root", mini / "waymo/labels", "--split", "sim_val"
    grae("convert", mini / "waymo/detections/simulated/sim_val.pkl", "-o", "a.csv", *data)
    world = (given := read("a.csv")).copy()
    world[PLACE] = in_world(given)
    world.yaw += Rotation.from_quat(given[TURN].to_numpy()).as_euler("ZYX")[:, 0]
    saved(world.drop(columns=EGO + TURN))
    with pytest.raises(CommandFailed, match="give --poses"):
        grae("convert", "in.csv", "-o", "t.bin", "--box-frame", "world")
    grae("convert", "in.csv", "-o", "t.bin", "--box-frame", "world", *data)
    grae("convert", "t.bin", "-o", "back.csv")
    assert_same_boxes(read("back.csv"), given)


def test_kitti_gets_bottom_centres_in_the_cameras_frame_and_says_what_it_loses(grae, said):
    grae("convert", saved(drive().assign(note="x")), "-o", "results", "--to", "kitti", *KITTI)
    car, behind = (row.split() for row in Path("results/0001.txt").read_text().splitlines()[:2])
    expected = [1.5, 1.9, 4.4, 3, 0, 20.1234, -0.3 - np.pi / 2, 0.75]
    assert (car[2], list(map(float, car[10:]))) == ("Car", pytest.approx(expected, abs=1e-4))
    assert float(car[6]) < 600 + 700 * 3 / 20.1234 < float(car[8])
    assert list(map(float, behind[6:10])) == [0, 0, 0, 0]
    for loss in ("numbered anew", "are predictions", "are locked", "poses", "the columns note"):
        assert loss in "\n".join(said)


def test_nuscenes_results_come_back_from_a_table_with_all_classes(grae, mini, nuscenes):
    given = json.loads((mini / "nuscenes/detections/simulated/sim_val.json").read_text())
    next(iter(given["results"].values()))[0]["detection_name"] = "barrier"
    Path("in.json").write_text(json.dumps(given))
    grae("convert", "in.json", "-o", "t.csv", *nuscenes)
    boxes = [box for sample in given["results"].values() for box in sample]
    np.testing.assert_allclose(
        in_world(read("t.csv")), [b["translation"] for b in boxes], atol=1e-3
    )
    grae("convert", "t.csv", "-o", "back.json", *nuscenes)
    back = json.loads(Path("back.json").read_text())["results"]
    assert back.keys() == given["results"].keys()
    for new, old in zip((box for one in back.values() for box in one), boxes, strict=True):
        assert new.keys() == old.keys()
        assert all(new[key] == pytest.approx(old[key], abs=1e-3) for key in old)


@pytest.fixture
def tracks(grae, nuscenes):
    """One scene's labels in the data set, as tracks with a few predictions, without tokens."""
    grae("convert", "--dataset", "nuscenes", *nuscenes, "-o", "labels.csv")
    table = read("labels.csv").drop(columns="frame_name")
    table = table[table.sequence == table.sequence[0]]
    return table.assign(score=0.5, predicted=(table.index % 7 == 3) * 1)


def test_the_devkit_reads_a_tables_tracks_which_keep_their_ids_and_marks(grae, nuscenes, tracks):
    from nuscenes.eval.common.config import config_factory
    from nuscenes.eval.common.loaders import load_prediction
    from nuscenes.eval.tracking.data_classes import TrackingBox

    grae("convert", saved(tracks), "-o", "t.json", *nuscenes)
    config_factory("tracking_nips_2019")
    loaded, _ = load_prediction("t.json", 500, TrackingBox)
    assert len(loaded.sample_tokens) == 6 * 24
    assert [box.tracking_id for box in loaded.all] == tracks.track_id.tolist()
    np.testing.assert_allclose([b.translation for b in loaded.all], in_world(tracks), atol=1e-3)
    grae("convert", "t.json", "-o", "back.csv", *nuscenes)
    assert_same_boxes(back := read("back.csv"), tracks)
    assert back.predicted.tolist() == tracks.predicted.tolist()


def test_boxes_without_poses_are_placed_by_the_data_sets(grae, nuscenes, tracks):
    saved(tracks.drop(columns=EGO + TURN))
    grae("convert", "in.csv", "-o", "t.json", *nuscenes, "--box-frame", "ego")
    grae("convert", "t.json", "-o", "back.csv", *nuscenes)
    np.testing.assert_allclose(in_world(read("back.csv")), in_world(tracks), atol=1e-3)


def test_sample_tokens_in_a_table_need_no_data_set(grae):
    tokens = [f"{frame:032x}" for frame in range(6)]
    grae("convert", saved(drive().assign(sample_token=np.repeat(tokens, 2))), "-o", "t.json")
    assert list(json.loads(Path("t.json").read_text())["results"]) == tokens


def test_provenance_travels_there_and_back(grae, nuscenes, tracks):
    name = tracks.sequence[0]
    made = {"format_version": 1, "model": "m", "offline": True, "lag_s": 0.5}
    Path("in.csv.provenance.json").write_text(
        json.dumps(made | {"trained_on": [f"table/{name}/1"]})
    )
    grae("convert", saved(tracks), "-o", "t.json", *nuscenes)
    assert json.loads(Path("t.json").read_text())["grae3dmot"] == made | {"trained_on": [name]}
    grae("convert", "t.json", "-o", "back.csv", *nuscenes)
    scores = grae3dmot.evaluate("back.csv", labels="labels.csv")
    assert (scores.seen, scores.look_ahead_s) == ([name], 0.5)


def far(table):
    return table.drop(columns=EGO + TURN).assign(x=table.x + 900)


@pytest.mark.parametrize(
    ("table", "options", "cause"),
    [
        (drive(), ["t.json"], "sample token; give --root and --split"),
        (drive(), ["results", "--to", "kitti"], "calibration; give --root and --split"),
        (drive().assign(sequence="mine"), ["r", "--to", "kitti", *KITTI], "no calibration for"),
        (far(drive()), ["r", "--to", "kitti", *KITTI], "needs the ego's poses.*--poses"),
        (far(drive()), ["t.bin"], "needs the ego's poses.*--poses"),
        (drive().replace("car", "forklift"), ["t.bin"], "give --class-map forklift="),
        (as_role(drive(), "detections"), ["a", "--to", "nuscenes-annotations"], "run grae track"),
        (drive(), ["t.pkl", "--to", "openpcdet"], "is only read"),
        (drive(), ["t.parquet", "--root", "kitti"], "--root has no effect"),
        (drive(), ["in.csv", "--force"], "is also an input"),
    ],
)
def test_what_a_target_lacks_is_named_and_nothing_is_written(grae, table, options, cause):
    with pytest.raises(CommandFailed, match=cause):
        grae("convert", saved(table), "-o", *options)
    assert {path.name for path in Path().iterdir()} == {"in.csv", "kitti"}


def test_a_tables_habits_are_undone_and_its_own_columns_and_empty_frames_stay(grae):
    given = drive().assign(note=list("abcdefghijkl"))
    theirs = given.assign(yaw=np.degrees(given.yaw)).rename(columns={"yaw": "heading_deg"})
    empty = given.iloc[[-1]][["sequence", *EGO, *TURN]].assign(timestamp=0.6)
    grae("convert", saved(pd.concat([theirs, empty])), "-o", "t.csv")
    assert_same_boxes(read("t.csv"), given)
    assert read("t.csv").note.tolist() == given.note.tolist()
    assert pd.read_csv("t.csv").timestamp.max() == 0.6


def test_boxes_own_times_are_not_lost_in_silence(grae, said):
    table = drive().assign(frame=np.repeat(range(6), 2))
    table.timestamp += np.tile([0, 0.02], 6)
    grae("convert", saved(table), "-o", "t.csv")
    assert "in.csv: replaced by its frame's: each box's own time" in said


def detections():
    table = as_role(drive().query("predicted == 0"), "detections")
    return table.assign(cloud=[f"{t}.pcd" for t in table.timestamp], points=range(len(table)))


def test_a_frames_own_columns_are_filled_in_a_prediction(grae):
    table = detections().assign(weather=lambda t: np.where(t.timestamp < 0.3, "dry", "wet"))
    grae("track", saved(table), "-o", "t.csv", *KALMAN, "--all-tracks")
    (row,) = read("t.csv").query("predicted == 1").itertuples()
    assert (row.cloud, row.weather, np.isnan(row.points)) == ("0.3.pcd", "wet", True)


def test_a_lone_objects_columns_are_not_taken_for_the_frames(grae):
    table = detections().query("`class` == 'car' or timestamp == 0.3")
    grae("track", saved(table), "-o", "t.csv", *KALMAN, "--all-tracks")
    row = next(read("t.csv").query("predicted == 1").itertuples())
    assert (row.cloud, np.isnan(row.points)) == ("0.3.pcd", True)


@pytest.mark.parametrize("name", ["t.bin", "t.mcap"])
def test_tracks_in_another_format_are_those_of_a_table(grae, name):
    for output in ("t.csv", name):
        grae("track", saved(detections()), "-o", output, *KALMAN)
    grae("convert", name, "-o", "back.csv")
    back, direct = read("back.csv"), read("t.csv")
    expected = direct[PLACE] if name == "t.bin" else in_world(direct)
    np.testing.assert_allclose(back[PLACE], expected, atol=1e-3)
    assert back.track_id.tolist() == direct.track_id.tolist()


@pytest.mark.parametrize("name", ["t.bin", "t.json"])
def test_locked_boxes_hold_when_converted_tracks_are_refined(grae, nuscenes, tracks, name):
    data = nuscenes if name == "t.json" else ()
    cars = tracks[tracks["class"] == "car"]
    given = cars.assign(locked=(cars.timestamp == cars.timestamp.min()) * 1, predicted=0)
    grae("convert", saved(given), "-o", name, *data)
    grae("track", name, "-o", "refined.csv", "--offline", *data)
    kept = read("refined.csv").query("locked == 1").sort_values("track_id")
    locked = given.query("locked == 1").sort_values("track_id")
    assert kept.track_id.tolist() == locked.track_id.tolist()
    assert_same_boxes(kept, locked)


def test_a_data_sets_detections_have_no_room_for_a_persons_boxes(grae, said):
    table = drive().query("predicted == 0")
    grae("convert", saved(table.assign(track_id=table.track_id * table.locked)), "-o", "t.bin")
    assert "which rows are locked" in said[-2]
    objects = MESSAGES["Objects"].FromString(Path("t.bin").read_bytes()).objects
    assert [one.object.id or one.locked for one in objects] == [False] * 11


def test_folders_are_tracked_and_converted_file_by_file(grae):
    saved(detections(), "drives/a.csv"), saved(detections(), "drives/b.csv")
    grae("track", "drives", "-o", "tracks", "--to", "waymo", *KALMAN)
    assert {path.name for path in Path("tracks").glob("*.bin")} == {"a.csv.bin", "b.csv.bin"}
    saved(detections().assign(x="far"), "drives/b.csv")
    with pytest.raises(grae3dmot.FilesFailed) as failure:
        grae3dmot.convert("drives", "converted", to="waymo")
    assert (failure.value.failed, failure.value.result.rows) == ([Path("drives/b.csv")], 11)
    assert Path("converted/a.csv.bin").exists()


def test_weights_take_none_of_the_options_for_boxes(grae):
    with pytest.raises(CommandFailed, match="only --output and --force"):
        grae("convert", released_weights(2), "-o", "w.safetensors", "--to", "waymo")


ANNOTATIONS = "-o", "new", "--to", "nuscenes-annotations"


def opened():
    from nuscenes import NuScenes

    return NuScenes("v1.0-trainval", "new", verbose=False)


def test_the_devkit_opens_annotations_on_a_data_sets_samples(grae, nuscenes, tracks):
    grae("convert", saved(tracks), *ANNOTATIONS, *nuscenes)
    data = opened()
    (scene,) = data.scene
    assert (scene["name"], scene["description"][:14]) == (tracks.sequence[0], "Model-labelled")
    assert len(data.sample) == len(data.sample_data) == len(data.ego_pose) == 24
    assert len(data.sample_annotation) == len(tracks)
    for instance in data.instance:
        rows, token = (
            tracks[tracks.track_id == instance["track_id"]],
            instance["first_annotation_token"],
        )
        for centre, row in zip(in_world(rows), rows.itertuples(), strict=True):
            record, box = data.get("sample_annotation", token), data.get_box(token)
            assert [*box.center, *box.wlh] == pytest.approx(
                [*centre, row.width, row.length, row.height], abs=1e-3
            )
            assert data.get("sample", record["sample_token"])["timestamp"] / 1e6 == row.timestamp
            assert (record["model_labelled"], record["predicted"]) == (True, row.predicted)
            token = record["next"]
        assert token == ""


def test_a_users_own_drive_becomes_a_data_set_that_is_read_again(grae):
    given = drive().assign(cloud=np.repeat([f"lidar/{n}.bin" for n in range(6)], 2))
    grae("convert", saved(given), *ANNOTATIONS)
    data = opened()
    path, boxes, _ = data.get_sample_data(data.sample[1]["data"]["LIDAR_TOP"])
    assert Path(path) == Path("new/lidar/1.bin")
    assert [box.name for box in boxes] == ["vehicle.car", "human.pedestrian.adult"]
    np.testing.assert_allclose([box.center for box in boxes], given[PLACE][2:4], atol=1e-3)
    assert boxes[0].orientation.yaw_pitch_roll[0] == pytest.approx(0.3, abs=2e-3)
    assert sum(not record["model_labelled"] for record in data.sample_annotation) == 2  # locked
    grae(
        "convert",
        "--dataset",
        "nuscenes",
        "--root",
        "new",
        "--split",
        "model_labelled",
        "-o",
        "l.csv",
    )
    assert_same_boxes(read("l.csv"), as_role(given, "labels"))


def test_annotations_replace_only_their_own_unedited_kind(grae, mini):
    for _ in range(2):
        grae("convert", saved(drive()), *ANNOTATIONS)
    Path("new/v1.0-trainval/sample_annotation.json").write_text("[]")
    with pytest.raises(CommandFailed, match="--force"):
        grae("convert", "in.csv", *ANNOTATIONS)
    shutil.copytree(mini / "nuscenes/v1.0-trainval", "real/v1.0-trainval")
    for output in ("real", "real/v1.0-trainval"):
        with pytest.raises(CommandFailed, match="holds a nuScenes data set"):
            grae("convert", "in.csv", "-o", output, "--to", "nuscenes-annotations", "--force")


def test_real_kitti_labels_survive_a_table_with_their_poses(grae, real_data):
    data, half = ("--root", real_data / "kitti", "--split", "val"), real_data / "kitti/training"
    grae("convert", half / "label_02", "-o", "t.parquet", *data, "--poses", half / "poses_orbslam3")
    grae("convert", "t.parquet", "-o", "back", "--to", "kitti", *data)
    files = list(Path("back").glob("*.txt"))
    assert len(files) == 11
    for file in files:
        new, old = (
            pd.read_csv(f, sep=" ", header=None) for f in (file, half / "label_02" / file.name)
        )
        old = old[old[2] != "DontCare"].reset_index(drop=True)
        assert new[[0, 1, 2]].equals(old[[0, 1, 2]])
        np.testing.assert_allclose(new.loc[:, 10:15], old.loc[:, 10:15], atol=1e-3, rtol=0)
