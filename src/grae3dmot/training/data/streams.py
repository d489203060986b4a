"""Streams of clips: each training step gets the next frame of several clips at once."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.spatial.geometry import as_complex
from grae3dmot.tracking.engine.detections import classes_of, detections_of
from grae3dmot.training.data.augment import make_clip
from grae3dmot.training.data.cache import Entry, load_scene
from grae3dmot.training.data.clip import Clip
from grae3dmot.training.settings import TrainSettings
from grae3dmot.training.targets import labels_of


@dataclass
class LabelledFrame:
    """One frame of one clip."""

    boxes: np.ndarray  # of DETECTION; each one's `source` is the id of its label, or negative
    labels: np.ndarray  # of LABEL
    step_s: float
    ego: complex
    view: np.ndarray  # where labels are complete: x, y, yaw, and half the angle
    new_rules: dict[str, float] | None  # in a clip's first frame, its changes to the rules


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
        sources = [entries[index].detector for index in self.windows[:, 0]]
        counts = Counter[str]()
        for source, index in zip(sources, self.windows[:, 0], strict=True):
            counts[source] += min(entries[index].frames, settings.clip_frames)
        if settings.shares and set(settings.shares) != set(counts):
            raise GraeError(f"train.shares must name each of {listing(counts, 20)}, and no other")
        self.chances = np.array([settings.shares.get(name, 1) / counts[name] for name in sources])

    def frames_per_epoch(self, processes: int) -> int:
        """Equal on every process, however long their clips are, so that none waits forever."""
        settings = self.settings
        total = sum(min(self.entries[i].frames, settings.clip_frames) for i in self.windows[:, 0])
        per_step = settings.step_frames * processes
        return (settings.steps_per_epoch or max(total // per_step, 1)) * settings.frames_per_step

    def epoch(self, epoch: int, rank: int, processes: int) -> Iterator[list[LabelledFrame]]:
        """Yield the next frame of every running clip, for process `rank` of `processes`."""
        windows = islice(self.shuffled(epoch), rank, None, processes)
        rng = np.random.default_rng([self.settings.seed, epoch, rank, 1])
        count = self.settings.clips_per_batch
        streams = [self._frames(windows, rng, index / count) for index in range(count)]
        for _ in range(self.frames_per_epoch(processes)):
            yield [next(stream) for stream in streams]

    def shuffled(self, epoch: int) -> Iterator[np.ndarray]:
        """Yield windows without end, as (scene, first frame, backwards), alike in all processes."""
        rng = np.random.default_rng([self.settings.seed, epoch])
        while True:
            if self.settings.shares:
                yield from rng.choice(self.windows, 100, p=self.chances / self.chances.sum())
            else:
                yield from rng.permutation(self.windows)

    def clips(
        self, windows: Iterator[np.ndarray], rng: np.random.Generator
    ) -> Iterator[tuple[Clip, list[str]]]:
        """Yield an augmented clip from each window, with the names of its classes."""
        settings = self.settings
        for index, start, backwards in windows:
            entry = self.entries[index]
            length = min(settings.clip_frames, entry.frames)
            start += rng.integers(min(settings.window_frames, entry.frames) - length + 1)
            scene = load_scene(self.folder, entry)
            whole = Clip.of(scene, settings.identities)
            yield make_clip(whole, start, backwards, settings, rng), scene.class_names

    def _frames(
        self, windows: Iterator[np.ndarray], rng: np.random.Generator, cut: float
    ) -> Iterator[LabelledFrame]:
        """The first clip is `cut` short, so that a batch mixes young and old tracks."""
        for clip, class_names in self.clips(windows, rng):
            count = len(clip.times_s)
            yield from islice(_frames_of(clip, len(class_names)), count - int(cut * count))
            cut = 0


def _frames_of(clip: Clip, class_count: int) -> Iterator[LabelledFrame]:
    def by_frame(rows: np.ndarray, boxes: Boxes) -> list[np.ndarray]:
        return np.split(rows, np.searchsorted(boxes.frames, np.arange(1, len(clip.times_s))))

    kinds = np.arange(class_count) if clip.knows_classes else np.full(class_count, -1)
    classes = classes_of(np.roll(kinds, clip.class_shift))
    detections = detections_of(clip.detections.with_(sources=clip.objects), classes)
    parts = zip(
        by_frame(detections, clip.detections),
        by_frame(labels_of(clip.labels), clip.labels),
        np.diff(clip.times_s, prepend=clip.times_s[0]).tolist(),
        (as_complex(clip.ego) if clip.knows_ego else np.full(len(clip.ego), np.nan + 0j)).tolist(),
        np.column_stack([clip.ego, np.full(len(clip.ego), clip.half_view)]),
        strict=True,
    )
    for frame, part in enumerate(parts):
        yield LabelledFrame(*part, None if frame else clip.rules)
