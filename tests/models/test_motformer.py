import json

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import car, feed, run_python, scene_of

from grae3dmot import GraeError, Tracker
from grae3dmot.formats.nuscenes.tables import CLASSES
from grae3dmot.models.motformer.inputs import features_for
from grae3dmot.models.motformer.network import MotformerNetwork
from grae3dmot.models.onnx_runtime import OnnxRuntime
from grae3dmot.models.torch_runtime import TorchRuntime
from grae3dmot.tracking.associators.motformer.associator import Motformer
from grae3dmot.tracking.storage.weights import Card, Weights
from grae3dmot.training.presets import PRESETS

PRESET = PRESETS["3dmotformer"]


def card_of(velocities=True):
    features = features_for(velocities)
    return Card(
        model=PRESET.model, features=features, tracker=PRESET.train.rollout, classes=CLASSES
    )


@pytest.fixture(scope="module")
def weights():
    """The decoders differ and no norm is left at its start, so that every term matters."""
    torch.manual_seed(0)
    network = MotformerNetwork(PRESET.model, features_for(True), len(CLASSES))
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.05 * torch.randn_like(parameter)
    return Weights.of(network, card_of())


class Recording:
    """A runtime that keeps its inputs and outputs."""

    def __init__(self, run):
        self.run, self.calls = run, []

    def score_pairs(self, inputs):
        self.calls.append((inputs, self.run(inputs)))
        return self.calls[-1][1]


@pytest.fixture(scope="module")
def calls(weights):
    """A busy scene, and then frames without detections, tracks or pairs."""
    runtime = Recording(TorchRuntime(weights.network(), "cpu").score_pairs)
    tracker = Tracker(Motformer(weights.card, runtime))
    feed(tracker, scene_of(frames=4))
    tracker.reset()
    for time, count in enumerate([0, 1, 0, 1, 2]):
        tracker.update([car(9 * n) for n in range(count)], [0.9] * count, ["car"] * count, time / 2)
    return runtime.calls


def test_the_parameter_counts_are_the_published_ones(grae, weights):
    assert json.loads(grae("info", "--preset", "3dmotformer", "--json"))["parameters"] == 742_043
    parts = {"embed_detection": 2304, "embed_pair": 1408, "encoder": 99_584, "decoders.2": 201_608}
    for part, count in (parts | {"affinity": 16_641, "velocity": 16_770}).items():
        assert sum(v.size for k, v in weights.tensors.items() if k.startswith(part)) == count


def test_the_decoders_start_equal_but_share_nothing():
    first, _, last = MotformerNetwork(PRESET.model, features_for(True), 7).decoders
    for a, b in zip(first.parameters(), last.parameters(), strict=True):
        assert torch.equal(a, b) and a.data_ptr() != b.data_ptr()


def plain(tensors, detections, detection_links, t, track_links, pairs, pair_links):
    """The network from its description, a node and a head at a time."""

    def linear(name, x):
        return x @ tensors[f"{name}.weight"].T + tensors[f"{name}.bias"]

    def norm(name, x):
        return F.layer_norm(x, [128], tensors[f"{name}.weight"], tensors[f"{name}.bias"])

    def ff(name, x):
        return linear(f"{name}.4", linear(f"{name}.1", norm(f"{name}.0", x)).relu())

    def attend(name, x, others, links, bias):
        q, y = linear(f"{name}.query", x), linear(f"{name}.own", x)
        k, v = linear(f"{name}.key", others), linear(f"{name}.value", others)
        a = torch.zeros(len(links), 8)
        for node in range(len(x)):
            own = links[:, 0] == node
            for head in range(8):
                part = slice(16 * head, 16 * head + 16)
                a[own, head] = k[links[own, 1], part] @ q[node, part] / 4 + bias[own, head]
                y[node, part] += a[own, head].softmax(0) @ v[links[own, 1], part]
        return y, a

    def sa(name, x, links):
        u = norm(f"{name}.self_attention.norm", x)
        return attend(f"{name}.self_attention.attention", u, u, links, torch.zeros(len(links), 8))[
            0
        ]

    d = embeddings = linear("embed_detection", detections)
    e = linear("embed_pair", pairs)
    t = t + sa("encoder", t, track_links)
    t = t + ff("encoder.feed_forward", t)
    for name in ("decoders.0", "decoders.1", "decoders.2"):
        d = d + sa(name, d, detection_links)
        bias = linear(f"{name}.edge_bias.1", norm(f"{name}.edge_bias.0", e))
        y, a = attend(f"{name}.cross_attention", norm(f"{name}.norm", d), t, pair_links, bias)
        d = d + y
        e = e + linear(f"{name}.edge_update", a)
        d = d + ff(f"{name}.feed_forward", d)
        e = e + ff(f"{name}.edge_feed_forward", e)
    d, e = norm("detection_norm", d), norm("pair_norm", e)
    logits = linear("affinity.2", linear("affinity.0", e).relu())
    return logits, linear("velocity.2", linear("velocity.0", d).relu()), embeddings, d, t


def test_the_network_equals_a_plain_transcription(weights, calls):
    inputs, outputs = calls[3]
    choices = np.bincount(inputs.pair_links[:, 0], minlength=len(inputs.detections))
    assert choices.min() == 0 and choices.max() > 1
    assert len(inputs.track_links) > len(inputs.track_features)
    tensors = {name: torch.tensor(array) for name, array in weights.tensors.items()}
    for found, wanted in zip(outputs, plain(tensors, *map(torch.tensor, inputs)), strict=True):
        np.testing.assert_allclose(found, wanted, atol=2e-4)


def test_the_export_equals_the_module_on_frames_of_any_size(weights, calls):
    runtime = OnnxRuntime(weights.exported(), "the export", 1, "3dmotformer")
    for inputs, outputs in calls:
        for found, wanted in zip(runtime.score_pairs(inputs), outputs, strict=True):
            assert found.shape == wanted.shape
            np.testing.assert_allclose(found, wanted, atol=2e-4)


def test_its_weights_file_tracks_without_torch(weights, tmp_path):
    weights.save(path := tmp_path / "weights.safetensors")
    code = f"""
import sys
sys.modules["torch"] = None
from grae3dmot import Tracker
tracker = Tracker(sys.argv[1])
print([tracker.update([{car(0)}], [0.9], ["car"], t).ids.tolist() for t in (0.0, 0.5)])
"""
    assert json.loads(run_python(code, path)) == [[0], [0]]


def test_a_card_must_fit_its_family():
    with pytest.raises(GraeError, match="unknown family 'other'"):
        card_of().changed({"model": {"family": "other"}})
    with pytest.raises(GraeError, match="no node feature"):
        card_of().changed({"model": {"family": "grae"}})


def test_adopted_weights_keep_each_class_by_name(weights):
    start, network = weights.network(), MotformerNetwork(PRESET.model, features_for(True), 2)
    network.adopt(start, [5, -1])
    old, new = start.embed_detection.weight, network.embed_detection.weight
    assert torch.equal(new[:, :11], old[:, [*range(10), 15]]) and not new[:, 11].any()


def scripted(logit=lambda pairs: 0 * pairs[:, 0], velocities=True):
    """A tracker whose network is a formula. It regresses (4, 0) m/s; an embedding is all 1, a
    detection's final feature all 2, and the encoder adds 10."""

    def run(inputs):
        ones = np.ones((len(inputs.detections), 128), np.float32)
        regressed, t = ones[:, :2] * [4, 0], inputs.track_features + 10
        return [logit(inputs.pairs)[:, None], regressed, ones, 2 * ones, t]

    runtime = Recording(run)
    return Tracker(Motformer(card_of(velocities), runtime)), runtime.calls


def test_the_inputs_on_a_worked_example():
    tracker, calls = scripted()
    tracker.update([car(0, yaw=3.0)], [0.9], ["car"], 0.0, velocities=[[2, 0]])
    boxes = [[1.5, 0.5, 1.0, 4.7, 2.0, 1.5, -3.0], car(1.5, 5.4), car(1.5, -4.6), car(1.5, 3)]
    classes, pose = ["car", "car", "car", "bus"], (0, 0, 0, 0)
    speeds = [[3, 1]] * 4
    tracker.update(boxes, [0.9, 0.8, 0.7, 0.6], classes, 0.5, velocities=speeds, ego_pose=pose)
    inputs = calls[1][0]
    one_hot = [float(name == "car") for name in CLASSES]
    wanted = [0.03, 0.01, 0.15, 2.0, 4.7, 1.5, -3.0, 3, 1, 0.9, *one_hot]
    assert inputs.detections[0] == pytest.approx(wanted)
    links = sorted(map(tuple, inputs.detection_links.tolist()))
    assert links == [(0, 0), (0, 1), (1, 0), (1, 1), (2, 2), (3, 3)]
    assert inputs.pair_links[0].tolist() == [0, 0] and 3 not in inputs.pair_links[:, 0]
    wanted = [1.5, 0.5, 0.2, 0.1, 0.2, -0.1, 2 * np.pi - 6, 0.5, 0.5, 1]
    assert inputs.pairs[0] == pytest.approx(wanted)


@pytest.mark.parametrize(
    ("trained_with", "given", "speed"),
    [(True, [[3, 0]], 4), (True, None, 2), (False, None, 2), (False, [[3, 0]], 3)],
)
def test_the_regressed_velocity_predicts_only_where_it_can_be_known(trained_with, given, speed):
    tracker, calls = scripted(velocities=trained_with)
    for frame in range(3):
        tracker.update([car(frame)], [0.9], ["car"], frame / 2, velocities=given)
    inputs = calls[2][0]
    assert inputs.pairs[0, 7] == pytest.approx(1 - speed / 2)
    assert inputs.detections[0, 7] == (3 if trained_with and given else 0)


@pytest.mark.parametrize(("least", "wanted"), [(-4.5, [0, 1]), (-4.7, [0, 2])])
def test_the_best_detection_chooses_first_if_the_affinity_is_above_one_percent(least, wanted):
    # An optimal assignment would cross over: dy is -3 and 3 for the two crossing pairs.
    def logit(pairs):
        return np.select([pairs[:, 1] == 0.25, abs(pairs[:, 1]) > 2], [3, 2.9], least)

    tracker, _ = scripted(logit)
    tracker.update([car(0, 0), car(0, 3)], [0.9, 0.8], ["car"] * 2, 0.0)
    found = tracker.update([car(0, 0.25), car(0, 3)], [0.9, 0.8], ["car"] * 2, 0.5)
    assert [found.ids[found.sources == row][0] for row in range(2)] == wanted


@pytest.mark.parametrize(("misses", "last_id"), [(2, 0), (3, 1)])
def test_a_missed_track_keeps_its_encoding_and_coasts_for_two_frames(misses, last_id):
    tracker, calls = scripted()
    found = []
    for frame, count in enumerate([1, 1, *[0] * misses, 1]):
        given = [car(frame)] * count, [0.8] * count, ["car"] * count, frame / 2
        found.append(tracker.update(*given, velocities=[[2, 0]] * count))
    assert [inputs.track_features[0, 0] for inputs, _ in calls[1:5]] == [1, 2, 12, 22]
    assert [boxes.boxes[0, 0] for boxes in found[:4]] == pytest.approx([0, 1, 2, 3])
    assert [boxes.scores[0] for boxes in found[:4]] == pytest.approx([0.8, 0.8, 0.08, 0.08])
    assert [len(boxes) for boxes in found[4:-1]] == [0] * (misses - 2)
    assert found[-1].ids.tolist() == [last_id]
