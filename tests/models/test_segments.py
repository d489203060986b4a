import numpy as np
import pytest
import torch
from support import scene_of

from grae3dmot import Tracker
from grae3dmot.models.segments import Segments, segment_ops


def test_segments_on_a_worked_example():
    values, index = torch.tensor([[0.0], [np.log(3)], [500.0]]).float(), torch.tensor([2, 2, 0])
    torch.testing.assert_close(
        Segments().softmax(values, index, 3)[:, 0], torch.tensor([0.25, 0.75, 1])
    )
    torch.testing.assert_close(
        Segments().sum(values, index, 3)[:, 0], torch.tensor([500, 0, np.log(3)]).float()
    )


def test_torch_scatter_gives_the_same_values_gradients_and_tracks():
    pytest.importorskip("torch_scatter", reason="run make scatter to test torch-scatter")
    torch.manual_seed(0)
    values, index = torch.randn(500, 8, requires_grad=True), torch.randint(60, (500,))
    for operation in ("sum", "softmax"):
        ours, theirs = (
            getattr(segment_ops(n), operation)(values, index, 70)
            for n in ("torch", "torch_scatter")
        )
        torch.testing.assert_close(ours, theirs)
        torch.testing.assert_close(
            *(torch.autograd.grad(out.square().sum(), values) for out in (ours, theirs))
        )
    ours, theirs = (
        Tracker(segment_ops=n).track_scene(scene_of()) for n in ("torch", "torch_scatter")
    )
    np.testing.assert_array_equal(ours.ids, theirs.ids)
    np.testing.assert_allclose(ours.scores, theirs.scores, atol=1e-5)
