"""What the refiner is taught by labels of another class, and by labels without a height."""

import numpy as np
import pytest
import torch
from support import car

from grae3dmot import Tracker
from grae3dmot.core.boxes import NO_HEIGHT, Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.tracking.offline.passes import PASS_RULES, observations_of
from grae3dmot.tracking.offline.recording import Recording
from grae3dmot.tracking.offline.refiner import batches_of
from grae3dmot.tracking.offline.smoothing import FIRST_OUTPUTS
from grae3dmot.tracking.offline.tracklets import agreed_tracklets
from grae3dmot.training.data.clip import Clip
from grae3dmot.training.offline.smoothing_loss import smoothing_loss
from grae3dmot.training.offline.targets import match_targets, truth_of

FRAMES = np.arange(6)
BOXES = Boxes.of([car(frame) for frame in FRAMES], ids=0, frames=FRAMES)


def clip_of(labels):
    return Clip(FRAMES / 10, np.zeros((6, 3)), BOXES, labels, np.inf, False)


@pytest.mark.parametrize("merged", [False, True])
def test_a_row_of_the_wrong_class_is_right_where_classes_merge(merged):
    closeness, _ = match_targets(clip_of(BOXES.with_(classes=BOXES.classes + 1)), BOXES, merged)
    assert closeness.tolist() == [merged] * 6


@pytest.mark.parametrize("flags", [0, NO_HEIGHT])
@pytest.mark.parametrize("column", [2, 3, 5])
def test_a_label_without_a_height_trains_neither_z_nor_height(flags, column):
    scene = Scene("", "", "", ["car"], FRAMES * 100_000, detections=BOXES)
    seen = observations_of(scene, tracker := Tracker("kalman", **PASS_RULES))
    recording = Recording(scene, seen, tracker)
    (batch,) = batches_of(agreed_tracklets(seen, recording), recording, 0.4)

    def loss(change):
        geometry = BOXES.geometry + change * (np.arange(7) == column)
        truth = truth_of(clip_of(Boxes.of(geometry, ids=0, frames=FRAMES, flags=flags)), batch)
        outputs = torch.tensor([FIRST_OUTPUTS] * 6)
        return smoothing_loss(outputs, batch.inputs, truth, batch.spans, np.ones(6)).item()

    assert (loss(1.0) == loss(0.0)) == (flags == NO_HEIGHT and column != 3)
