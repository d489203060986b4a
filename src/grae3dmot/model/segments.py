"""Sums and softmaxes over the rows that share an index."""

import importlib
import importlib.util

import torch
from torch import Tensor

from grae3dmot.core.errors import GraeError
from grae3dmot.core.settings import SegmentOps


class Segments:
    """On torch's own operations."""

    def sum(self, values: Tensor, index: Tensor, count: int) -> Tensor:
        return values.new_zeros(count, values.shape[1]).index_add_(0, index, values)

    def softmax(self, values: Tensor, index: Tensor, count: int) -> Tensor:
        top = values.new_full((count, values.shape[1]), -torch.inf)
        top.scatter_reduce_(0, index[:, None].expand_as(values), values.detach(), "amax")
        weights = (values - top.index_select(0, index)).exp()
        return weights / self.sum(weights, index, count).index_select(0, index)


class ScatterSegments(Segments):
    """On torch-scatter."""

    def __init__(self) -> None:
        if importlib.util.find_spec("torch_scatter") is None:
            raise GraeError("segment_ops is torch_scatter, which is not installed: make scatter")
        self.library = importlib.import_module("torch_scatter")

    def sum(self, values: Tensor, index: Tensor, count: int) -> Tensor:
        return self.library.scatter_sum(values, index, dim=0, dim_size=count)

    def softmax(self, values: Tensor, index: Tensor, count: int) -> Tensor:
        return self.library.scatter_softmax(values, index, dim=0, dim_size=count)


def segment_ops(name: SegmentOps) -> Segments:
    return Segments() if name == "torch" else ScatterSegments()
