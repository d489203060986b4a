"""Arrays with named columns as one plain array a column, which is how files hold them."""

from collections.abc import Iterator, Mapping

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.core.spatial.geometry import as_complex, as_xy


def columns_of(name: str, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Give views of the columns, under names such as `tracks.last.centre`."""
    if rows.dtype.names is None:
        yield name, rows
    for field in rows.dtype.names or ():
        yield from columns_of(f"{name}.{field}", rows[field])


def split(name: str, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Give copies of the columns, with complex numbers as x and y."""
    return {key: _plain(column).copy() for key, column in columns_of(name, rows)}


def joined(
    name: str, dtype: np.dtype, arrays: Mapping[str, np.ndarray], count: int | None = None
) -> np.ndarray:
    """The inverse of `split`, for arrays that may have come from anywhere.

    A column that is newer than the arrays is zero. Without a `count`, they give the rows' number.
    """
    if count is None:
        known = [key for key, _ in columns_of(name, np.zeros(0, dtype)) if key in arrays]
        if not known:
            raise GraeError(f"{name} is missing")
        given = np.atleast_1d(arrays[known[0]])
        count = min(len(given), given.size)  # an empty array may claim any length
    rows = np.zeros(count, dtype)
    for key, column in columns_of(name, rows):
        if key in arrays:
            found = checked(arrays, key, _plain(column))
            column[...] = as_complex(found) if np.iscomplexobj(column) else found
    return rows


def checked(arrays: Mapping[str, np.ndarray], name: str, like: np.ndarray) -> np.ndarray:
    """The named array, which must have the type and shape of `like`."""
    found = arrays.get(name)
    if found is None or (found.dtype, found.shape) != (like.dtype, like.shape):
        raise GraeError(f"{name} is missing, or is not {like.dtype} of shape {like.shape}")
    return found


def _plain(column: np.ndarray) -> np.ndarray:
    return as_xy(column) if np.iscomplexobj(column) else column
