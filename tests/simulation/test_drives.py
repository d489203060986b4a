"""The drives hold the faults of real detectors, as seen from their boxes and labels alone."""

import numpy as np
import pytest

from grae3dmot.core.boxes import check_boxes, check_frames
from grae3dmot.core.scene import check_times
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.core.spatial.search import pairs_within
from grae3dmot.simulation.drives import drive_scenes
from grae3dmot.training.data.identities import by_object


@pytest.fixture(scope="module")
def scenes():
    return list(drive_scenes(7, 40))


def matched(scenes, detector):
    """For each detection on a label: its error as seen from the ego, and the one before it."""
    errors, earlier = [], []
    for scene in (scene for scene in scenes if scene.meta["detector"] == detector):
        rows = by_object(scene.detections, scene.labels)
        boxes, labels = scene.detections[rows >= 0], scene.labels[rows[rows >= 0]]
        same = np.flatnonzero(boxes.classes == labels.classes)
        order = same[np.lexsort((labels.frames[same], labels.ids[same]))]
        boxes, labels = boxes[order], labels[order]
        ray = as_complex(labels.xy - scene.poses[labels.frames, :2, 3])
        error = as_complex(boxes.xy - labels.xy) * abs(ray) / ray
        follows = (np.diff(labels.ids) == 0) & (np.diff(labels.frames) == 1)
        errors += list(error[1:][follows])
        earlier += list(error[:-1][follows])
    return np.array(errors), np.array(earlier)


def test_a_drive_depends_only_on_the_seed_and_its_index(scenes):
    for again, other, scene in zip(drive_scenes(7, 2), drive_scenes(8, 2), scenes, strict=False):
        assert np.array_equal(again.detections.geometry, scene.detections.geometry)
        assert not np.array_equal(other.detections.geometry, scene.detections.geometry)
        assert other.key != scene.key


def test_drives_are_valid_and_detections_hide_their_identity(scenes):
    for scene in scenes:
        check_times(scene.timestamps_us, scene.name)
        for boxes in (scene.labels, scene.detections):
            check_boxes(boxes, str)
            check_frames(boxes, str)
            assert (np.diff(boxes.frames) >= 0).all()
        assert set(scene.labels.ids) == set(range(len(scene.label_names)))
        assert (scene.detections.ids == -1).all()
    assert {scene.meta["world"] for scene in scenes} >= {"town", "highway"}


def test_errors_persist_and_a_camera_errs_in_depth(scenes):
    depth_to_bearing = {}
    for detector in ("lidar", "camera"):
        errors, earlier = matched(scenes, detector)
        assert np.corrcoef(errors.real, earlier.real)[0, 1] > 0.4
        depth_to_bearing[detector] = np.median(abs(errors.real)) / np.median(abs(errors.imag))
    assert depth_to_bearing["lidar"] < 1.5 < 2 < depth_to_bearing["camera"]


def test_false_boxes_stand_still_and_far_objects_are_missed(scenes):
    stays, found, ranges = [], [], []
    for scene in scenes:
        rows = by_object(scene.detections, scene.labels)
        false = scene.detections[rows < 0]
        again, *_ = pairs_within(false.xy, false.frames, false.xy, false.frames + 1, 0.7)
        stays += list(np.isin(np.arange(len(false)), again))
        found += list(np.isin(np.arange(len(scene.labels)), rows))
        ranges += list(np.hypot(*(scene.labels.xy - scene.poses[scene.labels.frames, :2, 3]).T))
    found, ranges = np.array(found), np.array(ranges)
    assert np.mean(stays) > 0.25
    assert found[ranges > 45].mean() < found[ranges < 15].mean() - 0.1


def test_a_dense_lidar_finds_real_objects_far_away_with_low_scores(scenes):
    scores = []
    for scene in (scene for scene in scenes if scene.meta["detector"] == "dense lidar"):
        boxes = scene.detections[by_object(scene.detections, scene.labels) >= 0]
        scores += list(
            boxes.scores[np.hypot(*(boxes.xy - scene.poses[boxes.frames, :2, 3]).T) > 70]
        )
    assert len(scores) > 200 and np.median(scores) < 0.5


def test_every_class_has_strong_boxes_beside_the_ego(scenes):
    names = set()
    for scene in scenes:
        rows = by_object(scene.detections, scene.labels)
        boxes, labels = scene.detections[rows >= 0], scene.labels[rows[rows >= 0]]
        near = np.hypot(*(boxes.xy - scene.poses[boxes.frames, :2, 3]).T) < 6
        strong = near & (boxes.scores > 0.7) & (boxes.classes == labels.classes)
        names |= {scene.class_names[kind] for kind in boxes.classes[strong]}
    assert names == set(scenes[0].class_names)


def test_some_drives_climb_hills_and_the_ego_stays_on_the_ground(scenes):
    grades = []
    for scene in scenes:
        steps = np.diff(scene.poses[:, :3, 3], axis=0)
        grades.append(np.max(abs(steps[:, 2]) / (np.hypot(*steps[:, :2].T) + 0.01)))
        offsets = scene.labels.geometry[:, :3] - scene.poses[scene.labels.frames, :3, 3]
        bottoms = offsets[:, 2] - scene.labels.geometry[:, 5] / 2
        assert (abs(bottoms) < 0.3 + 0.2 * np.hypot(*offsets[:, :2].T)).all()
    assert np.median(grades) < 0.03 and max(grades) > 0.06
