import numpy as np
import pytest
from support import REPOSITORY, car

from grae3dmot import Tracker
from grae3dmot.formats import load_format
from grae3dmot.formats.source import Source

table = load_format("table")


def spreads(along_m, across_m):
    """The standard deviations along and across the ray that parked cars with such noise get."""
    tracker, rng = Tracker("kalman"), np.random.default_rng(0)
    rays = np.exp(1j * np.arange(8) * np.pi / 4)
    for frame in range(30):
        centres = rays * (30 + rng.normal(0, along_m, 8) + 1j * rng.normal(0, across_m, 8))
        boxes = np.array([car(centre.real, centre.imag, 0.4) for centre in centres])
        boxes[:, 3] *= rng.normal(1, 0.03, 8)
        tracks = tracker.update(boxes, [0.9] * 8, ["car"] * 8, frame / 2, ego_pose=[0, 0, 0, 0])
    ray = tracks.boxes[:, :2] / np.hypot(*tracks.boxes[:, :2].T)[:, None]
    return [
        np.sqrt(np.einsum("ni,nij,nj->n", axis, tracks.covariances[:, :2, :2], axis).mean())
        for axis in (ray, ray[:, ::-1] * (-1, 1))
    ]


def test_the_covariance_takes_on_the_size_and_shape_of_a_detectors_errors():
    exact, rough, camera = spreads(0.05, 0.05), spreads(0.3, 0.3), spreads(0.5, 0.05)
    assert min(rough) > 2 * max(exact)
    assert rough[0] < 1.3 * rough[1]
    assert camera[0] > 3 * camera[1]


@pytest.mark.parametrize("model", ["default", "kalman", "greedy"])
def test_odd_boxes_get_a_sound_covariance(model):
    tracker = Tracker(model, check_units=False, min_output_score=0)
    boxes = [[0, 0, 0, 1e-3, 1e-3, 1e-3, 0], [9e7, 9e7, 0, 900, 900, 900, 1]]
    for now in (0, 0.001, 0.0021, 1.5):
        tracks = tracker.update(boxes, [1, 0], [0, 1], now, ego_pose=[0, 0, 0, 0])
        for covariances in (tracks.covariances, tracker.predict(now + 3600).covariances):
            np.testing.assert_array_equal(covariances, covariances.transpose(0, 2, 1))
            assert np.isfinite(np.linalg.cholesky(covariances)).all()


@pytest.mark.parametrize("model", ["default", "kalman"])
def test_the_region_holds_nine_labels_in_ten_of_an_unseen_detector(real_data, monkeypatch, model):
    monkeypatch.syspath_prepend(REPOSITORY / "benchmarks")
    from uncertainty import errors, inside

    folder, tracker, held = real_data / "tables/velocity_crn", Tracker(model), []
    source = Source(None, None, folder / "detections/crn/val.csv", folder / "labels/val.csv")
    for scene in table.read_scenes(source, True):
        tracks = tracker.track_scene(scene, details=True)
        rows, _, error = errors(scene, tracks, 0.0)
        held.append(inside(error, tracks.covariances[rows]))
    np.testing.assert_allclose(np.concatenate(held).mean(0), 0.9, atol=0.05)
