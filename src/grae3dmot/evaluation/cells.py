"""A figure as text, alike in the terminal and in a study's tables."""

import math
from typing import Any

_COUNTS = {
    *("gt", "mt", "ml", "tp", "fp", "fn", "ids", "frag", "switches"),
    *("IDSW", "CLR_TP", "CLR_FP", "CLR_FN"),
}
PERCENTAGES = {"hota", "idf1", "mota_all_rows", "false_rows"}


def cell(name: str, value: Any) -> str:
    """Format a value with the digits that suit the metric `name`. A missing one is a dash."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if not isinstance(value, float):
        return "".join(c if c.isprintable() else "?" for c in str(value))
    if name in _COUNTS and (value.is_integer() or abs(value) > 10):
        return f"{value:.0f}"
    return f"{value:.3f}" if abs(value) < 10 and name not in PERCENTAGES else f"{value:.2f}"
