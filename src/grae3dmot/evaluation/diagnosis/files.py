"""Diagnosing a track file."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.datasets import load_format
from grae3dmot.datasets.source import Source
from grae3dmot.evaluation.diagnosis.costs import Diagnosis, diagnose
from grae3dmot.evaluation.files import read_labelled, read_tracked


def diagnose_file(
    dataset: str, path: Path, source: Source, min_score: float | None, case_count: int
) -> Diagnosis:
    """As in `grae evaluate`'s first table, scenes that the weights were trained on are left out."""
    tracked, notes = read_tracked(dataset, path, read_labelled(dataset, source), source), []
    if seen := len(tracked.seen):
        if (rest := tracked.without(tracked.seen)).scenes:
            notes.append(f"The {seen} scenes that the weights were trained on are left out.")
            tracked = rest
        else:
            notes.append(f"No unseen scenes: the weights were trained on all {seen}.")
    if detected := source.detections is not None:
        # Read apart, since detections can add frames and poses that would change the score.
        others = {scene.name: scene for scene in load_format(dataset).read_scenes(source, True)}
        for scene in tracked.scenes:
            scene.detections = _on_frames_of(scene, others.get(scene.name))
    diagnosis = diagnose(
        *(dataset, tracked.scenes, tracked.tracks),
        detected=detected,
        min_score=min_score,
        case_count=case_count,
    )
    return replace(diagnosis, notes=diagnosis.notes + notes)


def _on_frames_of(scene: Scene, other: Scene | None) -> Boxes:
    if other is None:
        return Boxes.of()
    times = other.timestamps_us[other.detections.frames]
    boxes = other.detections.with_(frames=np.searchsorted(scene.timestamps_us, times))
    return boxes[np.isin(times, scene.timestamps_us)]
