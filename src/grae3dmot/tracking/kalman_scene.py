"""Tracking a scene with `kalman`, many frames in each call of a kernel.

With no network between its steps, a small frame would spend most of its time in Python.
"""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np

from grae3dmot.core.compiled import kernel
from grae3dmot.core.scene import Scene
from grae3dmot.tracking.associators.baselines import likelihoods
from grae3dmot.tracking.associators.interface import GATED, check_tracks, first_unsound
from grae3dmot.tracking.engine.detections import detections_of
from grae3dmot.tracking.engine.engine import begun, updated
from grae3dmot.tracking.engine.gating import gated_pairs
from grae3dmot.tracking.engine.output import reported
from grae3dmot.tracking.engine.state import REPORT, copied, typed
from grae3dmot.tracking.inputs import ego_centres
from grae3dmot.tracking.result import Latest
from grae3dmot.tracking.sequence import TrackedSequence

_FRAMES = 256  # of a call, after which progress shows and an interrupt is heard


def kalman_frames(
    sequence: TrackedSequence, scene: Scene, frames: Iterable[int]
) -> Iterator[tuple[np.ndarray, list[int]]]:
    """Track all frames of a lone sensor. Yields rows of REPORT, and how many each frame has."""
    engine, classes, times_s = sequence.engine, sequence.classes, scene.times_s
    boxes = typed(detections_of(scene.detections, classes), engine.detections.dtype)
    bounds = np.searchsorted(scene.detections.frames, np.arange(len(scene) + 1))
    steps_s, ego = np.diff(times_s, prepend=times_s[:1]), ego_centres(scene.poses, len(scene))
    frames = iter(frames)
    while chunk := list(islice(frames, _FRAMES)):
        start, stop = chunk[0], chunk[-1] + 1
        engine.stream = copied(engine.stream)
        given = boxes, bounds[start : stop + 1], steps_s[start:stop], ego[start:stop], classes
        *tables, reports, counts = _advanced(*given, *engine.state)
        engine.keep(*tables)
        check_tracks(engine.tracks, len(classes))
        sequence.count(len(chunk), int(np.count_nonzero(np.diff(given[1]))))
        reports = typed(reports, REPORT)
        latest = copied(reports[len(reports) - counts[-1] :])
        sequence.given = boxes[bounds[stop - 1] : bounds[stop]]
        sequence.latest = Latest(float(times_s[stop - 1]), latest, sequence.class_names)
        yield reports, counts.tolist()


@kernel
def _advanced(
    boxes: np.ndarray,
    bounds: np.ndarray,
    steps_s: np.ndarray,
    ego: np.ndarray,
    classes: np.ndarray,
    detections: np.ndarray,
    tracks: np.ndarray,
    histogram: np.ndarray,
    stream: np.ndarray,
    rules: np.ndarray,
) -> tuple[np.ndarray, ...]:
    """Call the kernels of `TrackedSequence.advance` for each frame, until a track is unsound."""
    output, counts = [], np.full(len(steps_s), 0)
    for frame in range(len(steps_s)):
        given, step_s = boxes[bounds[frame] : bounds[frame + 1]], steps_s[frame]
        detections, tracks, histogram = begun(
            given, step_s, ego[frame], detections, tracks, histogram, stream, rules
        )
        rows, taken = gated_pairs(detections, tracks, rules, GATED, 0)
        affinity = likelihoods(detections, tracks, rules, rows, taken)
        tracks = updated(rows, taken, affinity, detections, tracks, histogram, stream, rules)
        if first_unsound(tracks, len(classes)) >= 0:
            break
        output.append(reported(tracks, histogram, stream, rules, classes))
        counts[frame] = len(output[-1])
    reports, count = np.empty(counts.sum(), REPORT), 0
    for own in output:
        for row in range(len(own)):
            reports[count] = own[row]
            count += 1
    return detections, tracks, histogram, reports, counts
