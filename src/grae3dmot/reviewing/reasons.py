"""When a track's likeliest fault shows best, and what was measured that speaks for it."""

from typing import NamedTuple

import numpy as np

from grae3dmot.evaluation.names import track_name
from grae3dmot.reviewing.evidence import NEAR_M
from grae3dmot.reviewing.features import Evidence
from grae3dmot.reviewing.paths import Paths, commonest

# A measurement is worth a mention from here on.
_OUTSCORED, _SHORT_S, _MOVING_MPS, _SWERVE_MPS, _ODD_LENGTH = 0.6, 2.0, 0.5, 0.5, 1.2
_OVERLAP, _SWAP_M = 0.2, 0.5
_MOST_FACTS = 3


class Reason(NamedTuple):
    """A row of the track, a sentence, and the index of another track that has a part, or -1."""

    row: int
    text: str
    other: int = -1


class Reasons:
    """Explains the tracks of one scene, each by its index in `evidence.paths`."""

    def __init__(self, evidence: Evidence) -> None:
        self.e, self.paths, self.scene = evidence, evidence.paths, evidence.paths.scene
        best = self.paths.spans.max(self.paths.boxes.scores)
        self.outscored = evidence.usual.track_ranks.share_above(best)

    def of(self, fault: str, track: int) -> Reason:
        """Explain one of FAULTS. Only a track that has an earlier one can be "broken"."""
        spans = self.paths.spans
        rows = np.arange(spans.first[track], spans.last[track] + 1)
        explain = {
            "false": self._false,
            "switched": self._switched,
            "broken": self._broken,
            "class": self._class,
            "backwards": self._backwards,
        }
        return explain[fault](track, rows)

    def _false(self, track: int, rows: np.ndarray) -> Reason:
        e, facts, row, other = self.e, [], rows[len(rows) // 2], -1
        if e.neighbours.overlap[rows].mean() > _OVERLAP:
            row = rows[e.neighbours.overlap[rows].argmax()]
            other = self.paths.spans.tracks[e.neighbours.rows[row, 0]]
            facts.append(f"overlaps track {self._name(other)}")
        if len(rows) == 1:
            facts.append("is in one frame only")
        elif e.durations_s[track] < _SHORT_S:
            facts.append(f"lasts {e.durations_s[track]:.2g} s")
        if len(self.scene.detections):
            if 2 * (count := np.count_nonzero(e.support.own[rows] >= 0)) <= len(rows):
                facts.append(
                    f"is detected as its class in {count} of {_counted(len(rows), 'frame')}"
                )
        elif 2 * (count := np.count_nonzero(self.paths.boxes.sources[rows] < 0)) >= len(rows):
            facts.append(f"is only predicted in {count} of {_counted(len(rows), 'frame')}")
        return Reason(row, self._sentence(track, "perhaps false", facts), other)

    def _switched(self, track: int, rows: np.ndarray) -> Reason:
        e, facts, other = self.e, [], -1
        row = rows[(e.swerve_mps[rows] + e.unseen_s[rows] + e.swap_gain_m[rows]).argmax()]
        if e.unseen_s[row] > self.paths.step_s / 2:
            leap_m = abs(self.paths.centres[row] - self.paths.centres[e.last_seen[row]])
            facts.append(f"comes back {leap_m:.1f} m away after {e.unseen_s[row]:.1f} s unseen")
        if e.swerve_mps[row] > _SWERVE_MPS:
            facts.append(f"its velocity changes by {e.swerve_mps[row]:.1f} m/s")
        if (apart_m := e.neighbours.apart_m[row, 0]) < 2 * NEAR_M:
            other = self.paths.spans.tracks[e.neighbours.rows[row, 0]]
            swap = ", and both would run straighter if swapped" * int(e.swap_gain_m[row] > _SWAP_M)
            facts.append(f"is {apart_m:.1f} m from track {self._name(other)}{swap}")
        return Reason(row, self._sentence(track, "perhaps switched", facts), other)

    def _broken(self, track: int, rows: np.ndarray) -> Reason:
        other, gap_s, apart_m = (column[track] for column in self.e.earlier[:3])
        when = f"{abs(gap_s):.1f} s {'earlier' if gap_s >= 0 else 'later'}"
        text = f"perhaps continues track {self._name(other)}, which ends {when} and "
        return Reason(rows[0], f"{text}{apart_m:.1f} m away", other)

    def _class(self, track: int, rows: np.ndarray) -> Reason:
        e, names, facts, row = self.e, self.scene.class_names, [], rows[len(rows) // 2]
        kind, given = self.paths.classes[track], self.scene.detections
        if len(rivalled := rows[e.support.rival[rows] >= 0]):
            kinds = given.classes[e.support.rival[rivalled]]
            if (rival := commonest(0 * kinds, kinds, 1)[0]) != kind:
                row, count = rivalled[kinds == rival][0], np.count_nonzero(kinds == rival)
                facts.append(f"is also detected as {names[rival]} in {count} of {len(rows)} frames")
        if count := np.count_nonzero(self.paths.boxes.classes[rows] != kind):
            facts.append(f"has another class in {count} of {len(rows)} frames")
        length_m, usual_m = e.sizes[track, 0], e.usual_sizes[track, 0]
        if max(length_m / usual_m, usual_m / length_m) > _ODD_LENGTH:
            facts.append(f"is {length_m:.1f} m long, where {usual_m:.1f} m is usual")
        return Reason(row, self._sentence(track, "perhaps the wrong class", facts))

    def _backwards(self, track: int, rows: np.ndarray) -> Reason:
        e, facts, row = self.e, [], rows[self.e.forward_mps[rows].argmin()]
        if e.forward_mps[row] < -_MOVING_MPS:
            facts.append(f"moves backwards at up to {-e.forward_mps[row]:.1f} m/s")
        elif abs(self.paths.velocities[rows]).max() < _MOVING_MPS:
            facts.append("moves too little to show its front")
        detected = rows[e.support.own[rows] >= 0]
        yaws = self.scene.detections.geometry[e.support.own[detected], 6]
        if count := np.count_nonzero(np.cos(yaws - self.paths.boxes.geometry[detected, 6]) < 0):
            facts.append(f"faces against {count} of its {_counted(len(detected), 'detection')}")
        headings = self.paths.headings[rows]
        if count := np.count_nonzero((headings[1:] / headings[:-1]).real < 0):
            facts.append(f"turns round {_counted(count, 'time')}")
        return Reason(row, self._sentence(track, "perhaps facing backwards", facts))

    def _sentence(self, track: int, guess: str, facts: list[str]) -> str:
        if self.outscored[track] > _OUTSCORED:
            facts = [*facts, f"always scores below {int(100 * self.outscored[track])}% of all rows"]
        return f"{guess}: {'; '.join(facts[:_MOST_FACTS]) or 'no one sign stands out'}"

    def _name(self, track: int) -> str:
        return track_name(self.scene, int(self.paths.ids[track]))


def untracked_reason(groups: Paths, group: int) -> Reason:
    """Describe a group of detections at its strongest."""
    first, last = groups.spans.first[group], groups.spans.last[group]
    row = first + groups.boxes.scores[first : last + 1].argmax()
    kind, score = groups.scene.class_names[groups.boxes.classes[row]], groups.boxes.scores[row]
    frames = _counted(last - first + 1, "frame")
    return Reason(row, f"no track: detected in {frames}, at best as {kind} with score {score:.2f}")


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * int(count != 1)}"
