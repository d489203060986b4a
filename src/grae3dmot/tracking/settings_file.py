"""Settings files: tracking rules as YAML, a `rule: value` line each."""

from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import read_yaml
from grae3dmot.core.settings import parse
from grae3dmot.tracking.settings import TrackerSettings


def read_rules(path: str | Path) -> dict[str, Any]:
    """The rules that the file sets, checked. One without a value keeps the tracker's own."""
    try:
        values = read_yaml(Path(path))
    except OSError as error:
        raise GraeError(f"{path}: {error.strerror}") from None
    if not values:  # as a failed command leaves it
        raise GraeError(f"{path}: holds no rules; write 'rule: value' lines, or leave the file out")
    for name, value in values.items():
        if isinstance(value, dict | list):
            raise GraeError(f"{path}: '{name}' holds several values; write 'rule: value' lines")
    known = TrackerSettings.model_fields
    given = {name: v for name, v in values.items() if v is not None or name not in known}
    return parse(TrackerSettings, given, str(path)).model_dump(exclude_unset=True)
