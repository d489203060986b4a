import io
import json
import pickle
import shutil
import subprocess
import tarfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import WAYMO_PYTHON, CommandFailed, needs_waymo

from grae3dmot import GraeError, Tracker
from grae3dmot.core.boxes import HARD, Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.formats import load_format
from grae3dmot.formats.safe_pickle import load_pickle
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.formats.waymo.messages import MESSAGES
from grae3dmot.formats.waymo.objects import encode_objects, read_objects

waymo = load_format("waymo")
OFFICIAL = Path(__file__).parent / "official_waymo"  # from write_official_waymo.py
NAME, FILE_NAME, START = "123_0_20", "segment-123_0_20_with_camera_labels", 1_500_000_000_000_000
fuzz = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def infos(style):
    """The same segment, as OpenPCDet and as CasA store it."""
    for index in range(3):
        when = {"context_name": NAME, "timestamp_micros": START + 100_000 * index}
        yield ({"metadata": when} if style == "openpcdet" else when) | {
            "point_cloud": {"lidar_sequence": FILE_NAME, "sample_idx": index},
            "pose": np.array(
                [[0, -1, 0, 500], [1, 0, 0, 700 + index], [0, 0, 1, 0], [0, 0, 0, 1]], "f4"
            ),
            "annos": {
                "name": np.array(["Vehicle", "Pedestrian", "Cyclist", "Sign", "Vehicle"]),
                "obj_ids": np.array(["parked", "sparse", "marked", "sign", "empty"]),
                "tracking_difficulty": np.array([0, 0, 2, 0, 0]),
                "num_points_in_gt": np.array([90, 5, 40, 9, 0]),
                "gt_boxes_lidar": np.array(
                    [[20 - index, y, 1, 4, 2, 1.5, 0.25] for y in (3, -4, 8, 6, 15)]
                ),
            },
        }


def results(layout):
    for index in range(3):
        entry = {"name": np.array(["Vehicle"]), "score": np.array([0.75], "f4")}
        entry["boxes_lidar"] = np.array([[20 - index, 3, 1, 4, 2, 1.5, 0.25]], "f4")
        if layout == "seq_id":
            yield entry | {"seq_id": FILE_NAME, "frame_id": np.int64(index)}
        else:
            when = {"context_name": NAME, "timestamp_micros": START + 100_000 * index}
            frame = np.str_(f"{FILE_NAME}_{index:03d}")
            yield entry | {"frame_id": frame, "metadata": when if layout == "openpcdet" else frame}


def dumped(path, value, protocol=4):
    path.write_bytes(pickle.dumps(value, protocol))
    return path


@pytest.mark.parametrize("split", ["v1", "v2", "openpcdet", "casa"])
def test_every_kind_of_recording_gives_the_same_world_frame_labels(tmp_path, split):
    dumped(tmp_path / f"waymo_infos_{split}.pkl", list(infos(split)))
    (scene,) = waymo.read_scenes(Source(OFFICIAL if split[0] == "v" else tmp_path, split), True)
    assert (scene.name, scene.times_s.tolist()) == (NAME, [0, 0.1, 0.2])
    assert [scene.label_names[i] for i in scene.labels.ids] == [
        "parked",
        "sparse",
        "marked",
        "sign",
    ] * 3
    assert scene.labels.classes.tolist() == [0, 1, 2, 3] * 3
    assert scene.labels.flagged(HARD).tolist() == [False, True, True, False] * 3
    np.testing.assert_allclose(
        scene.labels.geometry[::4], [[497, 720, 1, 4, 2, 1.5, 0.25 + np.pi / 2]] * 3
    )


@pytest.mark.parametrize("layout", ["objects", "seq_id", "openpcdet", "casa"])
def test_every_kind_of_detections_is_tracked_in_the_world_and_written_in_the_vehicle_frame(
    grae, tmp_path, layout
):
    path = (
        OFFICIAL / "detections.bin"
        if layout == "objects"
        else dumped(tmp_path / "result.pkl", list(results(layout)))
    )
    where = "--root", OFFICIAL, "--split", "v1"
    grae("track", path, "-o", tmp_path / "t.bin", "--dataset", "waymo", *where)
    tracks = read_objects(tmp_path / "t.bin")[NAME]
    assert (tracks.id_names, tracks.timestamps_us[0]) == (["0"], START)
    np.testing.assert_allclose(
        tracks.boxes.geometry, [[x, 3, 1, 4, 2, 1.5, 0.25] for x in (20, 19, 18)], atol=1e-5
    )
    np.testing.assert_allclose(tracks.boxes.velocities, 0, atol=1e-5)  # it is parked
    assert (
        json.loads(grae("evaluate", tmp_path / "t.bin", *where, "--json"))[
            "OBJECT_TYPE_TYPE_VEHICLE_LEVEL_2"
        ]["mota"]
        == 1
    )


def test_empty_frames_and_repeated_frames_are_ordinary(tmp_path):
    entries = list(results("casa"))
    entries[1] |= {"name": np.zeros(0), "score": np.zeros(0), "boxes_lidar": np.zeros((0, 7))}
    (scene,) = waymo.read_scenes(
        Source(OFFICIAL, "v2", dumped(tmp_path / "r.pkl", entries + entries[:1])), False
    )
    assert scene.detections.frames.tolist() == [0, 2]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"frame_id": "segment-9_000"}, "another split"),
        ({"frame_id": f"{FILE_NAME}_007"}, "no frame 7"),
        ({"boxes_lidar": np.full((1, 7), np.nan)}, "frame 1: .*NaN"),
        ({"boxes_lidar": np.ones((2, 7))}, "entry 1: boxes_lidar has shape"),
        ({"name": np.array(["Tram"])}, "class tram"),
        ({"score": np.array([3.0])}, "score scale"),
    ],
)
def test_bad_results_are_named(grae, tmp_path, change, message):
    entries = list(results("casa"))
    entries[1] |= change
    with pytest.raises(CommandFailed, match=f"r.pkl: .*{message}"):
        grae(
            "track",
            dumped(tmp_path / "r.pkl", entries),
            "-o",
            tmp_path / "t.bin",
            "--root",
            OFFICIAL,
            "--split",
            "v2",
        )
    assert not (tmp_path / "t.bin").exists()


def test_truncated_files_and_detections_as_tracks_are_named(grae, tmp_path):
    with pytest.raises(CommandFailed, match="are they detections"):
        grae("evaluate", OFFICIAL / "detections.bin", "--root", OFFICIAL, "--split", "v2")
    shutil.copytree(OFFICIAL, tmp_path, dirs_exist_ok=True)
    for path in (
        *tmp_path.glob("v1/*"),
        *tmp_path.glob("v2/lidar_box/*"),
        tmp_path / "detections.bin",
    ):
        path.write_bytes(path.read_bytes()[:-30])
    for source in (
        Source(tmp_path, "v1"),
        Source(tmp_path, "v2"),
        Source(detections=tmp_path / "detections.bin"),
    ):
        with pytest.raises(GraeError, match=r"truncated|not a readable parquet"):
            list(waymo.read_scenes(source, True))


@needs_waymo
def test_the_official_classes_read_our_submission(grae, tmp_path):
    grae("track", OFFICIAL / "detections.bin", "-o", tmp_path / "t.bin")
    grae(
        "submit",
        tmp_path / "t.bin",
        "-o",
        tmp_path / "s.tar.gz",
        "--account",
        "a@example.org",
        "--method",
        "m",
    )
    code = (
        "import sys; from waymo_open_dataset.protos.submission_pb2 import Submission as S;"
        "s = S.FromString(sys.stdin.buffer.read()); o = s.inference_results.objects;"
        "print(S.Task.Name(s.task), S.SensorType.Name(s.sensor_type), "
        "s.account_name, len(o), o[0].object.box.length)"
    )
    with tarfile.open(tmp_path / "s.tar.gz") as archive:
        shard = archive.extractfile("submission/part0").read()
    printed = subprocess.check_output([WAYMO_PYTHON, "-c", code], input=shard)
    assert printed.split() == [b"TRACKING_3D", b"LIDAR_ALL", b"a@example.org", b"3", b"4.0"]


@pytest.mark.parametrize("protocol", [2, 3, 4, 5])
@pytest.mark.parametrize("package", [b"numpy.core", b"numpy._core"])
def test_pickles_of_numpy_1_and_2(tmp_path, protocol, package):
    value = {"a": np.arange(6.0).reshape(2, 3).T, "b": np.array(["x", None]), "c": np.zeros(0)}
    value |= {
        "d": [np.float32(2), np.str_("é"), {1}],
        "e": np.array([1], ">i4"),
        "f": np.array(["Car"]),
    }

    class Renamed(pickle._Pickler):
        def save_global(self, obj, name=None):
            module = (
                obj.__module__.encode()
                .replace(b"numpy._core", b"numpy.core")
                .replace(b"numpy.core", package)
            )
            self.write(pickle.GLOBAL + module + b"\n" + obj.__name__.encode() + b"\n")

        dispatch = pickle._Pickler.dispatch | {type(dumped): save_global}

    Renamed(data := io.BytesIO(), protocol).dump(value)
    assert package + b".multiarray" in data.getvalue()
    (tmp_path / "p.pkl").write_bytes(data.getvalue())
    np.testing.assert_equal(load_pickle(tmp_path / "p.pkl"), value)


def test_a_pickle_that_names_anything_else_is_refused_by_name_and_not_run(tmp_path):
    class Copies:
        def __reduce__(self):
            return shutil.copy, (__file__, str(tmp_path / "ran"))

    with pytest.raises(GraeError, match=r"p\.pkl: .*refused shutil\.copy"):
        load_pickle(dumped(tmp_path / "p.pkl", [Copies()]))
    assert not (tmp_path / "ran").exists()


@fuzz
@given(st.integers(0, 700))
def test_a_pickle_cut_anywhere_gives_our_error(tmp_path, length):
    (tmp_path / "r.pkl").write_bytes(pickle.dumps(list(results("casa")))[:length])
    with pytest.raises(GraeError, match=r"r\.pkl"):
        list(waymo.read_scenes(Source(OFFICIAL, "v2", tmp_path / "r.pkl"), False))


def test_waymos_own_sample_labels_and_poses(real_data):
    scenes = list(waymo.read_scenes(Source(labels=real_data / "waymo/sample_labels.bin"), True))
    assert ([len(scene) for scene in scenes], sum(len(scene.labels) for scene in scenes)) == (
        [10, 10],
        1010,
    )
    (scene,) = waymo.read_scenes(Source(labels=next(real_data.glob("waymo/vehicle_pose_*"))), False)
    assert np.diff(scene.times_s) == pytest.approx(0.1, abs=0.02)
    assert np.linalg.det(scene.poses) == pytest.approx(1)


def test_real_casa_segments_give_long_tracks(real_data):
    for path in sorted(real_data.glob("waymo/casa_detections/*.txt")):
        rows = np.loadtxt(path)
        times, frames = np.unique(rows[:, 0].astype(np.int64), return_inverse=True)
        boxes = Boxes.of(rows[:, 1:8], 0, rows[:, 8], frames=frames).in_frame_order()
        tracks = Tracker().track_scene(Scene("", "", "", ["vehicle"], times, detections=boxes))
        confident = tracks[np.isin(tracks.sources, np.flatnonzero(rows[:, 8] > 0.7))]
        assert len(confident) / len(set(confident.ids)) > 25


def with_box(row):
    return [entry | {"boxes_lidar": np.array([row], "f4")} for entry in results("casa")]


def test_speeds_are_on_the_vehicles_axes_in_a_pickle_and_on_the_worlds_in_objects(tmp_path):
    """The ego faces along the world's y, so a car that drives ahead of it does too."""
    pickled = dumped(tmp_path / "r.pkl", with_box([20, 3, 1, 4, 2, 1.5, 0, 10, 0]))
    (scene,) = waymo.read_scenes(Source(OFFICIAL, "v2", pickled), False)
    path, ahead = tmp_path / "t.bin", [[0, 10]] * 3
    waymo.write_tracks(path, [(scene, scene.detections.with_(ids=np.zeros(3, int)))], Provenance())
    (again,) = waymo.read_scenes(Source(OFFICIAL, "v2", path), False)
    (tracks,), _ = waymo.read_tracks(path, [scene], Source())
    for boxes in (scene.detections, read_objects(path)[NAME].boxes, again.detections, tracks):
        np.testing.assert_allclose(boxes.velocities, ahead, atol=1e-6)
    # Without poses, neither frame's speeds can be told from the other's.
    (blind,) = waymo.read_scenes(Source(detections=path), False)
    assert np.isnan(blind.detections.velocities).all()
    waymo.write_tracks(path, [(blind, tracks)], Provenance())
    assert np.isnan(read_objects(path)[NAME].boxes.velocities).all()


@pytest.fixture
def drive(tmp_path):
    """Writes the labels of 100 frames, in which two cars stand and four drive at 3 m/s.

    Returns a function that writes exact detections for some frames.
    """

    def cars(frame):
        return np.array(
            [[-40 + 0.3 * frame * (n > 1), 4 * n, 1, 4.5, 1.9, 1.6, 0] for n in range(6)]
        )

    names = np.array(["Vehicle"] * 6)
    shared = {"name": names, "obj_ids": np.array(list("abcdef"))}
    shared |= {"tracking_difficulty": np.zeros(6), "num_points_in_gt": np.full(6, 50)}
    labels = [
        {
            "point_cloud": {"lidar_sequence": FILE_NAME, "sample_idx": frame},
            "timestamp_micros": START + 100_000 * frame,
            "pose": np.eye(4),
            "annos": shared | {"gt_boxes_lidar": cars(frame)},
        }
        for frame in range(100)
    ]
    (root := tmp_path / "labels").mkdir()
    dumped(root / "waymo_infos_val.pkl", labels)

    def detect(frames, suffix=".pkl"):
        path = (tmp_path / "result").with_suffix(suffix)
        if suffix == ".bin":
            boxes = Boxes.of([cars(frame) for frame in frames], frames=np.repeat(frames, 6))
            path.write_bytes(encode_objects(NAME, START + 100_000 * np.arange(100), boxes))
        else:
            entry = {"name": names, "score": np.full(6, 0.9), "seq_id": FILE_NAME}
            dumped(path, [entry | {"frame_id": f, "boxes_lidar": cars(f)} for f in frames])
        return Source(root, "val", path)

    return detect


@pytest.mark.parametrize(
    ("suffix", "frames", "looked"),
    [
        (".pkl", range(100), range(100)),
        (".pkl", range(0, 100, 10), range(0, 100, 10)),
        (".pkl", [4, 5, 60], [4, 5, 60]),
        (".bin", range(3, 100, 10), range(3, 100, 10)),
        (".bin", [0, 5, 10, 30, 35], range(0, 100, 5)),
        (".bin", [4, 5, 6, 7, 60], range(100)),  # the others had no boxes
    ],
)
def test_frames_that_the_detector_skipped_are_marked_and_reported(
    drive, caplog, suffix, frames, looked
):
    (scene,) = waymo.read_scenes(drive(frames, suffix), False)
    assert np.flatnonzero(scene.extras["looked"]).tolist() == list(looked)
    assert (f"lacks {100 - len(looked)} of the 100 frames" in caplog.text) == (len(looked) < 100)


def test_every_tenth_frame_is_tracked_through_the_other_nine(grae, drive, tmp_path):
    source = drive(range(0, 100, 10))
    where = "--root", source.root, "--split", "val"
    grae("track", source.detections, "-o", tmp_path / "t.bin", *where)
    tracks = read_objects(tmp_path / "t.bin")[NAME]
    assert (len(tracks.timestamps_us), len(tracks.boxes), len(tracks.id_names)) == (100, 600, 6)
    scores = json.loads(grae("evaluate", tmp_path / "t.bin", *where, "--json"))
    # No speed is known in the first second, which costs each moving car 7 misses and 7 false boxes.
    assert scores["OBJECT_TYPE_TYPE_VEHICLE_LEVEL_2"]["mota"] > 0.8


def test_a_weak_broken_box_is_left_out_and_counted(tmp_path):
    entries = list(results("casa"))
    entries[1] |= {"boxes_lidar": np.full((1, 7), np.nan), "score": np.array([0.01])}
    (scene,) = waymo.read_scenes(Source(OFFICIAL, "v2", dumped(tmp_path / "r.pkl", entries)), False)
    assert (scene.detections.frames.tolist(), scene.meta["broken"]) == ([0, 2], 1)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([497, 720, 1, 4, 2, 1.5, 0], "not in the vehicle's frame"),
        ([20, 3, 1, 2, 4, 1.5, 0], "wider than long"),
        ([20, 3, 1, 4, 2, 1.5, 90], "degrees"),
        ([2000, 300, 100, 400, 200, 150, 0], "metres"),
    ],
)
def test_mistakes_that_the_numbers_give_away_are_refused_with_a_way_out(tmp_path, row, message):
    given = OFFICIAL, "v2", dumped(tmp_path / "r.pkl", with_box(row))
    with pytest.raises(GraeError, match=f"r.pkl: segment {NAME}: .*{message}.*--no-check-units"):
        list(waymo.read_scenes(Source(*given), False))
    (scene,) = waymo.read_scenes(Source(*given, settings=ReadSettings(check_units=False)), False)
    assert len(scene.detections) == 3


def test_keys_of_a_pickle_that_are_not_used_are_said_once(tmp_path, caplog):
    caplog.set_level("INFO")
    path = dumped(tmp_path / "r.pkl", [entry | {"iou": [0.5]} for entry in results("casa")])
    list(waymo.read_scenes(Source(OFFICIAL, "v2", path), False))
    assert caplog.messages == [f"{path}: not used: iou"]


def test_fields_of_an_objects_file_that_are_not_used_are_said_once(tmp_path, caplog):
    caplog.set_level("INFO")
    box = {"center_x": 9, "length": 4, "width": 2, "height": 1.5}
    label = {"box": box, "type": 1, "metadata": {"speed_x": 3, "speed_y": 0}}
    item = MESSAGES["Object"](object=label, context_name=NAME, frame_timestamp_micros=START)
    item.MergeFromString(b"\x30\x01")  # field 6, Waymo's camera_name
    path = tmp_path / "r.bin"
    path.write_bytes(MESSAGES["Objects"](objects=[item]).SerializeToString())
    list(waymo.read_scenes(Source(detections=path), False))
    assert [line for line in caplog.messages if "not used" in line] == [
        f"{path}: not used: fields beyond box, type, id, score, ground speed and difficulty",
        f"{path}: not used without poses: speed",
    ]
