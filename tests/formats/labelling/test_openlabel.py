import json
import os
from pathlib import Path

import numpy as np
import pytest
from labelled import (
    assert_same,
    by_reader,
    detections_of,
    drive,
    in_world,
    loaded,
    locked_rows,
    saved,
)
from support import CommandFailed

from grae3dmot.formats import format_at

JUDGE = """
import json, sys
import jsonschema, numpy as np
from kognic.openlabel.models import OpenLabelAnnotation
from vcd import core, schema, scl
document = json.load(open(sys.argv[1]))
jsonschema.validate(document, schema.openlabel_schema)
OpenLabelAnnotation.model_validate(document)
label = core.OpenLABEL()
label.load_from_file(sys.argv[1])
scene, centres = scl.Scene(label), []
for number, frame in document["openlabel"]["frames"].items():
    for key in frame["objects"]:
        cuboid = label.get_object_data(key, "box", int(number))
        way, _ = scene.get_transform(cuboid["coordinate_system"], "world", int(number))
        centres.append((way @ [*cuboid["val"][:3], 1])[:3].tolist())
print(json.dumps(centres))
"""


@pytest.fixture
def written(grae, tmp_path):
    table, path = drive(("first", "second")), tmp_path / "tracks.json"
    grae("convert", saved(table, tmp_path / "tracks.csv"), "-o", path, "--to", "openlabel")
    return table, path


@pytest.fixture
def read(grae, tmp_path):
    def run(document, *options):
        (path := tmp_path / "theirs.json").write_text(json.dumps({"openlabel": document}))
        grae("convert", path, "-o", tmp_path / "read.csv", *options)
        return loaded(tmp_path / "read.csv")

    return run


def one_car(*cuboids, properties=lambda number: {"timestamp": number / 10}, **rest):
    frames = {
        str(number): {
            "frame_properties": properties(number),
            "objects": {"4": {"object_data": {"cuboid": [{"name": "shape", **cuboid}]}}},
        }
        for number, cuboid in enumerate(cuboids)
    }
    return {"objects": {"4": {"name": "", "type": "car"}}, "frames": frames, **rest}


CAR = {"val": [10, 0, 1, 0, 0, 0.5, 4, 2, 1.5]}


def test_a_round_trip_keeps_everything_and_locks_nothing(grae, written, tmp_path):
    table, path = written
    grae("convert", path, "-o", tmp_path / "back.csv")
    back = loaded(tmp_path / "back.csv")
    names = "sequence", "frame_name", "track_id", "class", "score", "vx", "vy", "predicted"
    assert_same(back, table, *names)
    assert not locked_rows(back)


def test_the_schema_kognic_and_vcd_take_it_and_vcd_finds_the_same_places(written):
    table, path = written
    centres, wanted = np.array(by_reader(JUDGE, path)), in_world(table)[:, :3]
    np.testing.assert_allclose(np.sort(centres, 0), np.sort(wanted, 0), atol=1e-4, rtol=0)


def test_it_is_told_from_nuscenes_by_its_content(written, tmp_path):
    (other := tmp_path / "results.json").write_text('{"meta": {"name": "openlabel"}}')
    assert (format_at(written[1]).name, format_at(other).name) == ("openlabel", "nuscenes")


def test_only_an_edited_box_is_locked_and_it_holds(grae, written, tmp_path):
    table, path = written
    document = json.loads(path.read_text())["openlabel"]
    key = next(key for key, one in document["objects"].items() if one["name"] == "bus <2>")
    document["frames"]["5"]["objects"][key]["object_data"]["cuboid"][0]["val"][7] = 12.25
    for frame in document["frames"].values():  # the detections have them
        del frame["frame_properties"]["transforms"], frame["frame_properties"]["timestamp"]
    path.write_text(json.dumps({"openlabel": document}))
    boxes, output = saved(detections_of(table), tmp_path / "boxes.csv"), tmp_path / "again.csv"
    grae("track", boxes, "--offline", "--corrections", path, "-o", output)
    again = loaded(output)
    assert locked_rows(again) == {("bus <2>", 5)}
    wanted = table.query("sequence == 'first' and track_id == 'bus <2>'")[5:6]
    assert_same(again[again.locked == 1], wanted.assign(length=12.25))


def test_detections_go_there_and_are_tracked_alike(grae, tmp_path):
    boxes = saved(detections_of(drive()), tmp_path / "boxes.csv")
    grae("convert", boxes, "-o", tmp_path / "boxes.json", "--to", "openlabel")
    for options in ([], ["--offline"]):
        for name in ("csv", "json"):
            grae("track", tmp_path / f"boxes.{name}", "-o", tmp_path / f"{name}.csv", *options)
        assert_same(loaded(tmp_path / "json.csv"), loaded(tmp_path / "csv.csv"), "track_id")


def test_transforms_in_every_form_are_chained(read):
    """The lidar is 2 m ahead and looks left, on a vehicle that stands at (100, 50) and faces +y."""
    half = np.sqrt(0.5)
    mounting = {"euler_angles": [np.pi / 2, 0, 0], "translation": [2, 0, 1]}
    systems = {
        "map": {"type": "scene_cs", "parent": ""},
        "vehicle": {"type": "local_cs", "parent": "map"},
        "lidar": {"type": "sensor_cs", "parent": "vehicle", "pose_wrt_parent": mounting},
    }
    ways = [
        ("vehicle", "map", {"quaternion": [0, 0, half, half], "translation": [100, 50, 0]}),
        ("map", "vehicle", {"matrix4x4": [0, 1, 0, -50, -1, 0, 0, 100, 0, 0, 1, 0, 0, 0, 0, 1]}),
    ]

    def properties(number):
        way = dict(zip(("src", "dst", "transform_src_to_dst"), ways[number % 2], strict=True))
        return {"timestamp": f"2024-05-01T12:00:00.{number}", "transforms": {"any": way}}

    turn = [0, 0, np.sin(0.25), np.cos(0.25)]
    cuboids = [
        CAR | {"coordinate_system": "lidar"},
        {"val": [10, 0, 1, *turn, 4, 2, 1.5], "coordinate_system": "lidar"},
        {"val": [90, 52, 2, 0, 0, 0.5 - np.pi, 4, 2, 1.5], "coordinate_system": "map"},
    ]
    found = read(one_car(*cuboids, properties=properties, coordinate_systems=systems))
    np.testing.assert_allclose(
        in_world(found), [[90, 52, 2, 4, 2, 1.5, 0.5 - np.pi]] * 3, atol=1e-5
    )
    np.testing.assert_allclose(found[["ego_x", "ego_y"]], [[100, 50]] * 3)


def test_a_box_without_a_score_is_a_persons_unless_it_is_interpolated(read):
    between = {"attributes": {"boolean": [{"name": "interpolated", "val": True}]}}
    scored = {"attributes": {"num": [{"name": "Confidence", "val": 0.5}]}}
    found = read(one_car(CAR, CAR | between, CAR | scored))
    assert list(found.locked) == [True, False, False]
    assert list(found.score) == [1, 1, 0.5]
    assert set(found.track_id) == {"4"}


def test_keyframes_in_the_tracked_file_hold_with_their_id(grae, read, tmp_path):
    score = {"attributes": {"num": [{"name": "score", "val": 0.8}]}}
    read(one_car(*[CAR | score] * 4, {"val": [10.4, 0, 1, 0, 0, 0.5, 4, 2, 1.5]}, CAR | score))
    grae("track", tmp_path / "theirs.json", "--offline", "-o", tmp_path / "tracks.json")
    grae("convert", tmp_path / "tracks.json", "-o", tmp_path / "tracks.csv")
    found = loaded(tmp_path / "tracks.csv")
    assert list(found.track_id) == ["4"] * 6
    assert list(found.x[found.locked == 1]) == [10.4]


def test_a_cuboid_in_the_declaration_holds_for_its_frames(read):
    document = one_car(CAR, CAR, CAR)
    parked = {"cuboid": [{"name": "shape", "val": [0, 9, 1, 0, 0, 0, 5, 2, 2]}]}
    runs = [{"frame_start": 1, "frame_end": 2}]
    document["objects"]["5"] = {"name": "p", "type": "van", "object_data": parked}
    document["objects"]["5"]["frame_intervals"] = runs
    assert list(read(document).query("track_id == 'p'").timestamp) == [0.1, 0.2]


def test_frames_without_rising_times_take_their_boxes_or_a_rate(read):
    timed = [CAR | {"attributes": {"num": [{"name": "timestamp", "val": t}]}} for t in (5, 5.5)]
    same = {"properties": lambda _: {"timestamp": 7}}
    assert list(read(one_car(*timed, **same)).timestamp) == [5, 5.5]
    for document in (one_car(CAR, CAR, **same), one_car(CAR, CAR, properties=lambda _: {})):
        with pytest.raises(CommandFailed, match="--frame-rate"):
            read(document)
        assert list(read(document, "--frame-rate", 4).timestamp) == [0, 0.25]


def test_a_frame_that_repeats_another_is_left_out_and_named(read, said):
    found = read(one_car(*[CAR] * 12, properties=lambda number: {"timestamp": min(number, 10)}))
    assert list(found.timestamp) == list(range(11))
    assert any("has the same time: frame 11" in line for line in said)


def moving(way):
    transform = {"src": "a", "dst": "b", "transform_src_to_dst": way}
    return lambda number: {"timestamp": number, "transforms": {} if number else {"t": transform}}


CHAIN = {str(k): {"parent": str(k + 1), "pose_wrt_parent": {}} for k in range(70)}
PARKED = {"type": "car", "object_data": {"cuboid": [CAR]}}
FLAT = {"object_data": {"bbox": [{"name": "shape", "val": [1, 2, 3, 4]}]}}
IN_A, IDENTITY = CAR | {"coordinate_system": "a"}, np.eye(4).ravel().tolist()


@pytest.mark.parametrize(
    ("document", "message"),
    [
        (one_car({"val": [1, 2, 3]}), r"length >= 9.*cuboid"),
        (one_car(CAR, {"val": [0, 0, 0, 0, 0, 0, -4, 2, 1]}), "frame 1: object 4: length, width"),
        (one_car(CAR) | {"objects": {}}, "frame 0: object 4 is not declared"),
        (one_car(IN_A, CAR | {"coordinate_system": "b"}), "no transform between"),
        (one_car(IN_A, IN_A, properties=moving({"matrix4x4": IDENTITY})), "frame 1: has no trans"),
        (one_car(IN_A, properties=moving({"matrix4x4": [2] * 16})), "frame 0: a matrix4x4 is no"),
        (one_car(IN_A, properties=moving({"quaternion": [0] * 4})), "no valid rotation"),
        (one_car(CAR) | {"frames": {"0": {"objects": {"4": FLAT}}}}, "no cuboids, only bbox"),
        (one_car(CAR, coordinate_systems=CHAIN), "over 64 deep"),
        (one_car(CAR, coordinate_systems={"1": CHAIN["0"]}), "'1' is its own ancestor"),
        (one_car(*[CAR] * 2300) | {"objects": dict.fromkeys(range(2300), PARKED)}, "the limit"),
        (one_car(CAR, metadata={"schema_version": "2.0.0"}), "only version 1"),
    ],
)
def test_faults_are_named(read, document, message):
    with pytest.raises(CommandFailed, match=rf"theirs\.json: .*{message}"):
        read(document)


def test_asams_own_examples(grae, tmp_path):
    if not (folder := os.environ.get("GRAE_TEST_OPENLABEL")):
        pytest.skip("set GRAE_TEST_OPENLABEL to a folder of ASAM's examples, which no package has")
    example = Path(folder) / "openlabel100_example_cuboids.json"
    grae("convert", example, "-o", tmp_path / "timed.csv")
    assert np.diff(loaded(tmp_path / "timed.csv").timestamp.unique()).min() > 0.09
    grae("convert", example, "-o", tmp_path / "boxes.csv", "--frame-rate", 10)
    found, frames = loaded(tmp_path / "boxes.csv"), json.loads(example.read_text())["openlabel"]
    wanted = [
        one["object_data"]["cuboid"][0]["val"]
        for frame in frames["frames"].values()
        for one in frame["objects"].values()
    ]
    columns = found[["x", "y", "z", "length", "width", "height"]]
    np.testing.assert_allclose(columns, np.delete(wanted, [3, 4, 5, 6], 1), atol=1e-4)
    assert found.ego_x.iloc[0] == pytest.approx(582525.157102, abs=1e-5)
    with pytest.raises(CommandFailed, match="has no frames"):
        grae(
            "convert",
            example.with_name("openlabel100_test_bbox_simple.json"),
            "-o",
            tmp_path / "no.csv",
        )
