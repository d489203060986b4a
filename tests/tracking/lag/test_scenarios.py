"""Small scenes whose right tracks a person can tell, with a second of delay and no options."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from actors import actor, frames_of
from pyarrow import csv
from support import REPOSITORY, car

from grae3dmot import LagTracker, Tracker
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.tracking.lag.reviser import Reviser

lag_tracker = cache(LagTracker)


@pytest.fixture(params=["default", "open", "kalman"])
def model(request):
    return request.param


def streamed(model, calls, lag_s=1):
    tracker = lag_tracker(lag_s, model)
    tracker.reset()
    return [out for call in calls for out in tracker.update(**call)] + tracker.flush()


def tracked_online(model, actors):
    tracker = Tracker(model)
    return [tracker.update(**call) for call in frames_of(actors)]


def only_track(frames):
    """Its boxes, velocities, classes and whether each row is filled in, if it is in every frame."""
    assert [out.ids.tolist() for out in frames] == [[0]] * len(frames)
    rows = [(out.boxes[0], out.velocities[0], out.classes[0], out.predicted[0]) for out in frames]
    return map(np.array, zip(*rows, strict=True))


@pytest.mark.parametrize("rate_hz", [2, 10, 50])
@pytest.mark.parametrize(("speed", "yaw"), [(0, 0), (12, 0.7), (45, -2), (-3, 3.1)])
def test_exact_boxes_come_back_with_their_speed_from_the_first_frame(model, rate_hz, speed, yaw):
    one = actor(at=(20, 3.5, 0), speed=speed, yaw=yaw, rate_hz=rate_hz, frames=40)
    boxes, velocities, _, _ = only_track(streamed(model, frames_of([one])))
    assert boxes[:, :6] == pytest.approx(one.boxes[:, :6], abs=0.25)
    assert abs(np.sin(boxes[:, 6] - yaw)).max() < 0.01
    assert abs(velocities - one.velocity).max() < 0.6 + 0.03 * abs(speed)


@pytest.mark.parametrize("rate_hz", [2, 10])
@pytest.mark.parametrize("speed", [0, 10])
def test_noisy_boxes_come_out_nearer_to_the_truth_than_online(model, rate_hz, speed):
    one = actor(at=(15, 6, 0), speed=speed, rate_hz=rate_hz, frames=100)
    true = one.boxes[:, :2].copy()
    one.boxes[:, :2] += np.random.default_rng(0).normal(0, 0.2, (100, 2))
    errors = [
        abs(next(only_track(frames))[:, :2] - true).mean()
        for frames in (
            streamed(model, frames_of([one])),
            tracked_online(model, [one]),
        )
    ]
    assert errors[0] < 0.95 * errors[1]


@pytest.mark.parametrize(("rate_hz", "speed"), [(2, 0), (2, 12), (10, 0), (10, 12)])
def test_a_gap_within_the_lag_is_filled(model, rate_hz, speed):
    one = actor(at=(10, 5, 0), speed=speed, rate_hz=rate_hz, frames=8 * rate_hz)
    one.seen = (one.times < 4) | (one.times > 4.85)
    boxes, _, _, predicted = only_track(streamed(model, frames_of([one])))
    assert (predicted == ~one.seen).all()
    assert boxes == pytest.approx(one.boxes, abs=0.25)


@pytest.mark.parametrize("rate_hz", [2, 10])
@pytest.mark.parametrize("speed", [0, 15])
def test_a_car_that_was_never_missed_does_not_outlast_its_detections(model, rate_hz, speed):
    one = actor(at=(10, 5, 0), speed=speed, rate_hz=rate_hz, frames=20 * rate_hz)
    one.seen = (one.times >= 5) & (one.times < 15)
    times = [out.timestamp for out in streamed(model, frames_of([one])) if len(out)]
    assert 4 <= times[0] <= 5 and 14.5 <= times[-1] <= 16


def test_the_first_frames_get_the_class_and_heading_of_the_next(model):
    van = actor(speed=10, score=0.8, frames=30)
    van.classes[:2], van.boxes[:2, 6] = "truck", np.pi
    boxes, _, classes, _ = only_track(streamed(model, frames_of([van])))
    assert set(classes) == {"car"} and abs(boxes[:, 6]).max() < 0.05


def test_a_person_who_is_about_to_turn_round_still_faces_forwards(model):
    person = actor("pedestrian", (10, 0, 0), rate_hz=2, frames=60)
    person.boxes[:, 0] -= 1.4 * abs(person.times - 12)
    person.boxes[person.times > 12, 6] = np.pi
    calls = (call | {"ego_pose": (0, 0, 0, 0)} for call in frames_of([person]))
    boxes, *_ = only_track(streamed(model, calls, lag_s=5))
    right = np.cos(boxes[:, 6] - person.boxes[:, 6]) > 0.9
    assert right[person.times <= 12].all() and right[-1]


def test_fleeting_boxes_are_left_out(model):
    rng = np.random.default_rng(0)
    actors = [actor(at=(50, 4 * k, 0), speed=8, yaw=np.pi, frames=50) for k in range(4)]
    for one in actors:
        one.scores = np.linspace(0.4, 0.9, 50)
    for _ in range(100):
        false = actor(at=(*rng.uniform(20, 60, 2), 0), score=rng.uniform(0.1, 0.35), frames=50)
        false.seen = np.arange(50) == rng.integers(50)
        actors.append(false)
    frames = streamed(model, frames_of(actors))
    assert all({0, 1, 2, 3} <= set(out.sources) for out in frames)
    assert sum(map(len, frames)) < sum(map(len, tracked_online(model, actors)))


@pytest.mark.parametrize("rate_hz", [2, 10])
@pytest.mark.parametrize("scores", [1.0, 0.08, "by object", "by box"])
def test_boxes_that_are_all_real_are_all_output(model, rate_hz, scores):
    rng, actors = np.random.default_rng(0), []
    for k in range(8):
        name, speed = [("car", 10), ("pedestrian", 1.4), ("car", 0), ("bus", 6)][k % 4]
        actors.append(actor(name, (3 * k, 5 * k, 0), speed, rate_hz=rate_hz, frames=40))
        drawn = rng.uniform(0.3, 1, 40)
        actors[-1].scores[:] = {"by object": drawn[0], "by box": drawn}.get(scores, scores)
    frames = streamed(model, frames_of(actors))
    assert [len(out) for out in frames] == [8] * 40
    assert len({pair for out in frames for pair in zip(out.ids, out.sources, strict=True)}) == 8


@pytest.mark.parametrize("scale", [1, 0.1])
def test_a_strong_detection_is_output_whatever_the_reviser_says(model, monkeypatch, scale):
    revise = Reviser.revise

    def doubting(*arguments):
        revision = revise(*arguments)
        return revision._replace(confidences=0 * revision.confidences)

    monkeypatch.setattr(Reviser, "revise", doubting)
    cars = [actor(at=(10 * k, 0, 0), score=scale * (0.9 - 0.1 * k), frames=30) for k in range(3)]
    for out in streamed(model, frames_of(cars)):
        assert 0 in out.sources and set(out.scores) == {lag_tracker(1, model).settings.floor_score}
    unfloored = LagTracker(0, model, floor_score=0)
    assert not any(len(out) for call in frames_of(cars) for out in unfloored.update(**call))


@pytest.mark.parametrize(("name", "sources"), [("car", [0]), ("pedestrian", [-1, 0])])
def test_a_doubted_strong_box_goes_only_to_an_undetected_row_on_its_place(
    name, sources, monkeypatch
):
    revise = Reviser.revise

    def doubting(*arguments):
        revision = revise(*arguments)
        sure = 0.9 * (revision.boxes[:, 1] < 0.7)
        return revision._replace(confidences=sure, presences=np.ones(len(sure)))

    monkeypatch.setattr(Reviser, "revise", doubting)
    doubted, sure = (actor(name, (10, y, 0), frames=30) for y in (1.5, 0))
    sure.seen[15] = False
    frames = streamed("default", frames_of([doubted, sure]))
    assert [sorted(out.sources) for out in frames] == [[0, 1]] * 15 + [sources] + [[0, 1]] * 14
    assert frames[15].boxes[:, 1].min() == pytest.approx(0, abs=0.1)


def case(model, name):
    """A made-up table's scene, and its tracks."""
    source = Source(detections=REPOSITORY / "tests/cases/tracking" / name)
    (scene,) = load_format("table").read_scenes(source, False)
    return scene, lag_tracker(1, model).track_scene(scene)


@pytest.mark.parametrize(
    ("name", "objects", "rows"),
    [
        ("truck.csv", 1, 100),
        ("rider_and_bicycle.csv", 2, 80),
        ("rack.csv", 3, 600),
        ("shelves.csv", 12, 720),
    ],
)
def test_each_object_is_in_every_frame_on_its_own_level(model, name, objects, rows):
    _, tracks = case(model, name)
    assert len(set(tracks.ids)) == objects and 0.99 * rows <= len(tracks) <= rows
    assert len(set(zip(tracks.ids, tracks.classes, strict=True))) == objects
    assert max(np.ptp(tracks.geometry[tracks.ids == own, 2]) for own in set(tracks.ids)) < 0.2


def test_a_van_of_two_classes_is_one_object_in_every_frame(model):
    _, tracks = case(model, "van.csv")
    ids = tracks.ids[abs(tracks.xy[:, 1]) < 1]
    assert len(ids) == 40 and len(set(ids)) == 1


def test_a_car_that_is_often_a_cluster_is_a_car(grae, model, tmp_path):
    bag = REPOSITORY / "tests/cases/tracking/car_and_unknown.mcap"
    grae("track", bag, "-o", tmp_path / "t.csv", "--lag", "1", "--model", model)
    rows = csv.read_csv(tmp_path / "t.csv").to_pydict()
    assert rows["class"] == ["car"] * 40 and len(set(rows["track_id"])) == 1


def test_a_climbing_drone_is_followed_through_a_gap(model):
    scene, _ = case(model, "drone_climb.csv")
    cut = replace(scene, detections=scene.detections[abs(scene.detections.frames - 22) > 2])
    tracks = lag_tracker(1, model).track_scene(cut)
    assert tracks.ids.tolist() == [0] * len(scene)
    assert tracks.geometry[:, 2] == pytest.approx(3 + 3 * scene.times_s, abs=0.15)


def test_a_car_that_is_missed_at_the_end_is_predicted(model):
    _, tracks = case(model, "miss.csv")
    assert tracks.frames[tracks.sources < 0].tolist() == list(range(100, 105))


@pytest.mark.parametrize("name", ["quarter_turn.csv", "quarter_turn_yaw_only.csv"])
def test_a_quarter_turn_changes_no_box(model, name):
    _, tracks = case(model, name)
    assert tracks.ids.tolist() == [0] * 40
    assert abs(tracks.geometry[:, [3, 4, 6]] - (4.5, 1.9, 0)).max() < 0.02


def two_sensors(camera_hz=10, offset_s=0.0, late_s=0.0):
    """Both see the middle one of three cars, and the calls are in the order of arrival."""
    lidar = [actor(at=(20, y, 0), speed=5, frames=50) for y in (-8, 0)]
    camera = [
        actor(at=(20, y, 0), speed=5, rate_hz=camera_hz, frames=5 * camera_hz) for y in (0, 8)
    ]
    for one in camera:
        one.times = one.times + offset_s
        one.boxes[:, 0] += 5 * offset_s
    rig = {"lidar": lidar, "camera": camera}
    calls = [call | {"sensor": name} for name, own in rig.items() for call in frames_of(own)]
    return sorted(calls, key=lambda call: call["timestamp"] + late_s * (call["sensor"] == "camera"))


@pytest.mark.parametrize(("camera_hz", "offset_s"), [(10, 0), (10, 0.03), (2, 0.05)])
def test_two_sensors_give_one_frame_for_each_timestamp(model, camera_hz, offset_s):
    calls = two_sensors(camera_hz, offset_s)
    frames = streamed(model, calls)
    assert [out.timestamp for out in frames] == sorted({call["timestamp"] for call in calls})
    for out in frames[1:]:
        assert out.ids.tolist() == [0, 1, 2]
        true = [(20 + 5 * out.timestamp, y) for y in (-8, 0, 8)]
        assert abs(out.boxes[:, :2] - true).max() < 0.2
        assert out.sensors == [("lidar",), ("lidar", "camera"), ("camera",)]


def test_sources_count_through_the_inputs_of_one_timestamp():
    for out in streamed("default", two_sensors()):
        assert out.sources.tolist() in ([0, 1, 3], [0, 2, 3]) and not out.predicted.any()


def test_late_frames_give_what_they_would_in_order(model):
    in_order, late = (streamed(model, two_sensors(10, 0.03, late_s)) for late_s in (0, 0.3))
    for a, b in zip(in_order, late, strict=True):
        assert (a.timestamp, a.ids.tolist()) == (b.timestamp, b.ids.tolist())
        assert a.boxes == pytest.approx(b.boxes, abs=1e-6)


def test_a_frame_that_is_later_than_the_lag_is_used_but_not_output():
    frames = streamed("default", two_sensors(10, 0.03, 0.45), lag_s=0)
    assert (np.diff([out.timestamp for out in frames]) > 0).all()
    assert frames[-1].ids.tolist() == [0, 1, 2]


def test_a_sensor_that_joins_and_falls_silent_breaks_no_track_and_delays_nothing(model):
    tracker, ids = LagTracker(1, model), set()
    for frame in range(90):
        frames = tracker.update([car(0, 9), car(frame)], [0.9] * 2, ["car"] * 2, frame / 10)
        if 20 <= frame < 40:
            frames += tracker.update([car(frame)], [0.8], ["car"], frame / 10, sensor="radar")
        ids |= {tuple(out.ids[out.boxes[:, 1].argsort()]) for out in frames}
    assert ids in ({(0, 1)}, {(1, 0)})
    assert [out.timestamp for out in frames] == [7.9]
