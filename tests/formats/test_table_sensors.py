import csv
import random

import numpy as np
import pytest

from grae3dmot import GraeError, diagnose, evaluate, track
from grae3dmot.core.boxes import MAX_SENSORS
from grae3dmot.experiments.stages.extract import _by_sensor
from grae3dmot.formats import load_format
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Provenance, Source
from grae3dmot.jobs.timing import frames_of

TABLE = load_format("table")
BOX = {"class": "car", "score": 0.9, "z": 0.8, "length": 4.5, "width": 1.9, "height": 1.6, "yaw": 0}


def rows_of(sensor, times, y=0.0, **more):
    """A car that drives along x at 5 m/s."""
    return [
        {"timestamp": round(float(t), 6), "sensor": sensor, "x": 10 + 5 * t, "y": y} | BOX | more
        for t in times
    ]


def counted(rows, column="frame"):
    return [row | {column: number} for number, row in enumerate(rows)]


def written(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(name for row in rows for name in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def lines(path):
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


@pytest.fixture
def read(tmp_path):
    def run(rows, **settings):
        path = written(tmp_path / "in.csv", rows)
        source = Source(detections=path, settings=ReadSettings(**settings))
        return list(TABLE.read_scenes(source, False))

    return run


TIMES = np.arange(20) / 10
LIDAR, CAMERA = rows_of("lidar", TIMES), rows_of("camera", TIMES[::2] + 0.03, y=0.2)


def test_each_sensor_has_its_own_frames_in_any_order_of_rows(read, caplog):
    caplog.set_level("INFO")
    rows = counted(LIDAR) + counted(CAMERA)
    for order in (rows, random.Random(0).sample(rows, len(rows))):
        (scene,) = read(order)
        assert scene.sensor_names == ["camera", "lidar"]
        assert scene.extras["sensor_frames"].tolist() == [2, 1, 2] * 10
        assert scene.detections.sensor_bits.tolist() == [2, 1, 2] * 10
        assert scene.detections.xy[:, 0] == pytest.approx(10 + 5 * scene.times_s)
    assert [text.endswith("'camera' (10), 'lidar' (20)") for text in caplog.messages] == [True] * 2


def test_stamps_of_different_sensors_within_a_millisecond_are_one_frame(read):
    late = [rows_of(name, TIMES + by) for name, by in (("b", 0.0007), ("c", 0.0014))]
    (scene,) = read(LIDAR + late[0] + late[1])
    assert scene.extras["sensor_frames"].tolist() == [0b101, 0b010] * 20
    with pytest.raises(GraeError, match=r"sensor 'lidar': frame 1 is 0\.0007 s after"):
        read(LIDAR + CAMERA + rows_of("lidar", [0.0007]))


def test_a_row_without_a_box_is_an_empty_frame_of_its_sensor_or_of_all(read):
    (scene,) = read([*LIDAR, *CAMERA, {"timestamp": 2.0, "sensor": "camera"}, {"timestamp": 2.1}])
    assert scene.extras["sensor_frames"][-2:].tolist() == [1, 3]


@pytest.mark.parametrize("names", [("Lidar", " lidar "), ("1", "1.0"), ("a b", "a  b\0")])
def test_names_as_people_type_them_are_one_sensor(read, names):
    rows = [row | {"sensor": names[index % 2]} for index, row in enumerate(LIDAR)]
    assert sorted(read(rows + CAMERA)[0].sensor_names) == sorted([names[0], "camera"])


def test_a_blank_sensor_and_too_many_are_refused_with_their_line(read):
    with pytest.raises(GraeError, match=r"line 22: the sensor is blank.*--column sensor=other"):
        read(LIDAR + rows_of("", [3.0]))
    many = [row for k in range(MAX_SENSORS + 1) for row in rows_of(f"unit {k}", [0.0])]
    with pytest.raises(GraeError, match="line 34: 'unit 32' is one sensor more"):
        read(many)
    assert not read(many, columns={"sensor": "other"})[0].sensor_names
    sites = read([row | {"sequence": row["sensor"]} for row in many])
    assert [scene.sensor_names for scene in sites] == [[]] * 33


def test_a_slow_sensor_and_ros_counters_are_no_mistakes(read):
    (scene,) = read(counted(LIDAR, "seq") + counted(rows_of("slow", [0.05, 30.05]), "seq"))
    assert len(scene) == 22


def test_one_named_sensor_is_tracked_as_if_the_column_were_any_other(grae, tmp_path):
    rows = [{name.replace("sensor", "Sensor"): v for name, v in row.items()} for row in LIDAR]
    path = written(tmp_path / "in.csv", rows)
    grae("track", path, "-o", tmp_path / "a.csv", "--model", "kalman")
    grae("track", path, "-o", tmp_path / "b.csv", "--model", "kalman", "--column", "sensor=other")
    assert lines(tmp_path / "a.csv") == lines(tmp_path / "b.csv")
    assert lines(tmp_path / "a.csv")[-1]["Sensor"] == "lidar"


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_the_output_names_the_sensors_and_counts_frames_anew(read, tmp_path, suffix):
    (scene,) = read(counted(LIDAR) + counted(rows_of("=camera", TIMES + 0.03)))
    tracks = scene.detections.with_(ids=np.zeros(40, int), sensor_bits=np.tile([2, 3], 20))
    TABLE.write_tracks(path := tmp_path / f"out{suffix}", [(scene, tracks)], Provenance())
    if suffix == ".csv":
        found = [(row["frame"], row["sensors"]) for row in lines(path)[:3]]
        assert found == [("0", "lidar"), ("1", "'=camera+lidar"), ("2", "lidar")]
    (again,) = TABLE.read_scenes(Source(detections=path, may_be_tracks=True), False)
    assert again.timestamps_us.tolist() == scene.timestamps_us.tolist()
    assert not again.sensor_names


def labels_in(folder, times=TIMES, **more):
    rows = rows_of("lidar", times, track_id="a", **more)
    return written(folder / "labels.csv", rows)


@pytest.mark.parametrize("offline", [False, True])
@pytest.mark.parametrize("camera_times", [TIMES, TIMES + 0.01, TIMES[::5] + 0.05])
def test_tracks_of_two_sensors_are_scored_on_the_labelled_frames(tmp_path, camera_times, offline):
    camera = rows_of("camera", camera_times, y=0.2, **{"class": "Vehicle", "score": 0.7})
    path, out = written(tmp_path / "in.csv", counted(LIDAR) + counted(camera)), tmp_path / "t.csv"
    tally = track(path, out, model="kalman", offline=offline)
    rows = lines(out)
    assert [float(row["timestamp"]) for row in rows] == pytest.approx(
        np.union1d(TIMES, camera_times)
    )
    assert "camera+lidar" in {row["sensors"] for row in rows}
    assert tally.left_out["fused"] == 20 * (camera_times is TIMES)
    files = {"labels": labels_in(tmp_path), "detections": path}
    report = evaluate(out, **files).whole
    assert (report.overall["idf1"], report.trust["withheld"]) == (100, 0)
    counts = diagnose(out, **files).counts
    assert counts["never_detected"] == counts["not_output"] == counts["false_tracks"] == 0
    assert track(out, tmp_path / "refined.csv", model="kalman", offline=True).tracks == 1


def test_a_second_sensor_on_an_object_does_not_count_as_a_false_detection(tmp_path):
    twice = [row for name in "abcd" for row in rows_of(name, TIMES)]
    far = rows_of("a", TIMES[:10], y=20, score=0.5)
    missed = rows_of("a", TIMES, y=-20, score=0.6)
    labels = rows_of("", TIMES, track_id="a") + rows_of("", TIMES, y=-20, track_id="b")
    labels = written(tmp_path / "labels.csv", labels)
    path = written(tmp_path / "in.csv", twice + far + missed + rows_of("b", TIMES, -20, score=0.4))
    assert evaluate(labels, labels=labels, detections=path).whole.trust["strong_score"] == 0.6


def test_training_gets_each_sensor_alone_on_its_own_labelled_frames(tmp_path, caplog):
    camera = rows_of("camera", TIMES[::2] + 0.02, y=0.2, **{"class": "vehicle"})
    path = written(tmp_path / "in.csv", LIDAR + camera + rows_of("between", TIMES + 0.05))
    source = Source(detections=path, labels=labels_in(tmp_path))
    camera, lidar = _by_sensor(TABLE.read_scenes(source, True))
    for scene, times, y in ((camera, TIMES[::2], 0.2), (lidar, TIMES, 0)):
        assert (scene.times_s, scene.sensor_names) == (pytest.approx(times), [])
        for boxes in (scene.detections, scene.labels):
            assert boxes.frames.tolist() == list(range(len(times)))
        assert scene.labels.xy[:, 0] == pytest.approx(10 + 5 * times)
        assert set(scene.detections.xy[:, 1]) == {y}
    assert "sensor 'between' has no labelled frame" in caplog.text


def test_timing_makes_a_call_for_each_sensors_frame(read):
    (scene,) = read(
        [*LIDAR[:2], *rows_of("camera", [0.0]), {"timestamp": 0.05, "sensor": "camera"}]
    )
    calls = [(call["sensor"], call["timestamp"], len(call["boxes"])) for call in frames_of(scene)]
    assert calls == [("camera", 0, 1), ("lidar", 0, 1), ("camera", 0.05, 0), ("lidar", 0.1, 1)]
