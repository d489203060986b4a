import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from support import random_weights, scene_of

from grae3dmot import GraeError, Tracker
from grae3dmot.core.io.files import load_arrays, save_arrays
from grae3dmot.formats.nuscenes.splits import official_scenes
from grae3dmot.tracking.models import SHIPPED
from grae3dmot.tracking.storage.weights import FORMAT_VERSION, Weights


@pytest.fixture(scope="module")
def weights():
    return random_weights("default", width=32)


@pytest.fixture
def saved(weights, tmp_path):
    weights.save(path := tmp_path / "w.safetensors")
    return path


def test_a_file_carries_its_settings_classes_and_version(weights, saved):
    loaded = Weights.load(saved)
    assert (loaded.card, loaded.graph) == (weights.card, weights.graph)
    np.testing.assert_equal(loaded.tensors, weights.tensors)
    assert list(saved.parent.iterdir()) == [saved]
    with safetensors.safe_open(saved, "np") as file:
        assert json.loads(file.metadata()["grae3dmot"])["format_version"] == 5


def test_a_file_holds_each_tensor_once(tmp_path):
    (weights := random_weights("paper")).save(path := tmp_path / "w.safetensors")
    assert path.stat().st_size < 1.1 * 4 * weights.parameter_count


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path, arrays, card: path.write_bytes(path.read_bytes()[:-9]), "corrupt"),
        (lambda path, arrays, card: torch.save({"a": 1}, path), "not a grae3dmot weights file"),
        (
            lambda path, arrays, card: save_arrays(path, "weights", 6, arrays, card),
            "version 6.*upgrade",
        ),
        (lambda path, arrays, card: save_arrays(path, "scene", 1, arrays, card), "is a scene file"),
        (lambda path, arrays, card: save_arrays(path, "weights", 1, arrays, card), "don't fit"),
        (lambda path, arrays, card: save_arrays(path, "weights", 1, {}, card), "corrupt"),
        (
            lambda path, arrays, card: path.write_bytes(path.read_bytes()[:-4] + b"\0\0\x80\x3e"),
            "checksum",
        ),
    ],
)
def test_damaged_and_newer_files_are_named(saved, damage, cause):
    arrays, header = load_arrays(saved, "weights", FORMAT_VERSION)
    damage(saved, arrays, {key: header[key] for key in ("card", "checksum")})
    with pytest.raises(GraeError, match=f"w.safetensors: .*{cause}"):
        Tracker(saved)


def test_shipped_weights_are_small_and_know_their_training_scenes():
    assert max(path.stat().st_size for path in SHIPPED.values()) < 3e6
    seen = Tracker().trained_on
    assert seen & set(official_scenes("val"))  # so scores on all of val come with a warning
    assert not seen >= set(official_scenes("val"))


def test_the_shipped_graphs_are_the_exports_of_their_tensors():
    for path in SHIPPED.values():
        weights = Weights.load(path)
        assert weights.graph is not None
        exported, eager = (
            Tracker(w).track_scene(scene_of()) for w in (weights, replace(weights, graph=None))
        )
        np.testing.assert_array_equal(exported.ids, eager.ids)
        np.testing.assert_allclose(exported.scores, eager.scores, atol=1e-4)
        np.testing.assert_allclose(exported.geometry, eager.geometry, atol=1e-4)


def test_a_feature_that_this_release_lacks_is_named(saved):
    arrays, header = load_arrays(saved, "weights", FORMAT_VERSION)
    header["card"]["features"]["pair"][0] = "colour"
    save_arrays(saved, "weights", FORMAT_VERSION, arrays, header)
    with pytest.raises(GraeError, match=r"w\.safetensors: .*no pair feature colour"):
        Tracker(saved)


def test_a_pickle_in_place_of_weights_is_not_run(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "ran",)

    torch.save(Touches(), tmp_path / "w.safetensors")
    with pytest.raises(GraeError, match="not a grae3dmot weights file"):
        Tracker(tmp_path / "w.safetensors")
    assert not (tmp_path / "ran").exists()
