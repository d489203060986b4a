"""What a page holds of one scene. `script/sequence.js` has the same fields as types."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from grae3dmot.core.boxes import LOCKED, Boxes
from grae3dmot.core.findings import Finding
from grae3dmot.core.label_motion import label_velocities
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex, wrap, yaw_of
from grae3dmot.evaluation.names import object_name, track_name
from grae3dmot.formats.conversion import closest
from grae3dmot.viewer.moments import ERROR_COLOURS, Focus, find_errors
from grae3dmot.viewer.player.columns import packed

_BOX = ("x", "y", "z", "length", "width", "height", "yaw")
# Tracks come back in the corrections, which keep 1 mm and 1e-4 rad. The rest is only drawn.
_KEPT_STEPS = dict.fromkeys(_BOX, 5e-4) | {"yaw": 5e-5}
_DRAWN_STEPS = dict.fromkeys(("x", "y", "length", "width", "yaw"), 0.01)
_SCORE_STEP, _SPEED_STEP_MPS = 0.01, 0.05


@dataclass(frozen=True)
class Part:
    """The frames of a scene that a page plays, with their boxes."""

    scene: Scene
    frames: range
    tracks: Boxes  # of those that show in these frames, also the rows before and after
    detections: Boxes
    labels: Boxes
    findings: list[Finding]
    is_cut: bool = False  # rows before and after are left out

    @classmethod
    def of(cls, scene: Scene, tracks: Boxes, findings: Sequence[Finding], focus: Focus) -> Self:
        """Take the frames in the focus's span, which may be none."""
        shown = np.flatnonzero(focus.shows(scene.times_s))
        frames = range(shown[0], shown[-1] + 1) if len(shown) else range(0)
        tracks = _within(tracks, range(len(scene)))
        tracks = tracks[np.isin(tracks.ids, _within(tracks, frames).ids)]
        others = (_within(own, frames) for own in (scene.detections, scene.labels or Boxes.of()))
        listed = [finding for finding in findings if int(finding.frame) in frames]
        return cls(scene, frames, tracks, next(others), next(others), listed)

    @property
    def box_count(self) -> int:
        """Its tracks' rows, detections and labels together."""
        return len(self.tracks) + len(self.detections) + len(self.labels)

    def cut(self) -> Self:
        """Leave out the rows of its tracks that lie outside its frames."""
        tracks = _within(self.tracks, self.frames)
        return replace(self, tracks=tracks, is_cut=len(tracks) < len(self.tracks))

    def summary(self) -> dict[str, Any]:
        """Give what the page needs of it while another sequence is open."""
        scene, ids = self.scene, np.unique(self.tracks.ids).tolist()
        indices = {identity: index for index, identity in enumerate(ids)}
        findings = [
            {
                "track": indices.get(finding.track, -1),
                "other": indices.get(finding.other, -1),
                "chance": float(finding.chance),
                "fault": finding.fault,
                "frame": int(finding.frame),
                "time": float(time_s),
                "place": list(map(float, finding.place)),
                "reason": finding.reason,
            }
            for finding, time_s in zip(
                self.findings, scene.times_s[[f.frame for f in self.findings]], strict=True
            )
        ]
        return {
            "name": scene.name,
            "title": title_of(scene),
            "trackNames": [track_name(scene, identity) for identity in ids],
            "findings": findings,
        }

    def correctable(self) -> dict[str, Any]:
        """Give all that a correction depends on."""
        tracks = self.tracks
        columns = _box_columns(tracks, _KEPT_STEPS) | {
            "id": packed(np.unique(tracks.ids, return_inverse=True)[1]),
            "score": packed(tracks.scores, _SCORE_STEP),
            "predicted": packed(tracks.sources < 0),
        }
        # As text, since a number in a page has only 53 bits.
        stamps = list(map(str, self.scene.timestamps_us.tolist()))
        return {"timestamps": stamps, "tracks": columns}

    def drawn(self, min_score: float) -> dict[str, Any]:
        """Give all else. Only rows of `min_score` or more count for the errors."""
        scene, tracks, detections = self.scene, self.tracks, self.detections
        objects, numbers = np.unique(self.labels.ids, return_inverse=True)
        sensors = np.log2(detections.sensor_bits.clip(1))
        velocities = as_complex(tracks.velocities)
        if (unknown := np.isnan(velocities)).any():
            velocities = np.where(unknown, label_velocities(tracks, scene.times_s), velocities)
        return {
            "first": self.frames[0],
            "last": self.frames[-1],
            "isCut": self.is_cut,
            "frameNames": scene.frame_names,
            "classNames": scene.class_names,
            "sensorNames": scene.sensor_names,
            "objectNames": [object_name(scene, identity) for identity in objects.tolist()],
            "ego": _ego_columns(scene),
            "motion": {
                "vx": packed(velocities.real, _SPEED_STEP_MPS),
                "vy": packed(velocities.imag, _SPEED_STEP_MPS),
                "locked": packed(tracks.flagged(LOCKED)),
            },
            "ellipses": _ellipse_columns(scene, tracks),
            "detections": _box_columns(detections, _DRAWN_STEPS)
            | {"score": packed(detections.scores, _SCORE_STEP), "sensor": packed(sensors)},
            "labels": _box_columns(self.labels, _DRAWN_STEPS) | {"id": packed(numbers)},
            "errors": _box_columns(self._errors(min_score), _DRAWN_STEPS),
        }

    def _errors(self, min_score: float) -> Boxes:
        """In the frames that have labels. A box's class is its place in `ERROR_COLOURS`."""
        if not len(self.labels):
            return Boxes.of()
        counts = np.isin(self.tracks.frames, self.labels.frames) & (self.tracks.scores >= min_score)
        found = find_errors(replace(self.scene, labels=self.labels), self.tracks[counts])
        kinds = [
            Boxes.of(found[name].geometry, kind, frames=found[name].frames)
            for kind, name in enumerate(ERROR_COLOURS)
        ]
        return Boxes.concatenate(kinds).in_frame_order()


def title_of(scene: Scene) -> str:
    """Name a scene as the page and its links do: with its file, if it is one of many."""
    return " ".join(filter(None, [scene.meta.get("file"), scene.name]))


def _within(boxes: Boxes, frames: range) -> Boxes:
    return boxes[(boxes.frames >= frames.start) & (boxes.frames < frames.stop)].in_frame_order()


def _box_columns(boxes: Boxes, steps: dict[str, float]) -> dict[str, Any]:
    values = dict(zip(_BOX, boxes.geometry.T, strict=True)) | {"yaw": wrap(boxes.geometry[:, 6])}
    columns = {name: packed(values[name], step) for name, step in steps.items()}
    return columns | {"frame": packed(boxes.frames), "kind": packed(boxes.classes)}


def _ego_columns(scene: Scene) -> dict[str, Any] | None:
    if (poses := scene.poses) is None:
        return None
    values = {"x": poses[:, 0, 3], "y": poses[:, 1, 3], "yaw": yaw_of(poses)}
    return {name: packed(column, _DRAWN_STEPS[name]) for name, column in values.items()}


def _ellipse_columns(scene: Scene, tracks: Boxes) -> dict[str, Any] | None:
    """The standard deviations of each row's position along its two axes, and the first's angle."""
    if (given := scene.extras.get("place_covariances")) is None or not len(tracks):
        return None
    keys = given[:, 1] * len(scene) + closest(given[:, 0], scene.timestamps_us)
    order = np.argsort(keys)
    rows = order[np.searchsorted(keys[order], tracks.ids * len(scene) + tracks.frames)]
    xx, xy, yy = given[rows, 2:].T
    mean, half_gap = (xx + yy) / 2, np.hypot((xx - yy) / 2, xy)
    return {
        "major": packed(np.sqrt((mean + half_gap).clip(0)), 0.01),
        "minor": packed(np.sqrt((mean - half_gap).clip(0)), 0.01),
        "angle": packed(np.arctan2(2 * xy, xx - yy) / 2, 0.02),
    }
