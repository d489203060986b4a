"""Units, axes, names and times as people have them, and the mistakes that numbers give away."""

import csv
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import CommandFailed

from grae3dmot import GraeError
from grae3dmot.core.names import canonical_class
from grae3dmot.core.plausibility import check_frame
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.formats import load_format
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Provenance, Source

table = load_format("table")
FRAME = np.repeat(np.arange(20), 3)
TIME = FRAME / 10
X = np.tile([20.0, 35.0, 50.0], 20) + 5 * TIME
Y = np.tile([-3.0, 1.0, 4.0], 20)
YAW = np.tile([0.0, 0.9, -2.0], 20)
CARS = {"timestamp": TIME, "class": "car", "score": 0.9, "x": X, "y": Y, "z": 0.8}
CARS |= {"length": 4.5, "width": 1.9, "height": 1.6, "yaw": YAW}
GEOMETRY = np.column_stack([X, Y, np.tile([0.8, 4.5, 1.9, 1.6], (60, 1)), YAW])
LENGTHS = ("x", "y", "z", "length", "width", "height")


def cars(**changes):
    """Three cars in twenty frames. A change to None drops the column."""
    return {name: values for name, values in (CARS | changes).items() if values is not None}


def renamed(columns, **names):
    return {names.get(name, name): values for name, values in columns.items()}


def scaled(factor, names=LENGTHS):
    return {name: CARS[name] * factor for name in names}


def ego(x=0.0, y=0.0, yaw=0.0):
    return {"ego_x": x, "ego_y": y, "ego_z": 0.0, "ego_yaw": yaw}


def seen_from(pose):
    """The cars in the frame of this ego."""
    xy = (X + 1j * Y - pose["ego_x"] - 1j * pose["ego_y"]) * np.exp(-1j * pose["ego_yaw"])
    return cars(x=xy.real, y=xy.imag, yaw=YAW - pose["ego_yaw"], **pose)


def save(path, columns):
    with path.open("w", encoding="utf-8", newline="") as file:
        cells = [np.atleast_1d(cell).tolist() for cell in np.broadcast_arrays(*columns.values())]
        csv.writer(file).writerows([columns, *zip(*cells, strict=True)])
    return path


@pytest.fixture
def read(tmp_path):
    def run(columns, /, **settings):
        path = save(tmp_path / "in.csv", columns) if isinstance(columns, dict) else columns
        source = Source(detections=path, settings=ReadSettings(**settings))
        return list(table.read_scenes(source, False))

    return run


@pytest.fixture
def write(tmp_path):
    """Writes a scene's tracks, by default its detections, and returns the output's columns."""

    def run(scene, tracks=None, name="out.csv"):
        if tracks is None:
            tracks = scene.detections.with_(ids=scene.detections.sources)
        table.write_tracks(tmp_path / name, [(scene, tracks)], Provenance())
        if name.endswith(".parquet"):
            return pq.read_table(tmp_path / name)
        with (tmp_path / name).open(encoding="utf-8", newline="") as file:
            return {column[0]: list(column[1:]) for column in zip(*csv.reader(file), strict=True)}

    return run


TURNING = ego(5 * TIME, 0.0, 0.3 * TIME)
STRAIGHT = ego(0.0, 5 * TIME, np.pi / 2)
CAMERA = cars(x=-Y, y=-0.8, z=X, yaw=(np.pi / 2 - YAW) % (2 * np.pi) - np.pi)
MISTAKES = {
    "degrees": (cars(yaw=np.degrees(YAW)), "--angle-unit deg", {"angle_unit": "deg"}),
    "a turning ego in degrees": (
        seen_from(TURNING) | {"ego_yaw": np.degrees(TURNING["ego_yaw"])},
        "--ego-angle-unit deg",
        {"ego_angle_unit": "deg"},
    ),
    "a straight ego in degrees": (
        seen_from(STRAIGHT) | {"ego_yaw": 90.0},
        "--ego-angle-unit deg",
        {"ego_angle_unit": "deg"},
    ),
    "centimetres": (cars(**scaled(100)), "--length-unit cm", {"length_unit": "cm"}),
    "millimetres": (cars(**scaled(1000)), "--length-unit mm", {"length_unit": "mm"}),
    "feet": (cars(**scaled(1 / 0.3048)), "--length-unit ft", {"length_unit": "ft"}),
    "sizes in centimetres": (cars(**scaled(100, LENGTHS[3:])), "--size-unit", {"size_unit": "cm"}),
    "width first": (
        cars(length=1.9, width=4.5),
        "--column length=width --column width=length",
        {"columns": {"length": "width", "width": "length"}},
    ),
    "camera axes": (CAMERA, "--axes camera", {"axes": "camera"}),
    "frame numbers": (cars(timestamp=FRAME), "ambiguous.*--frame-rate", {"frame_rate": 10}),
    "frames alone": (cars(timestamp=None, frame=FRAME), "--frame-rate", {"frame_rate": 10}),
    "milliseconds": (cars(timestamp=FRAME * 100.0), "--time-unit ms", {"time_unit": "ms"}),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_refused_and_its_option_reads_and_writes_the_file(read, write, mistake):
    columns, option, settings = MISTAKES[mistake]
    with pytest.raises(GraeError, match=option):
        read(columns)
    (scene,) = read(columns, **settings)
    assert scene.times_s == pytest.approx(TIME[::3])
    assert scene.detections.geometry == pytest.approx(GEOMETRY)
    written = write(scene)
    for name in set(columns) - {"class"}:
        wanted = np.broadcast_to(columns[name], 60)
        if name == "yaw" and "ego_yaw" in columns:
            wanted = np.angle(np.exp(1j * wanted))
        assert np.array(written[name], float) == pytest.approx(wanted, abs=1e-5), name


def test_every_option_that_a_refusal_names_exists(grae, read):
    usage = grae("track", "--help")
    for columns, _, _ in MISTAKES.values():
        with pytest.raises(GraeError) as refusal:
            read(columns)
        options = [word.strip(",.") for word in str(refusal.value).split() if word[:2] == "--"]
        assert options
        assert all(option in usage for option in options)


@pytest.mark.parametrize("origin", [0, 1400])
def test_world_boxes_beside_a_pose(read, write, origin):
    columns = cars(x=X - 5 * TIME + origin, yaw=0.0, **ego(5 * TIME + origin, 0.0, 0.3 * TIME))
    with pytest.raises(GraeError, match="--box-frame world"):
        read(columns)
    (scene,) = read(columns, box_frame="world")
    assert scene.detections.xy[:, 0] == pytest.approx(columns["x"])
    assert scene.poses[-1, 0, 3] == origin + 9.5
    assert np.array(write(scene)["x"], float) == pytest.approx(columns["x"])


@pytest.mark.parametrize(
    ("columns", "stated"),
    [
        (cars(yaw=np.degrees(YAW)), {"angle_unit": "rad"}),
        (renamed(cars(yaw=np.degrees(YAW)), yaw="yaw_rad"), {}),
        (cars(yaw=np.random.default_rng(0).normal(5, 2, 60)), {"angle_unit": "rad"}),
        (cars(**scaled(100)), {"length_unit": "m"}),
        (cars(**scaled(3.3)), {"size_unit": "m"}),
        (CAMERA, {"axes": "z-up"}),
        (cars(timestamp=FRAME * 30), {"time_unit": "s"}),
    ],
)
def test_a_stated_unit_is_believed(read, columns, stated):
    (scene,) = read(columns, **stated)
    given = np.column_stack(np.broadcast_arrays(*list(columns.values())[3:]))
    assert scene.detections.geometry == pytest.approx(given)
    assert scene.times_s == pytest.approx(columns["timestamp"][::3])


def test_a_stated_pose_is_believed(read):
    (scene,) = read(seen_from(STRAIGHT) | {"ego_yaw": 90.0}, ego_angle_unit="rad")
    assert scene.poses[0, 0, 0] == pytest.approx(np.cos(90))
    (scene,) = read(cars(x=X + 1400, **ego(1400.0)), box_frame="ego")
    assert scene.detections.xy[:, 0] == pytest.approx(X + 2800)
    (scene,) = read(cars(**ego(1400.0)), box_frame="world")
    assert scene.detections.xy[:, 0] == pytest.approx(X)


def test_small_degrees_on_a_straight_road(read):
    yaw = np.random.default_rng(0).normal(5, 2, 60)
    with pytest.raises(GraeError, match="--angle-unit deg"):
        read(cars(yaw=yaw))


def test_milliseconds_at_50_hz_and_seconds_at_1_hz(read):
    with pytest.raises(GraeError, match="--time-unit ms"):
        read(cars(timestamp=FRAME * 20))
    assert read(cars(timestamp=FRAME * 20), time_unit="ms")[0].times_s[1] == 0.02
    assert read(cars(timestamp=FRAME), time_unit="s")[0].times_s[1] == 1


HONEST = {
    "one box": {name: np.atleast_1d(values)[:1] for name, values in CARS.items()},
    "parked": cars(x=X - 5 * TIME),
    "1 Hz": cars(timestamp=FRAME * 1.0),
    "1 Hz since 1970": cars(timestamp=FRAME + 1_700_000_000),
    "100 Hz": cars(timestamp=FRAME / 100),
    "60 m/s": cars(x=X + 55 * TIME),
    "60 m/s at 25 Hz": cars(timestamp=FRAME / 25, x=X + 19 * TIME),
    "one above another": cars(x=10.0, y=0.0, z=np.tile([0.8, 7.8, 14.8], 20)),
    "on a mountain": cars(z=2000 + X / 10),
    "one long box": cars(length=np.where(np.arange(60) == 7, 900, 4.5)),
    "unwrapped": cars(yaw=YAW - 2 * np.pi),
    "an unwrapped ego": seen_from(ego(5 * TIME, 0.0, 4 * np.pi + TIME / 50)) | {"yaw": 0.0},
    "a convoy": cars(x=X - 5 * TIME, yaw=0.0, **ego(30 * TIME)),
    "small robots": cars(**{"class": "robot"}, **scaled(0.01)),
}


@pytest.mark.parametrize("case", HONEST)
def test_honest_boxes_are_not_refused(read, case):
    (scene,) = read(HONEST[case])
    for frame, boxes in enumerate(scene.detections.by_frame(len(scene))):
        pose = None if scene.poses is None else scene.poses[frame]
        given = boxes if pose is None else to_ego(boxes, scene.poses)
        check_frame(given.geometry, given.scores, pose)


def test_the_checks_can_be_turned_off(grae, tmp_path):
    boxes = save(tmp_path / "in.csv", cars(length=1.9, width=4.5))
    command = "track", boxes, "-o", tmp_path / "out.csv", "--model", "kalman"
    with pytest.raises(CommandFailed, match="--no-check-units"):
        grae(*command)
    grae(*command, "--no-check-units")
    assert len((tmp_path / "out.csv").read_text().splitlines()) == 61


@pytest.mark.parametrize(
    ("columns", "place", "cause"),
    [
        (MISTAKES["degrees"][0], None, "radians"),
        (MISTAKES["centimetres"][0], None, "metres"),
        (CAMERA, None, "z up"),
        (cars(x=X + 1400), 1400, "ego's frame"),
    ],
)
def test_one_frame_gives_mistakes_away(columns, place, cause):
    geometry = np.column_stack(np.broadcast_arrays(*(columns[n] for n in (*LENGTHS, "yaw"))))[:3]
    pose = None if place is None else np.eye(4) + np.diag([place], 3)
    with pytest.raises(GraeError, match=rf"{cause}.*check_units=False"):
        check_frame(geometry, np.ones(3), pose)


def test_a_time_for_each_box_needs_frame_numbers(read, write, caplog):
    columns = cars(timestamp=(TIME + np.tile([0, 0.03, 0.05], 20)).round(2))
    assert len(read(columns)[0]) == 60  # as from three sensors that are out of step
    assert "frame column" in caplog.text
    (scene,) = read(columns | {"frame": FRAME})
    assert scene.times_s == pytest.approx(TIME[::3])
    assert write(scene)["frame"] == list(map(str, FRAME))


@pytest.mark.parametrize(
    "column", [{"frame": "base_link"}, {"frame": 0}, {"frame_id": FRAME % 4}, {"seq": FRAME}]
)
def test_columns_that_only_sound_like_ours_are_carried_over(read, write, column):
    (scene,) = read(cars(**column))
    assert len(scene) == 20
    ((name, values),) = column.items()
    assert write(scene)[name] == list(map(str, np.broadcast_to(values, 60)))


@pytest.mark.parametrize(
    ("form", "start_s"),
    [
        ("2024-05-01T12:00:0{:.3f}Z", 1714564800),
        ("2024-05-01 14:00:0{:.9f}+02:00", 1714564800),
        ("2024/05/01 12:00:0{:.1f}", 1714564800),
        ("9:00:0{:.2f}", 9 * 3600),
    ],
)
def test_dates_and_times_come_back_as_they_came(read, write, form, start_s):
    texts = [form.format(time) for time in TIME]
    (scene,) = read(cars(timestamp=texts))
    assert scene.timestamps_us.tolist() == [start_s * 10**6 + i * 10**5 for i in range(20)]
    assert write(scene)["timestamp"] == texts
    assert write(scene, name="out.parquet")["timestamp"].to_pylist() == texts


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        ("01/02/2024 12:00:00", "line 2: .*write dates as"),
        (np.where(FRAME, "2024-05-01T12:00Z", "2024-05-01T12:00"), "line 5: .*time zone"),
        ("1.71456E+09", "line 2: a spreadsheet has cut"),
    ],
)
def test_ambiguous_times_are_refused(read, times, cause):
    with pytest.raises(GraeError, match=cause):
        read(cars(timestamp=times))


def test_parquet_times(read, write, tmp_path):
    def with_times(times):
        columns = {name: np.broadcast_to(values, 60) for name, values in CARS.items()}
        pq.write_table(pa.table(columns | {"timestamp": times}), tmp_path / "in.parquet")
        return tmp_path / "in.parquet"

    times = pa.array(1714564800_000 + FRAME * 100, pa.timestamp("ms", "Europe/Paris"))
    (scene,) = read(with_times(times))
    assert write(scene)["timestamp"][3] == "2024-05-01T12:00:00.100Z"
    assert write(scene, name="out.parquet")["timestamp"].combine_chunks() == times
    assert len(read(with_times(TIME.astype(np.float32)))[0]) == 20
    with pytest.raises(GraeError, match="float32, which cannot hold"):
        read(with_times((TIME + 1.7e9).astype(np.float32)))


QUATERNION = {"qw": np.cos(YAW / 2), "qx": 0.0, "qy": 0.0, "qz": np.sin(YAW / 2)}
NAMES = {
    "usual": (
        renamed(cars(scene="a"), length="l", width="w", height="h", yaw="heading")
        | {"class": None, "label": "car", "score": None, "confidence": 0.9},
        {},
    ),
    "Argoverse 2": (
        renamed(
            cars(timestamp=FRAME * 10**8 + 315969904359876000, yaw=None, log_id="a", **QUATERNION),
            **{"timestamp": "timestamp_ns", "class": "category"},
            **{name: f"t{name}_m" for name in "xyz"},
            **{name: f"{name}_m" for name in LENGTHS[3:]},
        ),
        {},
    ),
    "units in names": (
        renamed(cars(sequence="a", x=X * 100, yaw=np.degrees(YAW)), x="X (cm)", yaw="yaw [deg]"),
        {},
    ),
    "--column": (
        renamed(cars(Fahrt="a", x=X * 1000), x="Ost", timestamp="Zeit") | {"x": 7},
        {"ost": "x_mm", "Zeit": "timestamp", "Fahrt": "sequence"},
    ),
}


@pytest.mark.parametrize("case", NAMES)
def test_other_names_are_read_and_written_back(read, write, case):
    columns = {name: values for name, values in NAMES[case][0].items() if values is not None}
    (scene,) = read(columns, columns=NAMES[case][1])
    assert (scene.name, scene.class_names) == ("a", ["car"])
    assert scene.times_s == pytest.approx(TIME[::3])
    assert scene.detections.geometry == pytest.approx(GEOMETRY)
    written = write(scene)
    assert set(written) - set(columns) <= {"track_id", "score", "vx", "vy", "predicted"}
    for name in set(columns) - {"confidence"}:
        wanted = np.broadcast_to(columns[name], 60)
        assert np.array(written[name], wanted.dtype) == pytest.approx(wanted, abs=1e-5), name


def test_a_scene_column_tells_drives_apart_and_doubtful_names_are_refused(read):
    drives = cars(scene=np.where(FRAME < 10, "a", "b"))
    assert [len(scene) for scene in read(drives)] == [10, 10]
    assert len(read(drives, columns={"scene": "other"})) == 1
    with pytest.raises(GraeError, match="--column scene=sequence"):
        read(drives | {"scene_id": 1})
    with pytest.raises(GraeError, match="none named 'sceen'"):
        read(CARS, columns={"sceen": "sequence"})
    with pytest.raises(GraeError, match="write your name first"):
        read(CARS, columns={"yaw": "Winkel"})


def test_a_column_that_changes_where_time_starts_again_is_pointed_out(read, caplog):
    read(cars(timestamp=FRAME % 10 / 10, run=FRAME // 10))
    assert "--column run=sequence" in caplog.text


def test_spaces_and_unicode_forms_do_not_split_a_sequence(read, write):
    (scene,) = read(cars(sequence=["caf\u00e9 ", "cafe\u0301"] * 30))
    assert write(scene)["sequence"][0] == scene.name == "caf\u00e9"


@pytest.mark.parametrize("by_quaternion", [False, True])
def test_a_camera_has_its_velocities_quaternions_and_pose_in_its_own_axes(
    read, write, by_quaternion
):
    pose = ego(5 * TIME, 2.0, 0.3 * TIME)
    local = seen_from(pose)
    velocity, ry = 5 * np.exp(-1j * pose["ego_yaw"]), -local["yaw"] - np.pi / 2
    columns = cars(x=-local["y"], y=-0.8, z=local["x"], yaw=ry, vx=-velocity.imag, vz=velocity.real)
    columns |= {"ego_x": -2.0, "ego_y": 0.0, "ego_z": 5 * TIME, "ego_yaw": -pose["ego_yaw"]}
    for prefix in ("", "ego_") if by_quaternion else ():
        half = columns.pop(f"{prefix}yaw") / 2
        parts = np.cos(half), 0, np.sin(half), 0
        columns |= {f"{prefix}q{axis}": part for axis, part in zip("wxyz", parts, strict=True)}
    (scene,) = read(columns, axes="camera")
    assert scene.detections.geometry == pytest.approx(GEOMETRY)
    assert scene.detections.velocities == pytest.approx(np.tile([5, 0], (60, 1)))
    written = write(scene)
    assert np.array(written["vx"], float) == pytest.approx(columns["vx"], abs=1e-5)
    (again,) = read({k: v for k, v in written.items() if k != "track_id"}, axes="camera")
    assert again.detections.geometry == pytest.approx(GEOMETRY, abs=1e-4)


@pytest.mark.parametrize(("name", "value"), [("width", -1), ("x", np.nan), ("class", "")])
def test_a_weak_broken_box_is_counted_and_a_confident_one_refused(read, name, value):
    fifth = np.arange(60) == 5
    broken = cars(**{name: np.where(fifth, value, CARS[name])})
    (scene,) = read(broken | {"score": np.where(fifth, 0.01, 0.9)})
    assert (scene.meta["broken"], len(scene.detections)) == (1, 59)
    with pytest.raises(GraeError, match="line 7"):
        read(broken)


@pytest.mark.parametrize(("axes", "about"), [("z-up", "qy"), ("z-up", "qx"), ("camera", "qz")])
def test_a_tilt_that_tracks_lose_is_said_once(read, caplog, axes, about):
    upright = cars(yaw=None, qw=1.0, qx=0.0, qy=0.0, qz=0.0, sequence=FRAME // 10)
    read(upright | {"qy" if axes == "camera" else "qz": 0.7}, axes=axes)
    assert not caplog.messages
    read(upright | {"qw": np.cos(np.radians(5)), about: np.sin(np.radians(5))}, axes=axes)
    (said,) = caplog.messages
    assert "pitch or roll, here of up to 10.0°" in said


def test_columns_that_tracking_does_not_use_are_copied_and_named(read, write, caplog):
    caplog.set_level("INFO")
    (scene,) = read(cars(pitch=0.1, roll_deg=2, vz=3, ego_pitch=4, note="a", **QUATERNION))
    (said,) = caplog.messages
    assert said.endswith("tracking: pitch, roll_deg, vz, ego_pitch, qw, qx, qy, qz")
    written = write(scene)
    assert [written[name][7] for name in ("pitch", "roll_deg", "note")] == ["0.1", "2", "a"]


def test_columns_that_scoring_does_not_use_are_named(tmp_path, caplog):
    caplog.set_level("INFO")
    labels = save(tmp_path / "l.csv", cars(track_id=np.arange(60) % 3, ignore=1))
    tracks = save(tmp_path / "t.csv", cars(track_id=np.arange(60) % 3, predicted=0, pitch=0.1))
    source = Source(labels=labels)
    table.read_tracks(tracks, list(table.read_scenes(source, True)), source)
    assert caplog.messages == [f"{labels}: not used: score, ignore", f"{tracks}: not used: pitch"]


def test_a_scene_that_release_0_5_stored_is_written_in_its_conventions(read, write, tmp_path):
    (scene,) = read(cars(**scaled(100)), length_unit="cm")
    scene.meta["habits"] = scene.meta.pop("conventions")
    scene.save(tmp_path / "scene")
    assert write(Scene.load(tmp_path / "scene"))["length"] == ["450.0"] * 60


def test_class_numbers_and_synonyms(read):
    assert read(cars(**{"class": 1.0}), class_map={"1": "car"})[0].class_names == ["car"]
    assert read(cars(**{"class": ["Van", "car"] * 30}))[0].class_names == ["car", "van"]
    names = 1.0, " REGULAR_VEHICLE", "Box truck", "Tram"
    assert list(map(canonical_class, names)) == ["1", "car", "truck", "tram"]


def test_the_output_has_the_tracks_class_and_marks_predictions(read, write):
    columns = cars(**{"class": ["PKW", "Car", "Truck"] * 20}, predicted="mine")
    (scene,) = read(columns, class_map={"pkw": "car"})
    tracks = scene.detections[np.array([0, 3, 6, 9])].with_(
        ids=np.zeros(4, np.int64), sources=np.array([0, -1, 8, 9]), classes=np.array([0, 0, 0, 1])
    )
    written = write(scene, tracks)
    assert written["class"] == ["PKW", "PKW", "PKW", "Truck"]
    assert written["predicted"] == ["mine", "", "mine", "mine"]
    assert written["track_predicted"] == ["0", "1", "0", "0"]
    assert write(read(CARS)[0], name="out.parquet")["predicted"].type == pa.bool_()


def test_reading_and_writing_a_table_needs_no_scipy():
    code = "import sys, grae3dmot.formats.table.scenes; sys.exit('scipy' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_no_real_table_and_none_of_its_frames_is_refused(real_data):
    if not (paths := sorted(real_data.glob("tables/**/*.csv"))):
        pytest.skip("the real data has no tables")
    for path in paths:
        labelled = "labels" in path.parts[-2]
        source = Source(labels=path) if labelled else Source(detections=path)
        for scene in table.read_scenes(source, labelled):
            posed = scene.poses is not None
            given = to_ego(scene.detections, scene.poses) if posed else scene.detections
            for frame, boxes in enumerate(given.by_frame(len(scene))):
                check_frame(boxes.geometry, boxes.scores, scene.poses[frame] if posed else None)
