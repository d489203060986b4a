"""The habits of a simulated detector, from a sharp lidar to a single camera."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from grae3dmot.simulation.worlds import CLASS_NAMES

Rng = np.random.Generator
CAR, PERSON = CLASS_NAMES.index("car"), CLASS_NAMES.index("pedestrian")
IS_RARE = ~np.isin(np.arange(len(CLASS_NAMES)), [CAR, PERSON])


@dataclass(frozen=True)
class Sensor:
    """The habits of one detector. Evidence is in logits."""

    is_camera: bool
    fading: float  # the evidence that an object loses over 50 m
    shading: float  # and that it loses when nine tenths of it are hidden
    flicker: float  # the spread of evidence from frame to frame
    floor: float  # the least evidence that gives a box
    decoys: float  # in range at a time
    deceit: float  # the mean evidence that a decoy has above the plainest
    impostors: float  # the share of the standing objects that are decoys
    modesty: float  # how much plainer a real object is to those who label it
    boldness: float  # added to all evidence, which makes the scores too high
    lobe_loss: float  # the evidence that a second box on a small thing lacks
    noise: float  # scales all errors of a box
    freshness: float  # scales those that are new in every frame
    depth_error: float  # as a share of the range

    @classmethod
    def drawn(cls, rng: Rng, rate_hz: float) -> "Sensor":
        is_fast = rate_hz >= 10
        is_camera = bool(rng.random() < (0.2 if is_fast else 0.45))
        floor = rng.choice([0.05, 0.1, rng.uniform(0.12, 0.4)], p=[0.1, 0.5, 0.4])
        return cls(
            is_camera,
            fading=rng.uniform(2.8, 5.2) if is_camera else rng.uniform(1.6, 3.6),
            shading=rng.uniform(1.5, 3.5) if is_camera else rng.uniform(1.2, 3.0),
            flicker=rng.uniform(0.15, 0.5) if is_camera else rng.uniform(0.25, 0.65),
            floor=logit(floor),
            decoys=min(rng.lognormal(np.log(14 if is_camera else 60), 0.7), 160),
            deceit=rng.uniform(0.38, 0.62),
            impostors=rng.uniform(0, 0.08) if is_camera else rng.uniform(0.1, 0.4),
            modesty=rng.uniform(2, 4) if is_camera else rng.uniform(0.5, 1.6),
            boldness=rng.uniform(-0.2, 0.9 if is_fast else 0.2),
            lobe_loss=rng.uniform(0.6, 2.2) if is_camera else rng.uniform(1.5, 3.2),
            noise=rng.lognormal(0.2 * is_camera, 0.25),
            freshness=rng.lognormal(-0.05, 0.45),
            depth_error=rng.uniform(0.012, 0.04) * is_camera,
        )
