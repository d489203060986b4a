"""Each parameter of the detector makes its own error, as seen on a row of parked cars."""

import numpy as np
import pytest

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.spatial.overlap import ground_iou
from grae3dmot.simulation.detection import detect
from grae3dmot.simulation.detector import Detector, View
from grae3dmot.simulation.traffic import NUSCENES_KINDS

CARS, FRAMES, YAW = 100, 50, 0.3
CAR, TRUCK = (NUSCENES_KINDS.names.index(name) for name in ("car", "truck"))


@pytest.fixture(scope="module")
def view():
    frames, ids = np.divmod(np.arange(CARS * FRAMES), CARS)
    geometry = [[20 * car, 10, 0.8, 4.6, 1.9, 1.6, YAW] for car in ids]
    labels = Boxes.of(geometry, CAR, velocities=0.0, ids=ids, frames=frames)
    return View(labels, np.zeros(FRAMES, complex), 20.0 * CARS, step_s=0.1)


def detected(view, **parameters):
    """In the order of the labels."""
    boxes = detect(np.random.default_rng(0), view, Detector(**parameters))
    return boxes[np.lexsort((np.round(boxes.xy[:, 0] / 20), boxes.frames))]


def test_the_defaults_make_no_error(view):
    boxes = detected(view)
    for name in ("geometry", "classes", "velocities", "frames"):
        assert np.array_equal(getattr(boxes, name), getattr(view.labels, name)), name


def test_a_view_of_nothing_gives_only_false_boxes():
    view = View(Boxes.of(), np.zeros(FRAMES, complex), 50.0, step_s=0.1)
    assert not len(detected(view, noise=1, shading=1, rivals=1, duplicates=1, faults=1))
    assert len(detected(view, speckle=20)) == pytest.approx(20 * FRAMES, rel=0.1)


@pytest.mark.parametrize("every", [1, 5])
def test_drift_is_standard_normal_and_forgets_exponentially_over_any_gap(view, every):
    boxes = view.labels[view.labels.frames % every == 0]
    noise = view.drift(np.random.default_rng(0), boxes, memory_s=0.5)
    assert noise.std() == pytest.approx(1, abs=0.07)
    correlation = np.corrcoef(noise[CARS:], noise[:-CARS])[0, 1]
    assert correlation == pytest.approx(np.exp(-0.1 * every / 0.5), abs=0.07)


def test_dropouts_miss_their_share(view):
    assert len(detected(view, dropouts=0.2)) == pytest.approx(0.8 * CARS * FRAMES, rel=0.03)


def test_a_quarter_turn_swaps_the_sides_and_covers_the_same_ground(view):
    geometry = detected(view, quarter_turns=1).geometry
    turned = geometry[:, 6] != YAW
    assert 0.1 < turned.mean() < 0.3
    assert (geometry[turned, 3:5] == [1.9, 4.6]).all()
    assert ground_iou(geometry, view.labels.geometry) == pytest.approx(1, abs=1e-6)


def test_wild_yaws_come_singly(view):
    wild = detected(view, wild_yaws=0.03).geometry[:, 6] != YAW
    assert wild.mean() == pytest.approx(0.03, abs=0.01)
    assert wild[CARS:][wild[:-CARS]].mean() < 0.1


def test_twins_have_two_strong_classes_for_all_their_life(view):
    boxes = detected(view, twins=0.3)
    trucks = boxes[boxes.classes == TRUCK]
    _, lives = np.unique(np.round(trucks.xy[:, 0] / 20), return_counts=True)
    assert 15 < len(lives) < 45 and (lives == FRAMES).all()
    assert (boxes.classes == CAR).sum() == CARS * FRAMES
    assert boxes.scores.min() > 0.8
