"""Scenes that share the network's calls get the very tracks that each gets alone."""

from dataclasses import replace

import numpy as np
import pytest
from support import EVERY_TRACK, car, random_weights, scene_of

from grae3dmot import Tracker
from grae3dmot.core.boxes import Boxes
from grae3dmot.models.onnx_runtime import OnnxRuntime
from grae3dmot.tracking.associators.baselines import Kalman


def mixed_scenes():
    """Long and short, crowded and empty, with gaps, and with one or two named sensors."""
    scenes = [scene_of(seed, 3 + 2 * seed, 1 + 7 * seed) for seed in range(5)]
    looked = np.arange(len(scenes[3])) % 3 == 1
    gaps = replace(scenes[3], extras={"looked": looked})
    boxes = scenes[2].detections

    def seen_by(*names):
        extras = {"sensor_frames": np.full(len(scenes[2]), 2 ** len(names) - 1)}
        own = boxes.with_(sensor_bits=1 << np.arange(len(boxes)) % len(names))
        return replace(scenes[2], detections=own, sensor_names=list(names), extras=extras)

    empty = replace(scenes[1], detections=Boxes.of())
    return [*scenes, gaps, seen_by("a"), seen_by("a", "b"), empty, scene_of(9, style="waymo")]


def exported(**changes):
    weights = random_weights("default", **changes)
    weights.exported()
    return weights


@pytest.mark.parametrize(
    "model", ["default", "kalman", {"rounds": 2}, {"track_head": False}], ids=str
)
def test_each_scene_gets_the_same_bits_as_alone(model):
    tracker = Tracker(model if isinstance(model, str) else exported(**model), **EVERY_TRACK)
    scenes = mixed_scenes()
    wanted = [(vars(tracker.track_scene(s, details=True)), tracker.left_out) for s in scenes]
    for order in (slice(None), slice(None, None, -2)):
        found = tracker.track_scenes(scenes[order], details=True)
        np.testing.assert_equal([(vars(boxes), tracker.left_out) for boxes in found], wanted[order])


def test_scenes_share_calls_and_only_a_few_are_read_ahead(monkeypatch):
    tracker, scene, read, calls = Tracker(), scene_of(frames=3), [], []
    score_pairs = OnnxRuntime.score_pairs
    monkeypatch.setattr(OnnxRuntime, "score_pairs", lambda *a: calls.append(1) or score_pairs(*a))
    tracked = tracker.track_scenes(read.append(1) or scene for _ in range(1000))
    next(tracked)
    assert len(calls) == 3 and 1 < len(read) < 50
    assert list(tracker.track_scenes([])) == []


class PlainKalman(Kalman):
    """A subclass goes through Python frame by frame."""


def test_kalmans_compiled_loop_gives_the_tracks_and_the_state_of_single_frames():
    for scene in [*mixed_scenes(), scene_of(frames=300, objects=4, style="waymo")]:
        found = []
        for tracker in (Tracker("kalman"), Tracker(PlainKalman())):
            tracks, now = tracker.track_scene(scene, details=True), scene.times_s[-1]
            ahead, later = tracker.predict(now), tracker.update([car(0)], [0.9], ["car"], now + 30)
            found.append((vars(tracks), vars(ahead), vars(later), tracker.left_out))
        np.testing.assert_equal(*found)
