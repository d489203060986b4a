import codecs
import json
import shutil

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import CommandFailed

from grae3dmot import GraeError
from grae3dmot.core.io.outputs import claim
from grae3dmot.formats import load_format
from grae3dmot.formats.nuscenes.splits import OFFICIAL, official_scenes
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Provenance, Source

nuscenes = load_format("nuscenes")


@pytest.fixture
def track(grae, mini, tmp_path):
    """Edits each box or the whole file, then tracks it."""

    def run(
        edit_box=lambda box: None,
        edit=lambda file: None,
        split="sim_val",
        model="kalman",
        encode=str.encode,
    ):
        file = json.loads((mini / "nuscenes/detections/simulated/sim_val.json").read_text())
        for boxes in file["results"].values():
            for box in boxes:
                edit_box(box)
        edit(file)
        (tmp_path / "d.json").write_bytes(encode(json.dumps(file)))
        grae(
            "track",
            tmp_path / "d.json",
            "-o",
            tmp_path / "t.json",
            "--dataset",
            "nuscenes",
            "--root",
            mini / "nuscenes",
            "--split",
            split,
            "--model",
            model,
        )
        return json.loads((tmp_path / "t.json").read_text())

    return run


def first(file):
    return next(iter(file["results"].values()))


def test_official_splits_equal_the_devkits():
    splits = pytest.importorskip("nuscenes.utils.splits").create_splits_scenes()
    assert {name: official_scenes(name) for name in OFFICIAL} == {
        k: sorted(v) for k, v in splits.items()
    }


def test_labels_equal_the_devkits_boxes(mini):
    devkit = pytest.importorskip("nuscenes").NuScenes(
        "v1.0-trainval", str(mini / "nuscenes"), verbose=False
    )
    scene = next(nuscenes.read_scenes(Source(mini / "nuscenes", "sim_val"), True))
    boxes = map(devkit.get_box, devkit.get("sample", scene.frame_names[3])["anns"])
    wanted = [(*b.center, *b.wlh[[1, 0, 2]], b.orientation.yaw_pitch_roll[0]) for b in boxes]
    np.testing.assert_allclose(scene.labels.geometry[scene.labels.frames == 3], wanted, atol=1e-6)


def test_a_submission_has_every_sample_the_meta_and_the_best_500_boxes(track):
    def edit(file):
        file["meta"] = {"use_camera": True, "mine": 1}
        box = first(file)[0]
        first(file)[:] = [
            box | {"translation": [20 * n, 0, 0], "detection_score": 0.3 + n / 1000}
            for n in range(600)
        ]

    output = track(edit=edit)
    assert output["meta"] == {"use_camera": True, "mine": 1} | dict.fromkeys(
        ("use_lidar", "use_radar", "use_map", "use_external"), False
    )
    assert len(output["results"]) == 144
    assert sorted(box["translation"][0] for box in first(output)) == list(range(2000, 12000, 20))


@pytest.mark.parametrize("factor", [-1, 2])
def test_negated_and_unnormalised_quaternions_change_nothing(track, factor):
    assert track(
        lambda box: box.update(rotation=[factor * q for q in box["rotation"]]), model="default"
    ) == track(model="default")


def test_absent_nan_and_zero_velocities_are_alike(track):
    absent = track(lambda box: box.pop("velocity"))
    assert (
        absent
        == track(lambda box: box.update(velocity=[float("nan")] * 2))
        == track(lambda box: box.update(velocity=[0, 0]))
    )
    assert absent != track()


def test_a_bom_integer_scores_and_untracked_classes_are_ordinary(track):
    output = track(
        lambda box: box.update(
            detection_score=1, detection_name=box["detection_name"].replace("bus", "barrier")
        ),
        encode=lambda text: codecs.BOM_UTF8 + text.encode(),
    )
    assert {type(box["tracking_score"]) for box in first(output)} == {float}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"encode": lambda text: text[:5000].encode()}, "truncated"),
        ({"split": "sim_train"}, "another split"),
        ({"edit": lambda file: file["results"].popitem()}, "missing: sim0-n017-23"),
        ({"edit": lambda file: file.pop("results")}, "missing required field `results`"),
        (
            {"edit_box": lambda box: box.update(tracking_name=box.pop("detection_name"))},
            "holds tracks",
        ),
        (
            {
                "edit": lambda file: first(file)[2].update(
                    translation=[1, float("nan"), 0], detection_score=0.9
                )
            },
            "n012-0, box 2: .*NaN",
        ),
        (
            {
                "edit": lambda file: first(file)[2].update(
                    translation=[1, float("-inf"), 0], detection_score=0.9
                )
            },
            "box 2: .*infinite",
        ),
        (
            {"edit": lambda file: first(file)[1].update(size=[1, -1, 1], detection_score=0.9)},
            "box 1: .*above zero",
        ),
        (
            {
                "edit": lambda file: first(file)[1].update(
                    rotation=[0, 0, 0, 0], detection_score=0.9
                )
            },
            "box 1",
        ),
        ({"edit": lambda file: first(file)[1].update(detection_score=7)}, "score scale"),
        (
            {"edit": lambda file: first(file)[1].update(detection_name="auto")},
            "'auto' .*--class-map",
        ),
        ({"edit": lambda file: first(file).extend(first(file)[:1] * 10_000)}, "limit is 10000"),
    ],
)
def test_bad_detections_are_named_and_the_old_output_stays(track, tmp_path, change, message):
    with claim(tmp_path / "t.json", nuscenes.output_kind(tmp_path)).writing() as place:
        nuscenes.write_tracks(place, [], Provenance(model="earlier"))
    earlier = (tmp_path / "t.json").read_text()
    with pytest.raises(CommandFailed, match=f"d.json: .*{message}"):
        track(**change)
    assert (tmp_path / "t.json").read_text() == earlier
    assert sorted(path.name for path in tmp_path.iterdir()) == [".grae", "d.json", "t.json"]


def test_the_test_split_is_tracked_but_not_scored(grae, mini, tmp_path, monkeypatch):
    tables = shutil.copytree(mini / "nuscenes/v1.0-trainval", tmp_path / "v1.0-test")
    shutil.copytree(tables, tmp_path / "v1.0-trainval")
    for name in ("instance", "sample_annotation"):
        (tables / f"{name}.json").write_text("[]")
    (tables / "scene.json").write_text(
        (tables / "scene.json").read_text().replace('"name":"sim0-n012"', '"name":"scene-0077"')
    )
    where = "--root", tmp_path, "--split", "test"
    command = (
        "track",
        mini / "nuscenes/detections/simulated/sim_val.json",
        "-o",
        tmp_path / "t.json",
        *where,
    )
    with pytest.raises(CommandFailed, match="lacks 149 of the 150 scenes"):
        grae(*command)
    monkeypatch.setitem(OFFICIAL, "test", ("v1.0-test", "77"))
    grae(*command)
    assert len(json.loads((tmp_path / "t.json").read_text())["results"]) == 24
    with pytest.raises(CommandFailed, match="no labels"):
        grae("evaluate", tmp_path / "t.json", *where)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=25)
@given(
    st.integers(0, 3000),
    st.sampled_from([b"", b'"', b"[", b"null", b"-", b"\xff", b"1e999", b"{}"]),
)
def test_damage_anywhere_gives_boxes_or_our_error(mini, tmp_path, place, junk):
    data = (mini / "nuscenes/detections/simulated/sim_val.json").read_bytes()
    (tmp_path / "d.json").write_bytes(data[:place] + junk + data[place + 3 :])
    try:
        scene = next(
            nuscenes.read_scenes(Source(mini / "nuscenes", "sim_val", tmp_path / "d.json"), False)
        )
    except GraeError as error:
        assert "d.json" in str(error)
    else:
        assert np.isfinite(scene.detections.geometry).all()


@pytest.mark.parametrize("meta", [None, {}, {"use_lidar": True, "use_camera": False}])
def test_a_short_meta_is_completed(track, meta):
    assert track(edit=lambda file: file.update(meta=meta))["meta"] == {
        "use_lidar": True,
        "use_camera": False,
        "use_radar": False,
        "use_map": False,
        "use_external": False,
    }


@pytest.mark.parametrize("fault", [{"size": [-0.01, 4, 1.5]}, {"translation": [None, 0, 0]}])
def test_a_weak_broken_box_is_left_out_and_counted(track, mini, tmp_path, fault):
    def edit(file):
        first(file).insert(0, first(file)[0] | fault | {"detection_score": 0.01})

    assert track() == track(edit=edit)
    scenes = nuscenes.read_scenes(Source(mini / "nuscenes", "sim_val", tmp_path / "d.json"), False)
    assert [scene.meta["broken"] for scene in scenes] == [1, 0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("key", "change", "message"),
    [
        ("translation", lambda _: [10, 0, 1], "not in the map's frame"),
        ("size", lambda size: [size[1], size[0], size[2]], "cars are wider than long"),
        ("size", lambda size: [100 * side for side in size], "must be metres"),
        ("rotation", lambda wxyz: [*wxyz[1:], wxyz[0]], "the order w, x, y, z"),
    ],
)
def test_mistakes_that_the_numbers_give_away_are_refused_with_a_way_out(
    track, mini, tmp_path, key, change, message
):
    with pytest.raises(CommandFailed, match=f"d.json: .*{message}.*--no-check-units"):
        track(lambda box: box.update({key: change(box[key])}))
    if "metres" not in message:  # a bus would be over 1 km long, which is never right
        settings = ReadSettings(check_units=False)
        source = Source(mini / "nuscenes", "sim_val", tmp_path / "d.json", settings=settings)
        assert len(next(nuscenes.read_scenes(source, False)).detections)


def test_tracks_in_the_sensors_frame_are_refused_rather_than_scored_zero(
    grae, track, mini, tmp_path
):
    file = track()
    for boxes in file["results"].values():
        for box in boxes:
            box["translation"] = [10, 0, 1]
    (tmp_path / "moved.json").write_text(json.dumps(file))
    with pytest.raises(CommandFailed, match="not in the map's frame"):
        grae("evaluate", tmp_path / "moved.json", "--root", mini / "nuscenes", "--split", "sim_val")


def test_what_the_tracks_lose_is_said_once(mini, tmp_path, caplog):
    file = json.loads((mini / "nuscenes/detections/simulated/sim_val.json").read_text())
    pitched = [np.cos(np.radians(3)), 0, np.sin(np.radians(3)), 0]
    for box in (box for boxes in file["results"].values() for box in boxes):
        box.update(rotation=pitched, velocity=[1, 0, 2], attribute_name="vehicle.moving")
    file["results"]["of another split"] = []
    (tmp_path / "d.json").write_text(json.dumps(file))
    caplog.set_level("INFO")
    list(nuscenes.read_scenes(Source(mini / "nuscenes", "sim_val", tmp_path / "d.json"), False))
    samples, fields, tilt = caplog.messages
    assert "1 of its samples are not in split 'sim_val'" in samples
    assert fields.endswith("not used: attribute_name, the velocity along z")
    assert "pitch or roll, here of up to 6.0°" in tilt
