"""Writes the manual's references from the code: `make docs` runs it. MkDocs loads it as a hook.

A command's meaning is its help, a function's is its docstring, and a field's is the comment on its
line or on the lines just above it.
"""

import ast
import dataclasses
import inspect
import json
import logging
import re
import textwrap
import typing
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import Any

import typer

import grae3dmot
from grae3dmot.cli.main import app
from grae3dmot.core.settings import Settings
from grae3dmot.experiments import data_settings, params
from grae3dmot.experiments.studies.study import Study
from grae3dmot.tracking.result import FrameTracks
from grae3dmot.tracking.settings import Method, TrackerSettings

REPOSITORY = Path(__file__).resolve().parents[1]
_NOTICE = "<!-- Made from the code by scripts/manual.py. Edit the code, and run `make docs`. -->"
_SHARED_BY = 5  # an option of this many commands is explained once
_BENCHMARKS = {"nuscenes": "nuScenes", "waymo": "Waymo", "kitti": "KITTI"}


def table(head: str, rows: Iterable[Iterable[str]]) -> str:
    """Lay out a Markdown table under the column names in `head`. Without rows it is empty."""
    names = head.split(", ")
    lines = [" | ".join(" ".join(cell.split()).replace("|", "/") for cell in row) for row in rows]
    top = [" | ".join(names), " | ".join(["---"] * len(names))]
    return "\n".join(f"| {line} |" for line in top + lines) if lines else ""


def comments(kind: type) -> dict[str, str]:
    """Map each public attribute that a class or its bases declare to its comment."""
    found = {}
    for base in reversed(kind.__mro__):
        if not base.__module__.startswith("grae3dmot"):
            continue
        source = inspect.getsource(base)
        lines = [line.strip() for line in source.splitlines()]
        for node in ast.parse(source).body[0].body:
            if isinstance(node, ast.AnnAssign | ast.Assign):
                name = (node.target if isinstance(node, ast.AnnAssign) else node.targets[0]).id
                above = takewhile(lambda line: line[:1] == "#", lines[node.lineno - 2 :: -1])
                beside = lines[node.end_lineno - 1].partition("  # ")[2]
                found[name] = beside or " ".join(line[2:] for line in list(above)[::-1])
    return {name: text for name, text in found.items() if not name.startswith("_")}


def commands() -> Iterator[str]:
    """Yield the blocks of the page on `grae`'s commands."""
    found = dict(_leaves(typer.main.get_command(app), "grae"))
    options = {name: [_option(c, p) for p in c.params] for name, c in found.items()}
    counts = Counter(row for rows in options.values() for row in rows)
    shared = [row for row, count in counts.items() if count >= _SHARED_BY]
    yield "# Commands"
    yield "`grae COMMAND --help` prints the same."
    yield table(
        "Command, Does", [(f"[`{n}`](#{n.replace(' ', '-')})", found[n].help) for n in found]
    )
    for name, rows in options.items():
        yield f"## {name}"
        yield found[name].help
        yield table("Argument, Meaning", [row for row in rows if row not in shared])
        if flags := [row[0].strip("`").split()[0] for row in rows if row in shared]:
            yield f"[Shared options](#shared-options): `{'`, `'.join(flags)}`."
    yield "## Shared options"
    yield table("Argument, Meaning", shared)


def _leaves(command: Any, name: str) -> Iterator[tuple[str, Any]]:
    if not hasattr(command, "commands"):
        yield name, command
    for word, child in getattr(command, "commands", {}).items():
        yield from _leaves(child, f"{name} {word}")


def _option(command: Any, parameter: Any) -> tuple[str, str]:
    usage, meaning = parameter.get_help_record(command.context_class(command))
    usage = re.sub(r"<(?:list\[)?(\w+)[^>]*>", lambda kind: kind[1].upper(), usage)
    meaning = meaning.replace("<=", " ≤ ").replace(">=", " ≥ ")
    return f"`{usage}`", meaning.replace("[", "(").replace("]", ")")


def settings() -> Iterator[str]:
    """Yield the blocks of the page on `params.yaml`, the tracking rules and studies."""
    yield "# Settings"
    yield (
        "These are the keys of [`params.yaml`](../guides/experiments.md#parameters), with the "
        "values of the preset `default`. The [tracking rules](#track) also work without the "
        "pipeline. An unknown key or a value out of range is an error that names it."
    )
    yield _keys(params.Parameters)
    yield from _sections(params.Parameters, "")
    yield "## Further data"
    yield "An item of `also_train_on` is a data set, or simulated scenes."
    yield _keys(data_settings.FurtherFiles)
    yield _keys(data_settings.FurtherSimulated)
    yield "## Studies"
    yield "These are the keys of a [study's file](../guides/experiments.md#studies)."
    yield _keys(Study)


def _section(annotation: Any) -> type[Settings] | None:
    """Give the settings that a field holds, directly or under names."""
    kind = typing.get_args(annotation)[1] if typing.get_origin(annotation) is dict else annotation
    return kind if inspect.isclass(kind) and issubclass(kind, Settings) else None


def _sections(parent: type[Settings], prefix: str) -> Iterator[str]:
    for name, field in parent.model_fields.items():
        if not (kind := _section(field.annotation)):
            continue
        yield f"{'###' if prefix else '##'} {prefix}{name}"
        if kind is params.TrackSettings:
            yield (
                "These rules are also `grae track --set RULE=VALUE`, keywords of `Tracker`, and "
                "the lines of a [settings file](../guides/tuning.md#the-settings-file). Weights "
                "bring their own, which `grae info --model NAME` prints, and "
                "[a benchmark's](../explanation/output.md#on-benchmarks) go over those."
            )
            yield _keys(TrackerSettings, rules=True)
            yield "These keys are the pipeline's own:"
            yield _keys(kind, without=TrackerSettings)
        elif kind is Method:
            yield (
                "These are the rules during training, which the weights then carry. The section "
                "takes every rule of [`track`](#track) too, and is apart from it so that those can "
                "change without retraining. The following can be set only here."
            )
            yield _keys(kind, without=TrackerSettings)
        else:
            yield inspect.getdoc(kind) or ""
            yield _keys(kind)
            yield from _sections(kind, f"{prefix}{name}.")


def _keys(kind: type[Settings], without: type[Settings] = Settings, rules: bool = False) -> str:
    meanings, rows = comments(kind), []
    for name, field in kind.model_fields.items():
        if name in without.model_fields or _section(field.annotation):
            continue
        default = "required" if field.is_required() else _value(field.default)
        for dataset, title in _BENCHMARKS.items() if rules else ():
            if (value := getattr(_rules_on(dataset), name)) != field.default:
                default += f"; on {title} {_value(value)}"
        choices = ", ".join(f"`{choice}`" for choice in _choices(field.annotation))
        meaning = f"{meanings[name]} ({choices})" if choices else meanings[name]
        rows.append((f"`{name}`", default, meaning))
    return table("Key, Default, Meaning", rows)


def _rules_on(dataset: str) -> TrackerSettings:
    files = dict.fromkeys(("root", "detections", "train_split", "eval_split"), "any")
    data = {dataset: {"format": dataset, "detectors": ["any"], **files}}
    return params.resolve({"data": data}, "the manual", dataset).track


def _choices(annotation: Any) -> list[str]:
    parts = typing.get_args(annotation)
    if typing.get_origin(annotation) is typing.Literal:
        return list(parts)
    is_union = typing.get_origin(annotation) is typing.Union
    return [choice for part in parts for choice in _choices(part)] if is_union else []


def _value(value: Any) -> str:
    if value in (None, "", [], {}):
        return ""
    return "`" + json.dumps(value, default=str).replace('"', "").replace("Infinity", ".inf") + "`"


def python() -> Iterator[str]:
    """Yield the blocks of the page on the package's public names."""
    names = sorted({*grae3dmot.__all__, "RosTracker"}, key=lambda n: (n != "Tracker", n))
    public = {name: getattr(grae3dmot, name) for name in names} | {"FrameTracks": FrameTracks}
    yield "# Python"
    yield "Import these from `grae3dmot`. `FrameTracks` is only ever a result."
    yield " · ".join(f"[`{name}`](#{name.lower()})" for name in public)
    for name, thing in public.items():
        yield f"## {name}"
        if not inspect.isclass(thing):
            yield from _call(name, thing, thing)
            continue
        has_call = "__init__" in vars(thing) and not dataclasses.is_dataclass(thing)
        yield from _call(name, thing.__init__, thing) if has_call else [inspect.getdoc(thing)]
        ours = [base for base in thing.__mro__[::-1] if base.__module__.startswith("grae3dmot")]
        members = {k: v for base in ours for k, v in vars(base).items() if not k.startswith("_")}
        fields = comments(thing)
        fields |= {k: v.__doc__ for k, v in members.items() if isinstance(v, property)}
        yield table("Attribute, Meaning", [(f"`{key}`", text) for key, text in fields.items()])
        for key, member in members.items():
            if inspect.isfunction(member) or isinstance(member, classmethod):
                yield f"### {name}.{key}"
                yield from _call(key, getattr(thing, key), getattr(thing, key))


def _call(name: str, function: Any, documented: Any) -> Iterator[str]:
    """Yield a signature, and a docstring with its `argument: meaning` parts as a table."""
    given = inspect.signature(function).parameters
    bare = [p.replace(annotation=p.empty) for p in given.values() if p.name != "self"]
    call = re.sub(r"<bound method \w+\.(\w+) .*?>>", r"log.\1", str(inspect.Signature(bare)))
    call = re.sub(r"<built-in function (\w+)>", r"\1", call)
    yield f"```text\n{textwrap.fill(name + call, 90, subsequent_indent='    ')}\n```"
    for paragraph in (inspect.getdoc(documented) or "").split("\n\n"):
        text, *parts = re.split(rf"(?:^|(?<=\. ))({'|'.join(given)}): ", paragraph, flags=re.M)
        # A line that starts a sentence of its own ends the last argument.
        if parts:
            parts[-1], *rest = re.split(r"(?<=\.)\n(?=[A-Z])", parts[-1], maxsplit=1)
            text += "".join(rest)
        rows = zip((f"`{key}`" for key in parts[::2]), parts[1::2], strict=True)
        yield table("Argument, Meaning", rows)
        yield text


def pages() -> dict[Path, str]:
    """Map each generated page to the text that the code gives it now."""
    folder = REPOSITORY / "docs/reference"
    return {
        folder / f"{blocks.__name__}.md": "\n\n".join([_NOTICE, *filter(None, blocks())]) + "\n"
        for blocks in (commands, settings, python)
    }


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    """Turn a link to a file outside docs/ into its path, since the site holds no such file."""

    def shown(link: re.Match) -> str:
        target = (Path(page.file.abs_src_path).parent / link[2]).resolve()
        if target.is_relative_to(REPOSITORY / "docs"):
            return link[0]
        if not target.exists():
            logging.getLogger("mkdocs").warning("%s: %s is missing", page.file.src_uri, link[2])
        path = target.relative_to(REPOSITORY).as_posix()
        return f"`{path}`" if path.endswith(link[1].strip("`")) else f"{link[1]} (`{path}`)"

    return re.sub(r"\[([^\[\]]+)\]\((\.\./[^)#]+)[^)]*\)", shown, markdown)


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8", newline="\n")
