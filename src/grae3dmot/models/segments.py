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
        zeros = values.new_zeros(count, values.shape[1])
        return zeros.scatter_add(0, index[:, None].expand_as(values), values)

    def softmax(self, values: Tensor, index: Tensor, count: int) -> Tensor:
        lowest = values.new_full((count, values.shape[1]), -torch.inf)
        top = lowest.scatter_reduce(0, index[:, None].expand_as(values), values.detach(), "amax")
        weights = (values - top.index_select(0, index)).exp()
        return weights / self.sum(weights, index, count).index_select(0, index)


class ScatterSegments(Segments):
    """On torch-scatter."""

    def __init__(self) -> None:
        if importlib.util.find_spec("torch_scatter") is None:
            raise GraeError("segment_ops is torch_scatter, which is not installed: make scatter")

    def sum(self, values: Tensor, index: Tensor, count: int) -> Tensor:
        return importlib.import_module("torch_scatter").scatter_sum(values, index, 0, None, count)

    def softmax(self, values: Tensor, index: Tensor, count: int) -> Tensor:
        return importlib.import_module("torch_scatter").scatter_softmax(values, index, 0, count)


def segment_ops(name: SegmentOps) -> Segments:
    return Segments() if name == "torch" else ScatterSegments()
