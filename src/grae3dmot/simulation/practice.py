"""Practice scenes: a seeded mix of worlds, frame rates, frames of reference and detectors."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Meta, Scene
from grae3dmot.core.spatial.geometry import as_complex, as_xy, to_ego
from grae3dmot.simulation.detection import detect
from grae3dmot.simulation.detector import Detector, View, sometimes
from grae3dmot.simulation.scenes import labels_of, named_scene, set_on_ground
from grae3dmot.simulation.traffic import Rng
from grae3dmot.simulation.worlds import Setting, World, crowd, highway, street

FRAMES = 40
_TINY_SHARE, _HILLY_SHARE, _VELOCITY_SHARE = 0.2, 0.15, 0.25  # of all scenes
_WORLDS = {highway: 0.56, crowd: 0.19, street: 0.25}
_RATES_HZ = (2, 4, 5, 10, 20)
_HIGHWAY_RATE_SHARES = (0.42, 0.11, 0.13, 0.24, 0.1)
_TOWN_RATE_SHARES = (0.22, 0.1, 0.13, 0.4, 0.15)
_DETECTOR_SHARES = (0.2, 0.15, 0.65)  # perfect, clean and noisy
_TINY_DETECTOR_SHARES = (0.5, 0.3, 0.2)


def practice_scenes(seed: int, count: int) -> Iterator[Scene]:
    """Yield labelled scenes with detections. A scene depends only on the seed and its own index.

    Each `meta` names the scene's world, detector and frame of reference, and says if it is tiny.
    """
    for index in range(count):
        yield _scene(f"simulated-{seed}-{index}", np.random.default_rng([seed, index]))


def _scene(name: str, rng: Rng) -> Scene:
    tiny = bool(rng.random() < _TINY_SHARE)
    build = list(_WORLDS)[rng.choice(len(_WORLDS), p=list(_WORLDS.values()))]
    rate_hz = rng.choice(
        _RATES_HZ, p=_HIGHWAY_RATE_SHARES if build is highway else _TOWN_RATE_SHARES
    )
    grades = _TINY_DETECTOR_SHARES if tiny else _DETECTOR_SHARES
    detector = (_perfect, _clean, _noisy)[rng.choice(3, p=grades)]
    posed = rng.random() < (0.2 if tiny else 0.57)
    on_sensor = not posed and rate_hz >= 10 and rng.random() < 0.35
    tidy = rng.random() < (0.7 if tiny else 0.25)
    # Boxes written by hand have no sensor, so they never go out of range.
    boundless = not posed and detector is not _noisy and rng.random() < (0.8 if tiny else 0.5)
    jitter = rng.uniform(-0.02, 0.02, FRAMES) * (not tidy and rng.random() < 0.5)
    timestamps_us = np.round((np.arange(FRAMES) + jitter - jitter[0]) * 1e6 / rate_hz)
    setting = Setting(
        timestamps_us / 1e6,
        tidy,
        ego_moves=on_sensor or rng.random() < 0.65,
        range_m=np.inf if boundless else rng.uniform(45, 110 if build is highway else 70),
        top_speed_mps=35.0 if on_sensor else 65.0,  # the ego's speed adds to an oncoming one's
    )

    labels = Boxes.of()
    while len(labels) < FRAMES // 4:  # all traffic may have passed unseen
        world = build(rng, setting)
        labels = labels_of(rng, setting, world, tiny)
    view = View(labels, world.ego, setting.range_m, 1 / rate_hz)
    detections = detect(rng, view, detector(rng, view))
    if rng.random() >= _VELOCITY_SHARE:
        detections.velocities[:] = np.nan
    poses = set_on_ground(rng, world, [labels, detections], rng.random() < _HILLY_SHARE)
    if on_sensor:
        labels, detections = (
            to_ego(_relative(boxes, world, setting.times), poses) for boxes in (labels, detections)
        )
    meta: Meta = {
        "world": build.__name__,
        "detector": detector.__name__.lstrip("_"),
        "frame": "sensor" if on_sensor else "world",
        "tiny": tiny,
    }
    return named_scene(name, timestamps_us, poses if posed else None, detections, labels, meta)


def _perfect(rng: Rng, view: View) -> Detector:
    """Draw a detector that gives the labels themselves, with scores that say nothing."""
    if rng.random() < 0.55:
        constant = rng.choice([1.0, 1.0, 0.9, 0.8, 0.08, rng.uniform(0.02, 1)])
        return Detector(scores="constant", least_score=constant)
    least = rng.choice([0.02, 0.3, 0.6])
    return Detector(scores="by_object" if rng.random() < 0.55 else "random", least_score=least)


def _clean(rng: Rng, view: View) -> Detector:
    """Draw a detector with small errors, a few misses and no box where there is no object."""
    scale = _perfect(rng, view) if rng.random() < 0.3 else Detector()
    return replace(
        _erring(rng, scale, noise=np.exp(rng.uniform(np.log(0.02), np.log(0.5)))),
        evidence=rng.uniform(-0.5, 2.5),
        object_spread=0.8,
        dropouts=rng.uniform(0, 0.08),
        faults=0.3,  # so that they are not learned as signs of a false box
    )


def _noisy(rng: Rng, view: View) -> Detector:
    """Draw a detector with lasting errors, misses by range and occlusion, and false boxes."""
    false_boxes = rng.uniform(0.05, 0.7) * (len(view.labels) / FRAMES + 1)  # a frame
    false_evidence = rng.uniform(-2.55, -1.55)
    return replace(
        _erring(rng, Detector(), noise=rng.uniform(0.4, 1.5)),
        evidence=rng.uniform(2.1, 3.3),
        fading=100 / view.range_m,
        shading=2.0,
        opacity=rng.uniform(0.2, 1),
        drift=0.6,
        faint_misses=0.165,
        faults=0.8,
        decoys=0.75 * false_boxes,
        decoy_evidence=false_evidence - 0.1,
        speckle=0.9 * false_boxes,
        speckle_evidence=false_evidence,
        speckle_spread=0.7,
        speckle_repeats=1.3,
    )


def _erring(rng: Rng, detector: Detector, noise: float) -> Detector:
    """Give the detector box errors of the scale `noise`, of which a drawn share lasts."""
    lasting = rng.uniform(0.2, 0.9)
    return replace(
        detector,
        flicker=0.6,
        noise=1.15 * noise * lasting,
        memory_s=rng.uniform(0.3, 2),
        freshness=0.5 / lasting,
        jitter=noise * np.sqrt(1 - lasting**2),
        velocity_noise=0.3,
        wild_yaws=sometimes(rng, 0.15, 0.002, 0.03),
        quarter_turns=sometimes(rng, 0.15, 0.1, 0.5),
        twins=sometimes(rng, 0.12, 0.05, 0.4),
    )


def _relative(boxes: Boxes, world: World, times: np.ndarray) -> Boxes:
    """Make the velocities relative to the moving and turning ego, on the world's axes."""
    rays = as_complex(boxes.geometry) - world.ego[boxes.frames]
    velocity, turning = (np.gradient(x, times)[boxes.frames] for x in (world.ego, world.ego_yaw))
    return boxes.with_(velocities=boxes.velocities - as_xy(velocity + 1j * turning * rays))
