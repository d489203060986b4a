"""An update happens whole or not at all, and one wrong timestamp blocks nothing."""

import itertools
import sys

import numpy as np
import pytest
from support import EVERY_TRACK, car, scene_of

from grae3dmot import Associator, GraeError, Pairs, Tracker, candidates


def update(tracker, k, timestamp=None):
    shown = [n for n in range(4) if (k + n) % 4 and n <= k]
    boxes, scores = [car(k, 6.0 * n) for n in shown], [0.9 - 0.1 * n for n in shown]
    timestamp = 100 + k / 10 if timestamp is None else timestamp
    return vars(tracker.update(boxes, scores, [f"class {n}" for n in shown], timestamp))


def run(tracker, frames):
    return [update(tracker, k) for k in frames]


def interrupt_at(line):
    lines = itertools.count()

    def trace(frame, event, _):
        if "grae3dmot" not in frame.f_code.co_filename:
            return None
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    return trace


@pytest.mark.parametrize("model", ["default", "kalman"])
def test_an_interrupt_on_any_line_leaves_a_whole_frame(model, tmp_path):
    tracker, state = Tracker(model, **EVERY_TRACK), tmp_path / "state"
    wanted = run(tracker, range(6))
    for line in itertools.count():
        tracker.reset()
        run(tracker, range(3))
        sys.settrace(interrupt_at(line))
        try:
            update(tracker, 3)
            break
        except KeyboardInterrupt:
            pass
        finally:
            sys.settrace(None)
        if line % 10 == 0:
            tracker.save(state)
            tracker.restore(state)
        first = 3 if "class 3" not in tracker._rig.first.class_names else 4
        np.testing.assert_equal(run(tracker, range(first, 6)), wanted[first:])
    assert line > 50


def test_an_interrupted_scene_leaves_the_tracker_as_it_was():
    tracker, scene = Tracker(), scene_of()
    wanted = run(tracker, range(6))
    tracker.reset()
    run(tracker, range(3))
    sys.settrace(interrupt_at(400))
    try:
        with pytest.raises(KeyboardInterrupt):
            tracker.track_scene(scene)
    finally:
        sys.settrace(None)
    np.testing.assert_equal(run(tracker, range(3, 6)), wanted[3:])


class Faulty(Associator):
    """Counts frames in place and by rebinding, and goes wrong when it is told to."""

    fault = staticmethod(lambda pairs, tracks: pairs)

    def reset(self):
        self.seen, self.frames = np.zeros(1), 0

    def associate(self, frame, tracks):
        self.seen += 1
        self.frames += 1
        rows = candidates(frame, tracks)
        return type(self).fault(Pairs(*rows, np.ones(len(rows[0]))), tracks)

    def get_state(self):
        return {"seen": self.seen}

    def set_state(self, state, tracks):
        self.seen = state["seen"]


def spoiling(column, value):
    def refine(self, frame, tracks):
        tracks[column][0] = value

    return refine


@pytest.mark.parametrize(
    ("method", "fault", "message"),
    [
        ("fault", lambda pairs, tracks: pairs._replace(tracks=pairs.tracks + 99), "pairs must be"),
        ("fault", lambda pairs, tracks: None, "pairs must be"),
        ("refine", spoiling("confidence", np.nan), "confidence nan"),
        ("refine", spoiling("confidence", 1.5), "confidence 1.5"),
        ("refine", spoiling("centre", np.inf), "centre .inf"),
        ("refine", spoiling("class_id", 99), "class_id 99"),
    ],
)
def test_an_associators_fault_is_refused_and_undone(monkeypatch, method, fault, message):
    tracker = Tracker(associator := Faulty(), **EVERY_TRACK)
    run(tracker, range(3))
    with monkeypatch.context() as patch, pytest.raises(GraeError, match=message):
        patch.setattr(Faulty, method, fault)
        update(tracker, 3)
    assert (associator.seen, associator.frames) == (3, 3)
    untouched = Tracker(Faulty(), **EVERY_TRACK)
    np.testing.assert_equal(run(tracker, range(3, 6)), run(untouched, range(6))[3:])
    assert tracker.left_out == untouched.left_out


@pytest.mark.parametrize("leap_s", [5, 1e9])
def test_one_timestamp_far_in_the_future_costs_no_track(leap_s):
    tracker, untouched = Tracker(), Tracker()
    run(tracker, range(6))
    update(tracker, 6, 100 + leap_s)
    np.testing.assert_equal(
        run(tracker, range(7, 12)), run(untouched, [*range(6), *range(7, 12)])[6:]
    )


def test_the_ids_of_a_stray_frame_are_not_given_again():
    tracker = Tracker(**EVERY_TRACK)
    stray = update(tracker, 1, 1e9)["ids"]
    assert len(stray) and update(tracker, 1)["ids"].min() > stray.max()


def test_a_late_frame_is_still_refused_after_a_pause():
    tracker, untouched = Tracker(), Tracker()
    for each in (tracker, untouched):
        run(each, [0, 1, 2, 40])
    for late_s in (103.9, 100.1):
        with pytest.raises(GraeError, match="is not at least"):
            update(tracker, 39, late_s)
    np.testing.assert_equal(run(tracker, [41, 42]), run(untouched, [41, 42]))


def test_a_first_timestamp_of_zero_costs_one_frame_and_milliseconds_stay_refused():
    tracker = Tracker()
    update(tracker, 0, 0.0)
    for k in (1, 2, 3):
        with pytest.raises(GraeError, match="must be in seconds"):
            update(tracker, k, 100.0 * k)
    assert len(update(tracker, 4, 300.1)["ids"])
