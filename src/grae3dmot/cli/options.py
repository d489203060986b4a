"""Options that several commands share, and what they turn into."""

import re
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TypeVar

from typer import Option

from grae3dmot.core.errors import GraeError

if TYPE_CHECKING:
    from grae3dmot.datasets.source import Source

T = TypeVar("T")

Dataset = Annotated[
    str | None, Option(help="nuscenes, waymo, kitti or table. [default: by the file's ending]")
]
Root = Annotated[Path | None, Option(help="The data set's folder.")]
Split = Annotated[str | None, Option(help="The split's name.")]
Labels = Annotated[
    Path | None, Option(help="Labels in one file: a table, or Waymo's .bin, infos or TFRecord.")
]
Poses = Annotated[Path | None, Option(help="KITTI's folder of poses, or Waymo's file of them.")]
Model = Annotated[
    str | None,
    Option(help="default, kitti, greedy, kalman, a weights file, or runs:/ and an MLflow run."),
]
ScoreScale = Annotated[str | None, Option(help="probability, logit or percent.")]
TimeUnit = Annotated[str, Option(help="Of a table's timestamps: s, ms, us or ns.")]
ClassMap = Annotated[
    list[str] | None, Option(metavar="YOURS=OURS", help="Rename a class; may be repeated.")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Params = Annotated[Path, Option(help="The pipeline's settings.")]
PARAMS = Path("params.yaml")


def assignments(option: str, texts: list[str] | None) -> dict[str, str]:
    pairs = {}
    for text in texts or ():
        key, equals, value = (part.strip() for part in text.partition("="))
        if not (key and equals and value):
            raise GraeError(f"{option} {text!r}: write it as NAME=VALUE")
        pairs[key] = value
    return pairs


def make_source(
    root: Path | None = None,
    split: str | None = None,
    labels: Path | None = None,
    poses: Path | None = None,
    detections: Path | None = None,
    score_scale: str | None = None,
    time_unit: str = "s",
    class_map: list[str] | None = None,
) -> "Source":
    from grae3dmot.core.settings import ReadSettings, parse
    from grae3dmot.datasets.source import Source

    for path in (root, labels, poses):
        if path is not None and not path.exists():
            raise GraeError(f"{path}: no such file or folder")
    names = assignments(
        "--class-map", [pair for text in class_map or () for pair in text.split(",")]
    )
    values = {"score_scale": score_scale, "time_unit": time_unit, "class_map": names}
    return Source(root, split, detections, labels, poses, parse(ReadSettings, values, "options"))


def keep_inputs(output: Path, *inputs: Path | None) -> None:
    for path in inputs:
        if path is not None and output.exists() and path.exists() and output.samefile(path):
            raise GraeError(f"{output}: is also an input; choose another name for the output")


@contextmanager
def model_source(name: str) -> Iterator[str | Path]:
    """A name or path for `Tracker`. An MLflow run's weights last as long as the block."""
    is_run = name.startswith("runs:/") or (
        re.fullmatch("[0-9a-f]{32}", name) and not Path(name).exists()
    )
    if not is_run:
        yield name
        return
    from grae3dmot.reporting.runs import WEIGHTS_FILE, Runs

    with tempfile.TemporaryDirectory() as scratch:
        run = name.removeprefix("runs:/").removesuffix(f"/{WEIGHTS_FILE}")
        yield Runs().weights_of(run, Path(scratch))


def progress(items: Iterable[T], what: str, unit: str = " scenes") -> Iterable[T]:
    """A bar on standard error, once the work has taken a moment. A log gets it less often."""
    from tqdm import tqdm

    delay, interval = (2, 1) if sys.stderr.isatty() else (20, 20)
    return tqdm(items, what, unit=unit, delay=delay, mininterval=interval, leave=False)
