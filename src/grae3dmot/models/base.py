"""What the networks of all families share."""

import torch
from torch import nn

from grae3dmot.models.settings import Features, ModelSettings


class BaseNetwork(nn.Module):
    """A network that knows its settings, its features and its number of classes."""

    def __init__(self, settings: ModelSettings, features: Features, class_count: int) -> None:
        super().__init__()
        self.settings, self.features, self.class_count = settings, features, class_count

    @property
    def parameter_count(self) -> int:
        """The number of trained scalars, without buffers."""
        return sum(parameter.numel() for parameter in self.parameters())

    @property
    def device(self) -> torch.device:
        """The device that inputs must be on."""
        return next(self.parameters()).device

    def class_inputs(self) -> dict[str, int]:
        """The weights that read the one-hot class, and how many columns follow it in each."""
        raise NotImplementedError

    def adopt(self, other: "BaseNetwork", kinds: list[int]) -> None:
        """Take the weights of a network for other classes; `kinds` gives its index of each of ours.

        A class that it lacks (-1) starts as it treats any class that it doesn't know.
        """
        state = other.state_dict()
        for name, following in self.class_inputs().items():
            sizes = other.class_count, following
            before, classes, after = state[name].split(
                [state[name].shape[1] - sum(sizes), *sizes], 1
            )
            state[name] = torch.cat(
                [before, nn.functional.pad(classes, (0, 1))[:, kinds], after], 1
            )
        self.load_state_dict(state)
