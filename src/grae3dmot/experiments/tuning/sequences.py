"""The sequences to tune on, and their two halves: one to search on and one to judge by."""

import logging
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.files import read_labelled
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source

log = logging.getLogger(__name__)


@dataclass
class LabelledSequence:
    """One sequence is read twice, since tracking must not see its labels."""

    detected: Scene  # as `grae track` reads it
    labelled: Scene  # as `grae evaluate` reads it


def read_sequences(
    dataset: str, source: Source, trained_on: frozenset[str]
) -> list[LabelledSequence]:
    """Read those with detections and labels, and if possible only those new to the weights."""
    labelled = {scene.name: scene for scene in read_labelled(dataset, source)}
    detected = list(load_format(dataset).read_scenes(replace(source, labels=None), False))
    sequences = [LabelledSequence(s, labelled[s.name]) for s in detected if s.name in labelled]
    if detected and not sequences and len(detected) + len(labelled) > 2:
        raise GraeError(
            f"{source.detections}: has the sequences {listing(repr(s.name) for s in detected)}, "
            f"but the labels have {listing(map(repr, labelled))}; name them alike"
        )
    if len(sequences) < 2:
        advice = (
            "A sequence column cuts a long recording into parts, alike in both files"
            if load_format(dataset).is_tabular
            else "Choose a larger split"
        )
        raise GraeError(
            f"{source.detections}: tuning needs two or more sequences with labels, since it "
            f"searches on some and judges on others, and this has {len(sequences)}. {advice}"
        )
    if lone := sorted(labelled.keys() ^ {scene.name for scene in detected}):
        log.warning("left out, since they lack labels or detections: %s", listing(lone))
    unseen = [sequence for sequence in sequences if sequence.detected.key not in trained_on]
    if seen := len(sequences) - len(unseen):
        if len(unseen) < 2:
            log.warning(
                "the weights were trained on %d of these sequences, so the result may not "
                "hold on new data",
                seen,
            )
            return sequences
        log.info("the %d sequences that the weights were trained on are left out", seen)
    return unseen


def halves(
    sequences: list[LabelledSequence], seed: int
) -> tuple[list[LabelledSequence], list[LabelledSequence]]:
    """Split into sequences to search on, and held-out ones, which are at least as many.

    Scenes of one drive are alike, so they stay together.
    """
    drives = defaultdict(list)
    for sequence in sequences:
        drives[sequence.detected.drive].append(sequence)
    groups = list(drives.values())
    if len(groups) == 1:
        log.warning("all sequences are of one drive, so the gain may be smaller on others")
        groups = [[sequence] for sequence in sequences]
    shuffled = [groups[index] for index in np.random.default_rng(seed).permutation(len(groups))]
    sides: list[list[LabelledSequence]] = [[], []]
    for group in sorted(shuffled, key=len, reverse=True):
        min(sides, key=len).extend(group)
    searched, held_out = (
        sorted(side, key=lambda sequence: sequence.detected.name) for side in sorted(sides, key=len)
    )
    return searched, held_out
