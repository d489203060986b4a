import json

import numpy as np
import pytest
import safetensors.numpy
import torch
from support import REPOSITORY, random_weights, scene_of

from grae3dmot import GraeError, Tracker
from grae3dmot.core.files import load_arrays, save_arrays
from grae3dmot.datasets.nuscenes.splits import official_scenes
from grae3dmot.model.network import Network
from grae3dmot.model.weights import Card, Weights
from grae3dmot.tracking.models import SHIPPED


@pytest.fixture
def saved(tmp_path):
    random_weights("default", width=32).save(path := tmp_path / "w.safetensors")
    return path


def test_a_file_carries_its_settings_classes_and_version(saved):
    loaded, wanted = Weights.load(saved), random_weights("default", width=32)
    assert loaded.card == wanted.card
    torch.testing.assert_close(loaded.network.state_dict(), wanted.network.state_dict())
    with safetensors.safe_open(saved, "np") as file:
        assert json.loads(file.metadata()["grae3dmot"])["format_version"] == 2


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path, arrays, card: path.write_bytes(path.read_bytes()[:-9]), "corrupt"),
        (lambda path, arrays, card: torch.save({"a": 1}, path), "not a grae3dmot weights file"),
        (
            lambda path, arrays, card: save_arrays(path, "weights", 3, arrays, card),
            "version 3.*upgrade",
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
    arrays, header = load_arrays(saved, "weights", 2)
    damage(saved, arrays, {key: header[key] for key in ("card", "checksum")})
    with pytest.raises(GraeError, match=f"w.safetensors: .*{cause}"):
        Tracker(saved)


def test_shipped_weights_are_small_and_know_their_training_scenes():
    assert sum(path.stat().st_size for path in SHIPPED.values()) < 3e6
    seen = Tracker().trained_on
    assert len(seen) == 89
    assert seen < set(official_scenes("val"))


@pytest.mark.parametrize("version", [1, 2])
def test_released_formats_still_open_and_give_the_same_tracks(version):
    folder = REPOSITORY / f"tests/model/format_{version}"
    wanted = json.loads((folder / "tracks.json").read_text())
    tracker = Tracker(folder / "weights.safetensors")
    for frame in wanted:
        found = tracker.update(
            frame["boxes"], frame["scores"], frame["classes"], frame["timestamp"]
        )
        assert found.ids.tolist() == frame["ids"]
        np.testing.assert_allclose(found.scores, frame["confidence"], atol=1e-4)
        if version > 1:
            np.testing.assert_allclose(found.boxes, frame["tracks"], atol=1e-4)


def test_adopting_other_classes_changes_no_track():
    start = Weights.load(SHIPPED["default"])
    classes = ["tram", *reversed(start.card.classes)]
    network = Network(start.card.model, len(classes)).eval()
    network.adopt(start.network, [-1, *reversed(range(7))])
    adopted = Weights(
        network, Card(model=start.card.model, tracker=start.card.tracker, classes=classes)
    )
    scene = scene_of()
    scene.class_names = [name.replace("bus", "tram") for name in scene.class_names]
    before, after = (Tracker(weights).track_scene(scene) for weights in (start, adopted))
    np.testing.assert_array_equal(before.ids, after.ids)
    np.testing.assert_allclose(before.scores, after.scores, atol=1e-4)
