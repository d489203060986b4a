"""One training run: from a graph cache to weights, resuming where it was stopped."""

import logging
import shutil
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import lightning as L
import torch
from lightning.pytorch.callbacks import LambdaCallback, ModelCheckpoint, TQDMProgressBar

from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.fingerprints import fingerprint, sha256_of
from grae3dmot.core.own_process import keep_freed_memory
from grae3dmot.core.terms import strictest
from grae3dmot.models.base import BaseNetwork
from grae3dmot.models.families import new_features, new_network
from grae3dmot.models.settings import ModelSettings
from grae3dmot.tracking.models import class_kind, find_weights
from grae3dmot.tracking.storage.weights import Card, Weights
from grae3dmot.training.data.datamodule import GraphCacheData
from grae3dmot.training.grae.module import GraeModule
from grae3dmot.training.module import SCORE, CurvePoint, TrackingModule, Validation
from grae3dmot.training.motformer.module import MotformerModule
from grae3dmot.training.settings import ComputeSettings, TrainSettings

log = logging.getLogger(__name__)
# The code that training runs. A change elsewhere must not cost a stopped run its checkpoint.
_CODE = ("core", "models", "tracking", "training", "evaluation/benchmarks", "evaluation/metrics")
_MODULES: dict[str, type[TrackingModule]] = {"grae": GraeModule, "3dmotformer": MotformerModule}


@contextmanager
def _quick_steps() -> Iterator[None]:
    """Spare a CPU two costs, which can each be a fifth of a step or more: new pages of memory,
    and the subnormal numbers that sharp attention makes, which count as zero here."""
    keep_freed_memory(2000)
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


@dataclass
class Training:
    """One training of a network. Its `fingerprint` is equal only for the same data, recipe and
    code."""

    cache: Path
    model: ModelSettings
    settings: TrainSettings
    compute: ComputeSettings
    validation: Validation

    def __post_init__(self) -> None:
        self._module = _MODULES[self.model.family]
        frames = self.settings.frames_per_step if self._module.crosses_frames else 1
        self.data = GraphCacheData(self.cache, self.settings, frames)
        # Names this training among all others, so that only its own checkpoint is resumed.
        index, init = self.data.index, self.settings.init
        recipe = self.model, self.settings, self.validation.rules
        package = Path(__file__).parent.parent
        code = [sha256_of(file) for top in _CODE for file in sorted(package.glob(f"{top}/**/*.py"))]
        machine = self.compute.precision, self.compute.devices, self.compute.nodes, code
        start = init and sha256_of(find_weights(init))
        self.fingerprint = fingerprint([index.digest, index.dataset, recipe, machine, start])[:16]

    def run(
        self,
        checkpoints: Path,
        on_epoch: Callable[[list[CurvePoint]], None],
        on_finish: Callable[[Weights, list[CurvePoint]], None],
    ) -> TrackingModule:
        """Train, with checkpoints below `checkpoints`. Both functions are called in the first
        process only, and `on_epoch` also at the start."""
        settings, compute = self.settings, self.compute
        torch.set_num_threads(compute.threads)
        torch.manual_seed(settings.seed)
        module = self._module(*self._start(), settings, compute, self.data, self.validation)
        folder = checkpoints / self.fingerprint
        checkpoint = folder / "last.ckpt"
        saving: dict[str, Any] = {"enable_version_counter": False, "save_on_train_epoch_end": True}
        best = ModelCheckpoint(folder, "best", SCORE, mode="max", save_weights_only=True, **saving)

        def report(trainer: L.Trainer, _: L.LightningModule) -> None:
            if trainer.is_global_zero:
                on_epoch(module.curves)

        logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
        trainer = L.Trainer(
            accelerator=compute.device,
            devices=compute.devices,
            num_nodes=compute.nodes,
            # Which layers run depends on the frame: one without boxes uses almost none.
            strategy="ddp_find_unused_parameters_true"
            if compute.devices * compute.nodes > 1
            else "auto",
            precision=compute.precision,
            max_epochs=settings.epochs,
            accumulate_grad_batches=settings.frames_per_step // self.data.frames_per_batch,
            gradient_clip_val=settings.gradient_clip or None,
            limit_val_batches=1.0 if self.data.validation else 0,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            logger=False,
            enable_model_summary=False,
            callbacks=[
                TQDMProgressBar(refresh_rate=10 if sys.stdout.isatty() else 200),
                *module.stores(),
                LambdaCallback(on_train_start=report, on_train_epoch_end=report),
                *([best] if self.data.validation else []),
                ModelCheckpoint(folder, checkpoint.stem, **saving),
            ],
        )
        if checkpoint.exists():
            log.info("resuming from %s", checkpoint)
        with warnings.catch_warnings(), _quick_steps():
            warnings.filterwarnings("ignore", module="lightning")
            trainer.fit(
                module,
                datamodule=self.data,
                ckpt_path=checkpoint if checkpoint.exists() else None,
                weights_only=True,
            )
        if not all(parameter.isfinite().all() for parameter in module.parameters()):
            raise GraeError("training diverged; lower train.learning_rate")
        if trainer.is_global_zero:
            if best.best_model_path:
                state = torch.load(best.best_model_path, "cpu", weights_only=True)["state_dict"]
                module.load_state_dict(state)
            on_finish(Weights.of(module.network, module.card), module.curves)
            shutil.rmtree(folder, ignore_errors=True)
        return module

    def _start(self) -> tuple[BaseNetwork, Card]:
        """The network before its first step. Weights to fine-tune bring their own features."""
        classes, seen, terms = self.data.index.classes, self.data.used_keys, self.data.terms
        start = Weights.load(find_weights(self.settings.init)) if self.settings.init else None
        if start is None:
            features = new_features(self.model, self.data.has_velocities())
        else:
            features = start.card.features
        network = new_network(self.model, features, len(classes), self.compute.segment_ops)
        if start is not None:
            needed = [
                f"model.{name}: {value}"
                for name, value in start.card.model
                if name != "dropout" and value != getattr(self.model, name)
            ]
            if needed:
                raise GraeError(
                    f"train.init: '{self.settings.init}' has other model settings; "
                    f"set {', '.join(needed)}"
                )
            kinds = [class_kind(name, start.card.classes) for name in classes]
            network.adopt(start.network(), kinds)
            seen = sorted({*seen, *start.card.trained_on})
            terms = strictest([terms, start.card.terms])
        return network, Card(
            model=self.model,
            features=features,
            tracker=self.settings.rollout,
            classes=classes,
            trained_on=seen,
            terms=terms,
        )
