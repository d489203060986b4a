"""The one check that no command takes an option and ignores it without a word."""

import functools
import inspect
import logging
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from grae3dmot.core.errors import GraeError
from grae3dmot.formats.profiles import is_bag, is_table, scored_as

log = logging.getLogger(__name__)
Given = dict[str, Any]  # the arguments that differ from their defaults, by their parameters' names

_SPLIT = {"root", "split"}
_BOXES = {"class_map", "check_units"}
_SCORES = {"score_scale"}
_TABLE = _BOXES | {"columns", "time_unit", "frame_rate", "axes", "box_frame"}
_TABLE |= {"angle_unit", "ego_angle_unit", "length_unit", "size_unit"}
_BAG = _BOXES | {"world_frame", "ego_frame"}
_LABELS = {"labels", "unlabelled_frames"}
# The options that a format's reader heeds, for a file of detections, of tracks and of labels.
_HEEDED = {
    "nuscenes": (_SPLIT | _BOXES | _SCORES, _SPLIT | {"check_units"}, _SPLIT),
    "waymo": (_SPLIT | _BOXES | _SCORES | {"poses"}, _SPLIT | {"poses"}, _SPLIT | {"labels"}),
    "kitti": (_SPLIT | _BOXES | _SCORES | {"poses"}, _SPLIT | {"poses"}, _SPLIT),
    "table": (_TABLE | _SCORES, _TABLE, _TABLE | _LABELS | _SPLIT),
    "ros": (_BAG | _SCORES | {"topic"}, _BAG | {"topic"}, _BAG | _LABELS | {"label_topic"}),
}
_ROLES = "detections", "tracks", "labels"
_READING = set().union(*(options for roles in _HEEDED.values() for options in roles))
_INSTEAD = {
    ("poses", "table"): "give the poses as its columns ego_x, ego_y, ego_z and ego_yaw",
    ("poses", "ros"): "the poses come from its /tf",
    ("poses", "nuscenes"): "the poses come from --root",
    ("labels", "nuscenes"): "the labels come from --root",
    ("labels", "kitti"): "the labels come from --root",
}
# Without their effect the results are still those asked for, so a warning is enough.
_HARMLESS = {"jobs", "scheduler", "device", "threads", "force", "details", "allow_mixed"} | _SCORES


def heeding(command: Callable[..., None], group: str = "") -> Callable[..., None]:
    """Make a command first refuse any option that would have no effect, or warn of it."""
    parameters = inspect.signature(command).parameters

    @functools.wraps(command)
    def checked(**arguments: Any) -> None:
        given = {k: v for k, v in arguments.items() if v not in (parameters[k].default, [], ())}
        for names, why in unused(group + command.__name__, given):
            for name in sorted(names & given.keys()):
                flag = "--column" if name == "columns" else f"--{name.replace('_', '-')}"
                flag = flag.replace("--", "--no-") if given[name] is False else flag
                if name not in _HARMLESS:
                    raise GraeError(f"{flag} has no effect {why}; leave it out")
                log.warning("%s has no effect %s", flag, why)
        command(**arguments)

    return checked


def _not_heeded(files: list[tuple[str, str]], given: Given) -> Iterator[tuple[set[str], str]]:
    """Yield reading options that these files have no use for, and why.

    Each file is a role ("detections", "tracks" or "labels") and a format, the main input first.
    """
    heeded = set().union(*(_HEEDED[kind][_ROLES.index(role)] for role, kind in files))
    kinds = " and ".join(f"{kind} {role}" for role, kind in files)
    (main, first), roles = files[0], dict(files)
    for name in sorted(_READING - heeded):
        instead = _INSTEAD.get((name, first))
        yield {name}, f"on {kinds}" + (f": {instead}" if instead else "")
    # Some formats find their frames in one of several places, and look only in the first given.
    if "labels" in given and main == "tracks":
        yield _SPLIT | {"poses"}, "beside --labels"
    elif "labels" in given and (first != "waymo" or "poses" in given):
        yield _SPLIT, "beside --labels"
    elif "poses" in given and first == "waymo" and (main == "tracks" or "labels" not in roles):
        yield _SPLIT, "beside Waymo's --poses"


def unused(command: str, given: Given) -> Iterator[tuple[set[str], str]]:
    """Yield options that this run has no use for, whether or not they are given, and why."""
    output, files = Path(given.get("output", "")), _formats(command, given)
    if files:
        yield from _not_heeded(files, given)
    if command == "stage track" and "baseline" in given:
        yield {"weights"}, "beside --baseline"
    if command == "ablations" and "plan_only" in given:
        yield {"output", "force"}, "beside --plan-only, which writes no tables"
    if command == "info" and "preset" not in given:
        yield {"width", "classes"}, "without --preset"
    if command == "benchmark" and "detections" not in given:
        other = {"dataset"} if given.get("dataset") != "nuscenes" else set()
        yield _READING | other, "on the simulated scenes that stand in for a detector's file"
    if command in ("view", "diagnose") and "output" not in given:
        yield {"force"}, "without --output"
    if command == "view" and ("output" not in given or output.suffix.lower() == ".rrd"):
        yield {"radius"}, "in Rerun, where you zoom yourself"
    if command == "evaluate" and files and scored_as(files[0][1]) == "table":
        yield {"official"}, "on tables and bags, which have no benchmark"
    elif command == "evaluate" and "official" in given and files and files[0][1] != "kitti":
        yield {"jobs", "scheduler"}, "on the benchmark's own package"
    if command in ("evaluate", "diagnose") and files:
        first, *others = given["tracks"]
        if scored_as(files[0][1]) != "table" or (not others and (first.is_file() or is_bag(first))):
            yield {"allow_mixed"}, "on the tracks of one run"
    if command == "track" and files:
        yield from _unused_in_tracking(given, files[0][1], output)


def _unused_in_tracking(given: Given, kind: str, output: Path) -> Iterator[tuple[set[str], str]]:
    from grae3dmot.tracking.associators.baselines import BASELINES

    model, (first, *others) = given.get("model", ""), given["detections"]
    if model in BASELINES or (":" in model and "/" not in model and not Path(model).exists()):
        threads = {"threads"} if model in BASELINES else set()  # they are also torch's
        yield {"device"} | threads, f"on {model}, for which grae runs no network"
    if kind == "ros" and is_bag(first) and not others:
        yield {"jobs"}, "on one bag, which is one scene"
    if kind == "ros" and "offline" not in given and not is_table(output):
        yield {"details"}, "on a bag of tracks, which holds all that its messages have room for"


def _formats(command: str, given: Given) -> list[tuple[str, str]]:
    """Find the role and format of all that the command reads; none if it will refuse the files."""
    from grae3dmot.jobs.drives import formats_of

    role = "detections" if command in ("track", "tune", "benchmark") else "tracks"
    paths = given.get(role) or [given[name] for name in "ab" if name in given]
    if command == "submit" or not paths:
        return []
    paths = paths if isinstance(paths, list) else [paths]
    has_root = given.keys() >= _SPLIT
    if not (kinds := formats_of(paths, given.get("dataset"), has_root)):
        return []
    files, kind = [(role, kind) for kind in kinds], scored_as(kinds[0])
    others = {"detections"} & given.keys() - {role}
    if command not in ("track", "benchmark"):
        # A view without labels takes its frames from the tracks.
        others |= {"labels"} if command != "view" or given.keys() & {"labels", "root"} else set()
    for other in sorted(others):  # a table and a bag may go together
        own = formats_of([given[other]], None, False) if kind == "table" and other in given else []
        files += [(other, one) for one in own or [kind] if scored_as(one) == kind] or [
            (other, kind)
        ]
    return files
