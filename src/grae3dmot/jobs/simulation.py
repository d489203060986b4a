"""Writing the simulated mini split, or the example tables, into a user's folder."""

import re
from pathlib import Path

from grae3dmot.core.io.outputs import FolderKind, claim, head
from grae3dmot.simulation.mini import write_example, write_mini


def _is_mini(folder: Path) -> bool:
    if folder.name == "waymo":  # the pattern below has already checked the name of every file
        return folder.is_dir()
    return (
        re.search(rb'"name":"sim\d+-n000"', head(folder / "v1.0-trainval/scene.json")) is not None
    )


_EXAMPLE = FolderKind("an example", lambda entry: entry.name in ("boxes.csv", "labels.csv"))
_NUSCENES_TABLES = (
    "attribute|calibrated_sensor|category|ego_pose|instance|log|map|sample|sample_annotation|"
    "sample_data|scene|sensor|splits|visibility"
)
_DETECTIONS = r"detections/simulated/sim_(train|val)"
_MINI = FolderKind(
    "a mini split",
    lambda entry: entry.name in ("nuscenes", "waymo"),
    _is_mini,
    nested=rf"nuscenes/({_DETECTIONS}|v1\.0-trainval/({_NUSCENES_TABLES}))\.json"
    rf"|waymo/({_DETECTIONS}\.pkl|labels/sim_(train|val)/\w+/sim\d+-w\d+\.parquet)",
)


def simulate(folder: Path, seed: int, example: bool, force: bool) -> None:
    """Write the mini split into `folder`, or with `example` a table of boxes and one of labels."""
    kind, write = (_EXAMPLE, write_example) if example else (_MINI, write_mini)
    with claim(folder, kind, force=force).writing() as scratch:
        write(scratch, seed)
