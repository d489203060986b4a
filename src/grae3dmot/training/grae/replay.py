"""A store of track records with their outcomes.

The frames of a running clip are much alike, so a confidence fitted to them alone follows whichever
few scenes came last. Samples from this store mix all scenes of the last several thousand steps.
"""

from typing import Any

import lightning as L
import torch
from torch import Tensor

_CAPACITY = 800_000
_SURE = 0.02


class Replay(L.Callback):
    """As a callback, its state goes into Lightning's checkpoints."""

    def __init__(self, kept_share: float) -> None:
        self.kept_share = kept_share
        self.rows = torch.zeros(0, 0, dtype=torch.float16)
        self.added = 0

    def add(self, records: Tensor, right: Tensor, weights: Tensor, logits: Tensor) -> None:
        """Most tracks are plainly real or plainly false, so a record is likelier to be kept the
        more doubtful it is. Its stored weight makes up for that."""
        doubt = _SURE + (logits.sigmoid() * (-logits).sigmoid()).sqrt()
        chances = (self.kept_share * doubt * weights / weights.mean().clamp_min(1e-12)).clamp(max=1)
        kept = (torch.rand_like(weights) < chances).nonzero()[:_CAPACITY, 0]
        left = weights[kept] / chances[kept]
        rows = torch.cat([records[kept], right[kept, None], left[:, None]], 1)
        if not self.added:
            self.rows = rows.new_zeros(_CAPACITY, rows.shape[1], dtype=torch.float16)
        self.rows = self.rows.to(rows.device)
        self.rows[(self.added + torch.arange(len(rows))) % _CAPACITY] = rows.half()
        self.added += len(rows)

    def sample(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Records, outcomes and weights."""
        filled = min(self.added, _CAPACITY)
        chosen = torch.randint(max(filled, 1), (count if filled else 0,), device=self.rows.device)
        rows = self.rows.index_select(0, chosen).float()
        return rows[:, :-2], rows[:, -2], rows[:, -1]

    def state_dict(self) -> dict[str, Any]:
        """Each process has a store of its own, and the first one saves them all."""
        stores: list[Any] = [(self.rows[: self.added].cpu().clone(), self.added)]
        if torch.distributed.is_initialized():
            own, stores = stores[0], [None] * torch.distributed.get_world_size()
            torch.distributed.all_gather_object(stores, own)
        return {"stores": stores}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take this process's own store from a checkpoint."""
        rank = torch.distributed.get_rank() if torch.distributed.is_initialized() else 0
        rows, self.added = state["stores"][rank]
        self.rows = torch.nn.functional.pad(rows, (0, 0, 0, _CAPACITY - len(rows)))
