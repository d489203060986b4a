"""The files and libraries that a tracker's name stands for, so that a change to them is seen."""

import ast
import importlib.util
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.machinery import PathFinder
from pathlib import Path

from grae3dmot.core.shipped import SHIPPED


def files_of(tracker: str) -> dict[str, Path]:
    """Return its weights, or its `code_of`, by names that hold on any machine."""
    if tracker in SHIPPED or Path(tracker).is_file():
        return {"weights": SHIPPED.get(tracker, Path(tracker))}
    return code_of(tracker)[0]


def code_of(tracker: str) -> tuple[dict[str, Path], set[str]]:
    """Follow the `import` statements of a `package.module:Class`, without running any.

    Returns the files of its package and of the others that they lead to, and apart from those the
    top-level names of the installed libraries among them, which are not followed.
    """
    module, is_a_class, _ = tracker.partition(":")
    own = module.partition(".")[0]
    waiting = [own] if is_a_class and own.isidentifier() else []
    seen, code, libraries = {"grae3dmot", "__main__", *sys.stdlib_module_names}, {}, set()
    importlib.invalidate_caches()
    while waiting:
        if (top := waiting.pop()) in seen:
            continue
        seen.add(top)
        for place in _places(top):
            if top != own and {"site-packages", "dist-packages"} & set(place.parts):
                libraries.add(top)
                continue
            for file in sorted(place.rglob("*.py")) if place.is_dir() else [place]:
                code[file.relative_to(place.parent).as_posix()] = file
                waiting += _imports(file)
    return code, libraries


def _places(top: str) -> list[Path]:
    """Find a package's folders or a module's file. A pipeline's may lie in the working folder."""
    spec = importlib.util.find_spec(top) or PathFinder.find_spec(top, [str(Path.cwd())])
    places = spec and (spec.submodule_search_locations or [spec.origin or ""])
    paths = (Path(place) for place in places or () if place and Path(place).exists())
    return [p.relative_to(Path.cwd()) if p.parent == Path.cwd() else p for p in paths]


def _imports(file: Path) -> Iterator[str]:
    with suppress(SyntaxError, ValueError):  # Python says so itself, if the file is ever imported
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                yield from (alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                yield node.module.partition(".")[0]
