import numpy as np
import pytest
import torch
from plain_paper import PlainPaper
from support import random_weights, scene_of

from grae3dmot import Tracker
from grae3dmot.core.presets import PRESETS
from grae3dmot.model import association, layers
from grae3dmot.model.network import Network, Prepared
from grae3dmot.model.segments import Segments, segment_ops


@pytest.mark.parametrize(
    ("width", "count"), [(32, 39_410), (64, 152_026), (128, 596_906), (256, 2_365_258)]
)
def test_paper_parameter_counts(width, count):
    assert Network(PRESETS["paper"].model.changed({"width": width}), 7).parameter_count == count


def rollout(weights, frames=4):
    """(frame, tracks, pairs, result) for each call that a real run makes."""
    tracker = Tracker(weights)
    network = tracker._engine.scorer.network
    calls, associate = [], network.associate

    def spy(frame, tracks, pairs):
        calls.append(
            (frame, tracks[np.arange(len(tracks))], pairs, associate(frame, tracks, pairs))
        )
        return calls[-1][-1]

    network.associate = spy
    tracker.track_scene(scene_of(frames=frames))
    return calls


def assert_equals_transcription(weights):
    model = weights.card.model
    plain = PlainPaper(
        weights.network.state_dict(), 8, model.edge, model.spatial_radius, model.track_feature
    )
    calls = rollout(weights)
    assert len(calls[-1][1]) > 10
    for frame, tracks, _, result in calls:
        logits, attention, features = plain(frame, tracks)
        torch.testing.assert_close(result.features, features, atol=1e-4, rtol=1e-4)
        for ours, theirs in zip(result.logits, logits, strict=True):
            torch.testing.assert_close(ours, theirs.flatten(), atol=1e-4, rtol=0)
        for ours, theirs in zip(result.attention, attention, strict=bool(len(tracks))):
            torch.testing.assert_close(ours.mean(1), theirs.flatten(), atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"width": 32, "edge": "g_i"},
        {"width": 32, "edge": "f_i", "spatial_radius": 5},
        {"width": 32, "edge": "f_j-f_i"},
        {"width": 32, "spatial_radius": 15},
        {"width": 32, "track_feature": False},
    ],
    ids=str,
)
def test_paper_equals_the_plain_equations(changes):
    assert_equals_transcription(random_weights(**changes))


def test_small_chunks_that_are_computed_again_give_the_same(monkeypatch):
    monkeypatch.setitem(layers.CHUNK_NUMBERS, "cpu", 3000)
    monkeypatch.setattr(association, "KEPT_NUMBERS", 9000)
    assert_equals_transcription(random_weights(width=32))


def test_the_edge_list_path_equals_the_plain_equations(monkeypatch):
    chunks = association._chunks

    def uneven(*arguments):
        found = chunks(*arguments)
        for chunk in found:
            chunk.degree = 0
        return found

    monkeypatch.setattr(association, "_chunks", uneven)
    assert_equals_transcription(random_weights(width=32))


def test_gradients_equal_those_of_the_plain_equations():
    weights = random_weights(width=32)
    frame, tracks, pairs, _ = rollout(weights)[-1]
    parameters = dict(weights.network.named_parameters())
    ours = Prepared(weights.network).associate(frame, tracks, pairs).logits[-1].square().mean()
    theirs = PlainPaper(parameters)(frame, tracks)[0][-1].square().mean()
    found, wanted = (
        torch.autograd.grad(loss, list(parameters.values()), materialize_grads=True)
        for loss in (ours, theirs)
    )
    for name, a, b in zip(parameters, found, wanted, strict=True):
        torch.testing.assert_close(a, b, atol=1e-4, rtol=1e-2, msg=name)


@pytest.mark.parametrize(
    "changes",
    [
        {"edge": "g_i"},
        {"edge": "f_i"},
        {"edge": "f_j-f_i"},
        {"spatial_radius": 5},
        {"track_feature": False},
    ],
    ids=str,
)
def test_each_switch_changes_the_default(changes):
    full, switched = (
        rollout(random_weights("default", **c), 2)[-1][3].logits[-1] for c in ({}, changes)
    )
    assert full.shape == switched.shape
    assert not torch.allclose(full, switched)


def test_segments_on_a_worked_example():
    values, index = torch.tensor([[0.0], [np.log(3)], [500.0]]).float(), torch.tensor([2, 2, 0])
    torch.testing.assert_close(
        Segments().softmax(values, index, 3)[:, 0], torch.tensor([0.25, 0.75, 1])
    )
    torch.testing.assert_close(
        Segments().sum(values, index, 3)[:, 0], torch.tensor([500, 0, np.log(3)]).float()
    )


def test_torch_scatter_gives_the_same_values_gradients_and_tracks():
    pytest.importorskip("torch_scatter", reason="run make scatter to test torch-scatter")
    torch.manual_seed(0)
    values, index = torch.randn(500, 8, requires_grad=True), torch.randint(60, (500,))
    for operation in ("sum", "softmax"):
        ours, theirs = (
            getattr(segment_ops(n), operation)(values, index, 70)
            for n in ("torch", "torch_scatter")
        )
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(
            *(torch.autograd.grad(out.square().sum(), values) for out in (ours, theirs))
        )
    ours, theirs = (
        Tracker(segment_ops=n).track_scene(scene_of()) for n in ("torch", "torch_scatter")
    )
    np.testing.assert_array_equal(ours.ids, theirs.ids)
    np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-5)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_gives_the_same_tracks():
    cpu, cuda = (Tracker(device=device).track_scene(scene_of()) for device in ("cpu", "cuda"))
    np.testing.assert_array_equal(cpu.ids, cuda.ids)
    np.testing.assert_allclose(cpu.scores, cuda.scores, atol=1e-3)
