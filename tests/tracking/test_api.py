import pickle
import re

import numpy as np
import pytest
import torch
from support import EVERY_TRACK, REPOSITORY, car, feed, run_python, scene_of

from grae3dmot import GraeError, Tracker

GOOD = {"boxes": [car(0)], "scores": [0.9], "classes": ["car"], "timestamp": 1.5}


def test_the_readme_example_runs_and_prints_what_it_says(capsys):
    code, printed = re.search(
        r"```python\n(.*?)```\s+```text\n(.*?)```", (REPOSITORY / "README.md").read_text(), re.S
    ).groups()
    exec(code, {})
    assert len(code.strip().splitlines()) <= 10
    assert capsys.readouterr().out == printed


def test_tensors_integer_classes_and_integer_scores():
    tracker = Tracker(class_map={3: "car"}, **EVERY_TRACK)
    boxes = torch.tensor([car(0), car(20)], requires_grad=True)
    tracks = tracker.update(boxes, torch.tensor([0, 1]), torch.tensor([3, 3]), torch.tensor(0.0))
    wanted = Tracker(**EVERY_TRACK).update([car(0), car(20)], [0.0, 1.0], ["car", "car"], 0)
    assert (tracks.sources[0], tracks.classes[0]) == (1, 3)
    np.testing.assert_array_equal(tracks.scores, wanted.scores)


def test_instances_share_no_state_and_reset_forgets_everything():
    a, b, scene = Tracker(), Tracker(), scene_of()
    first = feed(a, scene)
    for results in (feed(b, scene), feed(a, scene)):
        np.testing.assert_equal([vars(r) for r in results], [vars(r) for r in first])


def test_a_tracker_sent_to_another_process_goes_on_where_it_was():
    tracker = Tracker()
    tracker.update(**GOOD)
    copy = pickle.loads(pickle.dumps(tracker))
    ours, theirs = (t.update([car(1)], [0.8], ["car"], 2.0) for t in (tracker, copy))
    assert theirs.ids.tolist() == [0]
    np.testing.assert_equal(vars(ours), vars(theirs))


def test_the_callers_arrays_are_neither_changed_nor_kept():
    tracker, boxes, velocities = Tracker(), np.array([car(0)]), np.zeros((1, 2))
    tracks = tracker.update(boxes, [0.9], ["car"], 0, velocities=velocities)
    assert not velocities.any()
    boxes += 100
    tracks.boxes[:] = tracks.ids[:] = 55
    assert tracker.update([car(0)], [0.9], ["car"], 0.5).ids.tolist() == [0]


@pytest.mark.parametrize(("turns", "check_units"), [(3, True), (20, False)])
def test_empty_frames_and_an_unwrapped_yaw_are_ordinary(turns, check_units):
    tracker = Tracker(check_units=check_units, **EVERY_TRACK)
    assert tracker.update([], [], [], 0).boxes.shape == (0, 7)
    tracker.update([car(0, yaw=2 * turns * np.pi + 0.1)], [0.9], ["car"], 0.5)
    tracks = tracker.update([car(0, yaw=0.1)], [0.9], ["car"], 1)
    assert tracks.ids.tolist() == [0]
    assert tracker.update(np.zeros((0, 7)), [], [], 1.5).sources.tolist() == [-1]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"boxes": [car(np.nan)]}, "row 0: .*NaN"),
        ({"boxes": [car(np.inf)]}, "row 0: .*infinite"),
        ({"boxes": [[0, 0, 0, 4, 0, 1, 0]]}, "above zero"),
        ({"boxes": [[0, 0, 0, 4, 2, 1]]}, r"boxes: has shape \(1, 6\)"),
        ({"boxes": "cars"}, "not an array of numbers"),
        ({"boxes": np.ones((10_001, 7))}, "limit is 10000"),
        ({"scores": [2.5]}, r"outside \[0, 1\]"),
        ({"scores": [0.9, 0.8]}, "scores: has shape"),
        ({"classes": [None]}, "classes, row 0"),
        ({"velocities": [[np.inf, 0]]}, "velocity"),
        ({"timestamp": 0.5}, "after the last one"),
        ({"timestamp": 1.0}, "after the last one"),
        ({"timestamp": 101}, "must be in seconds"),
        ({"timestamp": 1.7e15}, "too large for seconds"),
        ({"timestamp": np.nan}, "not one finite number"),
        ({"ego_pose": np.ones((4, 4))}, "not a rotation"),
        ({"ego_pose": [1, 2]}, "ego_pose: has shape"),
    ],
)
def test_bad_input_is_named_and_leaves_the_tracker_as_it_was(change, message):
    tracker = Tracker("kalman")
    tracker.update(**GOOD | {"timestamp": 1.0})
    with pytest.raises(GraeError, match=message):
        tracker.update(**GOOD | change)
    assert tracker.update(**GOOD).ids.tolist() == [0]


def test_unknown_models_and_rules_are_named():
    with pytest.raises(GraeError, match="'kalmann' is not a weights file"):
        Tracker("kalmann")
    with pytest.raises(GraeError, match="unknown key 'max_age'"):
        Tracker("kalman", max_age=3)


def test_tracking_imports_no_extra():
    code = (
        "import sys, grae3dmot; grae3dmot.Tracker().update([], [], [], 0);"
        "print({'torch', 'lightning', 'dvc', 'mlflow', 'nuscenes', 'matplotlib'}"
        " & set(sys.modules))"
    )
    assert run_python(code).strip() == "set()"


def test_units_are_checked_until_the_first_boxes_are_accepted_and_never_later():
    tracker = Tracker("kalman")
    tracker.update([], [], [], 0.0)
    with pytest.raises(GraeError, match="radians, not degrees"):
        tracker.update([car(0, yaw=90)], [0.9], ["car"], 0.1)
    tracker.update([car(0)], [0.9], ["car"], 0.1)
    assert tracker.update([car(0, yaw=30 * np.pi)], [0.9], ["car"], 0.2).ids.tolist() == [0]
