"""Compiling with numba. A kernel is called from Python, and a step only from compiled code."""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from importlib import import_module
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.core.caching import FunctionCache
from numba.extending import register_jitable

log = logging.getLogger(__name__)
F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_NO_JIT = numba.config.DISABLE_JIT  # type: ignore[attr-defined]
_SOURCE = Path(__file__).parent.parent.parent
# Parsing the same files with `ast` would add 40 ms to every start.
_IMPORT = re.compile(rb"^from (grae3dmot[\w.]+) import", re.MULTILINE)
_SHORTCUTS = "grae3dmot.core.numba_shortcuts"
_shortcuts: Any = import_module(_SHORTCUTS) if numba.version_info.short == (0, 68) else None


def kernel(function: F) -> F:
    """Compile on first use, and keep the result on disk if any folder can be written."""
    if _NO_JIT:
        return _interpreted(function)
    # numba renews its cache only when the function's own file changes. The name is part of the
    # cache's key, so with the digest in it a change to an imported step renews it too. So does
    # another numpy: version 1 cannot read the dtypes that version 2 has stored.
    digests = _digest(function.__module__) + _digest(_SHORTCUTS)
    function.__qualname__ += f"_{digests}_{np.__version__.replace('.', '_')}"
    plain = numba.njit(nogil=True, **_OPTIONS)
    compiled: Any = _shortcuts.Kernel(step(function), _OPTIONS) if _shortcuts else plain(function)
    with suppress(RuntimeError):
        compiled._cache = _Cache(function)  # as `enable_caching` does
    return compiled


def step(function: F) -> F:
    """Let kernels call this function."""
    if _NO_JIT:
        _give_dtypes_attributes(function)
    compiler = {"pipeline_class": _shortcuts.StepCompiler} if _shortcuts else {}
    return register_jitable(**_OPTIONS, **compiler)(function)


class _Cache(FunctionCache):
    """A kernel's files on disk. If they cannot be read or written, it is compiled again."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            if _shortcuts:
                return _shortcuts.load(self, signature, context)
            return super().load_overload(signature, context)
        except Exception:  # unpickling a damaged file can raise anything
            self._forget()
            return None

    def save_overload(self, *arguments: Any) -> None:
        try:
            super().save_overload(*arguments)
        except Exception:  # the index is written first, and may now point at other code
            self._forget()

    def _forget(self) -> None:
        with suppress(OSError):
            Path(self._cache_file._index_path).unlink()


class _Record(np.void):
    """A row whose columns are attributes, as in numba. np.record would hide one named `mean`."""

    def __getattribute__(self, name: str) -> Any:
        is_column = name in super().__getattribute__("dtype").names
        return _with_attributes(self[name]) if is_column else super().__getattribute__(name)

    def __setattr__(self, name: str, value: Any) -> None:
        self[name] = value


def _with_attributes(value: Any) -> Any:
    """Return a view of structured rows, or a tuple of such, whose columns are attributes."""
    if isinstance(value, np.ndarray | np.void) and value.dtype.names:
        return value.view((_Record, value.dtype))
    if isinstance(value, tuple):
        return tuple.__new__(type(value), map(_with_attributes, value))
    return value


def _give_dtypes_attributes(function: F) -> None:
    """Do the same for the arrays that a function makes from its module's dtypes."""
    for name, value in function.__globals__.items():
        if isinstance(value, np.dtype) and value.names:
            function.__globals__[name] = np.dtype((_Record, value))


def _interpreted(function: F) -> F:
    """Let plain Python run a kernel, for debugging with NUMBA_DISABLE_JIT=1."""
    _give_dtypes_attributes(function)

    @wraps(function)
    def run(*arguments: Any, **keywords: Any) -> Any:
        with np.errstate(all="ignore"):
            return function(*_with_attributes(arguments), **keywords)

    return cast(F, run)


@cache
def _digest(module: str) -> str:
    """Hash a module of this package, and all that it imports from the package."""
    path = _SOURCE.joinpath(*module.split("."))
    source = (path / "__init__.py" if path.is_dir() else path.with_suffix(".py")).read_bytes()
    imported = "".join(_digest(name.decode()) for name in _IMPORT.findall(source))
    return hashlib.sha256(source + imported.encode()).hexdigest()[:8]


class _Notice(event.Listener):
    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith("grae3dmot."):
            self.said = True
            log.info("compiling for this machine; later runs start at once")

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
