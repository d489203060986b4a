"""Compiling with numba. A kernel is called from Python, and a step only from compiled code."""

import hashlib
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from numba.core import event
from numba.extending import register_jitable

log = logging.getLogger(__name__)
F = TypeVar("F", bound=Callable[..., Any])
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cfunc_wrapper": True}
_SOURCE = Path(__file__).parent.parent.parent
_IMPORT = re.compile(rb"^from (grae3dmot[\w.]+) import", re.MULTILINE)


def kernel(function: F) -> F:
    """Compile on first use, and keep the result on disk if any folder can be written."""
    # numba renews its cache only when the function's own file changes. The name is part of the
    # cache's key, so with the digest in it a change to an imported step renews it too. So does
    # another numpy: version 1 cannot read the dtypes that version 2 has stored.
    function.__qualname__ += f"_{_digest(function.__module__)}_{np.__version__.replace('.', '_')}"
    compiled: Any = numba.njit(nogil=True, **_OPTIONS)(function)
    with suppress(RuntimeError):
        compiled.enable_caching()
    return compiled


def step(function: F) -> F:
    """Let kernels call this function."""
    return register_jitable(**_OPTIONS)(function)


@cache
def _digest(module: str) -> str:
    """Of a module of this package and all that it imports from the package."""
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
