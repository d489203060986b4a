"""Small scenes whose right tracks a person can tell, through `Tracker` with no options."""

from collections import Counter
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pytest
from actors import actor
from scipy.special import expit, logit

from grae3dmot import Tracker
from grae3dmot.simulation.practice import practice_scenes

RATES_HZ = [2, 5, 10, 20]
SETTLED = 5  # frames after which a speed should be known


@pytest.fixture(params=["default", "open", "kalman"])
def model(request):
    return request.param


@dataclass
class Followed:
    """The output rows that an actor's detections became."""

    frames: np.ndarray
    ids: np.ndarray
    boxes: np.ndarray
    velocities: np.ndarray
    classes: np.ndarray


def track(model, actors):
    """Each frame's output, and each actor's rows. The input's order changes every frame."""
    tracker, rng = Tracker(model), np.random.default_rng(0)
    outputs, rows = [], [[] for _ in actors]
    for frame, now in enumerate(actors[0].times):
        order = [k for k in rng.permutation(len(actors)) if actors[k].seen[frame]]
        out = tracker.update(
            np.reshape([actors[k].boxes[frame] for k in order], (-1, 7)),
            [actors[k].scores[frame] for k in order],
            [actors[k].classes[frame] for k in order],
            now,
        )
        outputs.append(out)
        for row in np.flatnonzero(out.sources >= 0):
            values = out.ids[row], out.boxes[row], out.velocities[row], out.classes[row]
            rows[order[out.sources[row]]].append((frame, *values))
    assert all(rows), "an object is never output"
    return outputs, [Followed(*map(np.array, zip(*own, strict=True))) for own in rows]


def one_track_each(model, actors, start=0):
    """Every detection from frame `start` is output, each actor under one id, and nothing else."""
    outputs, tracks = track(model, actors)
    for own, followed in zip(actors, tracks, strict=True):
        assert set(np.flatnonzero(own.seen[start:]) + start) <= set(followed.frames)
        assert len(set(followed.ids)) == 1, followed.ids
    assert len({followed.ids[0] for followed in tracks}) == len(actors)
    assert len({identity for out in outputs for identity in out.ids}) == len(actors)
    return tracks


def assert_true_motion(actors, tracks):
    for own, followed in zip(actors, tracks, strict=True):
        settled = followed.frames >= SETTLED
        error = np.linalg.norm(followed.velocities[settled] - own.velocity, axis=1)
        assert error.max() < 0.5 + 0.05 * np.linalg.norm(own.velocity)
        assert abs(followed.boxes - own.boxes[followed.frames])[settled, :3].max() < 0.5


def heading_error(followed, yaw):
    return abs(np.angle(np.exp(1j * (followed.boxes[:, 6] - yaw))))


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize(("speed", "yaw"), [(0, 0), (12, 0.7), (33, 0), (45, -2), (60, 3.14)])
def test_a_lone_car_keeps_its_id_at_its_true_speed(model, rate_hz, speed, yaw):
    cars = [actor(at=(60, 3.5, 0), speed=speed, yaw=yaw, rate_hz=rate_hz)]
    assert_true_motion(cars, one_track_each(model, cars))


@pytest.mark.parametrize("rate_hz", RATES_HZ)
@pytest.mark.parametrize("speed", [20, 40, 60])
@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize("gaps", [(1, 1, 1, 1), (1, 1.6, 1.2, 2.1)], ids=["even", "uneven"])
def test_a_convoy_keeps_its_ids(model, rate_hz, speed, lanes, gaps):
    # Over twice a frame's travel apart, a car's own next box is the nearest to it.
    places = np.cumsum([0, *gaps]) * max(15, 2.3 * speed / rate_hz)
    cars = [
        actor(at=(x, 3.5 * lane, 0), speed=speed, rate_hz=rate_hz)
        for lane in range(lanes)
        for x in places
    ]
    assert_true_motion(cars, one_track_each(model, cars))


@pytest.mark.parametrize("lanes", [1, 3])
@pytest.mark.parametrize(("speed", "spacing"), [(33, 25), (50, 40), (60, 45)])
def test_a_close_convoy_keeps_its_ids_since_cars_drive_forwards(model, lanes, speed, spacing):
    # The follower's next box is the nearest, but it is behind, and the leader must go somewhere.
    cars = [
        actor(at=(spacing * k, 3.5 * lane, 0), speed=speed, rate_hz=2)
        for lane in range(lanes)
        for k in range(5)
    ]
    assert_true_motion(cars, one_track_each(model, cars))


@pytest.mark.parametrize("rate_hz", RATES_HZ)
def test_oncoming_cars_pass_each_other(model, rate_hz):
    meet = 30 * 10 / rate_hz
    cars = [
        actor(at=(-meet, 0, 0), speed=30, rate_hz=rate_hz),
        actor(at=(meet, 3.5, 0), speed=30, yaw=np.pi, rate_hz=rate_hz),
    ]
    assert_true_motion(cars, one_track_each(model, cars))


@pytest.mark.parametrize("speed", [0, 10])
@pytest.mark.parametrize("flips", [[20], [10, 11, 12], [4, 8, 9, 15, 19, 23]])
def test_a_flipped_detection_does_not_turn_the_track(model, speed, flips):
    car = actor(speed=speed, frames=25)
    car.boxes[flips, 6] = 3.1416
    (followed,) = one_track_each(model, [car])
    assert heading_error(followed, 0).max() < 0.1


def test_a_wrong_first_heading_is_put_right(model):
    car = actor(speed=10)
    car.boxes[0, 6] = np.pi
    (followed,) = one_track_each(model, [car])
    assert heading_error(followed, 0)[SETTLED:].max() < 0.1


@pytest.mark.parametrize("rate_hz", [2, 10])
@pytest.mark.parametrize("speed", [-1.5, -4])
def test_a_reversing_car_keeps_its_heading(model, rate_hz, speed):
    car = actor(speed=speed, yaw=0.5, rate_hz=rate_hz, frames=40)
    tracks = one_track_each(model, [car])
    assert heading_error(tracks[0], 0.5).max() < 0.1
    assert_true_motion([car], tracks)


SCORE_PAIRS = [(1.0, 1.0), (0.9, 0.6), (0.5, 0.9)]


@pytest.mark.parametrize("rate_hz", [2, 10])
@pytest.mark.parametrize("apart", [0.5, 0.8])
@pytest.mark.parametrize("scores", SCORE_PAIRS)
def test_a_couple_is_two_people(model, rate_hz, apart, scores):
    people = [
        actor("pedestrian", (0, k * apart, 0), 1.4, score=score, rate_hz=rate_hz)
        for k, score in enumerate(scores)
    ]
    # In the first frame, a weaker box that overlaps another may as well be its duplicate.
    first, second = one_track_each(model, people, start=int(scores[0] != scores[1]))
    assert second.boxes[-19:, 1] - first.boxes[-19:, 1] == pytest.approx(apart, abs=0.15)


@pytest.mark.parametrize("speed", [0, 15])
@pytest.mark.parametrize("scores", SCORE_PAIRS)
def test_a_car_above_another_is_two_cars(model, speed, scores):
    cars = [actor(at=(10, 0, 7 * k), speed=speed, score=score) for k, score in enumerate(scores)]
    assert_true_motion(cars, one_track_each(model, cars))


@pytest.mark.parametrize("rate_hz", [2, 10])
@pytest.mark.parametrize("wrong", [[10, 11, 12], [3, 6, 9, 12, 15, 18], [0]])
def test_a_flickering_class_is_one_track_of_the_likeliest(model, rate_hz, wrong):
    van = actor(speed=10, score=0.8, rate_hz=rate_hz)
    van.boxes[:, 2:6] = 1, 5.2, 2, 2
    van.classes[wrong] = "truck"
    (followed,) = one_track_each(model, [van])
    assert set(followed.classes[SETTLED if 0 in wrong else 0 :]) == {"car"}


@pytest.mark.parametrize("rate_hz", [2, 10])
@pytest.mark.parametrize("speed", [0, 15])
def test_predictions_are_marked_and_end(model, rate_hz, speed):
    car = actor(at=(10, 5, 0), speed=speed, rate_hz=rate_hz, frames=10 * rate_hz)
    car.seen = car.times < 5
    outputs, _ = track(model, [car])
    last = np.flatnonzero(car.seen)[-1]
    for out, now in zip(outputs[last + 1 :], car.times[last + 1 :], strict=True):
        assert (out.sources == -1).all()
        assert (out.scores <= outputs[last].scores[0]).all()
        # A car that was found in every frame is not missed for this long.
        assert now - car.times[last] < 1.55 or not len(out)


@pytest.mark.parametrize("rate_hz", [2, 10])
def test_an_id_outlasts_two_missed_frames(model, rate_hz):
    car = actor(speed=15, rate_hz=rate_hz)
    car.seen[10:12] = False
    assert_true_motion([car], one_track_each(model, [car]))


@pytest.mark.parametrize("rate_hz", [2, 10])
@pytest.mark.parametrize("short", [np.s_[10::2], np.s_[12:22]], ids=["flickers", "steps"])
def test_a_parked_bus_whose_length_jumps_stays_at_rest(model, rate_hz, short):
    bus = actor("bus", (26, 4, 0), rate_hz=rate_hz, frames=30)
    bus.boxes[short, 3] = 8
    bus.boxes[:, 0] = 20 + bus.boxes[:, 3] / 2  # the near end stays where it is
    (followed,) = one_track_each(model, [bus])
    assert np.linalg.norm(followed.velocities, axis=1).max() < 0.5


@pytest.mark.parametrize("rate_hz", [2, 10])
@pytest.mark.parametrize("count", [1, 8])
@pytest.mark.parametrize("scores", [1.0, 0.08, "by object", "by box"])
def test_boxes_that_are_all_real_are_all_output(model, rate_hz, count, scores):
    rng, actors = np.random.default_rng(0), []
    for k in range(count):
        name, speed = [("car", 10), ("pedestrian", 1.4), ("car", 0), ("bus", 6)][k % 4]
        actors.append(actor(name, (3 * k, 5 * k, 0), speed, rate_hz=rate_hz, frames=40))
        drawn = rng.uniform(0.3, 1, 40)
        actors[-1].scores[:] = {"by object": drawn[0], "by box": drawn}.get(scores, scores)
    # That the weakest of unequal scores are real too shows only when they last.
    one_track_each(model, actors, start=2 if count > 1 and isinstance(scores, str) else 0)


@pytest.fixture(scope="module")
def noisy_scenes():
    scenes = practice_scenes(987_654, 200)  # a seed that no training uses
    wanted = {"world": "street", "detector": "noisy", "frame": "world", "tiny": False}
    return list(islice((scene for scene in scenes if scene.meta == wanted), 4))


def identity_f1(model, scenes, remap):
    """IDF1 of every output row: a row is right within 2 m of the label that its id stands for."""
    right = total = 0
    for scene in scenes:
        tracker, hits, names = Tracker(model), Counter(), np.array(scene.class_names)
        frames = scene.detections.by_frame(len(scene)), scene.labels.by_frame(len(scene))
        for boxes, labels, now in zip(*frames, scene.times_s, strict=True):
            out = tracker.update(boxes.geometry, remap(boxes.scores), names[boxes.classes], now)
            apart = np.linalg.norm(out.boxes[:, None, :3] - labels.geometry[:, :3], axis=2)
            hits.update((out.ids[i], labels.ids[j]) for i, j in np.argwhere(apart < 2))
            total += len(out) + len(labels)
        paired = {}
        for (identity, label), count in hits.most_common():
            if identity not in paired and label not in paired.values():
                paired[identity] = label
                right += count
    return 2 * right / total


REMAPS = {
    "squeezed high": lambda s: 0.6 + 0.4 * s,
    "squeezed low": lambda s: 0.1 * s,
    "cubed": lambda s: s**3,
    "sharpened": lambda s: expit(3 * logit(s) + 1),
}


@pytest.mark.parametrize("remap", REMAPS)
@pytest.mark.parametrize("model", ["default", "open"])
def test_a_rising_remap_of_the_scores_changes_little(noisy_scenes, model, remap):
    usual = identity_f1(model, noisy_scenes, lambda s: s)
    assert usual > 0.6  # so that writing nothing at any scale cannot pass
    assert identity_f1(model, noisy_scenes, REMAPS[remap]) == pytest.approx(usual, abs=0.05)
