"""The two rules around the network: withheld duplicates, and the check on detected velocities."""

import numpy as np
import pytest
from support import car, scene_of

from grae3dmot import Tracker
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.search import close_pairs
from grae3dmot.tracking.velocity_check import VelocityCheck


def person(x, y=0.0):
    return [x, y, 0.9, 0.6, 0.6, 1.8, 0]


def sources_of(tracker, second, score, name="pedestrian"):
    for time in np.arange(5) / 2:
        tracks = tracker.update([person(0), second], [0.9, score], ["pedestrian", name], time)
    return tracks.sources.tolist()


def test_a_faint_second_box_on_a_person_is_withheld():
    assert sources_of(Tracker(), person(0.7), 0.11) == [0]
    assert sources_of(Tracker(duplicate_share=0), person(0.7), 0.11) == [0, 1]


def test_a_companion_a_far_box_and_another_class_are_no_duplicates():
    assert sorted(sources_of(Tracker(), person(0.7), 0.7)) == [0, 1]
    assert sources_of(Tracker(), person(6), 0.11) == [0, 1]
    assert sources_of(Tracker(), person(0.7), 0.11, "bicycle") == [0, 1]


def test_close_pairs_equal_a_search_of_all_pairs():
    rng = np.random.default_rng(0)
    xy, groups = rng.uniform(0, 20, (80, 2)), rng.integers(3, size=80)
    distances = np.linalg.norm(xy[:, None] - xy, axis=2)
    wanted = (distances <= 4) & (groups[:, None] == groups) & ~np.eye(80, dtype=bool)
    i, j, found = close_pairs(xy, groups, 4)
    assert sorted(zip(i, j, strict=True)) == list(zip(*np.nonzero(wanted), strict=True))
    np.testing.assert_allclose(found, distances[i, j])


@pytest.mark.parametrize("rate_hz", [2, 20])
@pytest.mark.parametrize(
    ("velocity", "good"),
    [([9, 0], True), ([8.5, 0.5], True), ([-9, 0], False), ([0, 9], False), ([32.4, 0], False)],
)
def test_the_check_tells_true_velocities_from_reversed_turned_and_km_per_hour(
    rate_hz, velocity, good
):
    check = VelocityCheck()
    for frame in range(10):
        boxes = Boxes.of([car(9 * frame / rate_hz)], velocities=[velocity])
        passed = check.passes(boxes, 1 / rate_hz)
    assert passed == good


def test_wrong_velocities_are_left_out_and_said_once(caplog):
    scene = scene_of(frames=30, objects=40)
    tracker, given = Tracker(), scene.detections.velocities
    with caplog.at_level("INFO", "grae3dmot"):
        good = tracker.track_scene(scene)
        assert "left out" not in caplog.text
        scene.detections.velocities = np.full_like(given, np.nan)
        without = tracker.track_scene(scene)
        scene.detections.velocities = given + np.random.default_rng(0).normal(0, 4, given.shape)
        scene.detections.velocities[scene.detections.frames == 0] = np.nan
        wrong = tracker.track_scene(scene)
    assert caplog.text.count("left out") == 1
    np.testing.assert_equal(vars(wrong), vars(without))
    assert not np.array_equal(good.velocities, without.velocities)
