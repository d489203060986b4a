"""Small scenes whose right offline tracks a person can tell, with no options."""

from functools import cache

import numpy as np
import pytest
from actors import actor, frames_of, odd_frames

from grae3dmot import GraeError, OfflineTracker, Tracker


@cache
def tracker(model):
    return OfflineTracker(model)


@pytest.fixture(params=["default", "open", "kalman"])
def model(request):
    return request.param


def only_track(results):
    """Its frames, boxes, velocities, classes and whether each row is a prediction."""
    assert len({identity for out in results for identity in out.ids}) == 1
    rows = [
        (frame, out.boxes[0], out.velocities[0], out.classes[0], out.predicted[0])
        for frame, out in enumerate(results)
        if len(out)
    ]
    return map(np.array, zip(*rows, strict=True))


def noisy(one, spread, seed=0):
    rng = np.random.default_rng(seed)
    one.boxes[:, :2] += rng.normal(0, spread, (len(one.times), 2))
    one.boxes[:, 3:6] *= rng.lognormal(0, 0.04, (len(one.times), 3))
    one.boxes[:, 6] += rng.normal(0, 0.03, len(one.times))
    return one


@pytest.mark.parametrize("rate_hz", [2, 10, 50])
@pytest.mark.parametrize(("speed", "yaw"), [(0, 0), (12, 0.7), (45, -2), (-3, 3.1)])
def test_exact_boxes_come_back_with_their_speed_from_the_first_frame(model, rate_hz, speed, yaw):
    car = actor(at=(20, 3.5, 0), speed=speed, yaw=yaw, rate_hz=rate_hz, frames=40)
    frames, boxes, velocities, _, _ = only_track(tracker(model).track(frames_of([car])))
    assert frames.tolist() == list(range(40))
    assert boxes == pytest.approx(car.boxes, abs=0.15)
    assert abs(velocities - car.velocity).max() < 0.3 + 0.02 * abs(speed)


@pytest.mark.parametrize("rate_hz", [2, 10])
def test_a_parked_car_stands_still_at_one_size(model, rate_hz):
    car = noisy(actor(at=(15, 6, 0), rate_hz=rate_hz, frames=40), 0.12)
    _, boxes, velocities, _, _ = only_track(tracker(model).track(frames_of([car])))
    assert not np.ptp(boxes[:, [0, 1, 3, 4, 5, 6]], axis=0).any()
    assert not velocities.any()
    assert boxes[0] == pytest.approx([15, 6, 0.8, 4.5, 1.9, 1.6, 0], abs=0.1)


@pytest.mark.parametrize("rate_hz", [2, 10])
def test_a_car_that_stops_and_turns_is_followed(model, rate_hz):
    car = actor(rate_hz=rate_hz, frames=16 * rate_hz)
    speed = np.interp(car.times, [0, 4, 8, 12, 16], [8, 0, 0, 6, 6])
    yaw = np.interp(car.times, [10, 14], [0, np.pi / 2])
    path = np.cumsum(speed * np.exp(1j * yaw)) / rate_hz
    car.boxes[:, 0], car.boxes[:, 1], car.boxes[:, 6] = path.real, path.imag, yaw
    true = car.boxes.copy()
    _, boxes, velocities, _, _ = only_track(tracker(model).track(frames_of([noisy(car, 0.1)])))
    assert abs(boxes - true)[:, [0, 1, 6]].max() < 0.45
    assert abs(velocities[(car.times > 5) & (car.times < 7)]).max() < 0.25


@pytest.mark.parametrize("model", ["default", "open"])  # with kalman, long gaps stay open
@pytest.mark.parametrize(("rate_hz", "speed", "gap_s"), [(2, 0, 8), (10, 0, 7), (10, 12, 2)])
def test_a_gap_is_filled_under_one_id(model, rate_hz, speed, gap_s):
    car = actor(at=(10, 5, 0), speed=speed, rate_hz=rate_hz, frames=(8 + gap_s) * rate_hz)
    car.seen = (car.times < 4) | (car.times >= 4 + gap_s)
    frames, boxes, _, _, predicted = only_track(tracker(model).track(frames_of([car])))
    assert len(frames) == len(car.times)
    assert (predicted == ~car.seen).all()
    assert boxes == pytest.approx(car.boxes, abs=0.25)


@pytest.mark.parametrize("rate_hz", [2, 10])
@pytest.mark.parametrize("speed", [0, 15])
def test_a_car_that_was_never_missed_does_not_outlast_its_detections(model, rate_hz, speed):
    car = actor(at=(10, 5, 0), speed=speed, rate_hz=rate_hz, frames=20 * rate_hz)
    car.seen = (car.times >= 5) & (car.times < 15)
    frames, *_ = only_track(tracker(model).track(frames_of([car])))
    assert car.times[frames[0]] >= 4 and car.times[frames[-1]] <= 16


def test_the_first_frames_get_the_class_and_heading_of_the_whole_life(model):
    van = actor(speed=10, score=0.8, frames=30)
    van.classes[:4], van.boxes[:4, 6] = "truck", np.pi
    frames, boxes, _, classes, _ = only_track(tracker(model).track(frames_of([van])))
    assert (len(frames), set(classes)) == (30, {"car"})
    assert abs(boxes[:, 6]).max() < 0.05


def test_weak_first_frames_are_restored_and_fleeting_boxes_are_not(model):
    rng = np.random.default_rng(0)
    actors = [noisy(actor(at=(50, 4 * k, 0), speed=-8, frames=50), 0.1, k) for k in range(4)]
    for car in actors:
        car.boxes[:, 6] += np.pi
        car.scores = np.linspace(0.2, 0.9, 50)
    for _ in range(100):
        false = actor(at=(*rng.uniform(20, 60, 2), 0), score=rng.uniform(0.1, 0.35), frames=50)
        false.seen = np.arange(50) == rng.integers(50)
        actors.append(false)
    for out in tracker(model).track(frames_of(actors)):
        assert sorted(out.sources) == [0, 1, 2, 3]


@pytest.mark.parametrize("rate_hz", [2, 10])
@pytest.mark.parametrize("scores", [1.0, 0.08, "by object", "by box"])
def test_boxes_that_are_all_real_are_all_output(model, rate_hz, scores):
    rng, actors, pairs = np.random.default_rng(0), [], set()
    for k in range(8):
        name, speed = [("car", 10), ("pedestrian", 1.4), ("car", 0), ("bus", 6)][k % 4]
        actors.append(actor(name, (3 * k, 5 * k, 0), speed, rate_hz=rate_hz, frames=40))
        drawn = rng.uniform(0.3, 1, 40)
        actors[-1].scores[:] = {"by object": drawn[0], "by box": drawn}.get(scores, scores)
    for out in tracker(model).track(frames_of(actors)):
        pairs |= set(zip(out.ids, out.sources, strict=True))
        assert len(out) == 8
    assert len(pairs) == 8


def test_given_tracks_are_kept_and_joined(model):
    """From the boxes alone the two people would pass each other; their ids say that they turn."""
    people = [actor("pedestrian", (10, 0.2 * side, 0), frames=41) for side in (-1, 1)]
    for person, side in zip(people, (-1, 1), strict=True):
        person.boxes[:, 0] += side * (0.3 + 1.4 * abs(person.times - 2))
    car = actor(at=(0, 8, 0), speed=10, frames=41)
    ids = [["a"] * 41, ["b"] * 41, [7] * 20 + [8] * 21]
    results = tracker(model).track(frames_of([*people, car], ids))
    assert (
        len({(i, row) for out in results for i, row in zip(out.ids, out.sources, strict=True)}) == 3
    )


def test_boxes_with_a_pose_come_back_in_the_ego_frame():
    car = actor(at=(5e6 + 30, 4e5, 0), rate_hz=2)
    frames = list(frames_of([car]))
    for frame in frames:
        x = 3 * frame["timestamp"]
        frame["ego_pose"] = 5e6 + x, 4e5, 0, np.pi / 2
        frame["boxes"][0, [0, 1, 6]] = 0, x - 30, -np.pi / 2
    for frame, out in zip(frames, tracker("default").track(frames), strict=True):
        assert out.boxes == pytest.approx(frame["boxes"], abs=1e-3)
        assert not out.velocities.any()


def test_nothing_and_next_to_nothing():
    empty, (one,) = {"boxes": [], "scores": [], "classes": []}, frames_of([actor(frames=1)])
    assert tracker("default").track([]) == []
    assert [len(out) for out in tracker("default").track([empty | {"timestamp": 0}])] == [0]
    assert tracker("default").track([one])[0].boxes == pytest.approx(one["boxes"])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"timestamp": 0.0}, "frame 2: timestamp"),
        ({"scores": [2.0]}, "frame 2: boxes, row 0: the score is outside"),
        ({"ego_pose": (0, 0, 0, 0)}, "frame 2: ego_pose: give one for every frame"),
        ({"velocity": [[0, 0]]}, "frame 2: unknown key 'velocity'"),
        ({"ids": [1, 2]}, "frame 2: ids: has shape"),
    ],
)
def test_a_bad_frame_is_named(change, message):
    frames = list(frames_of([actor()]))
    frames[2] |= change
    with pytest.raises(GraeError, match=message):
        tracker("default").track(frames)


def test_a_person_who_turns_round_on_the_spot_faces_both_ways(model):
    person = actor("pedestrian", (10, 0, 0), rate_hz=2, frames=40)
    person.boxes[:, 0] -= 1.4 * abs(person.times - 12)
    person.boxes[person.times > 12, 6] = np.pi
    _, boxes, *_ = only_track(tracker(model).track(frames_of([person])))
    assert np.cos(boxes[:, 6] - person.boxes[:, 6])[abs(person.times - 12) > 1].min() > 0.9


@pytest.mark.parametrize("seed", range(12))
def test_odd_times_sizes_and_places_give_sound_tracks(seed):
    frames = odd_frames(np.random.default_rng(seed))
    results = OfflineTracker(check_units=False, min_output_score=0).track(frames)
    assert sum(map(len, results)) > 10
    for frame, out in zip(frames, results, strict=True):
        assert np.isfinite(out.velocities).all() and (out.boxes[:, 3:6] > 0).all()
        assert ((out.scores >= 0) & (out.scores <= 1)).all()
        assert len(set(out.ids)) == len(out)
        sources = out.sources[~out.predicted]
        assert len(set(sources)) == len(sources)
        reach = 200 + frame["boxes"][sources, 3:4]
        assert (abs(out.boxes[~out.predicted, :2] - frame["boxes"][sources, :2]) < reach).all()


def test_the_rules_that_the_passes_override_are_still_the_users(model, tmp_path):
    (file := tmp_path / "rules.yaml").write_text("min_output_score: 0.7\noutput_misses: 3\n")
    for options in ({}, {"settings": file}, {"settings": file, "min_output_score": 0.2}):
        online = Tracker(model, warm_up=False, **options)
        assert OfflineTracker(model, **options).settings == online.settings
    with pytest.raises(GraeError, match="min_output_score"):
        OfflineTracker(model, min_output_score=2)
