"""Tracking several scenes side by side, so that they share each call of the network.

On small frames a call's cost is mostly fixed. Each scene's tracks are those that it has alone.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import cast

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.tracking.associators.grae.associator import Grae
from grae3dmot.tracking.associators.grae.batch import Batch
from grae3dmot.tracking.sensors.rig import Rig, fuses
from grae3dmot.tracking.sequence import TrackedSequence
from grae3dmot.tracking.whole_scene import (
    FrameInput,
    Progress,
    SceneOutput,
    alone,
    carried,
    inputs_of,
    started,
)

_MOST_SCENES, _MOST_BOXES = 16, 500_000  # of a group, which bound its memory


def groups_of(scenes: Iterable[Scene], sequence: TrackedSequence) -> Iterator[list[Scene]]:
    """Cut the scenes, in their order, into groups that a `sequence` like this can track at once."""
    associator, group, boxes = sequence.associator, list[Scene](), 0
    can_batch = type(associator) is Grae and associator.can_batch
    for scene in scenes:
        joins = can_batch and not fuses(len(scene.sensor_names), sequence.method)
        if group and (not joins or boxes + len(scene.detections) > _MOST_BOXES):
            yield group
            group, boxes = [], 0
        group, boxes = [*group, scene], boxes + len(scene.detections)
        if not joins or len(group) == _MOST_SCENES:
            yield group
            group, boxes = [], 0
    if group:
        yield group


def track_side_by_side(
    like: TrackedSequence, scenes: Sequence[Scene], progress: Progress, details: bool
) -> list[tuple[Rig, Boxes]]:
    """Track each scene in a rig of its own, and give that with its tracks."""
    rigs, members = [Rig(like.anew()) for _ in scenes], []
    for rig, scene in zip(rigs, scenes, strict=True):
        started(rig, scene)
        members.append(
            (rig.first, inputs_of(scene, rig.first.classes), SceneOutput(scene, details))
        )
    for frame in progress(range(max(map(len, scenes)))):
        running = [(own, inputs[frame], out) for own, inputs, out in members if frame < len(inputs)]
        if looked := [(own, given) for own, given, _ in running if given.looked]:
            _advance(*zip(*looked, strict=True))
        for own, given, output in running:
            output.add(*carried(own, given.time_s))
    tracks = (alone(out.boxes(), scene) for (*_, out), scene in zip(members, scenes, strict=True))
    return list(zip(rigs, tracks, strict=True))


def _advance(sequences: Sequence[TrackedSequence], inputs: Sequence[FrameInput]) -> None:
    """Do what `TrackedSequence.advance` does for each, with one call of each stage for all."""
    for own, (boxes, time_s, ego, _) in zip(sequences, inputs, strict=True):
        own.select(boxes, time_s, ego)
    streams = [cast(Grae, own.associator) for own in sequences]
    batch, runtime = Batch(streams, [own.engine for own in sequences]), streams[0].runtime
    logits, m, *z = runtime.score_pairs(batch.pair_inputs)
    for own, pairs in zip(sequences, batch.pairs(logits), strict=True):
        own.update(pairs)
    batch.remember(m)
    if streams[0].refines:
        tracks, pair_tracks = batch.track_inputs()
        batch.apply_track_head(runtime.run_track_head(tracks, m, z[0], pair_tracks))
    for own, given in zip(sequences, inputs, strict=True):
        own.output(given.time_s)
