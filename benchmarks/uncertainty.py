"""How often the 90% region of a track's covariance holds its label, and how good its yaw rate is.

python benchmarks/uncertainty.py TABLES [MODEL ...]

TABLES holds SET/detections/DETECTOR/val.csv and SET/labels/val.csv. A row meets a label of its
class within 2 m, one to one. A prediction is set against the label that its track met, later on.
"""

import sys
from pathlib import Path

import numpy as np
from scipy.stats import chi2
from tables import VEHICLES, matches

from grae3dmot import Tracker
from grae3dmot.core.boxes import IGNORED, Boxes
from grae3dmot.core.label_motion import label_velocities
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_xy, wrap
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.jobs.timing import frames_of

table = load_format("table")
HORIZONS_S = (0.0, 0.5, 1.0, 2.0)


def later_labels(labels: Boxes, rows: np.ndarray, frames: int) -> np.ndarray:
    """The rows of the same objects that many frames on, or -1."""
    found = {key: row for row, key in enumerate(zip(labels.ids, labels.frames, strict=True))}
    wanted = zip(labels.ids[rows], labels.frames[rows] + frames, strict=True)
    return np.array([found.get(key, -1) for key in wanted], int)


def frames_in(scene: Scene, seconds: float) -> int:
    return round(seconds / np.median(np.diff(scene.times_s)))


def errors(scene: Scene, tracks: Boxes, horizon_s: float) -> tuple[np.ndarray, ...]:
    """Rows of matched tracks, the time to their later label, and its x, y, vx, vy less theirs."""
    labels, times = scene.labels, scene.times_s
    truth = np.column_stack([labels.xy, as_xy(label_velocities(labels, times))])
    i, j = matches(scene, tracks, 2.0)
    j = later_labels(labels, j, frames_in(scene, horizon_s))
    usable = (j >= 0) & ~np.isnan(truth[j, 2]) & ~labels.flagged(IGNORED)[j]
    i, j = i[usable], j[usable]
    elapsed_s, velocities = times[labels.frames[j]] - times[tracks.frames[i]], tracks.velocities[i]
    ours = np.column_stack([tracks.xy[i] + velocities * elapsed_s[:, None], velocities])
    return i, elapsed_s, truth[j] - ours


def predicted_covariances(tracker: Tracker, scene: Scene) -> list[np.ndarray]:
    """For each horizon, those of all rows of the scene's tracks, in the world frame."""
    tracker.reset()
    times, steps, found = scene.times_s, [frames_in(scene, s) for s in HORIZONS_S], []
    for frame, arguments in enumerate(frames_of(scene)):
        tracker.update(**arguments)
        found.append([tracker.predict(times[min(frame + k, len(scene) - 1)]) for k in steps])
    return [np.concatenate([t.covariances for t in part]) for part in zip(*found, strict=True)]


def inside(error: np.ndarray, covariances: np.ndarray) -> np.ndarray:
    """(N, 3) whether the 90% region holds the position, the velocity, and all four together."""
    columns = []
    for part in (slice(2), slice(2, 4), slice(4)):
        own = error[:, part, None]
        squared = (own * np.linalg.solve(covariances[:, part, part], own)).sum((1, 2))
        columns.append(squared <= chi2.ppf(0.9, own.shape[1]))
    return np.column_stack(columns)


def yaw_rates(scene: Scene, tracks: Boxes) -> np.ndarray:
    """(N, 3) the label's from 0.5 s before to 0.5 s after, the track's, and 1 if it drives."""
    labels, times, step = scene.labels, scene.times_s, frames_in(scene, 0.5)
    i, j = matches(scene, tracks, 2.0)
    before, after = later_labels(labels, j, -step), later_labels(labels, j, step)
    i, before, after = (rows[(before >= 0) & (after >= 0)] for rows in (i, before, after))
    turn = wrap(labels.geometry[after, 6] - labels.geometry[before, 6], np.pi)
    elapsed_s = times[labels.frames[after]] - times[labels.frames[before]]
    speed = np.hypot(*(labels.xy[after] - labels.xy[before]).T) / elapsed_s
    drives = np.isin(scene.class_names, VEHICLES)[tracks.classes[i]] & (speed > 2)
    return np.column_stack([turn / elapsed_s, tracks.yaw_rates[i], drives])


def report(tracker: Tracker, scenes: list[Scene]) -> str:
    held: dict[str, list[np.ndarray]] = {}
    rates = []
    for scene in scenes:
        tracks = tracker.track_scene(scene, details=True)
        rates.append(yaw_rates(scene, tracks))
        for seconds, covariances in zip(
            HORIZONS_S, predicted_covariances(tracker, scene), strict=True
        ):
            rows, _, error = errors(scene, tracks, seconds)
            found = inside(error, covariances[rows])
            held.setdefault(f"{seconds:g} s on" if seconds else "all rows", []).append(found)
            if not seconds:
                held.setdefault("missed", []).append(found[tracks.sources[rows] < 0])
    shares = {name: np.concatenate(parts) for name, parts in held.items()}
    figures = [
        f"{name} {'/'.join(f'{100 * share:.1f}' for share in found.mean(0))}"
        for name, found in shares.items()
        if len(found) >= 100
    ]
    true, ours, drives = np.concatenate(rates).T
    for name, rows in (("all", slice(None)), ("vehicles over 2 m/s", drives > 0)):
        error, of_zero = (np.sqrt(np.mean(miss[rows] ** 2)) for miss in (true - ours, true))
        figures.append(f"yaw rate, {name} {error:.3f} (zero {of_zero:.3f})")
    return "  ".join(figures)


def main(folder: str, *models: str) -> None:
    print("percent inside, for position/velocity/both; RMS error of the yaw rate in rad/s")
    for path in sorted(Path(folder).glob("*/detections/*/val.csv")):
        source = Source(detections=path, labels=path.parents[2] / "labels/val.csv")
        scenes = list(table.read_scenes(source, True))
        for model in models or ("default",):
            print(f"{path.parent.name}, {model}:  {report(Tracker(model), scenes)}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
