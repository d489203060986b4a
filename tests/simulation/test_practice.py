from collections import Counter

import numpy as np
import pytest

from grae3dmot.core.boxes import check_boxes, check_frames
from grae3dmot.core.scene import check_times
from grae3dmot.simulation.practice import practice_scenes
from grae3dmot.simulation.traffic import NUSCENES_KINDS


@pytest.fixture(scope="module")
def scenes():
    return list(practice_scenes(0, 200))


def test_a_scene_depends_only_on_the_seed_and_its_index(scenes):
    for again, other, scene in zip(
        practice_scenes(0, 5), practice_scenes(1, 5), scenes, strict=False
    ):
        assert np.array_equal(again.detections.geometry, scene.detections.geometry)
        assert not np.array_equal(other.detections.geometry, scene.detections.geometry)
        assert other.key != scene.key


def test_scenes_are_valid_and_detections_hide_their_identity(scenes):
    assert len({scene.key for scene in scenes}) == len(scenes)
    for scene in scenes:
        assert scene.name == scene.key == scene.drive and scene.name.startswith("simulated-")
        assert len(scene) == 40 and scene.class_names == sorted(NUSCENES_KINDS.names)
        check_times(scene.timestamps_us, scene.name)
        for boxes in (scene.labels, scene.detections):
            check_boxes(boxes, str)
            check_frames(boxes, str)
            assert (np.diff(boxes.frames) >= 0).all() and not boxes.flags.any()
        assert set(scene.labels.ids) == set(range(len(scene.label_names)))
        assert (scene.detections.ids == -1).all()
        assert not scene.meta["tiny"] or 1 <= len(scene.label_names) <= 5


def test_labels_move_at_their_velocity_in_every_frame_of_reference(scenes):
    for scene in scenes:
        labels = scene.labels[np.lexsort((scene.labels.frames, scene.labels.ids))]
        steps = np.flatnonzero((np.diff(labels.ids) == 0) & (np.diff(labels.frames) == 1))
        before, after = labels[steps], labels[steps + 1]
        seconds = scene.times_s[after.frames] - scene.times_s[before.frames]
        moved = (after.xy - before.xy) / seconds[:, None]
        assert abs(moved - (before.velocities + after.velocities) / 2).max() < 1.5


def test_a_perfect_detector_gives_the_labels(scenes):
    for scene in scenes:
        if scene.meta["detector"] == "perfect":
            boxes, labels = scene.detections.geometry, scene.labels.geometry
            assert np.array_equal(np.sort(boxes, axis=0), np.sort(labels, axis=0))


def test_the_mix(scenes):
    counts = Counter()
    for scene in scenes:
        counts.update(["tiny" if scene.meta["tiny"] else scene.meta["world"]])
        counts.update([scene.meta["detector"], scene.meta["frame"]])
        counts["posed"] += scene.poses is not None
        counts["velocities"] += not np.isnan(scene.detections.velocities).all()
    shares = {"highway": 0.45, "tiny": 0.2, "noisy": 0.45, "posed": 0.5, "velocities": 0.25}
    for name, share in shares.items():
        assert counts[name] / len(scenes) == pytest.approx(share, abs=0.1), name
    assert all(counts[name] for name in ("crowd", "street", "perfect", "clean", "sensor"))
    assert {round(1 / np.diff(scene.times_s).mean()) for scene in scenes} == {2, 4, 5, 10, 20}
    assert max(np.hypot(*scene.labels.velocities.T).max() for scene in scenes) > 60
