"""The LightningModule: online rollout through the tracker's own engine."""

import math
from collections import defaultdict
from typing import Any

import lightning as L
import numpy as np
import torch
from torch import Tensor

from grae3dmot import evaluation
from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.datasets.profiles import PROFILES
from grae3dmot.models.grae.network import Network
from grae3dmot.models.torch_runtime import TorchRuntime
from grae3dmot.tracking.associators.grae import Grae
from grae3dmot.tracking.tracker import Tracker
from grae3dmot.tracking.weights import Card
from grae3dmot.training.cache import Entry, load_scene
from grae3dmot.training.clips import Moment
from grae3dmot.training.data import GraphCacheData
from grae3dmot.training.losses import association_loss, confidence_loss, motion_loss
from grae3dmot.training.replay import Replay
from grae3dmot.training.rollout import Rollout
from grae3dmot.training.settings import ComputeSettings, TrainSettings

Record = dict[str, float]
_RECORDS_PER_EPOCH = 10
SCORE = "validation_score"


class TrackingModule(L.LightningModule):
    def __init__(
        self,
        network: Network,
        card: Card,
        settings: TrainSettings,
        compute: ComputeSettings,
        data: GraphCacheData,
    ) -> None:
        super().__init__()
        self.network, self.card = network.train(), card
        self.settings, self.compute, self.data = settings, compute, data
        counts = np.array(data.index.label_counts)
        weights = np.maximum(counts, 0.01 * counts.max() + 1) ** -settings.class_balance
        # Nothing says whether two boxes without a label are one thing. Leaving them out makes the
        # affinity "the same, if real"; whether it is real is the confidence's job.
        skip_unlabelled = settings.identities == "object"
        self.rollout = Rollout(network, card, weights / weights.max(), skip_unlabelled)
        self.replay = Replay()
        self.curves: list[Record] = []
        self._recent: dict[str, list[float]] = defaultdict(list)

    def configure_optimizers(self) -> Any:
        settings = self.settings
        optimizer = torch.optim.AdamW(
            self.parameters(),
            settings.learning_rate,
            weight_decay=settings.weight_decay,
            # Lightning cannot clip a fused optimizer's gradients in mixed precision.
            fused=self.compute.precision == "32-true",
        )
        steps = self.trainer.estimated_stepping_batches

        def rate(step: int) -> float:
            if settings.schedule == "constant":
                return 1.0
            return min((step + 1) / (0.03 * steps), (1 + math.cos(math.pi * step / steps)) / 2)

        scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, rate)
        return [optimizer], [{"scheduler": scheduler, "interval": "step"}]

    def on_train_epoch_start(self) -> None:
        # Nothing random carries over from the last epoch, so a resumed run equals an unbroken one.
        seeds = np.random.SeedSequence([self.settings.seed, self.current_epoch, self.global_rank])
        torch.manual_seed(int(seeds.generate_state(1)[0]))

    def training_step(self, batch: list[Moment], index: int) -> Tensor:
        step, head = self.rollout.advance(batch), self.network.track_head
        losses = {"association": association_loss(step, self.settings)}
        if head is not None and step.judged is not None and step.track_targets is not None:
            samples = self.settings.replay_samples
            losses["confidence"] = confidence_loss(step, head.confidence, self.replay, samples)
            losses["motion"] = motion_loss(step.judged, step.track_targets)
        loss = torch.stack([part.float() for part in losses.values()]).sum()
        for name, value in {"total": loss, **losses}.items():
            self._recent[name].append(value.item())
        batches = int(self.trainer.num_training_batches)
        if (batches - 1 - index) % math.ceil(batches / _RECORDS_PER_EPOCH) == 0:
            means = {f"loss_{name}": float(np.mean(v)) for name, v in self._recent.items()}
            self.curves.append({"step": self.global_step + 1, **means})
            self.log("loss", means["loss_total"], prog_bar=True, batch_size=1)
            self._recent.clear()
        # Lightning averages over the frames of a step, and the paper sums.
        return loss * self.settings.frames_per_step

    def validation_step(self, entries: list[Entry], index: int) -> None:
        associator = Grae(self.card, TorchRuntime(self.network, str(self.device)))
        tracker = Tracker(associator, **PROFILES[self.data.index.dataset].rules)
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
        report = evaluation.score(self.data.index.dataset, scenes, tracks)
        figures = {f"val_{name}": value for name, value in report.overall.items()}
        self.curves.append({"step": self.global_step, "val_scenes": len(scenes), **figures})
        self.log(SCORE, report.main_score, prog_bar=True, batch_size=1)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["curves"] = self.curves

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curves = checkpoint["curves"]
