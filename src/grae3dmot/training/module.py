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
from grae3dmot.core.settings import ComputeSettings, TrainSettings
from grae3dmot.datasets.profiles import PROFILES
from grae3dmot.model.network import Prepared
from grae3dmot.model.weights import Weights
from grae3dmot.tracking.engine import Engine
from grae3dmot.tracking.learned import LearnedScorer
from grae3dmot.tracking.tracker import Tracker
from grae3dmot.training.cache import Entry, load_scene
from grae3dmot.training.clips import Batch
from grae3dmot.training.data import GraphCacheData
from grae3dmot.training.losses import Losses

Record = dict[str, float]
_RECORDS_PER_EPOCH = 10


class TrackingModule(L.LightningModule):
    """Keeps its curves and its best weights, and saves both with each checkpoint."""

    def __init__(
        self,
        weights: Weights,
        settings: TrainSettings,
        compute: ComputeSettings,
        data: GraphCacheData,
    ) -> None:
        super().__init__()
        self.network, self.card = weights.network.train(), weights.card
        self.settings, self.compute, self.data = settings, compute, data
        self.scorer = LearnedScorer(Prepared(self.network, compute.segment_ops), settings.rollout)
        self.engine = Engine(self.scorer, settings.rollout)
        self.losses = Losses(self.network, settings, data.index.label_counts)
        self.curves: list[Record] = []
        self.best_score, self.best_state = -math.inf, dict[str, Tensor]()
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
        self.engine.reset()

    def training_step(self, batch: Batch, index: int) -> Tensor:
        self.scorer.network = Prepared(self.network, self.compute.segment_ops)
        self.engine.end_streams(batch.restarted)
        losses = self.losses(batch, self.engine.advance(batch.frame))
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
        tracker = Tracker(
            Weights(self.network, self.card),
            device=str(self.device),
            segment_ops=self.compute.segment_ops,
            **PROFILES[self.data.index.dataset].rules,
        )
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
        self.log(next(iter(figures)), report.main_score, prog_bar=True, batch_size=1)
        if not report.main_score < self.best_score:
            self.best_score = report.main_score
            self.best_state = {k: v.cpu().clone() for k, v in self.network.state_dict().items()}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["progress"] = self.curves, self.best_score, self.best_state
        checkpoint["replay"] = dict(vars(self.losses.replay))

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.curves, self.best_score, self.best_state = checkpoint["progress"]
        vars(self.losses.replay).update(checkpoint["replay"])
