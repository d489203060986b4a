"""The train stage unbroken, stopped in its second epoch, and resumed, in each of its processes."""

from contextlib import suppress
from pathlib import Path

import torch

from grae3dmot.experiments.params import load
from grae3dmot.experiments.stages.train import train
from grae3dmot.tracking.storage.weights import Weights
from grae3dmot.training.module import TrackingModule


def stop(module, batch, index):
    if module.current_epoch == 1 and index == 2:
        raise InterruptedError


def keep(module):
    torch.save(module.network.state_dict(), f"{attempt}-{module.global_rank}.pt")


TrackingModule.on_train_end = keep
Weights.exported = lambda _: b""  # the export takes longer than these trainings
for attempt in ("unbroken", "stopped", "resumed"):
    TrackingModule.on_train_batch_start = stop if attempt == "stopped" else lambda *_: None
    with suppress(InterruptedError):
        train(load(Path("params.yaml")), "own", Path(attempt), False)
    torch.distributed.barrier()
