import numpy as np
import pytest
import torch
from support import scene_of

from grae3dmot import GraeError, Tracker


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_gives_the_same_tracks():
    cpu, cuda = (Tracker(device=device).track_scene(scene_of()) for device in ("cpu", "cuda"))
    np.testing.assert_array_equal(cpu.ids, cuda.ids)
    np.testing.assert_allclose(cpu.scores, cuda.scores, atol=1e-3)


def test_a_device_that_cannot_be_used_is_named():
    with pytest.raises(GraeError, match="device 'abacus' cannot be used"):
        Tracker(device="abacus")
