"""Weights take the strictest terms among their training scenes and their starting weights."""

import json
from dataclasses import replace

import pytest
from support import REPOSITORY, released_weights, scene_of
from validation import NUSCENES

from grae3dmot.core.io.files import load_arrays, save_arrays
from grae3dmot.core.shipped import SHIPPED
from grae3dmot.experiments.params import load
from grae3dmot.tracking.storage.weights import FORMAT_VERSION, Weights
from grae3dmot.training.data.cache import CacheSettings, build_cache
from grae3dmot.training.fit import Training
from grae3dmot.training.presets import PRESETS
from grae3dmot.training.settings import ComputeSettings

OWN, SIMULATED = "table/monday/0123456789abcdef", "simulated-0-17"
SEGMENT = "10023947602400723454_1120_000_1140_000"
REAL = ["scene-0103", "kitti/training/0000/154", SEGMENT]
REAL_TABLES = ["table/scene-0103/0123456789abcdef", f"table/segment-{SEGMENT}/0123456789abcdef"]


def trained_terms(folder, key, stated=None, init=""):
    scenes = [scene_of(0, 3, 4), replace(scene_of(1, 3, 4), key=key, meta={"terms": stated})]
    build_cache(folder, "table", (("d", scene) for scene in scenes), CacheSettings())
    preset, weights = PRESETS["default"], []
    changes = {"epochs": 1, "steps_per_epoch": 1, "clips_per_batch": 1, "validation_folds": 0}
    settings = preset.train.changed(changes | {"init": init, "replay_samples": 0})
    training = Training(folder, preset.model, settings, ComputeSettings(), NUSCENES)
    training.run(folder, lambda curves: None, lambda trained, curves: weights.append(trained))
    return weights[0].card.terms


@pytest.mark.parametrize(
    ("key", "stated", "init", "terms"),
    [
        (SIMULATED, None, "", "free"),
        (OWN, None, "", "free"),
        (OWN, "non-commercial", "", "non-commercial"),
        ("kitti/training/0000/154", "free", "", "free"),  # a user's own drive in KITTI's format
        (OWN, "free", "default", "non-commercial"),
        (OWN, None, "open", "free"),
        (REAL_TABLES[0], None, "open", "non-commercial"),
        *((key, None, "", "non-commercial") for key in (SEGMENT, REAL_TABLES[1])),
    ],
)
def test_of_a_training(tmp_path, key, stated, init, terms):
    assert trained_terms(tmp_path, key, stated, init) == terms


@pytest.mark.parametrize(
    ("keys", "terms"),
    [
        ([SIMULATED, "sim0-n003", "sim0-w011"], "free"),
        ([], "unknown"),
        ([SIMULATED, OWN], "unknown"),
        *(([SIMULATED, OWN, key], "non-commercial") for key in (*REAL, *REAL_TABLES)),
    ],
)
def test_of_a_file_of_format_3(tmp_path, keys, terms):
    arrays, header = load_arrays(SHIPPED["default"], "weights", FORMAT_VERSION)
    card = {k: v for k, v in header["card"].items() if k != "terms"} | {"trained_on": keys}
    old = {"card": card, "checksum": header["checksum"]}
    save_arrays(path := tmp_path / "old.safetensors", "weights", 3, arrays, old)
    loaded, shipped = Weights.load(path), Weights.load(SHIPPED["default"])
    assert loaded.card == shipped.card.changed({"trained_on": keys, "terms": terms})
    assert loaded.graph == shipped.graph


def test_info_prints_them(grae):
    for model in ("default", "kitti"):
        assert grae("info", "--model", model).startswith("terms: non-commercial\n")
    for model in ("open", "kalman"):
        assert grae("info", "--model", model).startswith("terms: free\nlicence: MIT")
    for version in (1, 2):  # these files name no training scene
        about = json.loads(grae("info", "--model", released_weights(version), "--json"))
        assert about["terms"] == "unknown"


def test_the_open_weights_saw_the_scenes_of_their_recipe_and_no_other():
    parameters = load(REPOSITORY / "experiments/open.yaml")
    card = Weights.load(SHIPPED["open"]).card
    simulated = sum(item.scenes for item in parameters.dataset("open").also_train_on)
    assert not parameters.train.init
    assert card.tracker == parameters.train.rollout
    assert len(card.trained_on) == simulated + 12  # the mini split's
    assert all(key.startswith(("simulated-", "sim0-n")) for key in card.trained_on)
