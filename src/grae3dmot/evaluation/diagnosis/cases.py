"""The worst cases. A case is one cause's faults on one object, or on one track without a label."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from grae3dmot.evaluation.diagnosis.causes import CAUSES
from grae3dmot.evaluation.diagnosis.findings import Findings

_MARGIN_S, _LONGEST_CLIP_S = 3.0, 10.0


@dataclass
class Case:
    cause: str
    cost: float
    text: str
    scene: str
    kind: str  # the class
    object: str | None  # as the files name them
    track: str | None
    time_s: float  # of the frame that shows it best, since the scene's first
    span_s: tuple[float, float]  # of a clip around that frame
    min_score: float | None  # of the rows that count in its class
    entries: np.ndarray  # of the findings, by frame
    key: int  # the entry at `time_s`

    @property
    def place(self) -> str:
        return f"{self.scene} at {self.time_s:.1f} s".strip()

    def as_json(self) -> dict[str, Any]:
        names = "cause", "cost", "text", "scene", "object", "track", "time_s"
        own = {name: getattr(self, name) for name in names}
        return own | {"class": self.kind, "rows": len(self.entries)}


def worst_cases(findings: Findings, shares: dict[str, np.ndarray], count: int) -> list[Case]:
    """Each cause's worst, and then the worst of the rest. `shares` are the entries' costs."""
    boxes, candidates = findings.boxes, []
    for cause, share in shares.items():
        entries = np.flatnonzero(share > 0)
        costs = np.bincount(boxes.ids[entries], share[entries])
        for rank, subject in enumerate(np.argsort(-costs, kind="stable")[:count]):
            if costs[subject] > 0:
                own = entries[boxes.ids[entries] == subject]
                candidates.append((rank > 0, float(costs[subject]), cause, own))
    chosen = sorted(candidates, key=lambda one: (one[0], -one[1]))[:count]
    return sorted((_case(findings, *one[1:]) for one in chosen), key=lambda case: -case.cost)


def _case(findings: Findings, cost: float, cause: str, entries: np.ndarray) -> Case:
    corpus, boxes = findings.corpus, findings.boxes
    entries = entries[np.argsort(boxes.frames[entries])]
    key = _key_entry(findings, cause, entries)
    names, words = {}, {"frames": f"{len(entries)} frame{'s' * (len(entries) > 1)}"}
    words["offset"] = f"{findings.offsets_m[key]:.1f} m"
    if findings.objects[key] >= 0:
        own = np.flatnonzero(corpus.labels.ids == findings.objects[key])
        label = own[abs(corpus.labels.frames[own] - boxes.frames[key]).argmin()]
        names["object"] = corpus.object_name(label)
        kind = corpus.class_names[corpus.labels.classes[label]]
        words["object"] = f"object {names['object']} ({kind})"
    if (row := findings.row[key]) >= 0:
        names["track"] = corpus.track_name(row)
        kind = corpus.class_names[corpus.rows.classes[row]]
        words["track"] = f"track {names['track']} ({kind})"
    scene = corpus.scenes[corpus.scene_of[boxes.frames[key]]]
    first, time, last = corpus.times_s[boxes.frames[[entries[0], key, entries[-1]]]].tolist()
    start = max(first - _MARGIN_S, time - _LONGEST_CLIP_S / 2, 0)
    end = min(last + _MARGIN_S, time + _LONGEST_CLIP_S / 2, scene.times_s[-1])
    text = CAUSES[cause].case.format(**words)
    return Case(
        *(cause, cost, f"{text[0].upper()}{text[1:]}.", scene.name, kind),
        *(names.get("object"), names.get("track"), time),
        (float(np.floor(start * 10) / 10), float(np.ceil(end * 10) / 10)),
        corpus.min_scores.get(kind),
        entries,
        key,
    )


def _key_entry(findings: Findings, cause: str, entries: np.ndarray) -> int:
    if cause == "placement":
        return int(entries[findings.offsets_m[entries].argmax()])
    if cause == "switches":  # where it changes from or to its own track
        followed = (findings.objects == findings.objects[entries[0]]) & (findings.row >= 0)
        followed[len(findings.corpus.labels) :] = False
        frames = findings.boxes.frames
        right = np.sort(frames[followed & (findings.faults[cause] == 0)])
        if not len(right):
            return int(entries[0])
        beside = right[(np.searchsorted(right, frames[entries]) - [[1], [0]]) % len(right)]
        return int(entries[abs(beside - frames[entries]).min(0).argmin()])
    return int(entries[len(entries) // 2])
