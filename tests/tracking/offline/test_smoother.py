import numpy as np
import pytest
import torch

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.models.perceptron import Perceptron
from grae3dmot.tracking.offline.frames import on_all_frames
from grae3dmot.tracking.offline.refiner import perceptron
from grae3dmot.tracking.offline.smoother import (
    ACCELERATION,
    VELOCITY,
    Penalties,
    derivative,
    differences,
    smoothed,
)
from grae3dmot.tracking.offline.spans import Spans
from grae3dmot.training.offline.smoothing_loss import Smooth

SPANS = Spans(np.array([5, 1, 2, 4]))
TIMES = np.array([0, 0.1, 0.3, 0.4, 0.9, 2, 1, 1.5, 0, 0.5, 1, 1.2])


def random_penalties():
    rng, shape = np.random.default_rng(0), (len(TIMES), 4)
    targets = rng.normal(size=shape) + 1j * rng.normal(size=shape)
    axes, weights = np.exp(7j * rng.random(shape)), rng.lognormal(size=(*shape, 2))
    return Penalties(np.array([0, 1, 2, 1]), axes, targets, weights)


def test_differences_stay_within_a_track():
    stencils, inner = differences(SPANS, TIMES), [1, 2, 3, 9, 10]
    speeds = derivative(3 * TIMES + 100 * SPANS.tracks, stencils, VELOCITY)
    assert speeds == pytest.approx(np.where(SPANS.tracks == 1, 0, 3))
    bends = derivative(TIMES**2, stencils, ACCELERATION)
    assert bends == pytest.approx(2.0 * np.isin(np.arange(12), inner))


def test_the_smoother_gives_the_least_squares_of_its_equation():
    penalties, stencils, count = random_penalties(), differences(SPANS, TIMES), len(TIMES)

    def residuals(x):
        path = x[:count] + 1j * x[count:]
        derivatives = np.column_stack(
            [derivative(path, stencils, order) for order in penalties.orders]
        )
        local = (derivatives - penalties.targets) / penalties.axes
        return (np.stack([local.real, local.imag], -1) * penalties.weights**0.5).ravel()

    at_zero = residuals(np.zeros(2 * count))
    matrix = np.array([residuals(unit) - at_zero for unit in np.eye(2 * count)]).T
    best = np.linalg.lstsq(matrix, -at_zero, rcond=None)[0]
    assert smoothed(penalties, stencils) == pytest.approx(best[:count] + 1j * best[count:])


def test_gradients_pass_through_the_smoother():
    penalties, stencils = random_penalties(), differences(SPANS, TIMES)
    inputs = [
        torch.tensor(part, requires_grad=True) for part in (penalties.weights, penalties.targets)
    ]
    assert torch.autograd.gradcheck(
        lambda *both: Smooth.apply(*both, penalties.orders, penalties.axes, stencils),
        inputs,
        fast_mode=True,
    )


def test_fading_sums_stay_within_a_track():
    values = np.random.default_rng(0).random((len(TIMES), 2))
    apart = TIMES[:, None] - TIMES
    weights = np.exp(-abs(apart) / 0.7) * (SPANS.tracks[:, None] == SPANS.tracks)
    past, future = SPANS.fading(values, TIMES, 0.7)
    assert past == pytest.approx(weights * (apart >= 0) @ values)
    assert future == pytest.approx(weights * (apart <= 0) @ values)


def test_stored_layers_compute_what_the_network_does():
    torch.manual_seed(0)
    x = 3 * torch.randn(50, 6) + 2
    network = Perceptron(x, 8, torch.ones(3), torch.arange(6) == 2)
    expected = network(x).detach().numpy()
    assert perceptron(network.layers(), x.numpy()) == pytest.approx(expected, 1e-4)


def test_skipped_frames_are_interpolated_across_the_seam_of_the_yaw():
    scene = Scene("", "", "", ["car"], np.arange(9) * 100_000)
    scene.extras["looked"] = np.arange(9) % 2 == 0
    places = [[x, 0, 0, 4, 2, 1, yaw] for x, yaw in ((0, 3.0), (2, -2.9), (9, 0), (7, 0))]
    tracks = on_all_frames(Boxes.of(places, ids=[0, 0, 0, 1], frames=[0, 1, 3, 4]), scene)
    assert tracks.frames.tolist() == [0, 1, 2, 6, 8]
    assert tracks.sources.tolist() == [0, -1, 1, 2, 3]
    assert tracks.geometry[1] == pytest.approx([1, 0, 0, 4, 2, 1, 0.05 - np.pi])
