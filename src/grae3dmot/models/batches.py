"""Joining several frames' graphs into one, which goes through a network in one call."""

from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from typing import Any, TypeVar

import numpy as np

Graph = TypeVar("Graph", bound=Any)  # a named tuple of arrays, with a row for each node or edge


def collated(graphs: Sequence[Graph], indices: Mapping[str, tuple[str, ...]]) -> Graph:
    """Join graphs. `indices` names the arrays that hold rows of others, as in `Exportable`."""
    parts = dict(zip(graphs[0]._fields, zip(*graphs, strict=True), strict=True))
    joined = {name: np.concatenate(arrays) for name, arrays in parts.items()}
    for name, targets in indices.items():
        shifts = np.array([offsets(parts[name], parts[target]) for target in targets]).T
        joined[name] += shifts if joined[name].ndim > 1 else shifts[:, 0]
    return type(graphs[0])(**joined)


def offsets(parts: Sequence[np.ndarray], targets: Sequence[np.ndarray]) -> np.ndarray:
    """For each row of the joined `parts`, say where its graph starts in the joined `targets`."""
    return np.array([0, *accumulate(map(len, targets[:-1]))]).repeat(list(map(len, parts)))


def spans(parts: Sequence[np.ndarray]) -> list[slice]:
    """Say where each part's rows lie once the parts are joined."""
    return [slice(*ends) for ends in pairwise(accumulate(map(len, parts), initial=0))]
