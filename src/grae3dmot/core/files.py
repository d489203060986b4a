"""Atomic writes, JSON, and versioned array files that never run code."""

import codecs
import json
import re
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
import safetensors
import safetensors.numpy

from grae3dmot.core.errors import GraeError

T = TypeVar("T")

# Python's json module writes these bare words, which JSON does not have.
_NOT_FINITE = (
    (b"NaN", re.compile(rb"NaN(?=\s*[,\]}])")),
    (b"-Infinity", re.compile(rb"-Infinity(?=\s*[,\]}])")),
    (b"Infinity", re.compile(rb"Infinity(?=\s*[,\]}])")),
)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block ends without an error."""
    if path.is_dir():
        raise GraeError(f"{path}: is a folder; name a file to write")
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".{uuid.uuid4().hex[:8]}.{path.name}")
    try:
        yield scratch
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: Path, data: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def to_json(value: object) -> str:
    """Indented JSON in which NaN is null."""
    return msgspec.json.format(msgspec.json.encode(value)).decode() + "\n"


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise GraeError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None


def read_json(path: Path, kind: type[T]) -> T:
    """Decode a file into `kind`. NaN and Infinity are read as null."""
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    for word, pattern in _NOT_FINITE:
        if word in data:
            data = pattern.sub(b"null", data)
    return decode_json(data, kind, str(path))


def decode_json(data: bytes | msgspec.Raw, kind: type[T], place: str) -> T:
    try:
        return msgspec.json.decode(data, type=kind, strict=False)
    except msgspec.ValidationError as error:
        raise GraeError(f"{place}: {error}") from None
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise GraeError(f"{place}: not complete, valid UTF-8 JSON: {error}") from None


def save_arrays(
    path: Path, kind: str, version: int, arrays: dict[str, np.ndarray], header: dict[str, Any]
) -> None:
    """Write a safetensors file whose header names its kind and format version."""
    text = json.dumps({"kind": kind, "format_version": version, **header}, sort_keys=True)
    contiguous = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    write_bytes(path, safetensors.numpy.save(contiguous, metadata={"grae3dmot": text}))


def load_header(path: Path, kind: str, version: int) -> dict[str, Any]:
    try:
        with safetensors.safe_open(path, "np") as file:
            header: dict[str, Any] = json.loads((file.metadata() or {})["grae3dmot"])
        found, found_version = header["kind"], int(header["format_version"])
    except (safetensors.SafetensorError, KeyError, ValueError, TypeError) as error:
        raise GraeError(f"{path}: corrupt, or not a grae3dmot {kind} file ({error})") from None
    if found != kind:
        raise GraeError(f"{path}: is a {found} file, not a {kind} file")
    check_version(path, found_version, version)
    return header


def check_version(path: Path, found: int, known: int) -> None:
    if found > known:
        raise GraeError(
            f"{path}: has format version {found}, and this release reads up to {known}; "
            "upgrade grae3dmot"
        )


def load_arrays(
    path: Path, kind: str, version: int
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    header = load_header(path, kind, version)
    return safetensors.numpy.load_file(path), header
