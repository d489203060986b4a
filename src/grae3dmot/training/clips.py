"""Streams of clips: each training step gets the next frame of several clips at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.settings import TrainSettings
from grae3dmot.core.state import Frame
from grae3dmot.training.augment import Clip, make_clip
from grae3dmot.training.cache import Entry, load_scene


@dataclass
class Batch:
    frame: Frame  # its detections' ids are their labels'
    labels: Boxes
    restarted: np.ndarray  # (streams,) whether a stream begins a new clip


@dataclass
class _Moment:
    detections: Boxes
    labels: Boxes
    neighbours: np.ndarray
    step_s: float
    ego: np.ndarray
    first: bool
    knows_classes: bool


class ClipStreams:
    """One process's share of an epoch. Only the running clips are in memory."""

    def __init__(self, folder: Path, entries: list[Entry], settings: TrainSettings) -> None:
        self.folder, self.entries, self.settings = folder, entries, settings
        size, stride = settings.window_frames, settings.window_stride
        self.windows = np.array(
            [
                (index, start, backwards)
                for index, entry in enumerate(entries)
                for start in range(0, max(entry.frames - size, 0) + 1, stride)
                for backwards in range(1 + settings.reverse)
                if entry.frames
            ]
        )

    def frames_per_epoch(self, processes: int) -> int:
        """Equal on every process, however long their clips are, so that none waits forever."""
        settings = self.settings
        total = sum(min(self.entries[i].frames, settings.clip_frames) for i in self.windows[:, 0])
        per_step = settings.clips_per_batch * settings.frames_per_step * processes
        return (settings.steps_per_epoch or max(total // per_step, 1)) * settings.frames_per_step

    def epoch(self, epoch: int, rank: int, processes: int) -> Iterator[Batch]:
        windows = islice(self._shuffled(epoch), rank, None, processes)
        rng = np.random.default_rng([self.settings.seed, epoch, rank, 1])
        count = self.settings.clips_per_batch
        streams = [self._moments(windows, rng, index / count) for index in range(count)]
        for _ in range(self.frames_per_epoch(processes)):
            yield _batch([next(stream) for stream in streams])

    def _shuffled(self, epoch: int) -> Iterator[np.ndarray]:
        rng = np.random.default_rng([self.settings.seed, epoch])
        while True:
            yield from rng.permutation(self.windows)

    def _moments(
        self, windows: Iterator[np.ndarray], rng: np.random.Generator, cut: float
    ) -> Iterator[_Moment]:
        """The first clip is `cut` short, so that a batch mixes young and old tracks."""
        settings = self.settings
        while True:
            index, start, backwards = next(windows)
            entry = self.entries[index]
            length = min(settings.clip_frames, entry.frames)
            start += rng.integers(min(settings.window_frames, entry.frames) - length + 1)
            scene = Clip.of(load_scene(self.folder, entry), settings.identities)
            clip = make_clip(scene, start, length, backwards, settings.augment, rng)
            del scene
            boxes, count = clip.detections, len(clip.times_s)
            boxes.ids = np.append(clip.labels.ids, -1)[boxes.sources]
            parts = zip(
                boxes.by_frame(count),
                clip.labels.by_frame(count),
                np.split(clip.neighbours, np.searchsorted(boxes.frames, np.arange(1, count))),
                np.diff(clip.times_s, prepend=clip.times_s[0]),
                clip.ego,
                np.arange(count) == 0,
                [clip.knows_classes] * count,
                strict=True,
            )
            for part in islice(parts, count - int(cut * count)):
                yield _Moment(*part)
            cut = 0


def _batch(moments: list[_Moment]) -> Batch:
    def stacked(parts: list[Boxes]) -> Boxes:
        boxes = Boxes.concatenate(parts)
        boxes.frames = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        return boxes

    boxes = stacked([moment.detections for moment in moments])
    table = np.concatenate([moment.neighbours for moment in moments])
    first = np.searchsorted(boxes.frames, boxes.frames)[:, None]
    known = np.array([moment.knows_classes for moment in moments])
    frame = Frame(
        boxes,
        np.where(known[boxes.frames], boxes.classes, -1),
        np.array([moment.step_s for moment in moments]),
        np.array([moment.ego for moment in moments]),
        np.where(table < 0, -1, table + first),
    )
    labels = stacked([moment.labels for moment in moments])
    return Batch(frame, labels, np.array([moment.first for moment in moments]))
