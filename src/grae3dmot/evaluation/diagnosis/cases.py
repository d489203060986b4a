"""The worst cases. A case is one cause's faults on one object, or on one track without a label."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from grae3dmot.core.spatial.assignment import runs
from grae3dmot.evaluation.diagnosis.causes import CAUSES
from grae3dmot.evaluation.diagnosis.findings import Findings
from grae3dmot.evaluation.metrics.trust import NEAR_M, Coverage

_MARGIN_S, _LONGEST_CLIP_S = 3.0, 10.0
WITHHELD = "withheld"  # the cause of a case that is not chosen for its cost
_MOST_WITHHELD = 6
_SLIGHT_COST = 0.05  # a cause below it is not sure of a case


@dataclass
class Case:
    """What went wrong with one object or track, and where to see it."""

    cause: str
    cost: float | None  # in points of HOTA
    text: str
    file: str | None  # of the tracks, if there are many
    scene: str
    kind: str  # the class
    object: str | None  # as the files name them
    track: str | None
    time_s: float  # of the frame that shows it best, since the scene's first
    span_s: tuple[float, float]  # of a clip around that frame
    min_score: float | None  # of the rows that count in its class
    entries: np.ndarray  # of the findings, by frame
    key: int  # the entry at `time_s`
    label: int | None  # the object's that is nearest in time
    rival: int | None  # a row of the object's other track
    command: str = ""  # of a shell, to draw it

    @property
    def title(self) -> str:
        """Its cause, in the words of a heading."""
        return WITHHELD if self.cause == WITHHELD else CAUSES[self.cause].title

    @property
    def place(self) -> str:
        """Its file, scene and time in words."""
        return " ".join(filter(None, [self.file, self.scene, f"at {self.time_s:.1f} s"]))

    def as_json(self) -> dict[str, Any]:
        """Give the fields that mean something outside this diagnosis."""
        names = "cause", "cost", "text", "file", "scene", "object", "track", "time_s"
        own = {name: getattr(self, name) for name in names}
        return own | {"class": self.kind, "rows": len(self.entries), "command": self.command}


def worst_cases(findings: Findings, shares: dict[str, np.ndarray], count: int) -> list[Case]:
    """Each cause's worst, and then the worst of the rest. `shares` are the entries' costs."""
    boxes, candidates = findings.boxes, []
    for cause, share in shares.items():
        entries = np.flatnonzero(share > 0)
        costs = np.bincount(boxes.ids[entries], share[entries])
        for rank, subject in enumerate(np.argsort(-costs, kind="stable")[:count]):
            if costs[subject] > 0:
                own = entries[boxes.ids[entries] == subject]
                is_extra = rank > 0 or costs.sum() < _SLIGHT_COST
                candidates.append((is_extra, float(costs[subject]), cause, own))
    chosen = sorted(candidates, key=lambda one: (one[0], -one[1]))[:count]
    return [_costly(findings, *one[1:]) for one in sorted(chosen, key=lambda one: -one[1])]


def withheld_cases(findings: Findings, coverage: Coverage, count: int) -> list[Case]:
    """List the objects that are withheld near the ego in the most frames, the closest first."""
    labels = findings.corpus.labels
    near = np.flatnonzero(coverage.withheld & (coverage.range_m < NEAR_M))
    near = near[np.argsort(coverage.range_m[near], kind="stable")]
    objects = [near[own] for own in runs(labels.ids[near])]
    objects.sort(key=lambda entries: (-len(entries), coverage.range_m[entries[0]]))
    cases = []
    for entries in objects[: min(count, _MOST_WITHHELD)]:
        key, in_time = int(entries[0]), entries[np.argsort(labels.frames[entries])]
        score = coverage.detections.scores[coverage.detection[key]]
        text = (
            "{object} is plainly seen but has no row in {frames}, "
            f"at the closest {coverage.range_m[key]:.1f} m away and detected at {score:.2f}"
        )
        cases.append(_case(findings, WITHHELD, None, in_time, key, text, row=-1))
    return cases


def _costly(findings: Findings, cost: float, cause: str, entries: np.ndarray) -> Case:
    entries = entries[np.argsort(findings.boxes.frames[entries])]
    key = _key_entry(findings, cause, entries)
    return _case(findings, cause, cost, entries, key, CAUSES[cause].case, findings.row[key])


def _case(
    findings: Findings,
    cause: str,
    cost: float | None,
    entries: np.ndarray,
    key: int,
    text: str,
    row: int,
) -> Case:
    corpus, boxes = findings.corpus, findings.boxes
    names, words = {}, {"frames": f"{len(entries)} frame{'s' * (len(entries) > 1)}"}
    words["offset"], label = f"{findings.offsets_m[key]:.1f} m", None
    if findings.objects[key] >= 0:
        own = np.flatnonzero(corpus.labels.ids == findings.objects[key])
        label = int(own[abs(corpus.labels.frames[own] - boxes.frames[key]).argmin()])
        names["object"] = corpus.object_name(label)
        kind = corpus.class_names[corpus.labels.classes[label]]
        words["object"] = f"object {names['object']} ({kind})"
    if row >= 0:
        names["track"] = corpus.track_name(row)
        kind = corpus.class_names[corpus.rows.classes[row]]
        words["track"] = f"track {names['track']} ({kind})"
    rival = _rival(findings, key) if cause in ("switches", "duplicates") else None
    scene = corpus.scenes[corpus.scene_of[boxes.frames[key]]]
    first, time, last = corpus.times_s[boxes.frames[[entries[0], key, entries[-1]]]].tolist()
    start = max(first - _MARGIN_S, time - _LONGEST_CLIP_S / 2, 0)
    end = min(last + _MARGIN_S, time + _LONGEST_CLIP_S / 2, scene.times_s[-1])
    text = text.format(**words)
    text += "" if rival is None else f". The object also has track {corpus.track_name(rival)}"
    return Case(
        cause=cause,
        cost=cost,
        text=f"{text[0].upper()}{text[1:]}.",
        file=scene.meta.get("file"),
        scene=scene.name,
        kind=kind,
        object=names.get("object"),
        track=names.get("track"),
        time_s=time,
        span_s=(float(np.floor(start * 10) / 10), float(np.ceil(end * 10) / 10)),
        min_score=corpus.min_scores.get(kind),
        entries=entries,
        key=key,
        label=label,
        rival=rival,
    )


def _key_entry(findings: Findings, cause: str, entries: np.ndarray) -> int:
    """The entry that shows the case best."""
    times = findings.corpus.times_s[findings.boxes.frames[entries]]
    if cause == "placement":
        return int(entries[findings.offsets_m[entries].argmax()])
    if cause == "switches":  # just after a change of track, or else just before one
        followed = findings.following(findings.objects[entries[0]])
        changes = np.flatnonzero(np.diff(findings.tracks[followed]))
        beside = np.concatenate([followed[changes + 1], followed[changes], entries])
        return int(beside[np.isin(beside, entries)][0])
    if cause == "false_tracks" and (alone := np.isinf(findings.offsets_m[entries])).any():
        entries = entries[alone]
    elif cause == "overlong_predictions":  # while the object's end is still in sight
        entries = entries[times <= times[0] + _MARGIN_S]
    elif cause == "late_starts":
        entries = entries[times >= times[-1] - _MARGIN_S]
    return int(entries[len(entries) // 2])


def _rival(findings: Findings, key: int) -> int | None:
    """The row nearest in time that another track has on the entry's object."""
    frames, entries = findings.boxes.frames, findings.following(findings.objects[key])
    entries = entries[findings.tracks[entries] != findings.tracks[key]]
    if not len(entries):
        return None
    return int(findings.row[entries[abs(frames[entries] - frames[key]).argmin()]])
