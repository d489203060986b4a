"""Showing one scene of a track file."""

from dataclasses import replace
from pathlib import Path

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.outputs import claim
from grae3dmot.core.scene import Scene
from grae3dmot.datasets import load_format
from grae3dmot.datasets.source import Source
from grae3dmot.viewer.clips import CLIP, render
from grae3dmot.viewer.recording import open_in_rerun


def view_file(
    dataset: str,
    tracks: Path,
    source: Source,
    output: Path | None,
    *,
    scene_name: str | None,
    min_score: float,
    radius_m: float | None,
    force: bool,
) -> None:
    """Write a clip to `output` or, without one, open Rerun."""
    reads, clip = (tracks, source.labels, source.poses), None
    if output is not None:
        clip = claim(output, CLIP, reads=reads, data_sets=[source.root], force=force)
    scene, boxes = _read_scene(dataset, tracks, source, scene_name)
    boxes = boxes[boxes.scores >= min_score]
    if clip is None:
        open_in_rerun(scene, boxes)
        return
    with clip.writing() as path:
        render(path, scene, boxes, radius_m)


def _read_scene(
    dataset: str, tracks: Path, source: Source, name: str | None
) -> tuple[Scene, Boxes]:
    alone = dataset in ("table", "waymo") and source.root is None and source.labels is None
    if alone:  # the tracks themselves give the frames
        source = replace(source, labels=tracks)
    scenes = list(load_format(dataset).read_scenes(source, True))
    names = [scene.name for scene in scenes]
    if not names or (name is not None and name not in names):
        raise GraeError(f"{tracks}: has no scene '{name or ''}'; it has {listing(names) or 'none'}")
    index = 0 if name is None else names.index(name)
    boxes = load_format(dataset).read_tracks(tracks, scenes, source)[0][index]
    return replace(scenes[index], labels=None) if alone else scenes[index], boxes
