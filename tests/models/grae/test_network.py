import numpy as np
import pytest
import torch
from plain_paper import PlainPaper
from recording import recorded
from support import random_weights, scene_of

from grae3dmot import Tracker
from grae3dmot.models.grae.dense import DenseRowAttention
from grae3dmot.models.grae.network import Network
from grae3dmot.models.grae.spatial import RowAttention
from grae3dmot.tracking.models import SHIPPED
from grae3dmot.tracking.storage.weights import Weights

presets = pytest.mark.parametrize("preset", ["default", "paper"])


@pytest.mark.parametrize(
    ("width", "count"), [(32, 39_410), (64, 152_026), (128, 596_906), (256, 2_365_258)]
)
def test_paper_parameter_counts(width, count):
    weights = random_weights(width=width)
    assert weights.network().parameter_count == weights.parameter_count == count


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
    weights = random_weights(dropout=0.0, **changes)
    model, network = weights.card.model, weights.network()
    plain = PlainPaper(
        network.state_dict(), 8, model.edge, model.spatial_radius, model.track_feature
    )
    calls = recorded(weights)
    assert len(calls[-1].tracks) > 10
    for call in calls:
        result = network(*call.pair_tensors)
        logits, attention, m = plain(call.detections, call.tracks, call.pairs.track_features)
        torch.testing.assert_close(result.detection_features, m, atol=1e-4, rtol=1e-4)
        for ours, theirs in zip(result.logits, logits, strict=True):
            torch.testing.assert_close(ours[:, 0], theirs.flatten(), atol=1e-4, rtol=0)
        for ours, theirs in zip(result.attention, attention, strict=bool(len(call.tracks))):
            torch.testing.assert_close(ours.mean(1), theirs.flatten(), atol=1e-4, rtol=0)


def test_a_hook_changes_no_result():
    weights = random_weights(width=32)
    network, calls = weights.network(), recorded(weights)
    before = [network(*call.pair_tensors) for call in calls]
    for layer in network.modules():
        layer.register_forward_hook(lambda *_: None)
    for call, wanted in zip(calls, before, strict=True):
        found = network(*call.pair_tensors)
        torch.testing.assert_close(found[:3], wanted[:3], atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("sharpness", [1, 1e3, 1e9])
def test_dense_spatial_attention_is_exact_however_sharp_training_makes_it(sharpness):
    torch.manual_seed(0)
    block, a = DenseRowAttention(32, 8, 0.0).double(), torch.randn(20, 32).double()
    block.key.weight.data *= sharpness
    mask = ((torch.rand(20, 20) < 0.7) | torch.eye(20).bool()).double()[..., None]
    inputs = a, (2 * a[:, None] - a).flatten(0, 1), mask, mask.log(), 20
    torch.testing.assert_close(block.attend(*inputs), RowAttention.attend(block, *inputs))


def test_gradients_equal_those_of_the_plain_equations():
    weights = random_weights(width=32)
    call, network = recorded(weights)[-1], weights.network()
    parameters = dict(network.named_parameters())
    ours = network(*call.pair_tensors).logits[-1]
    theirs = PlainPaper(parameters)(call.detections, call.tracks, call.pairs.track_features)[0][-1]
    found, wanted = (
        torch.autograd.grad(out.square().mean(), list(parameters.values()), materialize_grads=True)
        for out in (ours, theirs)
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
        recorded(random_weights("default", **c), 2)[-1].outputs["logits"] for c in ({}, changes)
    )
    assert full.shape == switched.shape
    assert not np.allclose(full, switched)


def both_stages(network, call):
    """The last logits, then the track head's outputs."""
    logits, _, m, z = network(*call.pair_tensors)
    if network.track_head is None:
        return [logits[-1]]
    pair_tracks = torch.tensor(call.pairs.pair_tracks)
    return [logits[-1], *network.track_head(*call.track_tensors, m, z, pair_tracks)]


@presets
def test_a_hook_on_any_layer_is_called(preset):
    weights = random_weights(preset, width=32, rounds=2)
    network, called = weights.network(), set()
    layers = {m for m in network.modules() if not isinstance(m, torch.nn.ModuleList)}
    for layer in layers:
        layer.register_forward_hook(lambda layer, inputs, output: called.add(layer))
    both_stages(network, recorded(weights)[-1])
    assert called == layers


@presets
def test_a_hook_can_replace_a_layers_output(preset):
    weights = random_weights(preset, width=32)
    network, call = weights.network(), recorded(weights)[-1]
    before = both_stages(network, call)[0]
    network.spatial.register_forward_hook(lambda layer, inputs, r: 0 * r)
    assert not torch.allclose(both_stages(network, call)[0], before, atol=1e-3)


@presets
def test_autocast_stays_close_and_has_gradients(preset):
    weights = random_weights(preset, width=32)
    network, call = weights.network(), recorded(weights)[-1]
    with torch.autocast("cpu", torch.bfloat16):
        found = both_stages(network, call)
    assert found[0].dtype == torch.bfloat16
    for rough, exact in zip(found, both_stages(network, call), strict=True):
        torch.testing.assert_close(rough.float(), exact, atol=0.1, rtol=0.05)
    found[0].sum().backward()
    gradient = network.spatial.node.first.weight.grad
    assert gradient.isfinite().all() and gradient.any()


def test_adopting_other_classes_changes_no_track():
    start = Weights.load(SHIPPED["default"])
    card = start.card.changed({"classes": ["tram", *reversed(start.card.classes)]})
    network = Network(card.model, card.features, len(card.classes))
    network.adopt(start.network(), [-1, *reversed(range(len(start.card.classes)))])
    scene = scene_of()
    scene.class_names = [name.replace("bus", "tram") for name in scene.class_names]
    before, after = (Tracker(w).track_scene(scene) for w in (start, Weights.of(network, card)))
    np.testing.assert_array_equal(before.ids, after.ids)
    np.testing.assert_allclose(before.scores, after.scores, atol=1e-4)
