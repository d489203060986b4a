"""The arguments that the jobs share, and the check that none is taken and ignored unsaid."""

import functools
import inspect
import logging
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ParamSpec, TypeVar

from grae3dmot.core.errors import GraeError, interruptible, listing
from grae3dmot.core.settings import parse
from grae3dmot.formats import load_format, target_of
from grae3dmot.formats.interface import Format
from grae3dmot.formats.settings import ReadSettings, matched_classes
from grae3dmot.formats.source import Source
from grae3dmot.jobs.drives import are_many, formats_of

log = logging.getLogger(__name__)
P = ParamSpec("P")
R = TypeVar("R")
StrPath = str | os.PathLike[str]
Given = dict[str, Any]  # the arguments that differ from their defaults, by their parameters' names
Unused = Iterator[tuple[set[str], str]]  # options, and why they have no effect

# Without their effect the results are still those asked for, so a warning is enough.
_HARMLESS = {"jobs", "scheduler", "device", "threads", "force", "details", "allow_mixed"}
_HARMLESS |= {"score_scale"}
_READING = {"root", "split", "labels", "poses", *ReadSettings.model_fields}
_RANGES = {"jobs": (1, 1024), "threads": (1, 1024), "cases": (0, 100)}


def as_paths(given: StrPath | Sequence[StrPath]) -> list[Path]:
    """Make a list of one or more paths, each of which may be a pattern."""
    if not given:
        raise GraeError("give at least one file")
    return [Path(given)] if isinstance(given, str | os.PathLike) else list(map(Path, given))


def as_text(argument: str) -> str:
    """Decode an argument for a file's text, since Python leaves UTF-8 undecoded in the C locale."""
    return argument.encode(errors="surrogateescape").decode(errors="replace")


def make_source(
    root: StrPath | None = None,
    split: str | None = None,
    labels: StrPath | None = None,
    poses: StrPath | None = None,
    detections: StrPath | None = None,
    **reading: Any,
) -> Source:
    """Gather a job's inputs, and refuse one that is missing. `reading` makes its `ReadSettings`."""
    stated = parse(ReadSettings, {k: v for k, v in reading.items() if v is not None}, "options")
    paths = [None if one is None else Path(one) for one in (root, detections, labels, poses)]
    for path in paths:
        if path is not None and not path.exists():
            raise GraeError(f"{path}: no such file or folder")
    return Source(paths[0], split, paths[1], paths[2], paths[3], stated)


def heeding(job: Callable[P, R], group: str = "") -> Callable[P, R]:
    """Make a job refuse an argument without effect, or warn of it, and raise only `GraeError`."""
    signature = inspect.signature(job)
    defaults = {name: one.default for name, one in signature.parameters.items()}

    @functools.wraps(job)
    def checked(*arguments: P.args, **keywords: P.kwargs) -> R:
        named = signature.bind(*arguments, **keywords).arguments
        named |= named.pop("reading", {})
        given = {k: v for k, v in named.items() if v not in (defaults.get(k), None, [], (), {})}
        try:
            with interruptible(), matched_classes() as matched:
                check_arguments(group + job.__name__, given)
                result = job(*arguments, **keywords)
        except OSError as error:
            named_cause = f"{error.filename}: {error.strerror}"
            raise GraeError(named_cause if error.filename else str(error)) from error
        if idle := [name for name in given.get("class_map", ()) if str(name) not in matched]:
            log.warning("--class-map has no effect for %s: no box has that class", listing(idle))
        return result

    return checked


def flag_of(name: str) -> str:
    """Spell an argument as the command line does."""
    return "--column" if name == "columns" else f"--{name.replace('_', '-')}"


def check_arguments(command: str, given: Given) -> None:
    """Refuse an argument that is out of range or would have no effect, or warn of the latter."""
    for name, (least, most) in _RANGES.items():
        if not least <= given.get(name, least) <= most:
            raise GraeError(f"{flag_of(name)} must be from {least} to {most}")
    for names, why in unused(command, given):
        for name in sorted(names & given.keys()):
            flag = flag_of(f"no_{name}" if given[name] is False else name)
            if name not in _HARMLESS:
                raise GraeError(f"{flag} has no effect {why}; leave it out")
            log.warning("%s has no effect %s", flag, why)


def _not_heeded(files: list[tuple[str, Format]], given: Given) -> Unused:
    """Each file is a role as in `Format.heeds` and a format, the main one first."""
    heeded = {name for role, format_ in files for name in format_.heeds.get(role, ())}
    kinds, main = " and ".join(f"{format_.name} {role}" for role, format_ in files), files[0][1]
    for name in sorted(_READING - heeded):
        yield {name}, f"on {kinds}" + (f": {main.instead[name]}" if name in main.instead else "")
    displaced = [format_.overridden(given, [role for role, _ in files]) for _, format_ in files]
    yield set.intersection(*(options for options, _ in displaced)), displaced[0][1]


def unused(command: str, given: Given) -> Unused:
    """Yield options that this run has no use for, whether or not they are given, and why."""
    output, files = Path(given.get("output", "")), _formats(command, given)
    if files:
        written = []
        if command in ("track", "convert"):
            target = target_of(output, given.get("to"), files[0][1])
            is_other = command == "convert" or target != files[0][1]
            written = [("output", target)] * is_other
        yield from _not_heeded(files + written, given)
    if command == "stage track" and "baseline" in given:
        yield {"weights"}, "beside --baseline"
    if command == "ablations" and "plan_only" in given:
        yield {"output", "force"}, "beside --plan-only, which writes no tables"
    if command == "info" and "preset" not in given:
        yield {"width", "classes"}, "without --preset"
    if command == "benchmark" and "detections" not in given:
        other = {"dataset"} if given.get("dataset") != "nuscenes" else set()
        yield (
            _READING | other,
            "on the simulated scenes that stand in for a detector's file",
        )
    if command in ("view", "diagnose", "review") and "output" not in given:
        yield {"force"}, "without --output"
    if command == "view" and ("output" not in given or output.suffix.lower() == ".rrd"):
        yield {"radius"}, "in Rerun, where you zoom yourself"
    if command == "evaluate" and files and files[0][1].is_tabular:
        yield {"official"}, "on tables and bags, which have no benchmark"
    elif command == "evaluate" and "official" in given and files:
        from grae3dmot.evaluation.benchmarks import benchmark_of

        if not benchmark_of(files[0][1].name).is_official:
            yield {"jobs", "scheduler"}, "on the benchmark's own package"
    if (
        command in ("evaluate", "diagnose")
        and files
        and not (files[0][1].is_tabular and are_many(as_paths(given["tracks"]), None, False))
    ):
        yield {"allow_mixed"}, "on the tracks of one run"
    if command == "track" and files:
        yield from _unused_in_tracking(given, files[0][1], output)


def _unused_in_tracking(given: Given, format_: Format, output: Path) -> Unused:
    from grae3dmot.tracking.associators.baselines import BASELINES

    model = str(given.get("model", ""))
    if model in BASELINES or (":" in model and "/" not in model and not Path(model).exists()):
        threads = {"threads"} if model in BASELINES else set()  # they are also torch's
        yield {"device"} | threads, f"on {model}, for which grae runs no network"
    if format_.is_one_scene and not are_many(as_paths(given["detections"]), None, False):
        yield {"jobs"}, "on one file that is one scene"
    target = target_of(output, given.get("to"), format_)
    if "details" in given and not given.keys() & {"offline", "lag"} and target.streamer(output):
        yield {"details"}, "on a bag of tracks, which holds all that its messages have room for"


def _formats(command: str, given: Given) -> list[tuple[str, Format]]:
    """Find the role and format of all that the command reads; none if it will refuse the files."""
    role = "detections" if command in ("track", "tune", "benchmark", "convert") else "tracks"
    paths = given.get(role) or given.get("boxes") or [given[name] for name in "ab" if name in given]
    if command == "convert" and not paths and "dataset" in given:
        return [("labels", load_format(given["dataset"]))]
    if command == "submit" or not paths:
        return []
    has_root = given.keys() >= {"root", "split"}
    if not (kinds := formats_of(as_paths(paths), given.get("dataset"), has_root)):
        return []
    if command == "review":  # it reads each file on its own, as convert does
        if "detections" in given:
            kinds = [*kinds, *formats_of([Path(given["detections"])], None, False)]
        return [("detections", kind) for kind in kinds]
    files, scored = [(role, kind) for kind in kinds], kinds[0].scored_as
    others = {"detections"} & given.keys() - {role}
    if command not in ("track", "benchmark", "convert"):
        # A view without labels takes its frames from the tracks.
        others |= {"labels"} if command != "view" or given.keys() & {"labels", "root"} else set()
    for other in sorted(others):  # a table and a bag may go together
        own = formats_of([Path(given[other])], None, False) if other in given else []
        files += [(other, one) for one in [k for k in own if k.scored_as == scored] or [scored]]
    return files
