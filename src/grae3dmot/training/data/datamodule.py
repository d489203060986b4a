"""The Lightning DataModule over a graph cache."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import lightning as L

from grae3dmot.core.errors import GraeError
from grae3dmot.core.terms import strictest, terms_of_scene
from grae3dmot.training.data.cache import Entry, Index, load_scene, split_by_drive
from grae3dmot.training.data.streams import ClipStreams, LabelledFrame
from grae3dmot.training.settings import TrainSettings


class GraphCacheData(L.LightningDataModule):
    """Splits a cache by drive into clips to train on and whole scenes to validate on."""

    def __init__(self, folder: Path, settings: TrainSettings, frames_per_batch: int = 1) -> None:
        """A batch is a list of successive frames, each with one frame of every running clip."""
        super().__init__()
        self.frames_per_batch = frames_per_batch
        self.folder, self.index = folder, Index.load(folder)
        if not sum(self.index.label_counts):
            raise GraeError(f"{folder}: the training data holds no labels")
        training, aside = split_by_drive(
            self.index.entries, settings.validation_folds, settings.validation_fold
        )
        self.validation = aside[: settings.validation_scenes]
        self.streams = ClipStreams(folder, training, settings)
        used = (*training, *self.validation)
        self.used_keys = sorted({entry.key for entry in used})
        self.terms = strictest(entry.terms or terms_of_scene(entry.key, "free") for entry in used)

    def has_velocities(self) -> bool:
        """Whether training meets detected velocities, judging by a scene of each source."""
        samples = {entry.detector: entry for entry in self.streams.entries}.values()
        return bool(self.streams.settings.augment.stand_in_velocity) or any(
            (abs(load_scene(self.folder, entry).detections.velocities) > 0).any()
            for entry in samples
        )

    def train_dataloader(self) -> "_Epochs":
        """Give this process's batches, which are drawn anew in each epoch."""
        assert self.trainer is not None
        return _Epochs(self.streams, self.trainer, self.frames_per_batch)

    def val_dataloader(self) -> "_Share":
        """Give this process's share of the validation scenes, as one batch."""
        assert self.trainer is not None
        return _Share(self.validation[self.trainer.global_rank :: self.trainer.world_size])

    def transfer_batch_to_device(self, batch: Any, device: Any, dataloader_idx: int) -> Any:
        """Leave the batch on the host, where the engine is. The network moves what it reads."""
        return batch


class _Epochs:
    def __init__(self, streams: ClipStreams, trainer: L.Trainer, frames: int) -> None:
        self.streams, self.trainer, self.frames = streams, trainer, frames
        self.length = streams.frames_per_epoch(trainer.world_size) // frames

    def __len__(self) -> int:
        return self.length

    def __iter__(self) -> Iterator[list[list[LabelledFrame]]]:
        trainer = self.trainer
        frames = self.streams.epoch(trainer.current_epoch, trainer.global_rank, trainer.world_size)
        while batch := list(islice(frames, self.frames)):
            yield batch


class _Share:
    """A process's validation scenes as one batch, so that each has a batch and none is repeated."""

    def __init__(self, entries: list[Entry]) -> None:
        self.entries = entries

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[list[Entry]]:
        yield self.entries
