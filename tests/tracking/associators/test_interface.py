import json

import numpy as np
import pytest
from support import REPOSITORY, car, manual_associator

from grae3dmot import Associator, GraeError, Pairs, Tracker, candidates

EXAMPLES = REPOSITORY / "examples"


@pytest.fixture
def manual(tmp_path, monkeypatch):
    name = manual_associator(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    assert len((tmp_path / "my_tracker.py").read_text().splitlines()) <= 30
    return name


def test_the_manuals_associator_runs_through_the_tracker(manual):
    from my_tracker import Nearest

    for tracker in (Tracker(Nearest()), Tracker(manual)):
        assert tracker.settings.max_track_age_s == Nearest.rules["max_track_age_s"]
        for time in np.arange(20) / 10:
            boxes = [car(5 * time), car(10 - 5 * time, 4, np.pi)]
            tracks = tracker.update(boxes, [0.9, 0.8], ["car", "car"], time)
        assert (tracks.ids.tolist(), tracks.sources.tolist()) == ([0, 1], [0, 1])
        np.testing.assert_allclose(tracks.velocities, [[5, 0], [-5, 0]], atol=0.5)


def test_the_manuals_associator_runs_through_the_command(grae, manual, tmp_path):
    tracks = tmp_path / "tracks.csv"
    grae("track", EXAMPLES / "boxes.csv", "-o", tracks, "--model", manual, "--all-tracks")
    scores = json.loads(grae("evaluate", tracks, "--labels", EXAMPLES / "labels.csv", "--json"))
    assert scores["amota"] > 0.85


def test_an_associator_is_reset_asked_and_may_refine_the_tracks():
    class Own(Associator):
        classes, refines, seen = ("bus", "car"), True, None

        def reset(self):
            self.seen = []

        def associate(self, frame, tracks):
            self.seen.append((frame.detections["kind"].tolist(), tracks["id"].tolist()))
            rows = candidates(frame, tracks)
            return Pairs(*rows, np.ones(len(rows[0])))

        def refine(self, frame, tracks):
            tracks["confidence"] = 0.5 + tracks["hits"] / 10

    tracker = Tracker(own := Own())
    tracker.update([car(0)], [0.9], ["car"], 0)
    tracks = tracker.update([car(1), car(50)], [0.9, 0.8], ["car", "tram"], 0.5)
    assert own.seen == [([1], []), ([1, -1], [0])]
    assert tracks.scores == pytest.approx([0.7, 0.6])
    tracker.reset()
    assert own.seen == []


@pytest.mark.parametrize(
    "pairs",
    [([1], [0], [1]), ([0], [-1], [1]), ([0], [0], [np.nan]), ([0, 0], [0], [1])],
    ids=str,
)
def test_unsound_pairs_are_refused(pairs):
    class Wrong(Associator):
        def associate(self, frame, tracks):
            return Pairs(*pairs) if len(tracks) else Pairs([], [], [])

    tracker = Tracker(Wrong())
    tracker.update([car(0)], [0.9], ["car"], 0)
    with pytest.raises(GraeError, match="the associator's pairs must be"):
        tracker.update([car(0)], [0.9], ["car"], 0.5)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("no_such_module:Own", "No module named .*PYTHONPATH"),
        ("grae3dmot:Own", "has no attribute 'Own'"),
        ("grae3dmot:Tracker", "not a subclass of grae3dmot.Associator"),
    ],
)
def test_a_class_that_is_no_associator_is_named(model, message):
    with pytest.raises(GraeError, match=message):
        Tracker(model)
