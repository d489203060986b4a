"""When each row of a table was seen, and which rows make a frame."""

import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from grae3dmot.core.errors import GraeError
from grae3dmot.core.scene import MAX_TIMESTAMP_S, MIN_STEP_S
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.table.cells import Cells, is_text
from grae3dmot.formats.table.columns import SECONDS
from grae3dmot.formats.unused import say_unheeded

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_SWEEP_US = 500_000


class Times(NamedTuple):
    """Each row's time, and what the table said about the unit."""

    microseconds: np.ndarray  # (rows,)
    numbers: np.ndarray | None  # (rows,) the table's own frame numbers
    assumed: bool  # nothing said that the timestamps are seconds
    whole: bool  # they are written as integers


def read_times(cells: Cells, settings: ReadSettings) -> Times:
    """Read each row's time in microseconds from numbers, dates, or frame numbers and a rate."""
    numbers, rate = _frame_numbers(cells), settings.frame_rate
    if numbers is None:
        cells.need("timestamp")
    elif rate:
        if settings.time_unit:
            say_unheeded(cells.path, "--time-unit", "whose times follow from --frame-rate")
        return Times(_microseconds(cells, numbers / rate, "s"), numbers, False, False)
    elif "timestamp" not in cells:
        raise GraeError(f"{cells.path}: has frame numbers and no timestamp; give --frame-rate")
    column = cells["timestamp"]
    has_unit = pa.types.is_timestamp(column.type) or pa.types.is_duration(column.type)
    are_dates = not has_unit and (pa.types.is_time(column.type) or cells.has(":", "timestamp"))
    if settings.time_unit and (has_unit or are_dates):
        say_unheeded(cells.path, "--time-unit", "whose times are dates or durations")
    if has_unit:
        values = column.cast(pa.int64()).to_numpy().astype(float)
        return Times(_microseconds(cells, values, column.type.unit), numbers, False, False)
    if are_dates:
        return Times(_dates(cells), numbers, False, False)
    values, unit = cells.numbers("timestamp"), cells.units.get("timestamp", settings.time_unit)
    if rate and not unit and (values == values.round()).all() and (values < 1e9).all():
        return Times(_microseconds(cells, values / rate, "s"), values, False, False)
    whole = pa.types.is_integer(column.type) or (
        is_text(column) and not (cells.has(".", "timestamp") or cells.has(",", "timestamp"))
    )
    _check_precision(cells, values, SECONDS[unit or "s"])
    return Times(_microseconds(cells, values, unit or "s"), numbers, not unit, whole)


def frames_of(times: np.ndarray, numbers: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """The earliest row of each frame of one sequence, and each row's frame.

    Frame numbers gather boxes that each have their own time. A column of that name that doesn't
    follow the times counts something else.
    """
    if numbers is not None:
        order = np.lexsort((times, numbers))
        distinct, starts = np.unique(numbers[order], return_index=True)
        first = order[starts]
        steps = np.diff(times[first])
        sweep = (np.maximum.reduceat(times[order], starts) - times[first]).max()
        longest = min(_LONGEST_SWEEP_US, 2 * np.median(steps) if len(steps) else np.inf)
        if (steps > 0).all() and sweep < longest:
            return first, np.searchsorted(distinct, numbers)
    return np.unique(times, True, True)[1:]


def _frame_numbers(cells: Cells) -> np.ndarray | None:
    """Beside timestamps, a `frame` may just as well be a file's or a coordinate frame's name."""
    if "frame" not in cells:
        return None
    try:
        numbers = cells.numbers("frame")
        whole = np.isfinite(numbers) & (numbers == numbers.round())
        cells.refuse(~whole, "the frame is not a whole number")
    except GraeError:
        if "timestamp" not in cells:
            raise
        cells.set_aside("frame")
        return None
    return numbers


def _microseconds(cells: Cells, values: np.ndarray, unit: str) -> np.ndarray:
    cells.refuse(~np.isfinite(values), "the timestamp is blank or not finite")
    cells.refuse(
        abs(values) > MAX_TIMESTAMP_S / SECONDS[unit],
        f"the timestamp is too large to be in {unit}; give --time-unit",
    )
    return (values * (SECONDS[unit] * 1e6)).round().astype(np.int64)


def _dates(cells: Cells) -> np.ndarray:
    """ISO 8601 dates with times, or times of day. Without a zone they are taken as UTC."""
    codes, texts = cells.texts("timestamp")
    values, kinds = [], []
    for index, text in enumerate(texts):
        iso = re.sub(r"^(\d{4})/(\d\d)/", r"\1-\2-", text).replace(" UTC", "Z")
        undated = bool(re.match(r"\d\d?:", iso))
        try:
            moment = datetime.fromisoformat(
                "1970-01-01T" + "0" * (iso[1] == ":") + iso if undated else iso
            )
        except ValueError:
            cause = f"{text!r}; write dates as 2024-05-01T12:00:00.100" if text else "blank"
            cells.refuse(codes == index, f"the timestamp is {cause}")
        kinds.append((undated, moment.tzinfo is None))
        values.append(moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH)
    cells.refuse(
        np.array([kind != kinds[0] for kind in kinds], bool)[codes],
        "only some timestamps have a date or a time zone; write them all alike",
    )
    return np.array([value // timedelta(microseconds=1) for value in values], np.int64)[codes]


def _check_precision(cells: Cells, values: np.ndarray, seconds: float) -> None:
    """Refuse times that were rounded so coarsely that frames have fallen together."""
    column, distinct = cells["timestamp"], np.unique(values[np.isfinite(values)])
    if not len(distinct):
        return
    if column.type in (pa.float16(), pa.float32()):
        spacing = float(np.spacing(column.type.to_pandas_dtype()(abs(distinct).max())))
        step = np.diff(distinct).min() if len(distinct) > 1 else 0
        if spacing * seconds > MIN_STEP_S and step < 4 * spacing:
            raise GraeError(
                f"{cells.path}: timestamp is of type float{column.type.bit_width}, which cannot "
                f"hold these times to better than {spacing * seconds:g} s. Save them again as "
                "float64 or int64, or give a frame column and --frame-rate"
            )
    elif cells.has("E+", "timestamp"):
        shortened = pc.match_substring_regex(column, r"^\s*\d[.,]\d{1,5}E\+(09|[1-9]\d)")
        cells.refuse(
            shortened.to_numpy(),
            "a spreadsheet has cut the timestamp to a few digits; save it again in full",
        )
