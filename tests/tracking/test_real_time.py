import inspect
import json
import re
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support import EVERY_TRACK, REPOSITORY, car, feed, run_python, scene_of

from grae3dmot import Associator, GraeError, Pairs, Tracker
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.core.spatial.geometry import to_ego


def same(ours, theirs):
    np.testing.assert_equal([vars(r) for r in ours], [vars(r) for r in theirs])


def driving(tracker, frames=10):
    """A car at 10 m/s along x, at 10 Hz. Returns the last result."""
    return [tracker.update([car(k)], [0.9], ["car"], k / 10) for k in range(frames)][-1]


@pytest.mark.parametrize("model", ["default", "kalman", "greedy"])
def test_age_hits_and_time_unseen_count_what_happened(model):
    tracker, found = Tracker(model, output_misses=5, grace_misses=5, **EVERY_TRACK), []
    for now, count in [(10, 1), (10.25, 1), (10.5, 1), (10.75, 0), (11.25, 1)]:
        tracks = tracker.update([car(0)] * count, [0.9] * count, ["car"] * count, now)
        found.append((*tracks.ages_s, *tracks.hits, *tracks.unseen_s))
    assert found == [(0, 1, 0), (0.25, 2, 0), (0.5, 3, 0), (0.75, 3, 0.25), (1.25, 4, 0)]


@pytest.mark.parametrize("rate", [0.3, -0.3, 0.0])
@pytest.mark.parametrize("step_s", [0.1, 0.5])
def test_the_yaw_rate_is_over_the_ground_whatever_the_ego_does(rate, step_s):
    tracker, place = Tracker("kalman"), 20 + 0j
    for frame, now in enumerate(np.arange(0, 6, step_s)):
        yaw, ego_yaw = 2.5 + rate * now, 0.2 * now
        place += 5 * step_s * np.exp(1j * (yaw - rate * step_s / 2))
        seen = place * np.exp(-1j * ego_yaw)
        box = car(seen.real, seen.imag, yaw - ego_yaw + np.pi * (frame == 9))  # and one flip
        tracks = tracker.update([box], [0.9], ["car"], now, ego_pose=[0, 0, 0, ego_yaw])
    assert tracks.ids.tolist() == [0]
    assert tracks.yaw_rates[0] == pytest.approx(rate, abs=0.02)


def test_a_prediction_moves_on_grows_less_sure_and_changes_nothing():
    tracker, untouched = Tracker(), Tracker()
    last, _ = driving(tracker), driving(untouched)
    soon, late = tracker.predict(1.0), tracker.predict(2.9)
    same([tracker.predict(0.9)], [last])
    np.testing.assert_allclose(late.boxes[0, :2], [29, 0], atol=0.5)
    np.testing.assert_allclose([*late.ages_s, *late.unseen_s, *late.hits], [2.9, 2, 10])
    assert late.predicted.all()
    for before, after in ((last, soon), (soon, late)):
        assert np.linalg.eigvalsh(before.covariances).min() > 0
        assert (np.diagonal(after.covariances[0]) > np.diagonal(before.covariances[0])).all()
    last.boxes[:] = soon.boxes[:] = soon.covariances[:] = 0
    same([tracker.predict(2.9)], [late])
    same(*([t.update([car(10)], [0.9], ["car"], 1.0)] for t in (tracker, untouched)))


def test_a_prediction_is_in_the_frame_of_its_pose_and_else_in_the_worlds():
    tracker = Tracker("kalman")
    for k in range(10):
        tracker.update([car(k)], [0.9], ["car"], k / 10, ego_pose=[100, 0, 0, 0])
    world, ego = tracker.predict(1.1), tracker.predict(1.1, ego_pose=[101, 0, 0, np.pi / 2])
    np.testing.assert_allclose(world.boxes[0, [0, 1, 6]], [111, 0, 0], atol=0.1)
    np.testing.assert_allclose(ego.boxes[0, [0, 1, 6]], [0, -10, -np.pi / 2], atol=0.1)
    np.testing.assert_allclose(ego.velocities[0], [0, -10], atol=0.2)
    along, across = np.diagonal(world.covariances[0])[:2]
    assert along > 1.5 * across
    np.testing.assert_allclose(np.diagonal(ego.covariances[0])[:2], [across, along])


def test_nothing_is_predicted_before_a_frame_and_an_earlier_time_is_refused():
    tracker = Tracker("kalman")
    assert tracker.predict(5).covariances.shape == (0, 4, 4)
    driving(tracker)
    for timestamp, message in [(0.8, "before the last frame"), (np.nan, "finite"), (2e15, "in ms")]:
        with pytest.raises(GraeError, match=message):
            tracker.predict(timestamp)
    tracker.reset()
    assert not len(tracker.predict(0))


def test_a_scenes_details_are_those_of_its_frames():
    tracker, scene = Tracker(), scene_of()
    frames = feed(tracker, scene, lambda boxes, pose: (to_ego(boxes, scene.poses), pose))
    whole = to_ego(tracker.track_scene(scene, details=True), scene.poses)
    for name in ("ids", "covariances", "ages_s", "hits", "unseen_s", "yaw_rates"):
        joined = np.concatenate([getattr(tracks, name) for tracks in frames])
        np.testing.assert_allclose(getattr(whole, name), joined, rtol=1e-3, atol=1e-5)
    assert not isinstance(tracker.track_scene(scene), DetailedBoxes)


def test_late_and_repeated_frames_leave_no_trace():
    scene, tracker = scene_of(), Tracker()
    wanted, left_out, update = feed(tracker, scene), tracker.left_out, tracker.update

    def with_stragglers(boxes, scores, classes, now, **more):
        tracks = update(boxes, scores, classes, now, **more)
        for timestamp in (now, now - 0.2):
            with pytest.raises(GraeError, match="after the last one"):
                update([car(0), car(np.nan)], [1, 0.1], ["tram", "car"], timestamp)
        return tracks

    tracker.update = with_stragglers
    same(feed(tracker, scene), wanted)
    assert tracker.left_out == left_out


NEW_PROCESS = """
import json, sys, threading
from concurrent.futures import ThreadPoolExecutor
import numba, numpy as np
from grae3dmot import Associator, Pairs, Tracker, candidates

class Own(Associator):
    def associate(self, frame, tracks):
        rows = candidates(frame, tracks)
        return Pairs(*rows, np.broadcast_to(np.float32(1), len(rows[0])))

def loaded():
    ours = [m for name, m in sys.modules.items() if name.startswith("grae3dmot")]
    kernels = {k for m in ours for k in vars(m).values() if numba.extending.is_jitted(k)}
    return {*sys.modules, *(f"{k.__name__}{s}" for k in kernels for s in k.signatures)}

def build(model):
    start.wait()
    return Tracker(model)

models = [Own(), "default", "default", "kalman", "greedy"]
start = threading.Barrier(len(models))
with ThreadPoolExecutor(len(models)) as pool:
    trackers = list(pool.map(build, models))
before = loaded()
boxes = np.array([[9 * k, 0, 3, 4, 2, 2, 0] for k in range(4)], float)
forms = [
    np.ndarray.tolist, np.asfortranarray, np.float32, np.int32, lambda a: np.repeat(a, 2, 0)[::2],
    lambda a: np.broadcast_to(a, a.shape), lambda a: a.astype(">f8"),
]
for tracker in trackers:
    tracker.predict(0)
    tracker.update([], [], [], 0)
    for now, form in enumerate(forms * 2, 1):
        more = {"velocities": form(boxes[:, 5:]), "ego_pose": form(np.eye(4))} if now % 2 else {}
        tracker.update(form(boxes), form(np.ones(4)), form(np.arange(4)), now, **more)
        tracker.predict(np.float32(now + 0.5), ego_pose=form(np.zeros(4)))
    tracker.update([boxes[0], -boxes[1]], [0.9, 0.1], ["car", "car"], 20)
    tracker.update([], [], [], 100)
    tracker.update(boxes[:1], [1], ["car"], 101)
print(json.dumps(sorted(loaded() - before)))
"""


def test_trackers_made_at_once_then_compile_and_load_nothing():
    assert json.loads(run_python(NEW_PROCESS)) == []


def test_the_warm_up_changes_no_output_and_says_nothing(caplog):
    with caplog.at_level("INFO", "grae3dmot.tracking"):
        warm = Tracker()
    assert not caplog.messages
    same([driving(warm)], [driving(Tracker(warm_up=False))])


@pytest.fixture
def busy_switching():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_trackers_in_threads_give_what_they_give_alone(busy_switching):
    jobs = [(model, scene_of(seed)) for seed in (0, 1) for model in ("default", "kalman")]

    def run(job):
        return feed(Tracker(job[0]), job[1])

    with ThreadPoolExecutor(len(jobs)) as pool:
        for job, results in zip(jobs, pool.map(run, jobs), strict=True):
            same(results, run(job))


def test_during_an_update_predict_gives_the_frame_before_and_save_waits(tmp_path):
    inside, go_on = threading.Event(), threading.Event()

    class Slow(Associator):
        def associate(self, frame, tracks):
            if len(tracks):
                inside.set()
                assert go_on.wait(30)
            rows = np.arange(len(tracks))
            return Pairs(rows, rows, np.ones(len(rows)))

    tracker, restored = Tracker(Slow()), Tracker(Slow())
    tracker.update([car(0)], [0.9], ["car"], 0)
    before = tracker.predict(1)
    with ThreadPoolExecutor(2) as pool:
        updating = pool.submit(tracker.update, [car(1)], [0.9], ["car"], 0.5)
        assert inside.wait(30)
        saving = pool.submit(tracker.save, tmp_path / "state")
        same([tracker.predict(1)], [before])
        with pytest.raises(TimeoutError):
            saving.result(0.1)
        go_on.set()
    restored.restore(tmp_path / "state")
    same([restored.predict(0.5)], [updating.result()])


def test_the_manuals_example_runs_and_every_argument_and_field_is_explained(tmp_path, monkeypatch):
    manual = (REPOSITORY / "docs/guides/real-time.md").read_text()
    monkeypatch.chdir(tmp_path)
    exec(re.search(r"```python\n(.*?)```", manual, re.S)[1], names := {})
    assert names["ahead"].boxes[0, 0] == pytest.approx(2.5, abs=0.3)
    manual += (REPOSITORY / "docs/reference/python.md").read_text("utf-8")
    arguments = [
        name for f in (Tracker, Tracker().update) for name in inspect.signature(f).parameters
    ]
    assert [
        name for name in (*arguments, *vars(names["ahead"])) if f"| `{name}` |" not in manual
    ] == []
