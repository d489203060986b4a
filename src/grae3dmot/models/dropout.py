"""Dropout that is cheap on a CPU."""

import numpy as np
import torch
from torch import Tensor, nn

_LEVELS = 2**16


class Dropout(nn.Dropout):
    """Torch's own draws a number for each value on a CPU, which costs as much as the layer before
    it. This one cuts each of NumPy's draws into four, and takes its seed from torch."""

    def forward(self, input: Tensor) -> Tensor:
        """Zero a share `p` of the values, to within 2⁻¹⁷, and scale up the others."""
        if not (self.training and self.p and input.is_cpu):
            return super().forward(input)
        generator = np.random.SFC64(int(torch.randint(2**62, ())))
        levels = generator.random_raw(input.numel() // 4 + 1).view(np.uint16)[: input.numel()]
        scales = (levels >= round(self.p * _LEVELS)).astype(np.float32)
        scales *= 1 / (1 - self.p)
        return input * torch.from_numpy(scales).reshape(input.shape).to(input.dtype)
