"""Scoring in parts gives what scoring all at once does."""

import pickle

import msgspec
import numpy as np
import pytest

from grae3dmot import Tracker, evaluation
from grae3dmot.evaluation.benchmarks import BENCHMARKS
from grae3dmot.simulation.mini import simulated_scenes


def by_pickle(function, items):
    return (pickle.loads(pickle.dumps(function(pickle.loads(pickle.dumps(i))))) for i in items)


def rounded(report):
    return msgspec.json.Decoder(float_hook=lambda text: round(float(text), 9)).decode(
        msgspec.json.encode(vars(report))
    )


@pytest.mark.parametrize("dataset", ["nuscenes", "waymo", "table"])
def test_a_part_for_each_scene_changes_no_figure(dataset, monkeypatch):
    style = "waymo" if dataset == "waymo" else "nuscenes"
    scenes = [scene for scene, _ in simulated_scenes(style, 0, 3, 12, 12)]
    tracks = list(map(Tracker("kalman").track_scene, scenes))
    monkeypatch.setattr(BENCHMARKS[dataset], "boxes_in_a_part", 1)
    whole = evaluation.score(dataset, scenes, tracks, detected=True)
    assert rounded(evaluation.score(dataset, scenes, tracks, by_pickle, True)) == rounded(whole)
    assert np.nan_to_num(whole.main_score) > 0
