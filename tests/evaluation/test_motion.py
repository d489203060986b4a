import json

import numpy as np
import pytest
from scipy.signal import savgol_filter
from support import REPOSITORY, car

from grae3dmot.core.boxes import NO_POINTS, Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.core.spatial.geometry import as_xy
from grae3dmot.evaluation.metrics.motion import motion_figures, motion_scores, motion_sums

OF_VELOCITY = ("vne", "vae", "vir", "vse", "vde")


def drive(frames=60, speed=5.0, acceleration=2.0):
    """One car along x at 10 Hz, and a perfect track of it."""
    times = np.arange(frames) / 10
    places = speed * times + acceleration * times**2 / 2
    labels = Boxes.of([car(x) for x in places], ids=3, frames=range(frames))
    scene = Scene("", "", "", ["car"], np.arange(frames) * 100_000, labels=labels)
    return scene, labels.with_(velocities=as_xy(np.gradient(places, times)))


def turned(track, factors):
    return track.with_(velocities=as_xy(track.velocities[:, 0] * factors))


def test_errors_of_speed_and_direction_are_those_planted():
    scene, track = drive(acceleration=0)
    angles = np.radians(np.tile([10, -20, 30, 170], 15))
    figures = motion_scores([scene], [turned(track, 1.2 * np.exp(1j * angles))])
    assert [figures[name] for name in ("vne", "vae", "vir")] == pytest.approx([1, 20, 25])
    assert np.isnan(figures["vde"])  # a steady speed shows no lag


@pytest.mark.parametrize("frames, window, order", [(4, 3, 1), (13, 7, 3), (29, 15, 7), (45, 15, 3)])
def test_smoothness_is_against_scipys_filter(frames, window, order):
    scene, track = drive(frames)
    track.velocities += np.random.default_rng(0).normal(size=(frames, 2))
    smooth = savgol_filter(track.velocities, window, order, mode="mirror", axis=0)
    wanted = np.linalg.norm(track.velocities - smooth, axis=1).mean()
    assert motion_scores([scene] * 2, [track] * 2)["vse"] == pytest.approx(wanted)


def test_a_lag_of_zero_counts_in_the_mean():
    scene, track = drive()
    late = track.with_(velocities=np.roll(track.velocities, 6, axis=0))
    assert motion_scores([scene], [late])["vde"] == pytest.approx(0.6)
    assert motion_scores([scene] * 2, [late, track])["vde"] == pytest.approx(0.3)


def test_a_parked_car_has_jitter_and_no_velocity_figures():
    scene, track = drive(speed=0.5, acceleration=0)
    track.geometry = track.geometry + np.outer(np.arange(60) % 2, [0, 0.2, 0, 0, 0, 0, 0])
    figures = motion_scores([scene], [track])
    assert figures["jitter"] == pytest.approx(0.2)
    assert np.isnan([figures[name] for name in OF_VELOCITY]).all()


@pytest.mark.parametrize("missing", [np.nan, 0.0, np.inf])
def test_tracks_without_velocities_get_only_their_heading_scored(missing):
    scene, track = drive()
    geometry = track.geometry.copy()
    geometry[:, 6] = np.radians(np.tile([350, 10, 20, -180], 15))
    track = track.with_(geometry=geometry, velocities=np.full((60, 2), missing))
    figures = motion_scores([scene], [track])
    assert (figures["heading_error"], figures["backwards"]) == pytest.approx((55, 25))
    assert figures["heading_flips"] == figures["backwards"]
    assert np.isnan([figures[name] for name in OF_VELOCITY]).all()


def test_only_rows_on_a_scored_label_count():
    scene, track = drive()
    scene.labels = scene.labels.with_(flags=NO_POINTS * (np.arange(60) < 10))
    track.geometry = track.geometry + np.outer(np.arange(60) >= 40, [0, 3, 0, 0, 0, 0, 0])
    assert motion_scores([scene], [track])["matched"] == 30
    assert motion_scores([scene], [Boxes.of()])["matched"] == 0


def test_sums_pool_over_scenes():
    scenes, tracks = zip(drive(), drive(40, 1.0), strict=True)
    tracks = [turned(track, 1.1 + 0.1j) for track in tracks]
    pooled = sum(motion_sums([s], [t]) for s, t in zip(scenes, tracks, strict=True))
    whole = motion_scores(scenes, tracks)["by_class"]["car"]
    assert motion_figures(pooled, ["car"])["by_class"]["car"] == pytest.approx(whole, nan_ok=True)


def test_evaluate_gives_them_in_text_and_json(grae, tmp_path):
    grae("track", REPOSITORY / "examples/boxes.csv", "-o", tmp_path / "t.csv", "--model", "kalman")
    command = "evaluate", tmp_path / "t.csv", "--labels", REPOSITORY / "examples/labels.csv"
    motion = json.loads(grae(*command, "--json"))["motion"]
    assert 0 < motion["vne"] < 2 and 0 < motion["by_class"]["car"]["heading_error"] < 30
    assert f"{motion['vne']:.3f}" in grae(*command).splitlines()[-1]
