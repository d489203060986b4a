"""The LightningModule that all families share: the optimiser, the curves and validation."""

import math
from collections import defaultdict
from collections.abc import Callable
from typing import Any, NamedTuple

import lightning as L
import numpy as np
import torch
from torch import Tensor

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.evaluation.report import Report
from grae3dmot.models.base import BaseNetwork
from grae3dmot.models.torch_runtime import TorchRuntime
from grae3dmot.tracking.models import ASSOCIATORS
from grae3dmot.tracking.storage.weights import Card
from grae3dmot.tracking.tracker import Tracker
from grae3dmot.training.data.cache import Entry, load_scene
from grae3dmot.training.data.datamodule import GraphCacheData
from grae3dmot.training.data.streams import LabelledFrame
from grae3dmot.training.settings import ComputeSettings, TrainSettings, cosine_rate

CurvePoint = dict[str, float]
_POINTS_PER_EPOCH = 10
SCORE = "validation_score"


class Validation(NamedTuple):
    """How validation tracks and scores. The caller gives it, since training knows no format."""

    rules: dict[str, Any]  # settings of `Tracker`
    score: Callable[[list[Scene], list[Boxes]], Report]


class TrackingModule(L.LightningModule):
    """A family's subclass gives the `losses` of a rollout through the tracker's own engine."""

    crosses_frames = False  # whether gradients do; a batch then holds all frames of a step

    def __init__(
        self,
        network: BaseNetwork,
        card: Card,
        settings: TrainSettings,
        compute: ComputeSettings,
        data: GraphCacheData,
        validation: Validation,
    ) -> None:
        super().__init__()
        self.network, self.card = network.train(), card
        self.settings, self.compute, self.data = settings, compute, data
        self.validation = validation
        self.curves: list[CurvePoint] = []
        self._recent: dict[str, list[float]] = defaultdict(list)

    def losses(self, frames: list[list[LabelledFrame]]) -> dict[str, Tensor]:
        """Track successive frames of each clip, and give each loss by name, as a mean over the
        frames."""
        raise NotImplementedError

    def stores(self) -> list[L.Callback]:
        """Further state that a checkpoint must hold."""
        return []

    def parameter_groups(self) -> list[dict[str, Any]]:
        """Group the parameters for the optimiser. By default all are treated alike."""
        return [{"params": list(self.parameters())}]

    def configure_optimizers(self) -> Any:
        """Make AdamW, with a learning rate that is set at each step."""
        settings = self.settings
        optimizer = torch.optim.AdamW(
            self.parameter_groups(),
            settings.learning_rate,
            weight_decay=settings.weight_decay,
            # Lightning cannot clip a fused optimizer's gradients in mixed precision.
            fused=self.compute.precision == "32-true",
        )
        steps = self.trainer.estimated_stepping_batches

        def rate(step: int) -> float:
            return 1.0 if settings.schedule == "constant" else cosine_rate(step, steps)

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def on_train_epoch_start(self) -> None:
        """Seed torch anew, so that a resumed run equals an unbroken one."""
        seeds = np.random.SeedSequence([self.settings.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))

    def training_step(self, batch: list[list[LabelledFrame]], index: int) -> Tensor:
        """Add up the batch's losses, and now and then add their recent means to the curves."""
        losses = self.losses(batch)
        loss = torch.stack([part.float() for part in losses.values()]).sum()
        for name, value in {"total": loss, **losses}.items():
            self._recent[name].append(value.item())
        batches = int(self.trainer.num_training_batches)
        if (batches - 1 - index) % math.ceil(batches / _POINTS_PER_EPOCH) == 0:
            means = {f"loss_{name}": float(np.mean(v)) for name, v in self._recent.items()}
            self.curves.append({"step": self.global_step + 1, **means})
            self.log("loss", means["loss_total"], prog_bar=True, batch_size=1)
            self._recent.clear()
        # So far this is a mean over the frames of a step, and the papers sum.
        return loss * self.settings.frames_per_step

    def validation_step(self, entries: list[Entry], index: int) -> None:
        """Track whole scenes as a user would, and score those of all processes together."""
        runtime = TorchRuntime(self.network, str(self.device))
        associator = ASSOCIATORS[self.card.model.family](self.card, runtime)
        tracker = Tracker(associator, **self.validation.rules)
        results: list[tuple[Scene, Boxes]] = []
        for entry in entries:
            scene = load_scene(self.data.folder, entry)
            results.append((scene, tracker.track_scene(scene)))
            scene.detections = Boxes.of()
        if self.trainer.world_size > 1:
            shares: list[Any] = [None] * self.trainer.world_size
            torch.distributed.all_gather_object(shares, results)
            results = sorted((r for share in shares for r in share), key=lambda r: r[0].name)
        scenes, tracks = map(list, zip(*results, strict=True))
        report = self.validation.score(scenes, tracks)
        figures = {f"val_{name}": value for name, value in report.overall.items()}
        self.curves.append({"step": self.global_step, "val_scenes": len(scenes), **figures})
        self.log(SCORE, report.main_score, prog_bar=True, batch_size=1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Add the curves so far to a checkpoint."""
        checkpoint["curves"] = self.curves

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Go on with a checkpoint's curves."""
        self.curves = checkpoint["curves"]
