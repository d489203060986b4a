import numpy as np
import pytest
import torch
from support import random_weights, scene_of

from grae3dmot import GraeError, Tracker
from grae3dmot.jobs.timing import cost


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_cuda_gives_the_same_tracks():
    cpu, cuda = (Tracker(device=device).track_scene(scene_of()) for device in ("cpu", "cuda"))
    np.testing.assert_array_equal(cpu.ids, cuda.ids)
    np.testing.assert_allclose(cpu.scores, cuda.scores, atol=1e-3)


def test_a_device_that_cannot_be_used_is_named():
    with pytest.raises(GraeError, match="device 'abacus' cannot be used"):
        Tracker(device="abacus")


@pytest.mark.parametrize("preset", ["paper", "default"])
def test_the_work_that_is_counted_grows_about_with_the_square_of_the_width(preset, tmp_path):
    counted = []
    for width in (64, 128):
        weights, path = random_weights(preset, width=width), tmp_path / f"{width}.safetensors"
        weights.save(path)
        counted.append(cost(Tracker(weights), path, [scene_of()], one_core=True)["gflops"])
    assert 3 < counted[1] / counted[0] < 5
