"""The one list of what people call the classes that the shipped models know."""

import re
import unicodedata

# Each group ends with Argoverse 2's names.
_SYNONYMS = {
    "car": ("vehicle", "van", "regular_vehicle"),
    "pedestrian": ("person", "official_signaler"),
    "bicycle": ("cyclist", "bike", "bicyclist"),
    "motorcycle": ("motorbike", "motorcyclist"),
    "truck": ("lorry", "box_truck", "truck_cab", "large_vehicle"),
    "bus": ("school_bus", "articulated_bus"),
    "trailer": ("vehicular_trailer",),
}
_CANONICAL = {synonym: name for name, group in _SYNONYMS.items() for synonym in group}
# What a class says beyond its name. A rider and what is ridden share a place, and are two objects.
ORDINARY, UNKNOWN, RIDER, RIDDEN = range(4)
_ROLES = {
    UNKNOWN: "unknown unclassified unlabeled unlabelled none",
    RIDER: "rider person cyclist bicyclist motorcyclist wheeled_rider",
    RIDDEN: "bicycle bike motorcycle motorbike scooter wheeled_device wheelchair",
}
_WHOLE_NUMBER = re.compile(r"(-?\d+)[.,]0+")


def fold(name: str) -> str:
    """What is left of a name without its letter case, outer spaces and Unicode form."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def plain_number(name: str) -> str:
    """`1` for `1.0`: one blank cell makes a data frame's whole column of integers floats."""
    whole = _WHOLE_NUMBER.fullmatch(name)
    return whole[1] if whole else name


def plain_class(name: object) -> str:
    """One spelling of a class. Synonyms stay apart, since a user may tell vans from cars."""
    return plain_number(fold(str(name)))


def plain_sensor(name: object) -> str:
    """One spelling of a sensor's name, which may be a topic."""
    return plain_class(name).removeprefix("/")


def canonical_class(name: object) -> str:
    """One name for a class and all its synonyms, to find it among somebody else's classes."""
    plain = plain_class(name)
    return _CANONICAL.get(_joined(plain), plain)


def role_of(name: object) -> int:
    """Whether a class is ORDINARY, UNKNOWN, a RIDER or RIDDEN."""
    word = _joined(plain_class(name))
    return next((role for role, names in _ROLES.items() if word in names.split()), ORDINARY)


def _joined(name: str) -> str:
    return name.replace(" ", "_").replace("-", "_")
