"""The graph cache: what training needs of each scene, worked out once."""

from collections.abc import Iterable
from pathlib import Path

import msgspec
import numpy as np

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.io.files import check_version, read_json, to_json, write_text
from grae3dmot.core.io.fingerprints import sha256
from grae3dmot.core.scene import Scene
from grae3dmot.core.settings import Settings, Share
from grae3dmot.core.terms import Terms
from grae3dmot.tracking.engine.detections import selected_rows
from grae3dmot.tracking.models import class_kind
from grae3dmot.tracking.settings import Method
from grae3dmot.training.data import identities

FORMAT_VERSION = 1
KIND = "graph cache"


class CacheSettings(Settings):
    """The filter within each class. Training applies its own rules to what remains."""

    min_score: Share = 0.0  # weaker detections are not cached
    nms_iou: Share = 0.3  # a box that overlaps a better one by more is not cached


class Entry(msgspec.Struct):
    """One cached scene, as the index lists it."""

    file: str
    detector: str
    key: str
    drive: str
    frames: int
    terms: Terms | None = None  # as the parameters state them; None leaves it to the key


class Index(msgspec.Struct):
    """A cache's `index.json`, which says all that training needs before it opens a scene."""

    format_version: int
    dataset: str
    classes: list[str]
    label_counts: list[int]
    digest: str  # of every file's content
    entries: list[Entry]

    @classmethod
    def load(cls, folder: Path) -> "Index":
        """Read the index in `folder`, and refuse one of a newer format."""
        index = read_json(folder / "index.json", cls)
        check_version(folder / "index.json", index.format_version, FORMAT_VERSION)
        return index


def add_graphs(scene: Scene, settings: CacheSettings) -> Scene:
    """Filter the detections, and link each to its label under both rules."""
    if scene.labels is None:
        raise GraeError(f"{scene.name} has no labels, so it cannot be trained on")
    method = Method(merge_classes=False, **settings.model_dump())
    scene.detections = boxes = scene.detections[selected_rows(scene.detections, method)]
    scene.extras |= {
        "overlap": identities.by_overlap(boxes, scene.labels),
        "object": identities.by_object(boxes, scene.labels),
    }
    return scene


def _in_classes(scene: Scene, classes: list[str], source: str) -> None:
    """Renumber a scene's classes as those of the first source, by name or synonym."""
    kinds = np.array([class_kind(name, classes) for name in scene.class_names], np.int64)
    for boxes in filter(None, (scene.detections, scene.labels)):
        if (foreign := kinds[boxes.classes] < 0).any():
            name = scene.class_names[boxes.classes[foreign.argmax()]]
            raise GraeError(f"{source}: its class '{name}' is none of {listing(classes, 20)}")
        boxes.classes = kinds[boxes.classes]
    scene.class_names = classes


def build_cache(
    folder: Path, dataset: str, scenes: Iterable[tuple[str, Scene]], settings: CacheSettings
) -> Index:
    """Cache (detector, scene) pairs one at a time. The first detector is the one validated on."""
    entries: list[Entry] = []
    classes: list[str] = []
    counts = np.zeros(0, np.int64)
    for detector, scene in scenes:
        if entries and scene.class_names != classes:
            _in_classes(scene, classes, detector)
        file, terms = f"{len(entries):05d}.safetensors", scene.meta.get("terms")
        entry = Entry(file, detector, scene.key, scene.drive, len(scene), terms)
        add_graphs(scene, settings).save(folder / entry.file, KIND)
        assert scene.labels is not None
        classes = scene.class_names
        found = np.bincount(scene.labels.classes, minlength=len(classes))
        counts = counts + found if entries else found
        entries.append(entry)
    digest = sha256((folder / entry.file).read_bytes() for entry in entries)
    index = Index(FORMAT_VERSION, dataset, classes, counts.tolist(), digest, entries)
    write_text(folder / "index.json", to_json(index))
    return index


def load_scene(folder: Path, entry: Entry) -> Scene:
    """Read a cached scene, whose detections are filtered and matched to its labels."""
    return Scene.load(folder / entry.file, KIND)


def split_by_drive(entries: list[Entry], folds: int, fold: int) -> tuple[list[Entry], list[Entry]]:
    """Entries to train on, and those of the drives set aside. Folds get about equal frames."""
    sizes: dict[str, int] = {}
    for entry in entries:
        sizes[entry.drive] = sizes.get(entry.drive, 0) + entry.frames
    if not folds:
        return entries, []
    if len(sizes) < 2:
        raise GraeError(
            "validation sets whole drives aside, and the training data has only one; "
            "add a drive or set train.validation_folds to 0"
        )
    totals, aside = [0] * min(folds, len(sizes)), set()
    for drive in sorted(sizes, key=lambda name: (-sizes[name], name)):
        lightest = totals.index(min(totals))
        totals[lightest] += sizes[drive]
        if lightest == len(totals) - 1 - fold % len(totals):  # fold 0 avoids the largest drive
            aside.add(drive)
    return (
        [entry for entry in entries if entry.drive not in aside],
        [e for e in entries if e.drive in aside and e.detector == entries[0].detector],
    )
