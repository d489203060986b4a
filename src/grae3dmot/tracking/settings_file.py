"""Settings files: tracking rules as YAML, a `rule: value` line each."""

import logging
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import read_yaml
from grae3dmot.core.names import canonical_class, plain_sensor
from grae3dmot.core.settings import parse
from grae3dmot.tracking.settings import TrackerSettings

log = logging.getLogger(__name__)


def read_rules(path: str | Path) -> dict[str, Any]:
    """The rules that the file sets, checked. One without a value keeps the tracker's own."""
    try:
        values = read_yaml(Path(path))
    except OSError as error:
        raise GraeError(f"{path}: {error.strerror}") from None
    if not values:  # as a failed command leaves it
        raise GraeError(f"{path}: holds no rules; write 'rule: value' lines, or leave the file out")
    for name, value in values.items():
        if isinstance(value, dict | list) and name not in ("class_min_output_score", "sensors"):
            raise GraeError(f"{path}: '{name}' holds several values; write 'rule: value' lines")
    known = TrackerSettings.model_fields
    given = {name: v for name, v in values.items() if v is not None or name not in known}
    return parse(TrackerSettings, given, str(path)).model_dump(exclude_unset=True)


def say_absent_classes(rules: Mapping[str, Any], present: Iterable[str]) -> None:
    """Warn of the classes that have a threshold in `rules`, and are none of those `present`."""
    found, stated = set(map(canonical_class, present)), rules.get("class_min_output_score") or {}
    if absent := [repr(name) for name in stated if canonical_class(name) not in found]:
        log.warning("class_min_output_score: no detection has the class %s", listing(absent))


def say_absent_sensors(rules: Mapping[str, Any], present: Iterable[object]) -> None:
    """Warn of the sensors that `rules` describe, and that are none of those `present`."""
    found = set(map(plain_sensor, present))
    if absent := [repr(k) for k in rules.get("sensors") or {} if plain_sensor(k) not in found]:
        log.warning("sensors: none of several sensors is called %s", listing(absent))
