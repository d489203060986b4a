"""Atomic writes, JSON, and versioned array files that never run code."""

import codecs
import json
import os
import re
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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
    (b"N", b"NaN", re.compile(rb"NaN(?=\s*[,\]}])")),
    (b"I", b"-Infinity", re.compile(rb"-Infinity(?=\s*[,\]}])")),
    (b"I", b"Infinity", re.compile(rb"Infinity(?=\s*[,\]}])")),
)


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path that replaces `path` only if the block ends without an error.

    The file keeps its permissions, and a link keeps pointing at it. A pipe is written to.
    """
    if is_stream(path):
        with _scratch_folder(None) as folder:
            yield folder / path.name
            _pour(folder / path.name, path)
        return
    target = real_path(path)
    if target.is_dir():
        raise GraeError(f"{path}: is a folder; name a file to write")
    check_writable(path)
    with _scratch_folder(target.parent) as folder:
        yield (scratch := folder / path.name)
        _copy_permissions(target, scratch)
        scratch.replace(target)


@contextmanager
def atomic_folder(path: Path, keep: Callable[[Path], bool] = lambda _: False) -> Iterator[Path]:
    """Yield a scratch folder that replaces `path` whole if the block ends without an error.

    Of the old folder's entries, only those that `keep` accepts stay. Permissions are kept.
    """
    target = real_path(path)
    if target.exists() and not target.is_dir():
        raise GraeError(f"{path}: is a file; name a folder to write")
    check_writable(path)
    # Such a folder cannot be renamed, or would be pulled from under the user's shell.
    fixed = target.is_dir() and (
        target.is_mount()
        or Path.cwd().is_relative_to(target)
        or not os.access(target.parent, os.W_OK)
    )
    with _scratch_folder(target if fixed else target.parent) as folder:
        new, old = folder / "new", folder / "old"
        new.mkdir()
        yield new
        present = [e for e in target.iterdir() if e != folder] if target.exists() else []
        leaving = [e for e in present if os.path.lexists(new / e.name) or not keep(e)]
        for entry in leaving:
            check_writable(entry)
        for entry in (new, *new.rglob("*")):
            _copy_permissions(target / entry.relative_to(new), entry)
        if fixed or len(leaving) < len(present):
            # Everything old leaves before anything new arrives, so the two never mix.
            old.mkdir()
            moves = [(entry, old / entry.name) for entry in leaving]
            _move_all(moves + [(entry, target / entry.name) for entry in new.iterdir()])
        else:
            _move_all([(target, old), (new, target)] if target.exists() else [(new, target)])


def real_path(path: Path) -> Path:
    """Return the path without links and `..`, even after a folder that does not exist."""
    return Path(os.path.realpath(path))


def is_stream(path: Path) -> bool:
    """Say whether `path` is a pipe, a device or an open descriptor such as /dev/stdout."""
    target = real_path(path)
    return _descriptor(path) is not None or (
        target.exists() and not (target.is_file() or target.is_dir())
    )


def check_writable(path: Path) -> None:
    """Refuse a read-only file or folder, and a new one that has no place to go."""
    target = real_path(path)
    nearest = next(place for place in (target, *target.parents) if os.path.lexists(place))
    if nearest != target and not nearest.is_dir():
        raise GraeError(f"{path}: cannot be written, since {nearest} is not a folder")
    for place in (nearest, nearest.parent) if nearest.is_file() else (nearest,):
        # The mode counts too, since root may write anywhere.
        if not (place.stat().st_mode & stat.S_IWUSR and os.access(place, os.W_OK)):
            cause = "is read-only" if place == target else f"lies in the read-only folder {place}"
            raise GraeError(f"{path}: {cause}; make it writable or choose another name")


@contextmanager
def _scratch_folder(parent: Path | None) -> Iterator[Path]:
    """Only its owner can enter it, so a private file is never readable while it is written."""
    if parent is not None:
        parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".grae-", dir=parent) as folder:
        yield Path(folder)


def _copy_permissions(old: Path, new: Path) -> None:
    if not old.exists() or old.is_dir() != new.is_dir():
        return
    status = old.stat()
    if hasattr(os, "chown"):
        for owner in ((-1, status.st_gid), (status.st_uid, -1)):
            with suppress(OSError):  # only root may give a file away
                os.chown(new, *owner)
    with suppress(PermissionError):  # some file systems have no permissions
        shutil.copystat(old, new)  # the mode, and on Linux the access lists
    os.utime(new)


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Rename all of them or, after an error or an interrupt, none."""
    done: list[tuple[Path, Path]] = []
    try:
        for start, end in moves:
            done.append((start, end))
            start.rename(end)
    except BaseException:
        for start, end in reversed(done):
            if not os.path.lexists(start):
                end.rename(start)
        raise


def _descriptor(path: Path) -> int | None:
    """The number of this process's open file that `path` names, as /dev/stdout names 1."""
    descriptors = real_path(Path("/dev/fd"))
    for _ in range(40):  # links may form a loop
        if path.name.isdecimal() and real_path(path.parent) == descriptors:
            return int(path.name)
        if not path.is_symlink():
            break
        path = path.parent / path.readlink()
    return None


def _pour(file: Path, stream: Path) -> None:
    # Opening a descriptor again by its name would empty the file that the shell appends to.
    number = _descriptor(stream)
    with (
        file.open("rb") as data,
        real_path(stream).open("wb") if number is None else os.fdopen(os.dup(number), "wb") as sink,
    ):
        shutil.copyfileobj(data, sink)


def write_bytes(path: Path, data: bytes) -> None:
    """Replace the file whole or not at all, as `atomic` does."""
    with atomic(path) as scratch:
        scratch.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    """Replace the file with this text in UTF-8, whole or not at all."""
    write_bytes(path, text.encode())


def to_json(value: object) -> str:
    """Return indented JSON in which NaN is null."""
    return msgspec.json.format(msgspec.json.encode(value)).decode() + "\n"


def read_text(path: Path) -> str:
    """Read UTF-8 with or without a byte order mark, and refuse any other encoding."""
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise GraeError(f"{path}: byte {error.start} is not UTF-8; save it as UTF-8") from None


def read_yaml(path: Path, kind: str = "safe") -> dict[Any, Any]:
    """Read a file of `key: value` lines, which may have none. The `kind` "rt" keeps comments."""
    from ruamel.yaml import YAML  # most commands start without it
    from ruamel.yaml.error import YAMLError

    text = read_text(path)
    try:
        values = YAML(typ=kind).load(text)
    except (YAMLError, ValueError, TypeError, RecursionError) as error:
        mark = getattr(error, "problem_mark", None)
        cause = " ".join(str(getattr(error, "problem", None) or error).split())
        line = f"line {mark.line + 1}: " if mark else ""
        raise GraeError(f"{path}: {line}not valid YAML: {cause}") from None
    if not isinstance(values, dict | None):
        raise GraeError(f"{path}: must hold 'key: value' lines")
    return {} if values is None else values


def read_json(path: Path, kind: type[T]) -> T:
    """Decode a file into `kind`. NaN and Infinity are read as null."""
    data = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    for capital, word, pattern in _NOT_FINITE:
        if capital in data and word in data:  # one byte is ruled out far faster than a word
            data = pattern.sub(b"null", data)
    return decode_json(data, kind, str(path))


def decode_json(data: bytes | msgspec.Raw, kind: type[T], place: str) -> T:
    """Decode JSON into `kind`. An error names `place` and the faulty field."""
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
    """Read only the header of a `save_arrays` file, and refuse another kind or a later version."""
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
    """Refuse a file of a later format version than the `known` one."""
    if found > known:
        raise GraeError(
            f"{path}: has format version {found}, and this release reads up to {known}; "
            "upgrade grae3dmot"
        )


def load_arrays(
    path: Path, kind: str, version: int
) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Read the arrays and the header that `save_arrays` wrote."""
    header = load_header(path, kind, version)
    return safetensors.numpy.load_file(path), header
