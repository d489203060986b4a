import numpy as np
import pytest
import torch
from support import scene_of
from validation import NUSCENES

from grae3dmot import Tracker, evaluation
from grae3dmot.formats.nuscenes.tables import CLASSES
from grae3dmot.models.motformer.inputs import features_for, regresses_velocity
from grae3dmot.models.motformer.network import MotformerNetwork
from grae3dmot.models.torch_runtime import TorchRuntime
from grae3dmot.tracking.associators.motformer.associator import Motformer
from grae3dmot.tracking.engine.engine import Engine
from grae3dmot.tracking.engine.state import DETECTION
from grae3dmot.tracking.storage.weights import Card, Weights
from grae3dmot.training.data.cache import CacheSettings, Index, build_cache
from grae3dmot.training.data.streams import ClipStreams
from grae3dmot.training.fit import Training
from grae3dmot.training.motformer import losses
from grae3dmot.training.motformer.rollout import MotformerRollout
from grae3dmot.training.presets import PRESETS
from grae3dmot.training.settings import ComputeSettings
from grae3dmot.training.targets import LABEL

PRESET = PRESETS["3dmotformer"]
MODEL = PRESET.model.changed({"width": 32, "rounds": 1})


def scene_with(velocities, seed):
    scene = scene_of(seed, 12, 25)
    scene.detections.velocities *= velocities
    return scene


def cache_in(folder, velocities=True):
    scenes = (("detector", scene_with(velocities, seed)) for seed in range(5))
    build_cache(folder, "nuscenes", scenes, CacheSettings())
    return folder


@pytest.fixture
def rollout():
    torch.manual_seed(0)
    features = features_for(True)
    card = Card(model=MODEL, features=features, tracker=PRESET.train.rollout, classes=CLASSES)
    return MotformerRollout(MotformerNetwork(MODEL, features, len(CLASSES)).eval(), card)


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    """Of two clips side by side, which start anew at different times."""
    folder = cache_in(tmp_path_factory.mktemp("cache"))
    settings = PRESET.train.changed({"clips_per_batch": 2, "steps_per_epoch": 2})
    return list(ClipStreams(folder, Index.load(folder).entries, settings).epoch(0, 0, 1))


def test_losses_on_worked_examples():
    logits, positive = torch.full([2], np.log(3)), torch.tensor([1.0, 0.0])
    wanted = (-0.25 * np.log(0.75) - 0.75 * np.log(0.25)) / 2
    assert losses.affinity_loss(logits, positive, 1).item() == pytest.approx(wanted)
    assert losses.affinity_loss(logits[:0], positive[:0], 1).item() == 0

    boxes, labels = np.zeros(3, DETECTION), np.zeros(2, LABEL)
    boxes["centre"], boxes["source"] = 10, [7, -1, 4]
    labels["id"], labels["centre"] = [4, 7], 10.5 + 0.25j
    labels["velocity"] = complex(np.nan, np.nan), 2
    targets = losses.velocity_targets(boxes, labels)
    np.testing.assert_array_equal(targets, [[3, 0.5], [np.nan] * 2, [np.nan] * 2])
    found = losses.velocity_loss(torch.zeros(3, 2), torch.tensor(targets))
    assert found.item() == pytest.approx((2.5 + 0.125) / 6)


def test_clips_side_by_side_get_the_logits_that_tracking_gives_each(rollout, frames):
    logits = []
    rollout.network.register_forward_hook(lambda _, __, out: logits.append(out.logits[:, 0]))
    runtime, rules = TorchRuntime(rollout.network, "cpu"), rollout.card.tracker
    trackers = {}
    for clips in frames:
        logits.clear()
        for place, labelled in enumerate(clips):
            if labelled.new_rules is not None:
                trackers[place] = Engine(rules, False), Motformer(rollout.card, runtime)
            engine, associator = trackers[place]
            frame = engine.select(labelled.boxes, labelled.step_s, labelled.ego)
            engine.update(associator.associate(frame, engine.tracks))
            associator.refine(frame, engine.tracks)
        wanted, step = torch.cat(logits), rollout.advance(clips)
        torch.testing.assert_close(step.logits, wanted)
    assert 0 < step.positive.sum() < len(step.positive)


@pytest.mark.parametrize("detached", [False, True])
def test_gradients_cross_frames_until_they_are_cut(rollout, frames, detached):
    # The norm on d lies after all that the affinity reads within a frame.
    for clips in frames[:2]:
        rollout.advance(clips)
    if detached:
        rollout.detach()
    rollout.advance(frames[2]).logits.sum().backward()
    gradient = rollout.network.detection_norm.weight.grad
    assert (gradient is not None and bool(gradient.any())) != detached


@pytest.mark.parametrize("velocities", [True, False])
def test_a_short_training_lowers_the_losses_and_tracks(tmp_path, velocities):
    settings = PRESET.train.changed({"epochs": 1, "steps_per_epoch": 50, "learning_rate": 5e-3})
    path = tmp_path / "weights.safetensors"
    training = Training(
        cache_in(tmp_path / "cache", velocities), MODEL, settings, ComputeSettings(), NUSCENES
    )
    module = training.run(tmp_path, lambda curves: None, lambda weights, curves: weights.save(path))
    first, *_, last = (record for record in module.curves if "loss_total" in record)
    assert last["step"] == 50 and ("loss_motion" in last) == velocities
    assert last["loss_association"] < 0.7 * first["loss_association"]
    assert last["loss_total"] < 0.8 * first["loss_total"]

    weights = Weights.load(path)
    assert regresses_velocity(weights.card.features) == velocities
    torch.manual_seed(settings.seed)
    untrained = Weights.of(
        MotformerNetwork(MODEL, weights.card.features, len(CLASSES)), weights.card
    )
    scenes = [scene_with(velocities, seed) for seed in (8, 9)]
    before, after = (
        evaluation.score("nuscenes", scenes, list(map(Tracker(w).track_scene, scenes))).overall
        for w in (untrained, weights)
    )
    assert after["ids"] < before["ids"] / 2 and after["amotp"] < before["amotp"]
