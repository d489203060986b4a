"""Runs a network on torch: on a GPU, during training, and for files that hold no export."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from grae3dmot.core.errors import GraeError
from grae3dmot.models.base import BaseNetwork
from grae3dmot.models.families import exportable
from grae3dmot.models.stages import TrackInputs


def as_tensors(arrays: Iterable[np.ndarray], device: torch.device) -> list[Tensor]:
    """Move arrays to `device`. On the CPU the tensors share their memory."""
    return [torch.from_numpy(array).to(device) for array in arrays]


def as_arrays(tensors: Iterable[Tensor]) -> list[np.ndarray]:
    """Detach tensors as contiguous float32 arrays, which kernels can read."""
    return [tensor.detach().float().cpu().contiguous().numpy() for tensor in tensors]


class TorchRuntime:
    """A `Runtime` that moves the network itself to `device`, and runs it without gradients."""

    can_batch = False  # torch chooses its arithmetic by the number of rows

    def __init__(self, network: BaseNetwork, device: str) -> None:
        try:
            self.network = network.to(device)
        except (RuntimeError, AssertionError) as error:
            raise GraeError(f"device '{device}' cannot be used: {error}") from None
        self._stages, self._device = exportable(network), network.device

    @torch.inference_mode()
    def score_pairs(self, inputs: tuple[np.ndarray, ...]) -> list[np.ndarray]:
        """Run the network up to the assignment."""
        return as_arrays(self._stages.score_pairs(*as_tensors(inputs, self._device)))

    @torch.inference_mode()
    def run_track_head(
        self, inputs: TrackInputs, m: np.ndarray, z: np.ndarray, pair_tracks: np.ndarray
    ) -> list[np.ndarray]:
        """Run the track head, from the first stage's m_i (N, C) and z_ij (E, C)."""
        tensors = as_tensors([*inputs, m, z, pair_tracks], self._device)
        return as_arrays(self._stages.run_track_head(*tensors))
