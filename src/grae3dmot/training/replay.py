"""A store of track records with their outcomes.

The frames of a running clip are much alike, so a confidence fitted to them alone follows whichever
few scenes came last. Samples from this store mix all scenes of the last few thousand frames.
"""

import torch
from torch import Tensor

_CAPACITY = 400_000
_KEPT_SHARE = 0.25


class Replay:
    def __init__(self) -> None:
        self.rows = torch.zeros(0, 0, dtype=torch.float16)
        self.added = 0

    def add(self, rows: Tensor) -> None:
        rows = rows[torch.rand(len(rows), device=rows.device) < _KEPT_SHARE][:_CAPACITY]
        if not self.added:
            self.rows = rows.new_zeros(_CAPACITY, rows.shape[1], dtype=torch.float16)
        self.rows = self.rows.to(rows.device)
        self.rows[(self.added + torch.arange(len(rows))) % _CAPACITY] = rows.half()
        self.added += len(rows)

    def sample(self, count: int) -> Tensor:
        filled = min(self.added, _CAPACITY)
        return self.rows[torch.randint(max(filled, 1), (count if filled else 0,))].float()
