"""When frames come out of a `LagTracker`, what they may depend on, and what it keeps."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from actors import odd_frames
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from support import car, manual_associator, released_weights, scene_of

from grae3dmot import GraeError, LagTracker, Tracker
from grae3dmot.core.shipped import REFINERS, REVISERS
from grae3dmot.core.spatial.geometry import to_ego
from grae3dmot.evaluation.benchmarks.table import row_scores
from grae3dmot.tracking.lag.reviser import Reviser


def calls_of(scene):
    """The arguments of `update` for each frame, in the ego's frame."""
    frames = to_ego(scene.detections, scene.poses).by_frame(len(scene))
    return [
        {"boxes": own.geometry, "scores": own.scores, "velocities": own.velocities}
        | {"classes": [scene.class_names[k] for k in own.classes]}
        | {"timestamp": now, "ego_pose": pose}
        for own, now, pose in zip(frames, scene.times_s, scene.poses, strict=True)
    ]


def streamed(tracker, calls):
    return [out for call in calls for out in tracker.update(**call)] + tracker.flush()


def plain(frames):
    return [
        (out.timestamp, out.ids.tolist(), out.boxes.tolist(), out.scores.tolist()) for out in frames
    ]


def one_car(tracker, now, **more):
    return [out.timestamp for out in tracker.update([car(10)], [0.9], ["car"], now, **more)]


@pytest.mark.parametrize(
    ("lag_s", "step_s", "jitter_s", "later"),
    [
        (1, 0.5, 0.05, 2),
        (1, 0.1, 0.01, 10),
        (0.5, 0.5, 0.03, 1),
        (0, 0.1, 0.01, 0),
        (5, 0.5, 0, 10),
    ],
)
def test_a_frame_comes_out_the_lag_later_despite_jitter(lag_s, step_s, jitter_s, later):
    jitter = np.random.default_rng(0).uniform(-jitter_s, jitter_s, 40)
    times, tracker = (1.7e9 + step_s * np.arange(40) + jitter).tolist(), LagTracker(lag_s)
    given = [one_car(tracker, now) for now in times]
    assert given == [[]] * later + [[now] for now in times[: 40 - later]]
    assert [out.timestamp for out in tracker.flush()] == times[40 - later :]
    assert tracker.flush() == []


def test_a_pause_brings_out_all_that_waited():
    tracker = LagTracker(1)
    assert [one_car(tracker, now) for now in (0, 0.1, 0.2, 9)] == [[], [], [], [0, 0.1, 0.2]]


@pytest.mark.parametrize(("lag_s", "later"), [(0, 0), (0.3, 0), (0.7, 1), (1, 2)])
def test_a_frame_depends_on_the_frames_within_the_lag_and_on_no_others(lag_s, later):
    calls, other = (calls_of(scene_of(seed, 16)) for seed in (0, 1))
    changed = (
        calls[:10]
        + [new | {"timestamp": old["timestamp"]} for old, new in zip(calls, other, strict=True)][
            10:
        ]
    )
    first, second = (plain(streamed(LagTracker(lag_s), own)) for own in (calls, changed))
    assert first[: 10 - later] == second[: 10 - later]
    assert first[10 - later] != second[10 - later]


def test_the_stream_and_the_scene_agree_and_each_frame_keeps_its_own_pose():
    scene, tracker = scene_of(3, 14), LagTracker(1)
    scene.detections.sources = np.arange(len(scene.detections))
    scene.detections.flags[::2] = 4
    frames, whole = streamed(tracker, calls_of(scene)), tracker.track_scene(scene)
    first_rows = scene.detections.frames.searchsorted(np.arange(len(scene)))
    own_frames = to_ego(whole, scene.poses).by_frame(len(scene))
    for out, own, first in zip(frames, own_frames, first_rows, strict=True):
        assert out.ids.tolist() == own.ids.tolist()
        assert out.boxes[:, :6] == pytest.approx(own.geometry[:, :6], abs=1e-2)
        assert np.where(out.predicted, -1, out.sources + first).tolist() == own.sources.tolist()
    seen = whole[whole.sources >= 0]
    assert np.median(abs(seen.xy - scene.detections.xy[seen.sources])) < 0.3
    assert (seen.flags == scene.detections.flags[seen.sources]).all()
    assert len(seen) + sum(tracker.left_out.values()) == len(scene.detections)


def test_a_scene_of_two_sensors_gives_what_its_stream_does():
    scene, tracker = scene_of(8, 14), LagTracker(1)
    is_rear = to_ego(scene.detections, scene.poses).xy[:, 0] < 0
    kept = ~is_rear | (scene.detections.frames % 2 == 0)  # the rear one has half the rate
    scene.detections = scene.detections.with_(sensor_bits=1 + is_rear)[kept]
    scene.sensor_names, scene.extras["sensor_frames"] = ["front", "rear"], 3 - np.arange(14) % 2 * 2
    front, rear = map(calls_of, scene.by_sensor().values())
    calls = [c | {"sensor": "front"} for c in front] + [c | {"sensor": "rear"} for c in rear[::2]]
    frames = streamed(tracker, sorted(calls, key=lambda call: call["timestamp"]))
    whole = tracker.track_scene(scene)
    assert {1, 2} <= set(whole.sensor_bits)
    for out, own in zip(frames, to_ego(whole, scene.poses).by_frame(14), strict=True):
        assert out.sensor_bits.tolist() == own.sensor_bits.tolist()
        assert out.boxes[:, :6] == pytest.approx(own.geometry[:, :6], abs=1e-2)


@pytest.mark.parametrize("model", ["default", "open", "kalman"])
def test_a_score_says_how_often_a_row_is_on_an_object(model):
    """This detector is cleaner than real ones, so a middling score may be modest."""
    tracker, scores, right = LagTracker(1, model, min_output_score=0, floor_score=0), [], []
    for scene in (scene_of(seed, 30) for seed in range(200, 206)):
        frames = (boxes.by_frame(30) for boxes in (tracker.track_scene(scene), scene.labels))
        for tracks, labels in zip(*frames, strict=True):
            near = cdist(tracks.xy, labels.xy) < 2
            rows, columns = linear_sum_assignment(near * (1 + tracks.scores[:, None]), True)
            right += list(np.isin(np.arange(len(tracks)), rows[near[rows, columns]]))
            scores += list(tracks.scores)
    bands = np.digitize(scores, [0.3, 0.9])
    errors = np.bincount(bands, np.subtract(scores, right)) / np.bincount(bands)
    assert errors.max() < 0.1 and abs(errors[[0, 2]]).max() < 0.1


def test_frames_that_the_detector_skipped_are_filled_and_count_as_no_miss():
    scene = scene_of(4, 21)
    looked = np.arange(21) % 2 == 0
    boxes = scene.detections[looked[scene.detections.frames]]
    skipped = replace(scene, detections=boxes, extras={"looked": looked})
    without = replace(
        scene,
        timestamps_us=scene.timestamps_us[looked],
        poses=scene.poses[looked],
        detections=boxes.with_(frames=boxes.frames // 2),
    )
    filled, expected = map(LagTracker(2).track_scene, (skipped, without))
    assert np.array_equal(filled[looked[filled.frames]].geometry, expected.geometry)
    between = filled[filled.frames == 5]
    assert (between.sources < 0).all()
    assert between.ids.tolist() == expected[expected.frames == 2].ids.tolist()


@pytest.mark.parametrize("model", ["default", "open", "kitti", "kalman", "greedy", "own", "old"])
def test_a_second_of_delay_makes_better_tracks(model, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    model = {"own": manual_associator(tmp_path), "old": released_weights(2)}.get(model, model)
    scenes = [scene_of(seed, 30) for seed in (101, 102, 103)]
    online, delayed = (
        row_scores(scenes, list(map(tracker.track_scene, scenes)))["hota"]
        for tracker in (Tracker(model), LagTracker(1, model))
    )
    assert delayed > online + 1


def test_an_endless_stream_takes_constant_memory():
    tracker, rng, sizes = LagTracker(1, "kalman"), np.random.default_rng(0), []
    for frame in range(1201):
        cars = [car(frame % 10 + 20 * k, 30 * (frame // 10)) for k in range(5)]
        tracker.update(cars, rng.choice([0.5, 0.7, 0.9], 5), ["car"] * 5, frame / 10)
        if frame in (200, 1200):
            sizes.append(len(pickle.dumps(tracker)))
    assert sizes[1] < 1.02 * sizes[0]


@pytest.mark.parametrize("error", [RuntimeError, KeyboardInterrupt])
def test_an_update_or_a_flush_that_fails_changes_nothing(error, monkeypatch):
    calls, tracker, frames = calls_of(scene_of(5, 10)), LagTracker(1), []

    def failing(*_):
        raise error

    for index, call in enumerate([*calls, None]):
        if index >= 2:
            with monkeypatch.context() as patch, pytest.raises(error):
                patch.setattr(LagTracker, "_presented", failing)
                tracker.update(**call) if call else tracker.flush()
            with pytest.raises(GraeError, match="timestamp"):
                tracker.update(**calls[index - 1])
        frames += tracker.update(**call) if call else tracker.flush()
    assert plain(frames) == plain(streamed(LagTracker(1), calls))


def test_a_reset_or_a_copy_goes_on_like_the_original():
    calls, tracker = calls_of(scene_of(6, 10)), LagTracker(1, "kalman")
    expected = plain(streamed(tracker, calls))
    tracker.update(**calls[-1] | {"timestamp": 99})
    tracker.reset()
    frames = [out for call in calls[:5] for out in tracker.update(**call)]
    assert plain(frames + streamed(pickle.loads(pickle.dumps(tracker)), calls[5:])) == expected


@pytest.mark.parametrize("lag_s", [0, 1])
def test_a_stray_timestamp_stops_no_later_frame(lag_s):
    times = [*np.arange(10) / 10, 1e5, *np.arange(10, 30) / 10]
    calls = [
        {"boxes": [car(10)], "scores": [0.9], "classes": ["car"], "timestamp": t} for t in times
    ]
    frames = [out for out in streamed(LagTracker(lag_s), calls) if out.timestamp < 1e5]
    assert [out.timestamp for out in frames] == pytest.approx(np.arange(30) / 10)
    assert [out.ids.tolist() for out in frames] == [[0]] * 30


def test_a_long_first_step_is_refused_once_and_then_taken_for_a_pause():
    tracker = LagTracker(1)
    one_car(tracker, 0)
    with pytest.raises(GraeError, match="must be in seconds"):
        one_car(tracker, 100)
    assert one_car(tracker, 100.1) == [0]


def test_thresholds_are_the_users():
    scene = scene_of(7, 20)
    usual, strict, every, by_class = (
        LagTracker(1, **rules).track_scene(scene)
        for rules in (
            {},
            {"min_output_score": 0.8},
            {"min_output_score": 0},
            {"class_min_output_score": {"car": 0.95}},
        )
    )
    assert np.array_equal(strict.geometry, usual[usual.scores >= 0.8].geometry)
    assert 0 <= every.scores.min() < 0.1 and every.scores.max() <= 1
    online = Tracker(min_output_score=0, duplicate_share=0).track_scene(scene)
    assert (every.sources >= 0).sum() == (online.sources >= 0).sum()
    kept = (usual.classes != scene.class_names.index("car")) | (usual.scores >= 0.95)
    assert not kept.all() and np.array_equal(by_class.geometry, usual[kept].geometry)
    assert LagTracker(1, min_output_score=0.8).settings == Tracker(min_output_score=0.8).settings


@pytest.mark.parametrize("lag_s", [-0.1, 5.1, np.nan, np.inf, "1", None, True])
def test_a_lag_that_is_none_is_refused(lag_s):
    with pytest.raises(GraeError, match="is not a number of seconds from 0 to 5"):
        LagTracker(lag_s)


def test_a_judge_is_no_stricter_than_its_model_and_of_the_right_kind():
    assert [Reviser.load(path).terms for path in REVISERS] == ["non-commercial", "free"]
    for model in ("open", "kalman"):
        assert {key[:3] for key in LagTracker(1, model).trained_on} == {"sim"}
    with pytest.raises(GraeError, match="is a offline judge file, not a lag judge"):
        LagTracker(1, judge=REFINERS[1])


@pytest.mark.parametrize("seed", range(12))
def test_odd_times_sizes_and_places_give_sound_tracks(seed):
    rng = np.random.default_rng(seed)
    calls = odd_frames(rng)
    tracker = LagTracker(rng.choice([0.2, 1, 5]), check_units=False, min_output_score=0)
    frames = streamed(tracker, calls)
    assert [out.timestamp for out in frames] == [call["timestamp"] for call in calls]
    assert sum(map(len, frames)) > 10
    for out in frames:
        assert np.isfinite(out.boxes).all() and np.isfinite(out.velocities).all()
        assert (out.boxes[:, 3:6] > 0).all() and ((out.scores >= 0) & (out.scores <= 1)).all()
        assert len(set(out.ids)) == len(out)
