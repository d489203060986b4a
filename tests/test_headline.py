"""The README's headline scores on real data. The figures are read from the README itself."""

import re
from functools import partial

import numpy as np
import pytest
from support import REPOSITORY

from grae3dmot import LagTracker, OfflineTracker, Tracker
from grae3dmot.evaluation.benchmarks.table import row_scores
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source

table = load_format("table")
README = (REPOSITORY / "README.md").read_text("utf-8")
DETECTORS = "centerpoint", "megvii", "sparsedrive", "v2v4real", "fastbev", "crn", "argoverse1"
ROUNDING = 0.06  # HOTA; the README gives one decimal, and another CPU may differ in the third


def stated(words):
    """The first figure in the one row of the README's tables whose label has these words."""
    (figure,) = re.findall(rf"^\|[^|]*{re.escape(words)}[^|]*\| ([\d.]+) \|", README, re.M)
    return float(figure)


@pytest.fixture(scope="module")
def tables(real_data):
    """The labelled scenes of as many tables as the README's mean is over."""
    count = {"six": 6, "seven": 7}[re.search(r"mean over (\w+) real", README)[1]]
    paths = list(real_data.glob("tables/*/detections/*/val.csv"))
    found = []
    for name in DETECTORS[:count]:
        (path,) = (path for path in paths if name in (path.parent.name, path.parents[2].name))
        source = Source(detections=path, labels=path.parents[2] / "labels/val.csv")
        found.append(list(table.read_scenes(source, True)))
    return found


@pytest.mark.parametrize(
    ("words", "kind", "model"),
    [
        ("HOTA with no options", Tracker, "default"),
        ("with the free [`open`]", Tracker, "open"),
        ("The same [offline]", OfflineTracker, "default"),
        ("The same with [a delay]", partial(LagTracker, 1.0), "default"),
    ],
    ids=["default", "open", "offline", "delay"],
)
def test_the_mean_hota_on_real_tables_is_the_readmes(tables, words, kind, model):
    tracker = kind(model)
    scores = [row_scores(scenes, list(map(tracker.track_scene, scenes))) for scenes in tables]
    assert np.mean([own["hota"] for own in scores]) == pytest.approx(stated(words), abs=ROUNDING)
