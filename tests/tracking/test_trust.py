"""No plainly seen object is hidden: made-up files with one answer, and the floor's promise."""

import csv
from itertools import groupby

import numpy as np
import pytest
from actors import actor
from support import EVERY_TRACK, REPOSITORY, car

from grae3dmot import Associator, Pairs, Tracker, candidates

GEOMETRY = ["x", "y", "z", "length", "width", "height", "yaw"]


@pytest.fixture(params=["default", "open", "kalman"])
def model(request):
    return request.param


def tracked(model, case):
    with (REPOSITORY / f"tests/cases/tracking/{case}.csv").open() as file:
        frames = [(t, list(r)) for t, r in groupby(csv.DictReader(file), lambda r: r["timestamp"])]
    tracker = Tracker(model)
    return [
        tracker.update(
            [[float(row[name]) for name in GEOMETRY] for row in rows],
            [float(row["score"]) for row in rows],
            [row["class"] for row in rows],
            float(time),
        )
        for time, rows in frames
    ]


def joined(outputs, field):
    return np.concatenate([getattr(out, field) for out in outputs])


def followed(tracker, own):
    return [
        tracker.update(own.boxes[[k]][seen], own.scores[[k]][seen], own.classes[[k]][seen], now)
        for k, (now, seen) in enumerate(zip(own.times, own.seen[:, None], strict=True))
    ]


def test_a_van_of_two_classes_is_one_object_in_every_frame(model):
    outputs = tracked(model, "van")
    ids = joined(outputs, "ids")[abs(joined(outputs, "boxes")[:, 1]) < 1]
    assert len(ids) == 40 and len(set(ids)) == 1


def test_a_weak_second_class_hides_no_truck_and_gets_its_share(model):
    outputs = tracked(model, "truck")
    assert joined(outputs, "classes").tolist() == ["truck"] * 100
    last = outputs[-1]
    assert last.class_names.tolist() == ["truck", "car"]
    assert last.class_probabilities == pytest.approx(np.array([[0.88, 0.12]]), abs=0.03)


def test_a_rider_and_a_bicycle_are_two_objects(model):
    for out in tracked(model, "rider_and_bicycle"):
        assert sorted(zip(out.classes, out.sources, strict=True)) == [
            ("BICYCLE", 0),
            ("BICYCLIST", 1),
        ]
        assert set(out.ids) == {0, 1}


def test_pallets_stay_on_their_shelves(model):
    outputs = tracked(model, "rack")
    ids, heights = joined(outputs, "ids"), joined(outputs, "boxes")[:, 2]
    assert len(set(ids)) == 3 and 590 <= len(ids) <= 600
    assert max(np.ptp(heights[ids == own]) for own in set(ids)) < 0.1


def test_an_established_track_coasts_through_half_a_second(model):
    outputs = tracked(model, "miss")
    assert [out.predicted.sum() for out in outputs] == [0] * 100 + [1] * 5


@pytest.mark.parametrize("case", ["quarter_turn", "quarter_turn_yaw_only"])
def test_a_quarter_turn_changes_no_box(model, case):
    outputs = tracked(model, case)
    assert joined(outputs, "ids").tolist() == [0] * 40
    assert abs(joined(outputs, "boxes")[:, 3:] - (4.5, 1.9, 1.6, 0)).max() < 0.02


def test_a_first_box_with_swapped_sides_does_not_set_the_track_sideways(model):
    own = actor(speed=8)
    own.boxes[0, [3, 4, 6]] = 1.9, 4.5, np.pi / 2
    outputs = followed(Tracker(model), own)
    assert joined(outputs, "ids").tolist() == [0] * 20
    assert abs(joined(outputs, "boxes")[1:, 3:] - (4.5, 1.9, 1.6, 0)).max() < 0.02


def test_a_yaw_that_stays_turned_is_believed(model):
    own = actor()
    own.boxes[8:, 6] = 1.2
    assert followed(Tracker(model), own)[13].boxes[0, 6] == pytest.approx(1.2, abs=0.05)


@pytest.mark.parametrize("start", [0, 1])
def test_unknown_never_outvotes_a_class(model, start):
    own = actor(speed=8, score=0.5, frames=40)
    cluster = np.arange(40) % 4 != start
    own.classes[cluster], own.scores[cluster], own.boxes[cluster, 3:5] = "UNKNOWN", 1.0, (4, 1.6)
    outputs = followed(Tracker(model), own)
    assert joined(outputs, "ids").tolist() == [0] * 40
    assert set(joined(outputs, "classes")[start:]) == {"car"}


@pytest.mark.parametrize("rate_hz", [2, 10])
def test_a_climbing_drone_is_predicted_upwards_and_found_again(model, rate_hz):
    own = actor("pedestrian", (10, 1, 3), speed=1, rate_hz=rate_hz, frames=6 * rate_hz)
    own.classes[:], own.boxes[:, 3:6] = "drone", (0.5, 0.5, 0.2)
    own.boxes[:, 2] += 3 * own.times
    own.seen = (own.times < 3) | (own.times >= 3.5)
    outputs = followed(tracker := Tracker(model), own)
    assert set(joined(outputs, "ids")) == {0}
    assert outputs[-1].vertical_velocities == pytest.approx([3], abs=0.05)
    ahead = tracker.predict(own.times[-1] + 1).boxes[0, 2]
    assert ahead == pytest.approx(own.boxes[-1, 2] + 3, abs=0.1)


def test_noisy_heights_are_no_climb(model):
    own = actor(frames=200)
    own.boxes[:, 2] += np.random.default_rng(0).normal(0, 0.1, 200)
    assert abs(joined(followed(Tracker(model), own), "vertical_velocities")).mean() < 0.02


@pytest.mark.parametrize("places", [[0, 20, 20, 20, 20], [0, 20, 0, 20, 0, 20], [20, 0, 20, 0, 0]])
def test_two_parked_cars_are_never_one_fast_one(model, places):
    tracker, outputs = Tracker(model), []
    for frame, x in enumerate(places):
        outputs.append(tracker.update([car(x)], [0.9], ["car"], frame / 2))
    assert abs(joined(outputs, "velocities")).max() < 1
    assert abs(joined(outputs, "boxes")[:, :1] - (0, 20)).min(1).max() < 0.5


def test_a_rare_class_first_seen_with_a_high_score_is_output_at_once(model):
    tracker = Tracker(model)
    for frame in range(20):
        boxes = [car(8 * k, 10) for k in range(6)] + [[9, 3, 0.6, 1.7, 0.6, 1.2, 0]] * (frame == 19)
        scores = [0.9, 0.85, 0.8, 0.8, 0.75, 0.7, 0.85][: len(boxes)]
        out = tracker.update(boxes, scores, (["car"] * 6 + ["bicycle"])[: len(boxes)], frame / 2)
    assert "bicycle" in out.classes


class Capricious(Associator):
    """Matches by place, and believes whatever the dice say."""

    refines = True

    def __init__(self, most):
        self.most, self.rng = most, np.random.default_rng(0)

    def associate(self, frame, tracks):
        rows = candidates(frame, tracks)
        return Pairs(
            *rows, np.exp(-abs(frame.detections["centre"][rows[1]] - tracks["centre"][rows[0]]))
        )

    def refine(self, frame, tracks):
        tracks["confidence"] = self.most * self.rng.random(len(tracks))


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("model", ["default", "open", "kalman", 0.0, 0.3, 1.0])
def test_every_strong_detection_is_output_whatever_the_model_says(model, seed):
    rng = np.random.default_rng(seed)
    tracker = Tracker(model if isinstance(model, str) else Capricious(model))
    places = 15.0 * np.array(np.divmod(np.arange(30), 6)).T  # too far apart for NMS
    names = rng.choice(["car", "bus", "bicycle", "unknown", "cone"], 30)
    quality, power, scale = rng.random(30), rng.lognormal(0, 0.7), rng.choice([1, 0.1])
    step_s, best, strong = rng.choice([0.1, 0.5]), 0.0, 0
    for frame in range(40):
        seen = rng.random(30) < 0.2 + quality
        scores = scale * (quality + rng.normal(0, 0.1, 30)).clip(0.01, 1)[seen] ** power
        boxes = [car(*place + rng.normal(0, 0.1, 2)) for place in places[seen]]
        out = tracker.update(boxes, scores, names[seen], frame * step_s)
        best = max(best, scores.max())
        assert tracker.strong_score <= best
        assert set(np.flatnonzero(scores >= tracker.strong_score)) <= set(out.sources)
        assert out.scores.min(initial=1) >= tracker.settings.min_output_score
        assert out.class_probabilities.sum(1) == pytest.approx(1)
        strong += np.count_nonzero(scores >= tracker.strong_score)
    assert strong >= (1 if model in (0.0, 0.3) else 20)


def test_all_tracks_cut_at_the_threshold_are_the_default_output():
    rng, some, every = np.random.default_rng(0), Tracker(), Tracker(**EVERY_TRACK)
    for frame in range(30):
        boxes = [car(10 * k + rng.normal(0, 3 * (k > 4))) for k in range(12)]
        given = boxes, rng.random(12) / np.arange(1, 13), ["car"] * 12, frame / 2
        wanted, out = some.update(*given), every.update(*given)
        assert out.ids[out.scores >= some.settings.min_output_score].tolist() == wanted.ids.tolist()
    assert some.left_out["unlikely"] > 0 == every.left_out["unlikely"] and len(wanted)


def test_a_class_has_its_own_threshold_under_any_spelling():
    tracker = Tracker("greedy", class_min_output_score={"Person": 0.2, "vehicle": 0.8})
    names = ["pedestrian", "pedestrian", "car", "car", "bus", "bus"]
    out = tracker.update(
        [car(20 * k) for k in range(6)], [0.15, 0.25, 0.7, 0.9, 0.4, 0.5], names, 0
    )
    assert sorted(out.sources) == [1, 3, 5]
