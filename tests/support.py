"""Helpers that several test files share."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from grae3dmot.formats.nuscenes.tables import CLASSES
from grae3dmot.models.grae.inputs import features_for
from grae3dmot.models.grae.network import Network
from grae3dmot.simulation.mini import simulated_scenes
from grae3dmot.tracking.storage.weights import Card, Weights
from grae3dmot.training.presets import PRESETS

REPOSITORY = Path(__file__).parent.parent
EVERY_TRACK = {"min_output_score": 0.0}  # rules that output unlikely tracks too


class CommandFailed(Exception):
    pass


def scene_of(seed=0, frames=10, objects=25, style="nuscenes"):
    return next(simulated_scenes(style, seed, 1, frames, objects))[0]


def random_weights(preset="paper", seed=0, **changes):
    """No layer is left at a constant start, so every term of the equations matters."""
    torch.manual_seed(seed)
    model = PRESETS[preset].model.changed(changes)
    features, rules = features_for(model.geometry), PRESETS[preset].train.rollout
    network = Network(model, features, len(CLASSES))
    with torch.no_grad():
        for parameter in network.parameters():
            parameter += 0.02 * torch.randn_like(parameter)
    return Weights.of(network, Card(model=model, features=features, tracker=rules, classes=CLASSES))


def released_weights(version):
    """A small file of an earlier format. tracks.json, beside it, holds what its release gave."""
    return REPOSITORY / f"tests/tracking/format_{version}/weights.safetensors"


def run_python(code, *arguments, **environment):
    """In a new process. Returns its output; on failure raises with its message."""
    command = [sys.executable, "-c", code, *map(str, arguments)]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    if done.returncode:
        raise CommandFailed(done.stderr)
    return done.stdout


def manual_associator(folder):
    """Writes the manual's associator into `folder`. Returns its name as a model."""
    manual = (REPOSITORY / "docs/guides/extending.md").read_text()
    (folder / "my_tracker.py").write_text(re.search(r"```python\n(.*?)```", manual, re.S)[1])
    return "my_tracker:Nearest"


def car(x, y=0.0, yaw=0.0):
    return [x, y, 0.8, 4.5, 1.9, 1.6, yaw]


def feed(tracker, scene, change=lambda boxes, pose: (boxes, None)):
    """Each frame's result by the public API, in the world frame unless `change` gives a pose."""
    tracker.reset()
    results = []
    for frame, boxes in enumerate(scene.detections.by_frame(len(scene))):
        boxes, pose = change(boxes[np.arange(len(boxes))], scene.poses[frame])
        names = [scene.class_names[kind] for kind in boxes.classes]
        results.append(
            tracker.update(
                boxes.geometry,
                boxes.scores,
                names,
                scene.times_s[frame],
                velocities=boxes.velocities,
                ego_pose=pose,
            )
        )
    return results


WAYMO_PYTHON = Path(os.environ.get("GRAE_WAYMO_PYTHON", REPOSITORY / ".venv-waymo/bin/python"))
needs_waymo = pytest.mark.skipif(not WAYMO_PYTHON.exists(), reason="run make waymo-env first")
