"""The two rules around the network: withheld duplicates, and the check on detected velocities."""

import numpy as np
import pytest
from support import EVERY_TRACK, car, scene_of

from grae3dmot import Tracker
from grae3dmot.tracking.associators.baselines import Kalman


def person(x, y=0.0):
    return [x, y, 0.9, 0.6, 0.6, 1.8, 0]


def sources_of(second, score, name="pedestrian", **rules):
    """The confidence is set to the detector's score, so that no weights decide the outcome."""

    class Scored(Kalman):
        refines = True

        def refine(self, frame, tracks):
            tracks["confidence"] = tracks["last"]["score"]

    tracker = Tracker(Scored(), **EVERY_TRACK, **rules)
    for time in np.arange(5) / 2:
        tracks = tracker.update([person(0), second], [0.9, score], ["pedestrian", name], time)
    return tracks.sources.tolist()


def test_a_faint_second_box_on_a_person_is_withheld():
    assert sources_of(person(0.7), 0.11) == [0]
    assert sources_of(person(0.7), 0.11, duplicate_share=0) == [0, 1]


def test_a_companion_a_far_box_and_another_class_are_no_duplicates():
    assert sources_of(person(0.7), 0.7) == [0, 1]
    assert sources_of(person(6), 0.11) == [0, 1]
    assert sources_of(person(0.7), 0.11, "bicycle") == [0, 1]


@pytest.mark.parametrize("rate_hz", [2, 20])
@pytest.mark.parametrize(
    ("velocity", "good"),
    [([9, 0], True), ([8.5, 0.5], True), ([-9, 0], False), ([0, 9], False), ([32.4, 0], False)],
)
def test_the_check_tells_true_velocities_from_reversed_turned_and_km_per_hour(
    rate_hz, velocity, good
):
    given = []

    class Watching(Kalman):
        def associate(self, frame, tracks):
            given.append(frame.detections["velocity"][0])
            return super().associate(frame, tracks)

    tracker = Tracker(Watching())
    for time in np.arange(10) / rate_hz:
        tracker.update([car(9 * time)], [1.0], ["car"], time, velocities=[velocity])
    assert np.isfinite(given[-1]) == good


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
