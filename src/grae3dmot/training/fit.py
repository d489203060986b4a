"""One training run: from a graph cache to weights, resuming where it was stopped."""

import hashlib
import logging
import shutil
import sys
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import lightning as L
import torch
from lightning.pytorch.callbacks import TQDMProgressBar

from grae3dmot.core.errors import GraeError
from grae3dmot.core.files import atomic
from grae3dmot.core.settings import ComputeSettings, ModelSettings, TrainSettings
from grae3dmot.model.network import Network
from grae3dmot.model.weights import Card, Weights
from grae3dmot.tracking.models import class_kind, find_weights
from grae3dmot.training.data import GraphCacheData
from grae3dmot.training.module import Record, TrackingModule

log = logging.getLogger(__name__)
_CODE = ("core/*.py", "model/*.py", "tracking/*.py", "training/*.py", "datasets/*.py")


@dataclass
class Training:
    cache: Path
    model: ModelSettings
    settings: TrainSettings
    compute: ComputeSettings

    def __post_init__(self) -> None:
        self.data = GraphCacheData(self.cache, self.settings)
        # Names this training among all others, so that only its own checkpoint is resumed.
        digest = hashlib.sha256(self.data.index.digest.encode())
        digest.update(repr((self.model, self.settings)).encode())
        digest.update(
            repr((self.compute.precision, self.compute.devices, self.compute.nodes)).encode()
        )
        package = Path(__file__).parent.parent
        files = [path for pattern in _CODE for path in sorted(package.glob(pattern))]
        for path in [*files, *([find_weights(self.settings.init)] if self.settings.init else [])]:
            digest.update(path.read_bytes())
        self.fingerprint = digest.hexdigest()[:16]

    def run(
        self,
        checkpoints: Path,
        on_epoch: Callable[[list[Record]], None],
        on_finish: Callable[[Weights, list[Record]], None],
    ) -> TrackingModule:
        """Both functions are called in the first process only."""
        settings, compute = self.settings, self.compute
        torch.set_num_threads(compute.threads)
        torch.manual_seed(settings.seed)
        module = TrackingModule(self._first_weights(), settings, compute, self.data)
        checkpoint = checkpoints / self.fingerprint / "last.ckpt"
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
            accumulate_grad_batches=settings.frames_per_step,
            gradient_clip_val=settings.gradient_clip or None,
            limit_val_batches=1.0 if self.data.validation else 0,
            num_sanity_val_steps=0,
            use_distributed_sampler=False,
            logger=False,
            enable_checkpointing=False,
            enable_model_summary=False,
            callbacks=[
                TQDMProgressBar(refresh_rate=10 if sys.stdout.isatty() else 200),
                _EpochEnd(checkpoint, on_epoch),
            ],
        )
        if checkpoint.exists():
            log.info("resuming from %s", checkpoint)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            trainer.fit(
                module,
                datamodule=self.data,
                ckpt_path=checkpoint if checkpoint.exists() else None,
                weights_only=True,
            )
        if not all(parameter.isfinite().all() for parameter in module.parameters()):
            raise GraeError("training diverged; lower train.learning_rate")
        if module.best_state:
            module.network.load_state_dict(module.best_state)
        if trainer.is_global_zero:
            on_finish(Weights(module.network.eval(), module.card), module.curves)
            shutil.rmtree(checkpoint.parent, ignore_errors=True)
        return module

    def _first_weights(self) -> Weights:
        classes, seen = self.data.index.classes, self.data.used_keys
        network = Network(self.model, len(classes))
        if self.settings.init:
            start = Weights.load(find_weights(self.settings.init))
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
            network.adopt(start.network, [class_kind(name, start.card.classes) for name in classes])
            seen = sorted({*seen, *start.card.trained_on})
        card = Card(
            model=self.model, tracker=self.settings.rollout, classes=classes, trained_on=seen
        )
        return Weights(network, card)


class _EpochEnd(L.Callback):
    def __init__(self, checkpoint: Path, report: Callable[[list[Record]], None]) -> None:
        self.checkpoint, self.report = checkpoint, report

    def on_train_epoch_end(self, trainer: L.Trainer, module: L.LightningModule) -> None:
        assert isinstance(module, TrackingModule)
        if not trainer.is_global_zero:
            trainer.save_checkpoint(self.checkpoint)  # writes nothing, but all processes take part
            return
        with atomic(self.checkpoint) as scratch:
            trainer.save_checkpoint(scratch)
        self.report(module.curves)
