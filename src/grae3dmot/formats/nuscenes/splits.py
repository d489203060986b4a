"""The official splits, and a user's own in `splits.json`."""

from pathlib import Path

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import read_json

_TRAIN_DETECT = """1-2 41-76 161-168 170-176 190-196 199-200 202-204 206-214 254-264 283-306 315-318
321 323-324 347-375 382 420-439 457-459 461-465 467-469 471-472 474-480 566 568 570-578 580 582-583
665-679 681 683-689 739-741 744 746-747 749-752 757-765 767-769 868-873 875-878 880 882-903 945 947
949 952-953 955-961 975-984 988-991 1011-1025 1074-1102 1104-1105"""
_TRAIN_TRACK = """4-11 19-34 120-135 138-139 149-152 154-155 157-160 177-185 187-188 218-220 222
224-253 328 376-381 383-386 388-403 405-408 410-419 440-456 499-502 504-515 517-518 525-539 541-546
584-600 639-664 695-698 700-701 703-719 726-728 730-731 733-738 786-787 789-792 803-806 808-813
815-817 819-822 847-856 858 860-866 992 994-1010 1044-1058 1106-1110"""
_VAL = """3 12-18 35-36 38-39 92-110 221 268-278 329-332 344-346 519-524 552-565 625-627 629-630
632-638 770-771 775 777-778 780-784 794-800 802 904-917 919-931 962-963 966-969 971-972 1059-1073"""
_TEST = """77-91 111-119 140 142-148 265-266 279-282 307-314 333-343 481-498 547-551 601-604 606-624
827-831 833-842 844-846 932-933 935-943 1026-1043"""

# Each split's version folder and scene numbers.
OFFICIAL = {
    "train": ("v1.0-trainval", f"{_TRAIN_DETECT} {_TRAIN_TRACK}"),
    "train_detect": ("v1.0-trainval", _TRAIN_DETECT),
    "train_track": ("v1.0-trainval", _TRAIN_TRACK),
    "val": ("v1.0-trainval", _VAL),
    "test": ("v1.0-test", _TEST),
    "mini_train": ("v1.0-mini", "61 553 655 757 796 1077 1094 1100"),
    "mini_val": ("v1.0-mini", "103 916"),
}


def official_scenes(split: str) -> list[str]:
    """List an official split's scene names, such as `scene-0003`, in rising order."""
    spans = [[int(end) for end in span.split("-")] for span in OFFICIAL[split][1].split()]
    return sorted(f"scene-{n:04d}" for span in spans for n in range(span[0], span[-1] + 1))


def find_split(root: Path, split: str) -> tuple[Path, list[str]]:
    """The folder of tables that holds a split, and the split's scene names.

    `root` is the data set's folder, or one of its version folders.
    """
    folders = [path.parent for path in (*root.glob("scene.json"), *root.glob("*/scene.json"))]
    if not folders:
        raise GraeError(f"{root}: no nuScenes tables here (looked for v1.0-trainval/scene.json)")
    if split in OFFICIAL:
        version = (root.parent if root in folders else root) / OFFICIAL[split][0]
        if not version.is_dir() and len(folders) > 1:
            raise GraeError(f"{root}: split '{split}' needs the tables in {version.name}")
        return (version if version.is_dir() else folders[0]), official_scenes(split)
    known = []
    for folder in sorted(folders):
        if (folder / "splits.json").exists():
            custom = read_json(folder / "splits.json", dict[str, list[str]])
            if split in custom:
                return folder, custom[split]
            known += list(custom)
    raise GraeError(f"{root}: unknown split '{split}'; choose {listing([*known, *OFFICIAL], 20)}")
