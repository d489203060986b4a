"""Made-up files with one right answer, and the floor's promise, in the offline mode."""

import numpy as np
import pytest
from actors import actor
from pyarrow import csv
from support import REPOSITORY, car

from grae3dmot import OfflineTracker
from grae3dmot.tracking.offline import refiner

CASES = REPOSITORY / "tests/cases/tracking"


@pytest.fixture(params=["default", "open", "kalman"])
def model(request):
    return request.param


@pytest.fixture
def tracked(grae, model, tmp_path):
    """Gives the columns of a file's offline tracks."""

    def run(name):
        grae("track", CASES / name, "-o", tmp_path / "t.csv", "--offline", "--model", model)
        table = csv.read_csv(tmp_path / "t.csv")
        return {name: table[name].to_numpy() for name in table.column_names}

    return run


def test_a_van_of_two_classes_is_one_object_in_every_frame(tracked):
    rows = tracked("van.csv")
    ids = rows["track_id"][abs(rows["y"]) < 1]
    assert len(ids) == 40 and len(set(ids)) == 1


def test_a_weak_second_class_hides_no_truck(tracked):
    assert tracked("truck.csv")["class"].tolist() == ["truck"] * 100


def test_a_car_that_is_often_a_cluster_is_a_car(tracked):
    rows = tracked("car_and_unknown.mcap")
    assert rows["class"].tolist() == ["car"] * 40 and len(set(rows["track_id"])) == 1


def test_unknown_never_outvotes_a_class(model):
    own = actor(speed=8, score=0.5, frames=60)
    cluster = np.arange(60) >= 4
    own.classes[cluster], own.scores[cluster] = "unknown", 1.0
    frames = [
        {"boxes": own.boxes[[k]], "scores": own.scores[[k]], "classes": own.classes[[k]]}
        | {"timestamp": now}
        for k, now in enumerate(own.times)
    ]
    assert [list(out.classes) for out in OfflineTracker(model).track(frames)] == [["car"]] * 60


@pytest.mark.parametrize("name", ["rider_and_bicycle.csv", "boxes.feather"])
def test_a_rider_and_a_bicycle_are_two_objects(tracked, name):
    rows = tracked(name)
    assert len(set(rows["track_id"])) == 2 and not rows["predicted"].any()
    assert sorted(rows["class"]) == ["BICYCLE"] * 40 + ["BICYCLIST"] * 40


@pytest.mark.parametrize(
    ("name", "pallets", "count"), [("rack.csv", 3, 600), ("shelves.csv", 12, 720)]
)
def test_pallets_stay_on_their_shelves(tracked, name, pallets, count):
    rows = tracked(name)
    ids = rows["track_id"]
    assert len(set(ids)) == pallets and 0.99 * count <= len(ids) <= count
    assert max(np.ptp(rows["z"][ids == own]) for own in set(ids)) < 0.1


@pytest.mark.parametrize("cut", [0, 5, 15])
def test_a_climbing_drone_is_followed_through_a_gap(tracked, tmp_path, cut):
    header, *lines = (CASES / "drone_climb.csv").read_text().splitlines()
    lines[20 : 20 + cut] = [f"{k / 10},,,,,,,,," for k in range(20, 20 + cut)]
    (tmp_path / "in.csv").write_text("\n".join([header, *lines]))
    rows = tracked(tmp_path / "in.csv")
    assert rows["track_id"].tolist() == [0] * len(lines)
    assert rows["z"] == pytest.approx(3 + 3 * rows["timestamp"], abs=0.05)


def test_a_car_that_is_missed_at_the_end_is_predicted(tracked):
    rows = tracked("miss.csv")
    assert rows["timestamp"][rows["predicted"] == 1] == pytest.approx(10 + np.arange(5) / 10)


@pytest.mark.parametrize("name", ["quarter_turn.csv", "quarter_turn_yaw_only.csv"])
def test_a_quarter_turn_changes_no_box(tracked, name):
    rows = tracked(name)
    assert rows["track_id"].tolist() == [0] * 40
    shapes = np.column_stack([rows[name] for name in ("length", "width", "yaw")])
    assert abs(shapes - (4.5, 1.9, 0)).max() < 0.02


@pytest.mark.parametrize("scale", [1, 0.1])
def test_strong_detections_are_output_unbroken_whatever_the_refiner_says(model, monkeypatch, scale):
    """It is made to believe in most of the strong boxes, and not at all in the first car's."""
    refine = refiner.Refiner.refine

    def doubting(*arguments):
        judged = refine(*arguments)
        x = judged.boxes.geometry[:, 0]
        judged.boxes.scores = 0.9 * ((x > 5) & (x < 55))
        return judged

    monkeypatch.setattr(refiner.Refiner, "refine", doubting)
    frames = []
    for frame in range(30):
        scores = scale * np.array([0.85, 0.9, 0.9, 0.8, 0.8, 0.8, 0.2, 0.2])
        cars = np.arange(frame in (10, 11), 8)
        frames.append(
            {"boxes": [car(10 * k) for k in cars], "scores": scores[cars]}
            | {"classes": ["car"] * len(cars), "timestamp": frame / 10}
        )
    tracker = OfflineTracker(model)
    for out in tracker.track(frames):
        assert sorted(out.boxes[:, 0].round()) == [0, 10, 20, 30, 40, 50]
        assert out.scores.min() == tracker.settings.floor_score
    assert {len(out) for out in OfflineTracker(model, floor_score=0).track(frames)} == {5}
