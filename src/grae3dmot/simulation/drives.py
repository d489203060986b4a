"""Drives: scenes that stand in for real recordings, with a hard detector and imperfect labels."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy.special import logit

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Meta, Scene
from grae3dmot.core.spatial.geometry import as_xy, wrap
from grae3dmot.simulation.detection import perceive, report
from grae3dmot.simulation.detector import Detector, View, lifelong, sometimes
from grae3dmot.simulation.scenes import labels_of, named_scene, set_on_ground
from grae3dmot.simulation.traffic import Rng
from grae3dmot.simulation.worlds import Setting, World, crowd, highway, town

_WORLDS = {town: 0.8, highway: 0.15, crowd: 0.05}
_RATES_HZ = {2: 0.68, 4: 0.04, 5: 0.05, 10: 0.2, 20: 0.03}
_DURATION_S, _MOST_FRAMES = 20, 100
# The shares of cameras, lidars and dense lidars, below 10 Hz and from there up.
_SENSORS = "camera", "lidar", "dense lidar"
_SLOW_SENSOR_SHARES, _FAST_SENSOR_SHARES = (0.43, 0.48, 0.09), (0.18, 0.5, 0.32)
_MIXED_SHARE = 0.2  # of the drives: the rare classes are common there, and detected as well
_HILLY_SHARE = 0.2
_TILT = 0.015  # the spread of the ground's grade, in metres a metre
_PLAIN_EVIDENCE = 0.3  # above this, those who label a thing see it


def drive_scenes(seed: int, count: int) -> Iterator[Scene]:
    """Yield labelled scenes with detections and poses. Each depends only on seed and index."""
    for index in range(count):
        yield _drive(f"simulated-drive-{seed}-{index}", np.random.default_rng([seed, index, 1]))


def _drive(name: str, rng: Rng) -> Scene:
    build = list(_WORLDS)[rng.choice(len(_WORLDS), p=list(_WORLDS.values()))]
    rate_hz = rng.choice(list(_RATES_HZ), p=list(_RATES_HZ.values()))
    if build is highway and rng.random() < 0.7:
        rate_hz = 10
    timestamps_us = np.arange(min(_DURATION_S * rate_hz, _MOST_FRAMES)) * 10**6 // rate_hz
    sensor = str(
        rng.choice(_SENSORS, p=_FAST_SENSOR_SHARES if rate_hz >= 10 else _SLOW_SENSOR_SHARES)
    )
    range_m = rng.uniform(45, 100 if build is highway else 70)
    if sensor == "dense lidar":
        range_m = rng.uniform(70, 120)
    mixed = rng.random() < _MIXED_SHARE
    setting = Setting(
        timestamps_us / 1e6,
        tidy=False,
        ego_moves=rng.random() < 0.88,
        range_m=range_m,
        top_speed_mps=35.0,
        closest_m=0.65,
        cycling=0.3 if mixed else 0.04,
        mixed=mixed,
    )
    detector, modesty = drawn_detector(rng, sensor, rate_hz)
    if mixed:
        detector = replace(detector, rarity=rng.uniform(-0.6, 0.2), timidity=rng.random())
    labels = boxes = Boxes.of()
    while min(len(labels), len(boxes)) < len(timestamps_us):
        world = build(rng, setting)
        if len(objects := labels_of(rng, setting, _varied(rng, world))):
            # The view changes with time, and above all with the ego's travel.
            steps_s = 0.35 / rate_hz + abs(np.gradient(world.ego)).clip(max=15 / rate_hz) / 8
            view = View(objects, world.ego, range_m, steps_s)
            things, evidence, is_real = perceive(rng, view, detector)
            labels = labelled(rng, view, things, evidence + modesty * is_real)
            boxes = report(rng, view, detector, things, evidence)
            labels, boxes = _as_recorded(rng, view, world, [labels, boxes])
    labels.ids = np.unique(labels.ids, return_inverse=True)[1]
    boxes.sources = np.arange(len(boxes))
    if rng.random() >= (0.45 if rate_hz < 10 else 0.15):
        boxes.velocities[:] = np.nan
    poses = set_on_ground(rng, world, [labels, boxes], rng.random() < _HILLY_SHARE, _TILT)
    meta: Meta = {"world": build.__name__, "detector": sensor}
    return named_scene(name, timestamps_us, poses, boxes, labels, meta)


def drawn_detector(rng: Rng, sensor: str, rate_hz: float) -> tuple[Detector, float]:
    """Draw a detector, and the evidence by which a real object is plainer to those who label it.

    A dense lidar sees far, and gives low scores to many objects that are real.
    """

    def by_sensor(*bounds: tuple[float, float]) -> float:
        """Draw between the bounds of a camera, of a lidar or of a dense lidar."""
        return rng.uniform(*bounds[_SENSORS.index(sensor)])

    is_camera, is_sharp = sensor == "camera", rng.random() < 0.15
    decoys = min(rng.lognormal(np.log({"camera": 14, "lidar": 60}.get(sensor, 40)), 0.7), 160)
    duplicate_loss = by_sensor((0.6, 2.2), (1.5, 3.2), (1.5, 4.0))
    detector = Detector(
        evidence=rng.uniform(2.2, 3.6),
        fading=by_sensor((2.8, 5.2), (1.6, 3.6), (1.0, 2.6)),
        shading=by_sensor((1.5, 3.5), (1.2, 3.0), (0.6, 2.2)),
        opacity=rng.uniform(0.6, 1),
        walls_m=by_sensor((64, 128), (64, 128), (100, 220)),
        rarity=rng.uniform(0.1, 0.8),
        class_spread=0.25,
        object_spread=0.6,
        drift=0.5,
        drift_s=rng.uniform(0.7, 2.5),
        flicker=by_sensor((0.15, 0.45), (0.2, 0.55), (0.2, 0.6)),
        flicker_s=0.12,
        boldness=rng.uniform(
            -0.5 if sensor == "dense lidar" else -0.2, 0.9 if rate_hz >= 10 else 0.2
        ),
        floor=logit(rng.choice([0.05, 0.1, rng.uniform(0.12, 0.4)], p=[0.1, 0.5, 0.4])),
        faint_misses=sometimes(rng, 0.5, 0.02, 0.25),
        dropouts=sometimes(rng, 0.15, 0, 0.12),
        noise=rng.lognormal(0.2 * is_camera, 0.25),
        memory_s=rng.uniform(2, 12),
        freshness=rng.lognormal(-0.05, 0.45),
        depth_error=rng.uniform(0.012, 0.04) * is_camera,
        size_prior=1.0,
        velocity_noise=rng.lognormal(0.7 * is_camera, 0.5),
        slowing=rng.uniform(0, 0.7),
        facing=by_sensor((1.7, 2.6), (1.5, 2.6), (0.6, 2.4)),
        wild_yaws=sometimes(rng, 0.25, 0.002, 0.03),
        quarter_turns=sometimes(rng, 0.2, 0.1, 0.5),
        faults=0.1,
        decoys=decoys,
        deceit=by_sensor((0.38, 0.62), (0.38, 0.62), (0.28, 0.55)),
        impostors=by_sensor((0, 0.08), (0.1, 0.4), (0, 0.12)),
        disorder_rad=0.2,
        speckle=decoys * rng.uniform(0.1, 0.9),
        speckle_deceit=rng.uniform(0.45, 0.8),
        duplicates=rng.choice(4, p=[0.25, 0.3, 0.25, 0.2]),
        duplicate_reach=rng.uniform(0.7, 1.3),
        duplicate_loss=(duplicate_loss, duplicate_loss * rng.uniform(1.4, 3.5)),
        rivals=1.0,
        rival_loss=rng.uniform(2.4, 4.4),
        twins=sometimes(rng, 0.3, 0.03, 0.25),
        one_class=rng.random() < 0.25,
        ceiling=rng.uniform(1.4, 4),
        timidity=1.0,
        sharpness=rng.uniform(1.5, 4.5) if is_sharp else 1.0,
        offset=rng.uniform(0, 2) * is_sharp,
    )
    return detector, by_sensor((2, 4), (0.5, 1.6), (1.5, 4))


def labelled(rng: Rng, view: View, things: Boxes, evidence: np.ndarray) -> Boxes:
    """Label a thing while it is plain to see, and for some time before and after.

    So, as with a trained detector, a box's score is the best sign of whether it has a label.
    """
    count, frames = things.ids.max() + 1, len(view.ego)
    plain = things[evidence + lifelong(rng, things, 0.4) > _PLAIN_EVIDENCE]
    first, last = np.full(count, np.inf), np.full(count, -np.inf)
    np.minimum.at(first, plain.ids, plain.frames.astype(float))
    np.maximum.at(last, plain.ids, plain.frames.astype(float))
    before, after = rng.exponential(0.15 * frames, (2, count))
    first, last = (first - before)[things.ids], (last + after)[things.ids]
    labels = things[(first <= things.frames) & (things.frames <= last)]
    wobble = np.column_stack([view.drift(rng, labels, 5.0) for _ in range(2)])
    labels.geometry[:, :2] += rng.uniform(0.01, 0.06) * wobble
    return labels.in_frame_order()


def _varied(rng: Rng, world: World) -> World:
    """Trucks, buses and trailers come in many sizes."""
    parts = []
    for part in world.parts:
        geometry, frames = part.geometry.copy(), len(world.ego)
        shrinking = np.repeat(rng.uniform(-0.35, 0.08, len(part) // frames), frames)
        geometry[:, 2:6] *= np.exp(np.outer(shrinking * (geometry[:, 3] > 5.6), [0.6, 1, 0.5, 0.6]))
        parts.append(part.with_(geometry=geometry))
    return replace(world, parts=parts)


def _as_recorded(rng: Rng, view: View, world: World, parts: list[Boxes]) -> list[Boxes]:
    """Place the boxes by poses that drift, and perhaps keep only those ahead of the ego."""
    ego = Boxes.of(np.zeros((len(view.ego), 7)), ids=0, frames=np.arange(len(view.ego)))
    x, y, turn, pitch, roll = (view.drift(rng, ego, memory_s) for memory_s in (8, 8, 3, 1, 1))
    drift_m = rng.exponential(0.08)
    half_view = rng.uniform(0.6, 1.6) if rng.random() < 0.12 else np.inf
    recorded = []
    for boxes in parts:
        rays, frames, geometry = view.rays(boxes), boxes.frames, boxes.geometry.copy()
        geometry[:, :2] += drift_m * as_xy((x + 1j * y)[frames] + 0.02j * turn[frames] * rays)
        geometry[:, 2] += 0.002 * (rays * (pitch + 1j * roll)[frames]).real
        inside = abs(wrap(np.angle(rays) - world.ego_yaw[frames])) < half_view
        recorded.append(boxes.with_(geometry=geometry)[inside & (abs(rays) < view.range_m)])
    return recorded
