"""What the export, the torch runtime and training need to know of a family's network."""

from collections.abc import Callable
from typing import Any

from torch import Tensor, nn

from grae3dmot.models.base import BaseNetwork
from grae3dmot.models.settings import Features, ModelSettings

Shape = tuple[str | int, ...]  # an axis that varies has a name, or is a product, as in "a*b"


class Exportable(nn.Module):
    """A network with flat tensors in and out, in the order of `inputs` and `outputs`."""

    # Made from the settings, features, class count and segment operations.
    network_type: Callable[..., BaseNetwork]
    # The inputs that hold rows, each with the input that they are rows of, or one for each column.
    indices: dict[str, tuple[str, ...]]

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network

    @staticmethod
    def features_for(settings: ModelSettings, velocities: bool) -> Features:
        """What a new network reads. `velocities` says whether its training data has any."""
        raise NotImplementedError

    def inputs(self) -> dict[str, Shape]:
        """Give each input's name and shape, in the order of `forward`."""
        raise NotImplementedError

    def outputs(self) -> dict[str, str]:
        """Each output's name, and that of its first axis."""
        raise NotImplementedError

    def score_pairs(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The stage before the assignment, which is all of most networks."""
        return self(*inputs)

    def run_track_head(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        """The stage after the assignment, for a network that has one."""
        raise NotImplementedError
