import numpy as np
import pytest
import torch
from support import random_weights, released_weights, scene_of
from validation import NUSCENES

from grae3dmot import GraeError, Tracker, evaluation
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.formats import load_format
from grae3dmot.tracking.storage.weights import Weights
from grae3dmot.training.data.augment import make_clip
from grae3dmot.training.data.cache import (
    CacheSettings,
    Entry,
    Index,
    add_graphs,
    build_cache,
    load_scene,
    split_by_drive,
)
from grae3dmot.training.data.clip import Clip
from grae3dmot.training.data.streams import ClipStreams
from grae3dmot.training.fit import Training
from grae3dmot.training.grae import losses
from grae3dmot.training.losses import focal_loss
from grae3dmot.training.module import TrackingModule
from grae3dmot.training.presets import PRESETS
from grae3dmot.training.settings import AugmentSettings, ComputeSettings, TrainSettings

PLAIN = dict.fromkeys(AugmentSettings.model_fields, 0.0)


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    build_cache(
        folder, "nuscenes", (("d", scene_of(seed, 16, 14)) for seed in range(5)), CacheSettings()
    )
    return folder


def train(cache, folder, preset="default", compute=None, on_epoch=lambda curves: None, **changes):
    chosen = PRESETS[preset]
    settings = chosen.train.changed(
        {"epochs": 3, "steps_per_epoch": 6, "clips_per_batch": 2} | changes
    )
    training = Training(
        cache,
        chosen.model.changed({"width": 16}),
        settings,
        ComputeSettings(**compute or {}),
        NUSCENES,
    )
    return training.run(folder, on_epoch, lambda weights, curves: None)


def test_losses_on_worked_examples():
    found = focal_loss(torch.tensor([np.log(3), np.log(3)]), torch.tensor([True, False]), 1)
    assert found.tolist() == pytest.approx([-0.25 * np.log(0.75), -0.75 * np.log(0.25)])
    weights, positive = torch.tensor([0.6, 0.5, 0.3, 0.05, 0.0]), torch.tensor([True, *[False] * 4])
    assert losses.attention_loss(weights, positive).item() == pytest.approx(
        (0.16 + 0.16 + 0.04 + 0) / 4
    )
    assert losses.attention_loss(weights, positive & False).item() == 0


def test_the_papers_epoch_takes_eight_frames_of_each_window_in_both_directions(cache):
    settings = PRESETS["paper"].train.changed({"steps_per_epoch": 0, "frames_per_step": 8})
    streams = ClipStreams(cache, Index.load(cache).entries[:1], settings)
    assert sorted(streams.windows[:, 1:].tolist()) == [
        [s, back] for s in (0, 3, 6) for back in (0, 1)
    ]
    starts = [batch[0].new_rules is not None for batch in streams.epoch(0, 0, 1)]
    assert starts == ([True] + [False] * 7) * 6


@pytest.mark.parametrize(
    "changes",
    [{}, {"cut_scores": 1.0, "phantoms": 1.0}]
    + [{name: 1.0} for name in ("mirror", "retime", "sensor_frame", "echoes", "gaps")],
    ids=str,
)
@pytest.mark.parametrize("backwards", [False, True])
def test_a_changed_clip_keeps_detections_on_their_labels_and_velocities_true(changes, backwards):
    scene = Clip.of(add_graphs(scene_of(frames=20), CacheSettings()), "object")
    for seed in range(4):
        recipe = TrainSettings(clip_frames=12, augment=AugmentSettings(**PLAIN | changes))
        clip = make_clip(scene, 2, backwards, recipe, np.random.default_rng(seed))
        found = clip.detections[clip.detections.sources >= 0]
        labels = clip.labels[found.sources]
        assert (np.diff(clip.times_s) > 0).all() and (labels.frames == found.frames).all()
        assert np.median(abs(as_complex(found.xy - labels.xy))) < 0.5
        if "sensor_frame" not in changes:
            fast = abs(as_complex(labels.velocities)) > 3
            assert np.median(abs(as_complex(found.velocities - labels.velocities))[fast]) < 2


def test_whole_drives_are_set_aside_and_every_drive_once():
    entries = [
        Entry("", detector, f"{d}{n}", d, 10)
        for detector in "xy"
        for d in "abcde"
        for n in range(3)
    ]
    folds = [split_by_drive(entries, 3, fold) for fold in range(3)]
    assert sorted(entry.key for _, aside in folds for entry in aside) == [
        e.key for e in entries[:15]
    ]
    for kept, aside in folds:
        assert not {entry.drive for entry in kept} & {entry.drive for entry in aside}


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_seed_repeats_and_a_resumed_run_equals_an_unbroken_one(cache, tmp_path, preset):
    reports = []

    def stop(curves):  # in the second epoch, before its checkpoint is written
        reports.append(curves)
        if len(reports) == 3:  # one report comes as training starts
            raise GraeError("stopped")

    whole = train(cache, tmp_path, preset)
    with pytest.raises(GraeError, match="stopped"):
        train(cache, tmp_path, preset, on_epoch=stop)
    epochs = []
    other = train(cache, tmp_path, preset, on_epoch=epochs.append, seed=1)
    assert len(epochs) == 1 + 3  # other settings did not take up the checkpoint
    resumed = train(cache, tmp_path, preset, on_epoch=epochs.append)
    assert len(epochs) == 1 + 3 + 1 + 2
    torch.testing.assert_close(resumed.state_dict(), whole.state_dict(), atol=0, rtol=0)
    assert repr(resumed.curves) == repr(whole.curves) != repr(other.curves)


def test_other_data_has_another_fingerprint(cache, tmp_path):
    build_cache(
        tmp_path, "nuscenes", (("d", scene_of(seed, 16, 15)) for seed in range(5)), CacheSettings()
    )
    preset = PRESETS["default"]
    assert (
        len(
            {
                Training(c, preset.model, preset.train, ComputeSettings(), NUSCENES).fingerprint
                for c in (cache, tmp_path)
            }
        )
        == 2
    )


def test_the_best_epoch_by_the_real_metric_is_kept(cache, tmp_path, monkeypatch):
    def spoil_the_last_epoch(module):
        if module.current_epoch == 2:
            module.network.association.logit.second.bias.data -= 100  # nothing is matched

    monkeypatch.setattr(TrackingModule, "on_validation_start", spoil_the_last_epoch)
    module = train(cache, tmp_path)
    scores = [record["val_amota"] for record in module.curves if "val_amota" in record]
    scenes = [load_scene(cache, entry) for entry in module.data.validation]
    tracker = Tracker(Weights.of(module.network, module.card), **load_format("nuscenes").rules)
    assert max(scores) > scores[-1]
    assert evaluation.score(
        "nuscenes", scenes, list(map(tracker.track_scene, scenes))
    ).main_score == max(scores)


def test_fine_tuning_another_network_names_the_settings_to_change(cache, tmp_path):
    random_weights("default", width=24).save(start := tmp_path / "start.safetensors")
    with pytest.raises(GraeError, match=r"other model settings; set model\.width: 24$"):
        train(cache, tmp_path, init=str(start))


@pytest.mark.parametrize("version", [1, 2])
def test_weights_of_an_earlier_format_are_fine_tuned(cache, tmp_path, version):
    start = Weights.load(path := released_weights(version))
    recipe = PRESETS["default"].continuing(start.card)
    changes = {"init": str(path), "epochs": 1, "steps_per_epoch": 3, "learning_rate": 1e-5}
    training = Training(
        cache, recipe.model, recipe.train.changed(changes), ComputeSettings(), NUSCENES
    )
    saved = tmp_path / "tuned.safetensors"
    training.run(tmp_path, lambda curves: None, lambda weights, curves: weights.save(saved))
    tuned = Weights.load(saved)
    assert (tuned.card.features, tuned.card.tracker) == (start.card.features, start.card.tracker)
    assert 0 < max(abs(tuned.tensors[k] - v).max() for k, v in start.tensors.items()) < 1e-3


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_mixed_precision_trains(cache, tmp_path, preset):
    module = train(cache, tmp_path, preset, {"precision": "bf16-mixed"}, epochs=1)
    assert np.isfinite(module.curves[-2]["loss_total"])


def test_a_clip_of_one_class_keeps_each_detection_on_its_label():
    scene = Clip.of(add_graphs(scene_of(frames=20), CacheSettings()), "object")
    recipe = TrainSettings(augment=AugmentSettings(**PLAIN | {"one_class": 1.0}))
    clip = make_clip(scene, 0, False, recipe, np.random.default_rng(0))
    found = clip.detections[clip.detections.sources >= 0]
    assert len({*clip.labels.classes, *clip.detections.classes}) == 1 < len({*scene.labels.classes})
    before = scene.labels[scene.detections.sources[np.isin(scene.detections.xy, found.xy).all(1)]]
    assert (clip.labels.xy[found.sources] == before.xy).all() and len(found)
