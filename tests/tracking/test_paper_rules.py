"""The paper's tracking rules, on worked examples with a network whose logit is fixed."""

import numpy as np
import pytest
from recording import Recorder
from support import car, random_weights

from grae3dmot import GraeError, Tracker


def weights_with(logit):
    weights = random_weights(width=8)
    weights.tensors["association.logit.second.weight"][:] = 0
    weights.tensors["association.logit.second.bias"][:] = logit
    return weights


def tracker_with(logit, **rules):
    return Tracker(weights_with(logit), **rules)


def step(tracker, time, places=(), scores=0.9, classes="car", **more):
    scores, classes = (np.broadcast_to(v, len(places)) for v in (scores, classes))
    return tracker.update([car(x) for x in places], scores, classes, time, **more)


@pytest.mark.parametrize(
    ("score", "distance", "matched"),
    [(0.25, 1.6, True), (0.25, 1.62, False), (0.24, 0.9, True), (0.24, 0.93, False)],
)
def test_thresholds_of_the_two_assignments(score, distance, matched):
    # With no vote from the network, a = exp(-d) / 2: 0.1 at 1.609 m and 0.2 at 0.916 m.
    tracker = tracker_with(-50)
    step(tracker, 0, [0])
    tracks = step(tracker, 0.5, [distance], score)
    assert (tracks.ids[tracks.sources == 0] == 0) == matched


def test_confident_detections_choose_first():
    tracker = tracker_with(-50, nms_iou=1.0)
    step(tracker, 0, [0])
    tracks = step(tracker, 0.5, [0.1, 1.2], [0.2, 0.3])
    assert tracks.sources[tracks.ids == 0] == 1


def test_no_match_across_classes_and_no_birth_below_the_threshold():
    tracker = tracker_with(50)
    step(tracker, 0, [0])
    tracks = step(tracker, 0.5, [0, 40, 80], [0.9, 0.12, 0.13], ["truck", "bus", "bus"])
    assert dict(zip(tracks.ids, tracks.sources, strict=True)) == {0: -1, 1: 0, 2: 2}


def test_a_missed_track_is_output_once_at_its_predicted_place():
    tracker = tracker_with(50)
    step(tracker, 0, [0], velocities=[[4, 0]])
    missed = step(tracker, 0.25)
    assert (missed.boxes[0, 0], missed.scores[0]) == pytest.approx((1.0, 0.09))
    assert len(step(tracker, 0.5)) == 0


@pytest.mark.parametrize(("missed_frames", "identity"), [(11, 0), (12, 1)])
def test_a_track_ends_after_lambda_frames_and_its_id_is_not_reused(missed_frames, identity):
    tracker = tracker_with(50)
    step(tracker, 0, [0])
    for frame in range(missed_frames):
        step(tracker, frame + 1)
    assert step(tracker, missed_frames + 1, [0]).ids.tolist() == [identity]


def test_velocity_is_blended_from_displacements_when_the_detector_gives_zeros():
    tracker = tracker_with(50)
    speeds = [
        step(tracker, time, [x], velocities=[[0, 0]]).velocities[0, 0]
        for time, x in ((0, 0), (0.5, 1), (1.5, 5))
    ]
    assert speeds == pytest.approx([0, 2, 0.4 * 2 + 0.6 * 4])


def test_the_track_feature_moves_by_the_affinity():
    tracker = Tracker(recorder := Recorder(weights_with(0)))
    for time, x in ((0, 0), (0.5, 1), (1, 2)):
        step(tracker, time, [x])
    first, second, third = recorder.calls
    h, m = second.pairs.track_features, second.outputs["detection_features"]
    np.testing.assert_array_equal(h, first.outputs["detection_features"])
    a = 0.25 + 0.5 * np.exp(-1)
    np.testing.assert_allclose(third.pairs.track_features, (1 - a) * h + a * m, atol=1e-5)


def test_a_frame_too_large_for_complete_graphs_is_refused_and_changes_nothing():
    tracker = tracker_with(0)
    first = step(tracker, 0, [0])
    with pytest.raises(GraeError, match="801 boxes and 1 tracks are too many"):
        step(tracker, 0.5, 10 * np.arange(801))
    assert step(tracker, 0.5, [0]).ids.tolist() == first.ids.tolist() == [0]
