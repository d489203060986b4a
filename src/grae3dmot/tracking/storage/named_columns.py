"""Arrays with named columns as one plain array a column, which is how files hold them."""

from collections.abc import Iterator, Mapping

import numpy as np

from grae3dmot.core.errors import GraeError
from grae3dmot.core.spatial.geometry import as_complex, as_xy


def columns_of(name: str, rows: np.ndarray) -> Iterator[tuple[str, np.ndarray]]:
    """Views, under names such as `tracks.last.centre`."""
    if rows.dtype.names is None:
        yield name, rows
    for field in rows.dtype.names or ():
        yield from columns_of(f"{name}.{field}", rows[field])


def split(name: str, rows: np.ndarray) -> dict[str, np.ndarray]:
    """Copies, with complex numbers as x and y."""
    return {key: _plain(column).copy() for key, column in columns_of(name, rows)}


def joined(name: str, dtype: np.dtype, arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    """The inverse of `split`, for arrays that may have come from anywhere."""
    first, _ = next(columns_of(name, np.zeros(0, dtype)))
    given = np.atleast_1d(arrays.get(first, np.zeros(0)))
    rows = np.zeros(min(len(given), given.size), dtype)  # an empty array may claim any length
    for key, column in columns_of(name, rows):
        found = checked(arrays, key, _plain(column))
        column[...] = as_complex(found) if np.iscomplexobj(column) else found
    return rows


def checked(arrays: Mapping[str, np.ndarray], name: str, like: np.ndarray) -> np.ndarray:
    found = arrays.get(name)
    if found is None or (found.dtype, found.shape) != (like.dtype, like.shape):
        raise GraeError(f"{name} is missing, or is not {like.dtype} of shape {like.shape}")
    return found


def _plain(column: np.ndarray) -> np.ndarray:
    return as_xy(column) if np.iscomplexobj(column) else column
