import json

import numpy as np
import pytest
from support import scene_of

from grae3dmot import Tracker, evaluation
from grae3dmot.evaluation.compare import differences, largest_differences


@pytest.fixture(scope="module", params=["nuscenes", "waymo", "table"])
def tracked(request):
    style = "waymo" if request.param == "waymo" else "nuscenes"
    scenes = [scene_of(seed, 12, style=style) for seed in range(6)]
    return request.param, scenes, [Tracker("kalman").track_scene(scene) for scene in scenes]


def test_a_resample_scores_as_its_scenes_written_out(tracked):
    dataset, scenes, tracks = tracked
    weights = np.array([[1, 1, 1, 1, 1, 1], [3, 0, 1, 0, 2, 0], [0, 0, 0, 6, 0, 0]])
    for row, found in zip(
        weights, evaluation.resampled(dataset, scenes, tracks).figures(weights), strict=True
    ):
        picks = np.repeat(np.arange(6), row)
        wanted = evaluation.score(dataset, [scenes[i] for i in picks], [tracks[i] for i in picks])
        assert found == pytest.approx(wanted.overall, abs=1e-6, nan_ok=True)


def test_equal_files_differ_by_nothing_and_one_lost_object_is_found(tracked):
    dataset, scenes, _ = tracked
    perfect = [scene.labels.with_(flags=scene.labels.flags * 0) for scene in scenes]
    lost = np.bincount(scenes[4].labels.ids).argmax()
    worse = [*perfect[:4], perfect[4][perfect[4].ids != lost], perfect[5]]
    a, b = (evaluation.resampled(dataset, scenes, tracks) for tracks in (perfect, worse))
    same, gap = differences(a, a, 6, 200)["mota"], differences(a, b, 6, 200)["mota"]
    assert (same.difference, same.low, same.high) == (0, 0, 0)
    assert gap.low < gap.difference < gap.high == 0  # a third of the resamples lack that scene
    worst = largest_differences(a, b, scenes)
    assert [row["scene"] for row in worst["scenes"]] == [scenes[4].name]
    assert [(row["object"], row["tracked_b"]) for row in worst["objects"]] == [
        (scenes[4].label_names[lost], 0)
    ]


def test_the_command_finds_a_real_difference_and_says_what_it_leaves_out(grae, mini, tmp_path):
    where = "--root", mini / "nuscenes", "--split", "sim_val"
    for model in ("greedy", "default"):
        grae(
            "track",
            mini / "nuscenes/detections/simulated/sim_val.json",
            "-o",
            tmp_path / f"{model}.json",
            *where,
            "--model",
            model,
        )
    command = (
        "compare",
        tmp_path / "greedy.json",
        tmp_path / "default.json",
        *where,
        "--resamples",
        200,
    )
    amota = json.loads(grae(*command, "--json"))["metrics"]["amota"]
    assert 0 < amota["low"] < amota["b"] - amota["a"] < amota["high"]
    text = grae(*command)
    assert "leave out the variance between training seeds" in text
    assert "Objects that differ most" in text
