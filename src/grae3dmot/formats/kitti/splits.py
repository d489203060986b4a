"""Which half of KITTI holds a split, and its sequences."""

from pathlib import Path

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.formats.kitti.rows import MAX_FRAMES, split_lines

_VAL = [f"{number:04d}" for number in (1, 6, 8, 10, 12, 13, 14, 15, 16, 18, 19)]


def find_split(root: Path, split: str) -> tuple[Path, dict[str, int]]:
    """The split's folder, and each sequence's length, or 0 where no seqmap gives it."""
    folder = _half(root, split)
    seqmaps = {
        path.suffix[1:]: _seqmap(path) for path in sorted(folder.glob("evaluate_tracking.seqmap.*"))
    }
    if split in seqmaps:
        names = list(seqmaps[split])
    else:
        everything = sorted(path.stem for path in (folder / "calib").glob("*.txt"))
        val = list(seqmaps.get("val", _VAL))
        usual = {"val": val, "train": [name for name in everything if name not in val]}
        usual |= dict.fromkeys(("training", "test", "testing"), everything)
        if split not in usual:
            raise GraeError(
                f"{folder}: unknown split '{split}'; choose {listing({*seqmaps, *usual}, 9)}"
            )
        names = usual[split]
    if not names:
        raise GraeError(f"{folder}: split '{split}' has no sequences")
    lengths = {name: length for seqmap in seqmaps.values() for name, length in seqmap.items()}
    return folder, {name: (lengths | seqmaps.get(split, {})).get(name, 0) for name in names}


def _half(root: Path, split: str) -> Path:
    """`root` holds the halves, or is one of them. Both have a sequence 0000, with other cameras."""
    wanted, other = (
        ("testing", "training") if split in ("test", "testing") else ("training", "testing")
    )
    folder = root / wanted if (root / wanted).is_dir() else root
    if folder == root and not (root / f"evaluate_tracking.seqmap.{split}").exists():
        named = [place for place in (root, root.resolve()) if place.name == other]
        if named:
            folder = named[0].with_name(wanted)
            if not folder.is_dir():
                raise GraeError(
                    f"{root}: is KITTI's {other} half, and split '{split}' needs a folder "
                    f"{wanted} beside it; add that, or give --split {other}"
                )
        elif wanted == "testing" and root.resolve().name != wanted and (root / "label_02").is_dir():
            raise GraeError(
                f"{root}: has labels, so it is not KITTI's testing half; give that as --root, "
                "or give --split training"
            )
    if not (folder / "calib").is_dir():
        raise GraeError(f"{root}: has no {wanted}/calib folder")
    return folder


def _seqmap(path: Path) -> dict[str, int]:
    lengths = {}
    for place, fields in split_lines(path):
        plain_name = fields[0].replace("_", "").replace("-", "").isalnum()
        if (
            len(fields) != 4
            or not plain_name
            or not fields[3].isdecimal()
            or int(fields[3]) > MAX_FRAMES
        ):
            raise GraeError(f"{place}: expected a line like '0001 empty 000000 000447'")
        lengths[fields[0]] = int(fields[3])
    return lengths
