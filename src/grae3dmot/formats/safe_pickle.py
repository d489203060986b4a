"""Pickles of plain containers and numpy arrays, loaded without running anything that they name.

Even numpy's own constructors can be made to read raw memory, so the file reaches only the
stand-ins below, which build arrays from checked parts.
"""

import math
import pickle
import re
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from grae3dmot.core.errors import GraeError

StandIn = Callable[[str, str], Any]


class _Dtype:
    def __init__(self, code: str, *_: object) -> None:
        if not re.fullmatch(r"[biufSUO]\d{1,6}", code):
            raise pickle.UnpicklingError(f"arrays of type {code!r} are not allowed")
        self.real = np.dtype(object if code[0] == "O" else code)

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.real = self.real.newbyteorder(state[1])


class _Array(np.ndarray):
    def __setstate__(self, state: tuple[Any, ...]) -> None:
        _, shape, dtype, fortran, data = state
        real = _real(dtype)
        if real.hasobject and not (isinstance(data, list) and len(data) == math.prod(shape)):
            raise pickle.UnpicklingError("an array's items don't fit its shape")
        super().__setstate__((1, shape, real, fortran, data))


def _real(dtype: object) -> np.dtype:
    if not isinstance(dtype, _Dtype):
        raise pickle.UnpicklingError("an array has no proper type")
    return np.dtype(dtype.real.str)


def _from_buffer(data: bytes, dtype: _Dtype, shape: tuple[int, ...], order: Any) -> np.ndarray:
    return np.frombuffer(data, _real(dtype)).reshape(shape, order=order).view(_Array)


def _scalar(dtype: _Dtype, data: bytes) -> Any:
    return np.frombuffer(data, _real(dtype)).item() if data else ""


_ALLOWED: dict[str, Any] = {
    "numpy.ndarray": None,  # only ever an argument of _reconstruct
    "numpy.dtype": _Dtype,
    "numpy.core.multiarray._reconstruct": lambda *_: _Array(0),
    "numpy.core.multiarray.scalar": _scalar,
    "numpy.core.numeric._frombuffer": _from_buffer,
    "collections.OrderedDict": OrderedDict,
    "builtins.set": set,
    "builtins.frozenset": frozenset,
    # Protocol 2 has no type for bytes.
    "builtins.bytes": lambda: b"",
    "_codecs.encode": lambda text, _: text.encode("latin1"),
}


class _Unpickler(pickle.Unpickler):
    stand_in: StandIn | None

    def find_class(self, module: str, name: str) -> Any:
        known = f"{module}.{name}".replace("numpy._core.", "numpy.core.")
        known = known.replace("__builtin__.", "builtins.")
        if known not in _ALLOWED:
            if self.stand_in and (found := self.stand_in(*known.rsplit(".", 1))):
                return found
            raise pickle.UnpicklingError(
                f"refused {module}.{name}: only plain containers and numpy arrays are loaded"
            )
        return _ALLOWED[known]


def load_pickle(path: Path, stand_in: StandIn | None = None) -> Any:
    """Load plain containers and numpy arrays, and refuse a file that names anything else.

    `stand_in` may give something harmless for a further module and name, or None.
    """
    with path.open("rb") as file:
        try:
            unpickler = _Unpickler(file)
            unpickler.stand_in = stand_in
            return unpickler.load()
        except Exception as error:  # a damaged pickle can raise nearly anything
            raise GraeError(f"{path}: cannot be loaded as a pickle: {error}") from None
