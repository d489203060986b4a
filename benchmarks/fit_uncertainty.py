"""Fits the weights in tracking/calibration/covariance.py on training splits, and prints them.

python benchmarks/fit_uncertainty.py DATA

DATA holds nuscenes/, kitti/ and tables/. The loss is the logarithm of the 90% region's area, with a
penalty for a label outside it that is at its least when the wanted share of labels is.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import numba
import numpy as np
import torch
from scipy.stats import chi2
from uncertainty import HORIZONS_S, errors
from worse_detectors import worsened

from grae3dmot import Tracker
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.tracking.calibration.covariance import CUES, FITTED, PARTS, cues_of
from grae3dmot.tracking.calibration.detector import ray_to
from grae3dmot.tracking.whole_scene import boxes_of, own_frames, started

kitti = load_format("kitti")
nuscenes = load_format("nuscenes")
table = load_format("table")
MODELS = ("default", "kalman")
ROWS = 3000  # for each model and unit of weight
# The shares of positions and velocities to leave outside. With a tenth of each, more than a tenth
# would be outside the region of all four, since errors have heavier tails than a Gaussian.
OUTSIDE = torch.tensor([0.1, 0.085])
KITTI_DRAWS = 3  # it has few sequences, so each meets several simulated detectors


def training_sets(data: Path) -> Iterator[tuple[str, int, list[Scene]]]:
    """Names, weights and scenes: each set as it was detected, and with simulated errors."""
    root, tables, rng = data / "nuscenes", data / "tables/nuscenes", np.random.default_rng(0)
    sets = []
    for first, name in enumerate(("centerpoint", "megvii")):  # each on every other scene
        source = Source(root, "dev_train", root / f"detections/{name}/dev_train.json")
        sets.append((name, 3, 1, list(nuscenes.read_scenes(source, True))[first::2]))
    camera = Source(
        None, None, tables / "detections/sparsedrive/train.csv", tables / "labels/train.csv"
    )
    sets.append(("sparsedrive", 4, 1, list(table.read_scenes(camera, True))))
    root = data / "kitti/training"
    for name, poses in (("casa", None), ("pointrcnn", root / "poses_orbslam3")):
        source = Source(root, "train", data / "kitti/detections" / name, poses=poses)
        sets.append((name, 1, KITTI_DRAWS, list(kitti.read_scenes(source, True))))
    for name, weight, draws, scenes in sets:
        yield name, weight, scenes
        yield f"{name}, worsened", 3, [worsened(scene, rng) for scene in scenes * draws]


@numba.njit
def _described(tracks: np.ndarray, stream: np.ndarray) -> np.ndarray:
    rows = np.zeros((len(tracks), 3 + len(CUES)))
    for row, track in enumerate(tracks):
        rows[row, 0], rows[row, 1] = track.id, np.angle(ray_to(track.last, stream[0]))
        rows[row, 2] = track.last.yaw
        for place, cue in enumerate(cues_of(track, stream[0])):
            rows[row, 3 + place] = cue
    return rows


def samples(tracker: Tracker, scene: Scene) -> dict[str, np.ndarray]:
    """Of matched rows: cues, the ray's and heading's angles, and each horizon's time and errors."""
    sequence, described, reports = tracker._rig.first, [], []
    started(tracker._rig, scene)
    for frame in own_frames(sequence, scene, range(len(scene))):
        reports.append(frame)
        described.append(_described(sequence.engine.tracks, sequence.engine.stream))
    tracks = boxes_of(reports, scene, details=True)
    frames = zip(described, tracks.by_frame(len(scene)), strict=True)
    rows = np.concatenate([own[np.isin(own[:, 0], boxes.ids)] for own, boxes in frames])
    unseen_s = np.full((len(tracks), len(HORIZONS_S)), np.nan)
    missed_by = np.zeros((*unseen_s.shape, 2), complex)
    for horizon, seconds in enumerate(HORIZONS_S):
        found, elapsed_s, error = errors(scene, tracks, seconds)
        unseen_s[found, horizon] = tracks.unseen_s[found] + elapsed_s
        missed_by[found, horizon] = as_complex(error.reshape(-1, 2, 2))
    columns = {"cues": rows[:, 3:], "angles": rows[:, 1:3], "t": unseen_s, "errors": missed_by}
    return {name: column[~np.isnan(unseen_s[:, 0])] for name, column in columns.items()}


def fit(rows: dict[str, np.ndarray]) -> dict[tuple[str, str, str], float]:
    terms = [(e, part, cue) for e, own in FITTED.items() for part in own for cue in own[part]]
    spread = torch.zeros(len(terms), len(CUES), len(FITTED), len(PARTS))
    for term, (error, part, cue) in enumerate(terms):
        parts = slice(None) if part == "all" else PARTS.index(part)
        spread[term, CUES.index(cue), list(FITTED).index(error), parts] = 1
    present = torch.tensor([[part in own for part in PARTS] for own in FITTED.values()])
    # Each error's square: whole, across the ray, and across the heading.
    turned = rows["errors"][..., None] * np.exp(-1j * rows["angles"])[:, None, None]
    squares = np.concatenate([abs(turned[..., :1]) ** 2, turned.imag**2], -1) + 1e-9
    t = np.nan_to_num(rows["t"])
    shares = np.array([[t**0, t**2, t**3 / 3], [0 * t, t**0, t]]).transpose(2, 3, 0, 1)
    counts = ~np.isnan(rows["t"]) * np.array([3, 1, 1, 1]) / len(t)
    apart = np.sin(np.diff(rows["angles"]))[..., None] ** 2
    cues, squares, shares, counts, apart = (
        torch.tensor(x).float() for x in (rows["cues"], squares, shares, counts, apart)
    )
    weights = torch.tensor([-1.5 * (cue == "one") for *_, cue in terms], requires_grad=True)
    optimiser = torch.optim.LBFGS([weights], max_iter=150, line_search_fn="strong_wolfe")

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        logs = torch.tensordot(cues, torch.tensordot(weights, spread, 1), 1)
        variances = shares.flatten(1, 2) @ (torch.exp(2 * logs.clamp(-9, 9)) * present)
        variances = variances.view_as(squares)
        around, on_ray, ahead = variances.unbind(-1)
        determinant = around * (around + on_ray + ahead) + on_ray * ahead * apart
        beyond = torch.log((variances * squares).sum(-1) / determinant / chi2.ppf(0.9, 2))
        each = determinant.log() / 2 + torch.nn.functional.softplus(beyond, 20) / OUTSIDE
        total = (each.sum(-1) * counts).sum()
        total.backward()
        return total

    optimiser.step(loss)
    return dict(zip(terms, weights.tolist(), strict=True))


def gather(data: Path) -> dict[str, np.ndarray]:
    chosen, rng = [], np.random.default_rng(0)
    for name, weight, scenes in training_sets(data):
        for tracker in map(Tracker, MODELS):
            parts = [samples(tracker, scene) for scene in scenes]
            whole = {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
            rows = rng.choice(len(whole["t"]), weight * ROWS)
            chosen.append({key: column[rows] for key, column in whole.items()})
        print(f"tracked {name}", file=sys.stderr)
    return {key: np.concatenate([part[key] for part in chosen]) for key in chosen[0]}


def main(data: str) -> None:
    fitted: dict[str, dict[str, dict[str, float]]] = {}
    for (error, part, cue), weight in fit(gather(Path(data))).items():
        fitted.setdefault(error, {}).setdefault(part, {})[cue] = round(weight, 2)
    print("FITTED =", fitted)


if __name__ == "__main__":
    main(*sys.argv[1:])
