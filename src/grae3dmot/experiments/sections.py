"""Settings as nested sections, and as dotted keys such as `model.width`."""

from collections.abc import Mapping
from typing import Any

from grae3dmot.core.settings import merge

# Their keys are the user's own words.
_WHOLE = ("class_map", "columns", "shares", "class_min_output_score", "sensors")


def flatten(values: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Turn nested sections into dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in values.items():
        is_section = isinstance(value, Mapping) and key not in _WHOLE
        flat |= flatten(value, f"{prefix}{key}.") if is_section else {f"{prefix}{key}": value}
    return flat


def nested(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Turn dotted keys into nested sections."""
    values: dict[str, Any] = {}
    for key, value in flat.items():
        for part in reversed(key.split(".")):
            value = {part: value}
        values = merge(values, value)
    return values


def without_equal(values: Mapping[str, Any], base: Mapping[str, Any]) -> dict[str, Any]:
    """Return what `values` changes in `base`."""
    changes = {}
    for key, value in values.items():
        if isinstance(value, Mapping) and isinstance(base.get(key), Mapping):
            if inner := without_equal(value, base[key]):
                changes[key] = inner
        elif key not in base or value != base[key]:
            changes[key] = value
    return changes
