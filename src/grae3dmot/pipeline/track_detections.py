"""From a detector's file to a file of tracks."""

import os
from pathlib import Path
from typing import Any

from grae3dmot.core.outputs import FileKind, FolderKind, Output, claim
from grae3dmot.datasets import load_format
from grae3dmot.datasets.profiles import PROFILES
from grae3dmot.datasets.source import Source
from grae3dmot.pipeline.model_source import model_source
from grae3dmot.pipeline.track_files import Tally, make_tracker, write_tracks
from grae3dmot.pipeline.track_kinds import tracks_kind
from grae3dmot.tracking.models import SHIPPED
from grae3dmot.tracking.settings_file import read_rules


def track_detections(
    dataset: str,
    source: Source,
    path: Path,
    *,
    model: str | None,
    settings: Path | None = None,
    rules: dict[str, Any],
    device: str,
    threads: int,
    force: bool,
) -> Tally:
    """Track the source's detections into `path`. Without a `model`, the data set's own is used.

    `rules` come before those of the `settings` file, and both before the data set's.
    """
    model = model or PROFILES[dataset].model
    kind = tracks_kind(dataset, path)
    output = claim_beside(path, kind, dataset, source, model, settings, force)
    if settings is not None:
        rules = read_rules(settings) | rules
    with model_source(model) as found:
        tracker = make_tracker(dataset, found, rules, threads, device=device)
    scenes = load_format(dataset).read_scenes(source, False)
    return write_tracks(dataset, scenes, tracker, short_name(model), output)


def short_name(path: str) -> str:
    """A file's name may hold bytes that the locale cannot decode, and JSON cannot hold those."""
    return os.fsencode(Path(path).name).decode(errors="replace")


def claim_beside(
    path: Path,
    kind: FileKind | FolderKind,
    dataset: str,
    source: Source,
    model: str,
    settings: Path | None,
    force: bool,
) -> Output:
    """Claim the output of a command that runs `model` on the source's detections."""
    weights = SHIPPED.get(model, Path(model))
    reads = source.detections, source.labels, source.poses, weights if weights.is_file() else None
    data_sets = [source.root]
    if dataset == "kitti":  # the split may lie in the other half, beside the root
        from grae3dmot.datasets.kitti.splits import find_split

        data_sets.append(find_split(*source.root_and_split(dataset))[0])
    return claim(path, kind, reads=[*reads, settings], data_sets=data_sets, force=force)
