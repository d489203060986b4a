"""Runs a network on torch: on a GPU, during training, and for files that hold no export."""

from collections.abc import Iterable

import numpy as np
import torch
from torch import Tensor

from grae3dmot.core.errors import GraeError
from grae3dmot.models.grae.layers import joined
from grae3dmot.models.grae.network import Network
from grae3dmot.models.stages import PairInputs, TrackInputs


def as_tensors(arrays: Iterable[np.ndarray], device: torch.device) -> list[Tensor]:
    return [torch.from_numpy(array).to(device) for array in arrays]


def as_arrays(tensors: Iterable[Tensor]) -> list[np.ndarray]:
    return [tensor.detach().float().cpu().contiguous().numpy() for tensor in tensors]


class TorchRuntime:
    def __init__(self, network: Network, device: str) -> None:
        try:
            self.network = network.to(device)
        except (RuntimeError, AssertionError) as error:
            raise GraeError(f"device '{device}' cannot be used: {error}") from None

    @torch.inference_mode()
    def score_pairs(self, inputs: PairInputs) -> list[np.ndarray]:
        logits, _, m, z = self.network(*as_tensors(inputs, self.network.device))
        return as_arrays([logits[-1], m, *([joined(z)] if self.network.track_head else [])])

    @torch.inference_mode()
    def judge_tracks(
        self, inputs: TrackInputs, m: np.ndarray, z: np.ndarray, pair_tracks: np.ndarray
    ) -> list[np.ndarray]:
        assert self.network.track_head is not None
        tensors = as_tensors([*inputs, m, z, pair_tracks], self.network.device)
        return as_arrays(self.network.track_head(*tensors))
