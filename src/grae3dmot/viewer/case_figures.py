"""The two figures of a worst case, in the coordinates of their SVG. The template draws them."""

from dataclasses import dataclass

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.geometry import as_complex, footprint
from grae3dmot.evaluation.diagnosis.cases import WITHHELD, Case
from grae3dmot.evaluation.diagnosis.findings import Findings

WIDTH, HEIGHT = 400, 260
_MIDDLE = complex(WIDTH, HEIGHT) / 2
_LANE_START, _LANE_END = 116, 390
_PATH_S, _TIMELINE_S = 3.0, 20.0  # before and after the frame that is drawn
_MOST_TRACKS = 4
# Captions keep to the corners, clear of a crowd: where, how aligned, and where its line starts.
_CAPTION_PLACES = {
    **dict.fromkeys(("object", "gone", "missed"), (8 + 17j, "start", 70 + 5j)),
    "rival": (WIDTH - 8 + 35j, "end", -70 + 5j),
    "culprit": (8 + (HEIGHT - 34) * 1j, "start", 70 - 13j),
}


@dataclass
class Caption:
    """A box's name, placed in pixels in a corner of the figure."""

    style: str
    text: str
    at: complex
    anchor: str
    leader: str  # a path to its box


class TopView:
    """The case's frame from above, centred on its culprit."""

    width, height = WIDTH, HEIGHT

    def __init__(self, findings: Findings, case: Case) -> None:
        corpus, key = findings.corpus, findings.boxes[np.array([case.key])]
        labels, rows, frame = corpus.labels, corpus.rows, key.frames[0]
        self._centre = as_complex(key.xy)[0]
        self._scale = HEIGHT / 2 / (4.5 + 0.7 * key.geometry[0, 3])  # pixels a metre
        self.bar_m = next((m for m in (2, 5, 10, 20) if m * self._scale >= 40), 50)
        self.bar = self.bar_m * self._scale

        is_near = abs(corpus.times_s - case.time_s) <= _PATH_S
        is_near &= corpus.scene_of == corpus.scene_of[frame]
        is_gone = case.label is not None and labels.frames[case.label] != frame
        marked = {
            "gone" if is_gone else "object" if case.track else "missed": (labels, case.label),
            "culprit": (rows, findings.row[case.key] if case.track else None),
            "rival": (rows, case.rival),
        }
        self.boxes = {
            style: self._outlines(boxes[boxes.frames == frame])
            for style, boxes in (("label", labels), ("track", rows))
        }
        self.paths, self.captions = {}, list[Caption]()
        for style, (boxes, box) in marked.items():
            if box is not None:
                is_label, own = boxes is labels, boxes[np.array([box])]
                self.boxes[style] = self._outlines(own)
                way = boxes.xy[(boxes.ids == own.ids) & is_near[boxes.frames]]
                self.paths[style] = _path(self._pixels(way))
                name = corpus.object_name(box) if is_label else corpus.track_name(box)
                later_s = corpus.times_s[own.frames[0]] - case.time_s
                when = f"{abs(later_s):.1f} s {'later' if later_s > 0 else 'earlier'}"
                about = when if later_s else _short(corpus.class_names[own.classes[0]])
                text = f"{'object' if is_label else 'track'} {_short(name)} ({about})"
                self.captions.append(self._caption(style, text, own))
        detections = corpus.detections or Boxes.of()
        alike = (detections.frames == frame) & (detections.classes == key.classes)
        self.detection_title = "detection of its class"
        if case.cause == WITHHELD:
            detections, self.detection_title = corpus.counted_detections, "detection of any class"
            alike = detections.frames == frame
        self.detections = list(filter(_is_seen, self._pixels(detections.xy[alike])))
        offset = corpus.ego[frame] - self._centre
        self.ego_text = f"{'ego' if corpus.has_poses else 'origin'} {abs(offset):.0f} m"
        self.ego_angle = None if np.isnan(offset) else round(-np.degrees(np.angle(offset)))

    def _pixels(self, xy: np.ndarray) -> np.ndarray:
        return self._placed(as_complex(xy))

    def _placed(self, points: np.ndarray) -> np.ndarray:
        return ((points - self._centre).conj() * self._scale + _MIDDLE).round(1)

    def _outlines(self, boxes: Boxes) -> str:
        """With a stroke from the centre to the front."""
        return " ".join(
            f"{_path(corners)}Z {_path(np.array([corners.mean(), corners[[0, 3]].mean()]))}"
            for corners in self._placed(footprint(boxes.geometry))
            if any(map(_is_seen, [*corners, corners.mean()]))
        )

    def _caption(self, style: str, text: str, box: Boxes) -> Caption:
        at, anchor, leader = _CAPTION_PLACES[style]
        corners = self._placed(footprint(box.geometry))[0]
        ends = np.array([at + leader, corners[abs(corners - at - leader).argmin()]])
        return Caption(style, text, at, anchor, _path(ends))


class Timeline:
    """When the case's object is labelled and detected, and which tracks are on it."""

    width, start = WIDTH, _LANE_START

    def __init__(self, findings: Findings, case: Case) -> None:
        corpus, frames = findings.corpus, findings.boxes.frames
        subject, track = findings.objects[case.key], findings.tracks[case.key]
        is_label = np.arange(len(frames)) < len(corpus.labels)
        on_object = is_label & (findings.objects == subject)
        concerned = on_object | (findings.tracks == track) if track >= 0 else on_object
        self._times = times = corpus.times_s
        own = frames[concerned & (abs(times[frames] - case.time_s) <= _TIMELINE_S)]
        self._first, self._last = own.min(), own.max()
        shown = times[self._first : self._last + 1]
        step = np.median(np.diff(shown)) if len(shown) > 1 else 1.0
        self._from_s, self._step = shown[0] - step / 2, step
        self._scale = (_LANE_END - _LANE_START) / (np.ptp(shown) + step)
        self.now = self._x(case.time_s)
        spacing = next((s for s in (0.1, 0.2, 0.5, 1, 2, 5) if s * self._scale >= 40), 10)
        ticks = np.arange(np.ceil(shown[0] / spacing), shown[-1] / spacing + 1e-6) * spacing
        self.ticks = [(self._x(tick), f"{tick:g} s") for tick in ticks]

        self.lanes = [("labelled", {"object": self._bars(frames[on_object])})]
        if corpus.detections is not None:
            seen = on_object.copy()
            seen[case.entries] = True
            seen &= findings.detected
            seen[case.entries] |= case.cause == WITHHELD  # maybe as another class
            self.lanes.append(("detected", {"detected": self._bars(frames[seen])}))
        visible = on_object & (frames >= self._first) & (frames <= self._last)
        others, counts = np.unique(findings.tracks[visible], return_counts=True)
        rival = -1 if case.rival is None else corpus.rows.ids[case.rival]
        by_length = dict.fromkeys([track, rival, *others[np.argsort(-counts)]])
        for identity in [one for one in by_length if one >= 0][:_MOST_TRACKS]:
            entries = findings.tracks == identity
            name = f"track {_short(corpus.track_name(findings.row[entries.argmax()]), 10)}"
            bars = {"elsewhere": frames[entries & ~on_object], "on": frames[entries & on_object]}
            self.lanes.append((name, {style: self._bars(own) for style, own in bars.items()}))
        self.lanes.append(("this error", {"error": self._bars(frames[case.entries])}))

    def _x(self, time_s: float) -> float:
        return round(_LANE_START + (time_s - self._from_s) * self._scale, 1)

    def _bars(self, frames: np.ndarray) -> list[tuple[float, float]]:
        """The start and the width of each run of frames."""
        frames = np.unique(frames[(frames >= self._first) & (frames <= self._last)])
        runs = np.split(self._times[frames], np.flatnonzero(np.diff(frames) > 1) + 1)
        return [
            (self._x(run[0] - self._step / 2), round((np.ptp(run) + self._step) * self._scale, 1))
            for run in runs
            if len(run)
        ]


def _path(points: np.ndarray) -> str:
    return "M" * bool(len(points)) + " ".join(f"{p.real:.1f},{p.imag:.1f}" for p in points)


def _is_seen(point: complex) -> bool:
    return 0 <= point.real <= WIDTH and 0 <= point.imag <= HEIGHT


def _short(name: str, most: int = 16) -> str:
    """Ids differ in their ends."""
    return name if len(name) <= most else f"…{name[1 - most :]}"
