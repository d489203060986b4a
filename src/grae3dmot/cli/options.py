"""Options that several commands share, and what they turn into."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option

from grae3dmot.core.errors import GraeError

R = TypeVar("R")
Dataset = Annotated[
    str | None,
    Option(
        help="table, nuscenes, waymo, kitti, ros, argoverse, openlabel, cvat, mmdetection3d, "
        "openpcdet or package.module:Class. [default: by the file's looks]"
    ),
]
To = Annotated[
    str | None,
    Option(
        metavar="FORMAT",
        help="table, nuscenes, nuscenes-annotations, waymo, kitti, ros, argoverse, openlabel, "
        "cvat or package.module:Class. [default: by the output's ending]",
    ),
]
Root = Annotated[Path | None, Option(help="The data set's folder.")]
Split = Annotated[str | None, Option(help="The split's name.")]
Labels = Annotated[
    Path | None, Option(help="Labels in one file: a table, or Waymo's .bin, infos or TFRecord.")
]
Poses = Annotated[
    Path | None,
    Option(
        help="KITTI's, Waymo's or Argoverse 2's poses. For CVAT and OpenLABEL, a table "
        "that has their frames."
    ),
]
Model = Annotated[
    str | None,
    Option(
        help="default, open, kitti, paper, greedy, kalman, a weights file, "
        "package.module:Class, or runs:/ and an MLflow run."
    ),
]
SettingsFile = Annotated[
    Path | None, Option("--settings", help="A YAML file of tracking rules, as grae tune writes.")
]
Rules = Annotated[
    list[str] | None,
    Option("--set", metavar="RULE=VALUE", help="Set one tracking rule; may be repeated."),
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Jobs = Annotated[int, Option(min=1, max=1024, help="Worker processes on this machine.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use this Dask scheduler's workers instead.")
]
Force = Annotated[
    bool,
    Option(
        "--force",
        help="Replace an edited output or another's file. Never an input.",
    ),
]
Params = Annotated[Path, Option(help="The pipeline's settings.")]
PARAMS = Path("params.yaml")


def _choice(choices: str, description: str) -> Any:
    return Annotated[str | None, Option(metavar=choices, help=description)]


# By their names in ReadSettings, which checks them and holds their defaults.
_READING = {
    "score_scale": _choice("probability|logit|percent", "[default: the format's usual one]"),
    "class_map": Annotated[
        list[str] | None, Option(metavar="YOURS=OURS", help="Rename a class; may be repeated.")
    ],
    "columns": Annotated[
        list[str] | None,
        Option("--column", metavar="THEIRS=OURS", help="Name a table's column; may be repeated."),
    ],
    "time_unit": _choice("s|ms|us|ns", "Of a table's timestamps. [default: s]"),
    "frame_rate": Annotated[
        float | None, Option(metavar="HZ", help="Turns a table's frame numbers into times.")
    ],
    "angle_unit": _choice("rad|deg", "Of a table's angles. [default: rad]"),
    "ego_angle_unit": _choice("rad|deg", "Of ego_yaw alone. [default: the angle unit]"),
    "length_unit": _choice("m|cm|mm|ft", "Of a table's places, sizes and speeds. [default: m]"),
    "size_unit": _choice("m|cm|mm|ft", "Of its sizes alone. [default: the length unit]"),
    "axes": _choice("z-up|camera", "A camera has x right, y down, z forward. [default: z-up]"),
    "box_frame": _choice("ego|world", "Of a table's boxes beside an ego pose. [default: ego]"),
    "unlabelled_frames": _choice(
        "auto|empty|skip",
        "Whether a frame without label rows is empty or is not scored. "
        "[default: auto, which skips only those between labels at a lower, regular rate]",
    ),
    "topic": Annotated[
        list[str] | None,
        Option(
            "--topic",
            metavar="TOPIC",
            help="Of a bag's detections or tracks; repeat it for several sensors. "
            "[default: the only one]",
        ),
    ],
    "label_topic": _choice("TOPIC", "Of a bag's labels. [default: the only one]"),
    "world_frame": _choice("FRAME", "A bag's fixed frame. [default: odom, or else map]"),
    "ego_frame": _choice(
        "FRAME", "A bag's vehicle. [default: base_link, or else the boxes' frame]"
    ),
    "check_units": Annotated[
        bool | None,
        Option(
            "--check-units/--no-check-units",
            help="Refuse numbers that look like another unit or frame. [default: check]",
        ),
    ],
}


def reads(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command all reading options in place of its parameter `**reading`."""

    @functools.wraps(command)
    def with_options(**given: Any) -> None:
        for name, option in (("class_map", "--class-map"), ("columns", "--column")):
            pairs = [pair for text in given[name] or () for pair in text.split(",")]
            given[name] = assignments(option, pairs)
        command(**given)

    keyword = inspect.Parameter.KEYWORD_ONLY
    own = inspect.signature(command).parameters.values()
    parameters = [one.replace(kind=keyword) for one in own if one.name != "reading"] + [
        inspect.Parameter(name, keyword, default=None, annotation=annotation)
        for name, annotation in _READING.items()
    ]
    with_options.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {one.name: one.annotation for one in parameters}
    return with_options


def heeding(command: Callable[..., None], group: str = "") -> Callable[..., None]:
    """Give a command the check of its options that `track`, `evaluate` and `diagnose` have."""

    @functools.wraps(command)
    def checked(**given: Any) -> None:
        from grae3dmot.jobs import options

        options.heeding(command, group)(**given)

    return checked


def assignments(option: str, texts: list[str] | None) -> dict[str, str]:
    """Parse the NAME=VALUE texts of a repeated option."""
    pairs = {}
    for text in texts or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise GraeError(f"{option} {text!r}: write it as NAME=VALUE")
        pairs[key] = value
    return pairs


def rule_changes(texts: list[str] | None) -> dict[str, Any]:
    """Parse the texts of --set, where RULE.CLASS=VALUE sets a rule for one class."""
    from grae3dmot.core.settings import merge

    changes: dict[str, Any] = {}
    for key, value in assignments("--set", texts).items():
        rule, dot, name = key.partition(".")
        if rule == "class_min_output_score" and not name:
            raise GraeError(f"--set {key}: name the class, as in {rule}.pedestrian=0.3")
        changes = merge(changes, {rule: {name: value} if dot else value})
    return changes


def run(job: Callable[..., R], options: dict[str, Any], show: Callable[[R, int], None]) -> None:
    """Call a job with a command's options. `show` gets its result, and how many files failed."""
    from grae3dmot.jobs.drives import FilesFailed

    names = inspect.signature(job).parameters.keys() - {"reading"}
    try:
        result = job(**{name: options[name] for name in names}, **options["reading"])
    except FilesFailed as error:
        if error.result is not None:
            show(error.result, len(error.failed))
        raise
    show(result, 0)
