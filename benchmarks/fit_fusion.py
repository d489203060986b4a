"""Fits the weights in tracking/sensors/cues.py, and prints them.

python benchmarks/fit_fusion.py DATA

DATA holds nuscenes/ and tables/. The rigs are simulated ones, and the three real detectors of the
training drives together. The loss is the confidence's cross entropy plus the box's error.
"""

import sys
from collections.abc import Iterator
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from sensors import RIGS, rig_of, silent

from grae3dmot import Scene, Tracker
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.core.spatial.matching import best_matching
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source
from grae3dmot.simulation.rigs import rig_scenes
from grae3dmot.tracking.sensors.cues import CUES, FITTED
from grae3dmot.tracking.sensors.scenes import noted_frames
from grae3dmot.tracking.whole_scene import started

MODELS = (*["default"] * 8, "open", "kalman")  # take turns
SIMULATED_RIGS, SIMULATED_SHARE = 100, 0.12  # of the rows
ROWS, MOST_SENSORS = 150_000, 3
Rows = dict[str, np.ndarray]


def real_rigs(data: Path) -> Iterator[Scene]:
    """The lidars' boxes are put on the frames of the camera's table, within its labels' range."""
    root, tables = data / "nuscenes", data / "tables/nuscenes"
    files = tables / "detections/sparsedrive/train.csv", tables / "labels/train.csv"
    lidars = []
    for name in ("centerpoint", "megvii"):
        source = Source(root, "dev_train", root / f"detections/{name}/dev_train.json")
        lidars.append({s.name: s for s in load_format("nuscenes").read_scenes(source, False)})
    for index, camera in enumerate(
        load_format("table").read_scenes(Source(None, None, *files), True)
    ):
        first, second = (on_frames_of(camera, own[camera.name]) for own in lidars[:: (-1) ** index])
        yield from (
            rig for build in RIGS.values() if (rig := build(first, camera, second)).sensor_names
        )
        yield rig_of(first, second)
        yield rig_of(first, silent(camera, np.arange(len(camera)) % 2 == 1))


def on_frames_of(camera: Scene, lidar: Scene) -> Scene:
    same = abs(lidar.timestamps_us[:, None] - camera.timestamps_us) < 1000
    boxes = lidar.detections[same.any(1)[lidar.detections.frames]]
    classes = np.array(list(map(camera.class_names.index, lidar.class_names)))
    boxes = boxes.with_(frames=same.argmax(1)[boxes.frames], classes=classes[boxes.classes])
    is_small = np.isin(camera.class_names, ["pedestrian", "bicycle", "motorcycle"])[boxes.classes]
    ranges_m = np.linalg.norm(boxes.xy - camera.poses[boxes.frames, :2, 3], axis=1)
    return replace(camera, detections=boxes[ranges_m < np.where(is_small, 40, 50)], extras={})


def samples(tracker: Tracker, scene: Scene) -> Iterator[Rows]:
    """For each object and sensor: the cues, and the view's covariance and errors."""
    rig = tracker._rig
    estimates_at = started(rig, scene)
    frames = noted_frames(scene, range(len(scene)), rig.fusion, estimates_at)
    for (latest, now_s, _), labels in zip(frames, scene.labels.by_frame(len(scene)), strict=True):
        views, groups, cues = rig.fusion.described(
            latest, now_s, rig.first.classes, scene.class_names
        )
        if not len(views) or not len(labels):
            continue
        views, has = views[groups], groups >= 0
        weights, true = has / views["variance"], as_complex(labels.geometry)
        apart = abs(((views["centre"] * weights).sum(1) / weights.sum(1))[:, None] - true)
        i, j = np.nonzero(apart < 2)
        chosen = best_matching(
            i, j, 2 - apart[i, j] / 2 + 2 * (views["confidence"] * has).sum(1)[i]
        )
        label = np.full(len(groups), -1)
        label[i[chosen]] = j[chosen]
        sizes = views["estimate"]["report"]["box"][..., 3:6] / labels.geometry[label, None, 3:6]
        rows = {
            "cues": cues.view(float).reshape(*groups.shape, -1),
            "variances": views["variance"],
            "skews": views["skew"],
            "errors": views["centre"] - true[label, None],
            "resizes": sizes - 1,
        }
        padding = [(0, 0), (0, MOST_SENSORS - groups.shape[1]), (0, 0)]
        rows = {name: np.pad(own, padding[: own.ndim]) for name, own in rows.items()}
        has_say = (cues["freshness"] * np.maximum(cues["has_view"], cues["covered"])).any(1)
        yield {name: own[has_say] for name, own in (rows | {"right": label >= 0}).items()}


def gather(data: Path) -> Rows:
    chosen, rng, trackers = [], np.random.default_rng(0), cycle(map(Tracker, MODELS))
    real = (rig for rig in real_rigs(data) if rng.random() < 0.4)
    for rigs, share in (
        (real, 1 - SIMULATED_SHARE),
        (rig_scenes(0, SIMULATED_RIGS), SIMULATED_SHARE),
    ):
        parts = [rows for rig in rigs for rows in samples(next(trackers), rig)]
        whole = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        rows = rng.choice(len(whole["right"]), int(ROWS * share))
        chosen.append({name: column[rows] for name, column in whole.items()})
    return {name: np.concatenate([part[name] for part in chosen]) for name in chosen[0]}


def loss_of(weights: torch.Tensor, rows: dict[str, torch.Tensor]) -> torch.Tensor:
    """The equations of `confidence.py` and `combining.py`, with gradients."""
    cue = dict(zip(CUES.names, rows["cues"].unbind(-1), strict=True))
    support, doubt, log_trust, sharpness = (rows["cues"] @ weights).unbind(-1)
    said = torch.where(cue["has_view"] > 0, support, doubt.clamp(max=0))
    moved = (cue["freshness"] * said * torch.where(said < 0, cue["covered"], 1)).sum(1)
    logits, right = 2 * cue["lead"][:, 0] + moved, rows["right"].double()
    entropy = torch.nn.functional.binary_cross_entropy_with_logits(logits, right)

    lean, errors = rows["skews"].abs(), rows["errors"]
    long, short = (
        cue["has_view"] * (log_trust - sharpness * (rows["variances"] + side + 1e-9).log()).exp()
        for side in (lean, -lean)
    )
    mean, skew = (long + short) / 2, (long - short) / 2 * rows["skews"].sgn()
    pull, mean, skew = (mean * errors + skew * errors.conj()).sum(1), mean.sum(1), skew.sum(1)
    miss = ((mean * pull - skew * pull.conj()) / (mean**2 - skew.abs() ** 2)).abs()
    shares = (long * short + 1e-30).sqrt()
    resize = ((shares / shares.sum(1, True))[..., None] * rows["resizes"]).sum(1).abs().sum(1)
    return entropy + (right * (2 * (miss**2 + 0.05**2).sqrt() + resize)).mean()


def fit(gathered: Rows) -> dict[str, dict[str, float]]:
    rows = {name: torch.from_numpy(column) for name, column in gathered.items()}
    used = torch.tensor([[cue in own for own in FITTED.values()] for cue in CUES.names])
    weights = torch.zeros(used.shape, dtype=torch.float64)
    weights[CUES.names.index("one")] = torch.tensor([0, -1, 0, 1])
    optimiser = torch.optim.LBFGS(
        [weights.requires_grad_()], max_iter=80, line_search_fn="strong_wolfe"
    )

    def loss() -> torch.Tensor:
        optimiser.zero_grad()
        total = loss_of(weights * used, rows) + 1e-5 * weights.square().sum()
        total.backward()
        return total

    optimiser.step(loss)
    return {
        say: {cue: round(weights[CUES.names.index(cue), column].item(), 2) for cue in own}
        for column, (say, own) in enumerate(FITTED.items())
    }


if __name__ == "__main__":
    print("FITTED =", fit(gather(Path(sys.argv[1]))))
