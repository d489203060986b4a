"""What a reader says, once for a file, about the parts of it that it has no use for."""

import logging
from collections.abc import Collection

import numpy as np

from grae3dmot.core.errors import listing

log = logging.getLogger(__name__)
_UPRIGHT_DEG = 0.2  # a quaternion that is rounded to three digits tilts by less


def say_unused(place: object, names: Collection[str], fate: str = "not used") -> None:
    """Log that these columns or fields meet this `fate`, if there are any."""
    if names:
        log.info("%s: %s: %s", place, fate, listing(names, 20))


def say_unheeded(place: object, option: str, why: str) -> None:
    """Warn of an option that only the file's content shows to be idle."""
    log.warning("%s: %s has no effect on this file, %s", place, option, why)


def say_tilted(place: object, cosines: np.ndarray) -> bool:
    """Log that boxes lose their pitch and roll, and return whether any does.

    `cosines` is (N,), of the angle between each box's up axis and the frame's.
    """
    tilts = np.degrees(np.arccos(cosines[np.isfinite(cosines)].clip(-1, 1)))
    if tilted := bool((tilts > _UPRIGHT_DEG).any()):
        log.warning(
            "%s: boxes have a pitch or roll, here of up to %.1f°. Only their heading is used, "
            "and tracks are upright",
            *(place, tilts.max()),
        )
    return tilted
