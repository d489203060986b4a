"""A file's tracks in, and each scene's findings out.

1. Each track is measured, alone and against what lies around it (`evidence.py`, `features.py`).
2. A network gives its chance of any fault, and of each (`reviewer.py`).
3. The likeliest fault gets a moment and a reason (`reasons.py`).
4. Strong detections without a track are grouped and listed too (`untracked.py`).
"""

from collections.abc import Iterator, Sequence

import numpy as np

from grae3dmot.core.boxes import LOCKED, Boxes
from grae3dmot.core.findings import Finding
from grae3dmot.core.scene import Scene
from grae3dmot.reviewing.features import Evidence, Usual
from grae3dmot.reviewing.paths import Paths
from grae3dmot.reviewing.reasons import Reason, Reasons, untracked_reason
from grae3dmot.reviewing.reviewer import FAULTS, Reviewer
from grae3dmot.reviewing.untracked import untracked_features, untracked_of


def findings_of(
    scenes: Sequence[Scene], tracks: Sequence[Boxes], reviewer: Reviewer
) -> list[list[Finding]]:
    """List each scene's findings, likeliest first. Scenes may hold the tracker's detections.

    Every track has a finding, unless a person has locked one of its rows.
    """
    usual, found = Usual(scenes, tracks), []
    for scene, boxes in zip(scenes, tracks, strict=True):
        own = list(_of_tracks(Evidence(scene, boxes, usual), reviewer)) if len(boxes) else []
        if groups := untracked_of(scene, boxes, usual):
            chances = reviewer.untracked_chances(untracked_features(groups, boxes, usual))
            for group, chance in enumerate(chances):
                own.append(
                    _finding(groups, -1, chance, "untracked", untracked_reason(groups, group))
                )
        found.append(sorted(own, key=lambda finding: -finding.chance))
    return found


def _of_tracks(evidence: Evidence, reviewer: Reviewer) -> Iterator[Finding]:
    paths, reasons = evidence.paths, Reasons(evidence)
    chances = reviewer.track_chances(evidence.features())
    is_possible = {
        "switched": paths.spans.lengths > 1,
        "broken": evidence.earlier.tracks >= 0,
        "class": len(paths.scene.class_names) > 1,
    }
    each = [chances[:, k] * is_possible.get(name, True) for k, name in enumerate(FAULTS, 1)]
    likeliest = np.argmax(each, 0)
    for track in np.flatnonzero(~paths.spans.max(paths.boxes.flagged(LOCKED))).tolist():
        fault = FAULTS[likeliest[track]]
        yield _finding(paths, paths.ids[track], chances[track, 0], fault, reasons.of(fault, track))


def _finding(paths: Paths, track: int, chance: float, fault: str, reason: Reason) -> Finding:
    frame, (x, y) = int(paths.boxes.frames[reason.row]), paths.boxes.xy[reason.row].tolist()
    other = int(paths.ids[reason.other]) if reason.other >= 0 else -1
    return Finding(int(track), float(chance), fault, frame, (x, y), reason.text, other)
