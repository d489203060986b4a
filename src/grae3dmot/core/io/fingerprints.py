"""Digests of what a result depends on, so that a changed input is never taken as done."""

import hashlib
import json
import sys
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np

_PACKAGE = Path(__file__).parents[2]
_LIBRARIES = ("numba", "numpy", "onnxruntime", "pyarrow", "scipy")  # results pass through these


def fingerprint(value: object) -> str:
    """Return the SHA-256, in hex, of what JSON can hold, and of arrays and dataclasses."""
    return sha256([json.dumps(value, sort_keys=True, default=_plain).encode()])


def sha256(parts: Iterable[bytes]) -> str:
    """Return the SHA-256, in hex, of the parts joined together."""
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part)
    return digest.hexdigest()


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray):
        return sha256([value.tobytes()])
    return getattr(value, "__dict__", None) or str(value)


def files_in(path: Path) -> list[Path]:
    """List the file itself or all files below a folder, and none if there is no such thing."""
    return list(filter(Path.is_file, sorted(path.rglob("*")) if path.is_dir() else [path]))


def content_of(path: Path) -> dict[str, str]:
    """Return a digest for each of `files_in`, whatever the name and date of `path`."""
    return {file.relative_to(path).as_posix(): sha256_of(file) for file in files_in(path)}


def sha256_of(path: Path) -> str:
    """Return the SHA-256, in hex, of a file of any size, or of a folder's files and their names."""
    if path.is_dir():
        return fingerprint(content_of(path))
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@cache  # so a worker that outlives an upgrade goes on giving the code that it has loaded
def installation() -> dict[str, str]:
    """Return the versions of Python and the libraries, and a digest of our own code."""
    from importlib.metadata import version

    code = [sha256_of(file) for file in sorted(_PACKAGE.rglob("*.py"))]
    own = {"grae3dmot": fingerprint(code)[:12], "Python": "{}.{}".format(*sys.version_info)}
    return own | {name: version(name) for name in _LIBRARIES}


@cache
def version_of(module: str) -> list[str]:
    """Return the versions of the installed distributions that provide a top-level module."""
    from importlib.metadata import packages_distributions, version

    return sorted(map(version, set(packages_distributions().get(module, ()))))
