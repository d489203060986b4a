"""What must hold for the default and the baselines, whatever the input."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import EVERY_TRACK, car, feed, scene_of

from grae3dmot import Tracker, evaluation
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.geometry import make_poses, quaternion_from_yaw, to_ego, to_world
from grae3dmot.simulation.mini import add_detections
from grae3dmot.simulation.traffic import NUSCENES_KINDS, simulate

models = pytest.mark.parametrize("model", ["default", "kalman", "greedy"])
few = settings(max_examples=4)
seeds = st.integers(0, 10_000)


def assert_same_identities(a, b):
    for name in ("ids", "frames", "sources"):
        np.testing.assert_array_equal(getattr(a, name), getattr(b, name))
    np.testing.assert_allclose(a.scores, b.scores, atol=1e-3)


@models
@few
@given(seeds, st.floats(-np.pi, np.pi))
def test_moving_the_world_100_km_and_turning_it_changes_no_identity(model, seed, angle):
    scene = scene_of(seed)
    move = make_poses(np.array([[1e5, -1e5, 300]]), quaternion_from_yaw(np.array([angle])))
    moved = replace(
        scene,
        poses=move @ scene.poses,
        detections=to_world(scene.detections, move.repeat(len(scene), 0)),
    )
    assert_same_identities(Tracker(model).track_scene(scene), Tracker(model).track_scene(moved))


@models
@few
@given(seeds)
def test_reordering_boxes_changes_no_identity_even_with_tied_scores(model, seed):
    scene = scene_of(seed)
    scene.detections.scores = scene.detections.scores.round(1)
    order = np.random.default_rng(seed).permutation(len(scene.detections))
    shuffled = replace(scene, detections=scene.detections[order].in_frame_order())
    assert_same_identities(Tracker(model).track_scene(scene), Tracker(model).track_scene(shuffled))


@models
@few
@given(seeds, st.integers(1, 9))
def test_later_frames_and_labels_change_no_output(model, seed, cut):
    scene = scene_of(seed)
    boxes = scene.detections[scene.detections.frames < cut]
    short = replace(scene, timestamps_us=scene.timestamps_us[:cut], detections=boxes, labels=None)
    whole, early = Tracker(model).track_scene(scene), Tracker(model).track_scene(short)
    np.testing.assert_equal(vars(whole[whole.frames < cut]), vars(early))
    assert ((whole.scores >= 0) & (whole.scores <= 1)).all()


@models
def test_ids_are_never_reused_even_after_all_tracks_end(model):
    tracker, seen = Tracker(model), []
    for start in (0, 100, 200):
        tracker.update([car(0), car(20)], [0.9, 0.9], ["car", "car"], start)
        seen += tracker.update(
            [car(0), car(20)], [0.9, 0.9], ["car", "car"], start + 0.1
        ).ids.tolist()
    assert seen == list(range(6))


@models
def test_the_api_in_the_ego_frame_equals_a_whole_scene_in_the_world_frame(model):
    scene = scene_of()
    wanted = to_ego(Tracker(model).track_scene(scene), scene.poses)
    found = feed(Tracker(model), scene, lambda boxes, pose: (to_ego(boxes, scene.poses), pose))
    np.testing.assert_array_equal(np.concatenate([r.ids for r in found]), wanted.ids)
    np.testing.assert_allclose(
        np.concatenate([r.boxes[:, :6] for r in found]), wanted.geometry[:, :6], atol=1e-3
    )


@models
@pytest.mark.parametrize("rate_hz", [2, 5, 10, 20])
@pytest.mark.parametrize("name", ["car", "forklift"])
def test_one_object_keeps_one_id_through_a_gap_at_any_rate(model, rate_hz, name):
    tracker, rng, ids = Tracker(model), np.random.default_rng(0), set()
    for time in np.arange(0, 12, 1 / rate_hz):
        if not 5 < time < 6:
            tracks = tracker.update([car(6 * time + rng.normal(0, 0.05))], [0.8], [name], time)
            ids |= set(tracks.ids[tracks.sources == 0])
    assert ids == {0}
    assert tracks.classes.tolist() == [name]
    assert tracks.velocities[0] == pytest.approx([6, 0], abs=2.5 if model == "greedy" else 0.7)


@pytest.mark.parametrize("rate_hz", [2, 10, 20])
def test_the_default_beats_both_baselines_on_simulated_scenes(rate_hz):
    scenes = []
    for seed in range(16):  # in a few scenes, one object of a rare class decides the score
        rng = np.random.default_rng(seed)
        scenes.append(simulate(str(seed), rng, NUSCENES_KINDS, 60, rate_hz, objects=40))
        add_detections(scenes[-1], rng, NUSCENES_KINDS)
        scenes[-1].detections.velocities[:] = np.nan
    ours, *others = (
        evaluation.score(
            "table", scenes, [Tracker(model).track_scene(s) for s in scenes]
        ).main_score
        for model in ("default", "kalman", "greedy")
    )
    assert ours > max(others)


@models
@pytest.mark.parametrize("absent", [0.0, np.nan])
def test_missing_velocity_is_estimated_and_said_once(model, absent, caplog):
    scene, tracker = scene_of(), Tracker(model)
    scene.detections.velocities[:] = absent
    with caplog.at_level("INFO", "grae3dmot"):
        tracks = Boxes.concatenate([tracker.track_scene(scene) for _ in range(2)])
    assert caplog.text.count("no velocity") == 1
    assert np.linalg.norm(tracks.velocities, axis=1).max() > 3


@models
def test_detected_velocity_is_used_from_the_first_frame(model):
    tracker = Tracker(model)
    for time in (0, 0.5, 1):
        tracks = tracker.update([car(14 * time)], [0.9], ["car"], time, velocities=[[14, 0]])
        assert tracks.ids.tolist() == [0]
        assert tracks.velocities[0, 0] == pytest.approx(14, abs=1)


@models
def test_the_state_stays_constant_on_an_endless_stream(model):
    """Cars keep arriving and leaving, among clutter, and no score ever repeats."""
    tracker, rng, sizes, most = Tracker(model, **EVERY_TRACK), np.random.default_rng(0), [], 0
    for frame in range(6000):
        boxes = [car((4 * frame + 33 * lane) % 100, 4 * lane) for lane in range(3)]
        boxes += [car(*rng.uniform(-500, 500, 2)) for _ in range(2)]
        tracks = tracker.update(boxes, rng.uniform(0.3, 1, 5), ["car"] * 5, frame / 2)
        most = max(most, len(tracker._rig.first.engine.tracks))
        if frame % 100 == 0:
            sizes.append(bytes_in(tracker))
    assert tracks.ids.max() > 6000 and most <= 5 * 13
    assert np.mean(sizes[40:]) < 1.05 * np.mean(sizes[20:40])


def bytes_in(value):
    """Of all the arrays and containers that an object of the package holds."""
    if isinstance(value, np.ndarray):
        return value.nbytes
    if isinstance(value, dict):
        return bytes_in(list(value.values()))
    if isinstance(value, list | tuple | set):
        return sum(8 + bytes_in(item) for item in value)
    return bytes_in(vars(value)) if type(value).__module__.startswith("grae3dmot") else 0


def test_boxes_that_move_sideways_in_a_sensor_frame_are_not_left_behind():
    rng, tracker, errors = np.random.default_rng(0), Tracker(), []
    for frame in range(40):
        true = np.array([car(15 * lane, 0.5 * frame) for lane in range(4)])
        seen = true + np.pad(rng.normal(0, 0.1, (4, 2)), ((0, 0), (0, 5)))
        tracks = tracker.update(seen, [0.7] * 4, ["car"] * 4, frame / 10)
        errors.append(tracks.boxes[:, 1] - true[tracks.sources, 1])
    assert tracks.ids.max() == 3
    assert abs(np.mean(errors[10:])) < 0.1
