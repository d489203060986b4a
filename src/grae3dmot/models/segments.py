"""Sums and softmaxes over the rows that share an index."""

import importlib
import importlib.util

import torch
from torch import Tensor

from grae3dmot.core.errors import GraeError
from grae3dmot.models.settings import SegmentOps


class Segments:
    """On torch's own operations. `values` is (E, C), and `index` (E,) is below `count`."""

    def sum(self, values: Tensor, index: Tensor, count: int) -> Tensor:
        """Add up the rows of each segment, giving (count, C)."""
        zeros = values.new_zeros(count, int(values.shape[1]))
        return zeros.scatter_add(0, _spread(index, values), values)

    def softmax(self, values: Tensor, index: Tensor, count: int) -> Tensor:
        """Normalise each column within each segment, giving (E, C)."""
        zeros, spread = values.new_zeros(count, int(values.shape[1])), _spread(index, values)
        top = (zeros - torch.inf).scatter_reduce(0, spread, values.detach(), "amax")
        weights = (values - top.index_select(0, index)).exp()
        return weights / zeros.scatter_add(0, spread, weights).index_select(0, index)


def _spread(index: Tensor, values: Tensor) -> Tensor:
    """The width is a plain number, so that an export doesn't work it out in every frame."""
    return index[:, None].repeat(1, int(values.shape[1]))


class ScatterSegments(Segments):
    """On torch-scatter."""

    def __init__(self) -> None:
        if importlib.util.find_spec("torch_scatter") is None:
            raise GraeError("segment_ops is torch_scatter, which is not installed: make scatter")

    def sum(self, values: Tensor, index: Tensor, count: int) -> Tensor:
        """Add up each segment with `scatter_sum`."""
        return importlib.import_module("torch_scatter").scatter_sum(values, index, 0, None, count)

    def softmax(self, values: Tensor, index: Tensor, count: int) -> Tensor:
        """Normalise each segment with `scatter_softmax`."""
        return importlib.import_module("torch_scatter").scatter_softmax(values, index, 0, count)


def segment_ops(name: SegmentOps) -> Segments:
    """Choose the implementation that `compute.segment_ops` names."""
    return Segments() if name == "torch" else ScatterSegments()
