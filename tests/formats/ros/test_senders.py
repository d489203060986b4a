"""Sensors on one topic are told apart, and one sensor is never taken for several."""

import numpy as np
import pytest
from bags import at, boxes, detection, read_scene, scene_entries, tf_static, write_bag

from grae3dmot.formats import load_format
from grae3dmot.formats.ros.definitions import VISION, decode
from grae3dmot.formats.ros.objects import read_objects
from grae3dmot.formats.ros.senders import Senders
from grae3dmot.formats.source import Source

FRONT, REAR, LEFT = (20, 4, 0), (-20, -4, 0), (0, 30, 0)


def message(time_s, places, frame="base_link"):
    return boxes(at(time_s), [detection(place) for place in places], frame)


def live(entries):
    senders, numbers = Senders("/detections"), []
    for *_, data in entries:
        senders.observe(objects := read_objects(decode(data, VISION)))
        numbers.append(senders.sender_of(objects))
    return numbers


def in_a_bag(path, entries):
    """Each frame's sensor."""
    scene = read_scene(write_bag(path / "drive.mcap", entries), check_units=False)
    return np.log2(scene.extras.get("sensor_frames", np.ones(len(scene)))).tolist()


@pytest.mark.parametrize("views", [[FRONT, REAR], [FRONT, REAR, LEFT]])
def test_sensors_that_take_turns_even_through_lost_and_empty_messages(tmp_path, views):
    turns = [k for k in range(120) if k not in (70, 85)]
    entries = [message(k / 30, [views[k % len(views)]] * (k != 100)) for k in turns]
    right = [k % len(views) for k in turns]
    assert in_a_bag(tmp_path, entries) == right
    assert len(set(zip(live(entries)[40:], right[40:], strict=True))) == len(views)
    assert len(set(live(entries)[40:])) == len(views)


def test_sensors_of_other_rates_in_other_frames_that_see_the_same(tmp_path):
    times = sorted([(k / 10, 0) for k in range(30)] + [(k / 25 + 0.007, 1) for k in range(75)])
    entries = [message(t, [FRONT], ("lidar", "camera")[sensor]) for t, sensor in times]
    mounts = [tf_static("map", frame) for frame in ("lidar", "camera")]
    assert in_a_bag(tmp_path, mounts + entries) == [sensor for _, sensor in times]
    assert len(set(zip(live(entries)[20:], [s for _, s in times[20:]], strict=True))) == 2
    assert set(live(entries)[20:]) == {0, 1}


def test_sensors_that_share_stamps_in_either_order(tmp_path):
    order = [(0, 1), (1, 0), (1, 0), (0, 1)] * 5
    entries = [message(k / 10, [(FRONT, REAR)[s]]) for k, two in enumerate(order) for s in two]
    assert live(entries) == [sensor for two in order for sensor in two]
    assert in_a_bag(tmp_path, entries) == [0] * 20  # a bag can wait for both, and joins them


def test_sensors_that_share_stamps_and_objects_need_some_messages():
    numbers = live([message(k // 2 / 10, [(20, k % 2 / 5, 0)]) for k in range(40)])
    assert numbers == [0, None] * 7 + [0, 1] * 13


def flickering(rng, count, chance):
    return [place for place in (FRONT, REAR, LEFT)[:count] if rng.random() < chance]


HONEST = {
    "sparse": lambda rng, k: flickering(rng, 3, 0.1),
    "flickering": lambda rng, k: flickering(rng, 2, 0.5),
    "blinking": lambda rng, k: [FRONT] * (k % 2),
    "one of two blinks": lambda rng, k: [FRONT, REAR][: 1 + k % 2],
    "only its best box": lambda rng, k: [(FRONT, REAR)[rng.integers(2)]],
    "fast": lambda rng, k: [(12 * k % 300, 0, 0)],
    "a convoy that moves by half its spacing": lambda rng, k: [
        (5 * (k % 2) + 10 * car, 0, 0) for car in range(5)
    ],
    "noise": lambda rng, k: rng.uniform(-25, 25, (8, 3)) * (1, 1, 0),
}


@pytest.mark.parametrize("kind", HONEST)
def test_an_honest_sensor_stays_one(tmp_path, kind):
    rng = np.random.default_rng(0)
    entries = [message(k / 10, HONEST[kind](rng, k), "map") for k in range(1500)]
    assert set(live(entries)) == set(in_a_bag(tmp_path, entries)) == {0}


def test_a_sensor_that_repeats_swaps_or_misnames_a_few_messages_stays_one():
    entries = [
        message(k / 10, [(20 + k / 10, 4, 0)], "map" if k < 150 else "odom") for k in range(200)
    ]
    entries = [entry for entry in entries for _ in range(2)]  # recorded twice over
    entries[50], entries[54] = entries[54], entries[50]
    entries.insert(102, message(5.0, [(25.2, 4, 0)], "map"))
    entries.insert(203, message(10.05, [REAR], "camera"))
    assert set(live(entries)) == {0, None}


@pytest.mark.parametrize(
    "name",
    [
        "nuscenes/detections/centerpoint",
        "nuscenes/detections/sparsedrive",
        "argoverse1/detections/cbgs",
        "v2v4real/detections/ego_lidar",
    ],
)
@pytest.mark.parametrize("least_score", [0, 0.7])
def test_a_real_sensor_stays_one(real_data, tmp_path, name, least_score):
    source = Source(detections=real_data / "tables" / name / "val.csv")
    for index, scene in zip(
        range(8), load_format("table").read_scenes(source, False), strict=False
    ):
        scene.detections = scene.detections[scene.detections.scores >= least_score]
        entries = scene_entries(scene)
        assert set(live(entry for entry in entries if entry[1] == VISION)) == {0}
        assert not read_scene(write_bag(tmp_path / f"{index}.mcap", entries)).sensor_names
