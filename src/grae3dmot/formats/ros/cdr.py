"""The bytes of the two messages that a bag's time goes into, without an object for each field.

rosbags, which codes every other message, is several times slower. In little-endian CDR a number
lies at a multiple of its size, counted from the end of the first four bytes. A sequence starts with
its length, and so does a text, whose length includes a closing NUL.
"""

from collections.abc import Iterable
from functools import lru_cache
from struct import Struct
from struct import error as StructError
from typing import NamedTuple

import numpy as np

_LITTLE_ENDIAN = b"\0\1\0\0"
COUNT, _STAMP = Struct("<I"), Struct("<iI")
# A Detection3D's doubles: its one result's score, pose and covariance, and its box's pose and size.
_DOUBLES = 1 + 7 + 36 + 7 + 3
_SCORE_AND_BOX = np.array([0, 44, 45, 46, 50, 47, 48, 49, 51, 52, 53])


class Detections(NamedTuple):
    """What we read of a Detection3DArray whose detections have one result each."""

    stamp_ns: int
    frame_id: str
    classes: list[str]
    ids: list[str]
    numbers: np.ndarray  # (N, 11) score, position, quaternion w, x, y, z, and size


def unpack_detections(data: bytes) -> Detections | None:
    """Read such a message in Humble's layout, or give None if the bytes are anything else."""
    body, number_at = bytes(data[4:]), COUNT.unpack_from

    def text_at(start: int) -> tuple[str, int]:
        """Give a text, and the first place after it that a length may have."""
        last = start + 3 + number_at(body, start)[0]
        if last < start + 4 or body[last]:
            raise ValueError("a text has no closing NUL")
        return body[start + 4 : last].decode(), last + 4 & -4

    if data[:2] != _LITTLE_ENDIAN[:2]:
        return None
    classes, ids, starts = [], [], []
    try:
        seconds, nanoseconds = _STAMP.unpack_from(body)
        frame_id, at = text_at(_STAMP.size)
        count, at = number_at(body, at)[0], at + 4
        for _ in range(count):
            _, at = text_at(at + _STAMP.size)
            if number_at(body, at)[0] != 1:
                return None
            name, at = text_at(at + 4)
            starts.append(start := (at + 4) // 8)
            identity, at = text_at(8 * (start + _DOUBLES))
            classes.append(name)
            ids.append(identity)
    except (StructError, IndexError, ValueError):
        return None
    if at < len(body):
        return None
    doubles = np.frombuffer(body, "<f8", len(body) // 8)
    numbers = doubles[np.array(starts, np.int64)[:, None] + _SCORE_AND_BOX]
    return Detections(seconds * 10**9 + nanoseconds, frame_id, classes, ids, numbers)


@lru_cache(4096)  # a track's texts come again in every frame
def text(value: str, is_last: bool = False) -> bytes:
    """Pack a text, padded for the field after it unless it `is_last` in its message."""
    letters = value.encode() + b"\0"
    return COUNT.pack(len(letters)) + letters + bytes(0 if is_last else -len(letters) % 4)


def header(stamp_ns: int, frame_id: str) -> bytes:
    """Pack a std_msgs/Header."""
    return _STAMP.pack(*divmod(stamp_ns, 10**9)) + text(frame_id)


def rows_of(doubles: np.ndarray) -> list[bytes]:
    """Pack each row of (N, K) numbers as K doubles."""
    return np.ascontiguousarray(doubles, "<f8").view(f"V{8 * doubles.shape[1]}").ravel().tolist()


def message(start: bytes, items: Iterable[tuple[bytes, bytes]]) -> bytes:
    """Join the start of a message with items, each in two parts of which the second has doubles.

    The parts' lengths are multiples of four.
    """
    data = bytearray(_LITTLE_ENDIAN + start)
    for first, second in items:
        data += first
        data += second if len(data) % 8 else bytes(4) + second
    return bytes(data)
