import json

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support import CommandFailed

from grae3dmot import GraeError
from grae3dmot.datasets import kitti
from grae3dmot.datasets.kitti.calibration import image_boxes
from grae3dmot.datasets.kitti.rows import LABELS, read_detections, read_rows, split_lines
from grae3dmot.datasets.source import Source

CALIBRATION = """P2: 700 0 600 0 0 700 180 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0
Tr_imu_to_velo: 1 0 0 0 0 1 0 0 0 0 1 0
"""
FRAMES = (0, 1, 2, 4, 5)  # the fourth has no detection


def box(frame):
    """A parked car, 3 m to the right, which the ego nears by 1 m a frame: 2D, h w l, x y z, ry."""
    near, far = 18 - frame, 22 - frame
    outline = 600 + 700 * 2 / far, 180, 600 + 700 * 4 / near, 180 + 700 * 1.5 / near
    return [*outline, 1.5, 2, 4, 3, 1.5, 20 - frame, -np.pi / 2]


def write(path, rows, separator=" "):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))


@pytest.fixture
def root(tmp_path):
    write(tmp_path / "training/calib/0001.txt", [[CALIBRATION]])
    write(tmp_path / "training/evaluate_tracking.seqmap.val", [["0001 empty 000000 000006"]])
    write(
        tmp_path / "training/label_02/0001.txt", [[f, 7, "Car", 0, 0, 0, *box(f)] for f in range(6)]
    )
    write(tmp_path / "poses/0001.txt", [[1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, f] for f in range(6)])
    write(tmp_path / "sequence/0001.txt", [[f, "Car", -1, -1, 0, *box(f), 7.5] for f in FRAMES])
    write(
        tmp_path / "class/Car/0001.txt",
        [[f, 2, *box(f)[:4], 7.5, *box(f)[4:], 0] for f in FRAMES],
        ",",
    )
    write(tmp_path / "class/Cyclist/0001.txt", [])
    for frame in FRAMES:
        write(tmp_path / f"frame/0001/{frame:06d}.txt", [["Car", -1, -1, 0, *box(frame), 7.5]])
    return tmp_path


def read(root, layout="sequence", poses="poses"):
    (scene,) = kitti.read_scenes(
        Source(root, "val", root / layout, poses=poses and root / poses), True
    )
    return scene


@pytest.mark.parametrize("layout", ["sequence", "class", "frame"])
def test_three_layouts_give_the_same_standing_box(root, layout):
    scene = read(root, layout)
    assert (len(scene), scene.detections.frames.tolist()) == (6, list(FRAMES))
    np.testing.assert_allclose(
        scene.detections.geometry, [[20, -3, -0.75, 4, 2, 1.5, 0]] * 5, atol=1e-9
    )
    assert scene.detections.scores == pytest.approx(1 / (1 + np.exp(-7.5)))


def test_oxts_and_the_official_calibration_spelling(root):
    text = (
        CALIBRATION.replace("R0_rect:", "R_rect")
        .replace("_to_cam:", "_cam")
        .replace("_to_velo:", "_velo")
    )
    write(root / "training/calib/0001.txt", [[text]])
    degree_m = 111_319.49  # of latitude, on the sphere that KITTI's own tools use
    write(
        root / "training/oxts/0001.txt",
        [[49 + f / degree_m, 8.4, 100, 0, 0, np.pi / 2, *[0] * 24] for f in range(6)],
    )
    np.testing.assert_allclose(
        read(root, poses=None).labels.geometry,
        [[3, 20, -0.75, 4, 2, 1.5, np.pi / 2]] * 6,
        atol=1e-3,
    )


def test_scores_within_0_and_1_are_probabilities(root):
    write(root / "sequence/0001.txt", [[0, "Car", -1, -1, 0, *box(0), 0.3]])
    assert read(root).detections.scores == 0.3


def test_results_have_2d_boxes_and_the_last_frame_and_score_by_hota(grae, root):
    pytest.importorskip("trackeval", reason="needs the kitti extra")
    where = "--dataset", "kitti", "--root", root, "--split", "val"
    grae(
        "track",
        root / "class",
        "-o",
        root / "out",
        *where,
        "--poses",
        root / "poses",
        "--model",
        "kalman",
    )
    last = (root / "out/0001.txt").read_text().splitlines()[-1].split()
    assert last[:3] == ["5", "0", "Car"]
    assert [float(value) for value in last[6:17]] == pytest.approx(box(5), abs=1e-3)
    scores = json.loads(grae("evaluate", root / "out", *where, "--json"))
    assert scores["car"]["HOTA"] == pytest.approx(100 * 5 / 6)


def test_without_poses_it_says_so_and_tracks_in_the_sensor_frame(root, caplog):
    assert read(root, poses=None).detections.geometry[:, 0].tolist() == [20, 19, 18, 16, 15]
    assert "sensor frame" in caplog.text


@pytest.mark.parametrize(
    ("file", "rows", "message"),
    [
        ("sequence", [[0, 7, "Car", 0, 0, 0, *box(0), 1]], "line 1: .*not detections"),
        ("sequence", [[0, "Car", -1, -1, 0, *box(0), 1], [1, "Car", -1]], "line 2: has 3 columns"),
        ("sequence", [[0, "Car", -1, -1, 0, *box(0), "high"]], "line 1: .*'high'"),
        ("sequence", [[0, "Car", -1, -1, 0, *box(0)[:-1], "nan", 2]], "line 1: .*NaN"),
        ("sequence", [[6, "Car", -1, -1, 0, *box(0), 2]], "has only 6 frames"),
        ("sequence", [[0, "Auto", -1, -1, 0, *box(0), 2]], "class 'auto'"),
        ("poses", [[1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0]], "1 poses for 6 frames"),
        ("poses", [[0] * 12] * 6, "line 1: .*not a rotation"),
        ("training/calib", [["P0: 1"]], "has no P2"),
    ],
)
def test_bad_files_are_named(root, file, rows, message):
    write(root / file / "0001.txt", rows)
    with pytest.raises(GraeError, match=f"{file}/0001.txt: .*{message}"):
        read(root)


@pytest.mark.parametrize("output", ["sequence", "training/label_02"])
def test_results_never_overwrite_inputs(grae, root, output):
    with pytest.raises(CommandFailed, match="is also an input"):
        grae("track", root / "sequence", "-o", root / output, "--root", root, "--split", "val")


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.integers(0, 16),
    st.sampled_from(["", "nan", "-inf", "1e400", "-1", "0.5", "x", "1 1", "9" * 30]),
)
def test_any_cell_gives_boxes_or_our_error(root, column, cell):
    row = [0, "Car", -1, -1, 0, *box(0), 2]
    write(root / "sequence/0001.txt", [[*row[:column], cell, *row[column + 1 :]]])
    try:
        boxes = read(root).detections
    except GraeError as error:
        assert "0001.txt: line 1" in str(error)
    else:
        assert np.isfinite(boxes.geometry).all() and (boxes.geometry[:, 3:6] > 0).all()


def test_projection_reproduces_kittis_own_2d_boxes(real_data):
    scene = next(kitti.read_scenes(Source(real_data / "kitti", "val"), False))
    rows = read_rows(split_lines(real_data / "kitti/training/label_02/0001.txt"), LABELS)
    cars = rows[rows.types == "car"]
    boxes, _ = image_boxes(cars.geometry, scene.extras["projection"], scene.extras["image_size"])
    assert np.median(abs(boxes - cars.image_boxes)) < 1


def test_castrack_gets_its_published_hota_and_we_beat_it(grae, real_data, tmp_path):
    root = real_data / "kitti"
    where = "--dataset", "kitti", "--root", root, "--split", "val"
    grae(
        "track",
        root / "detections/casa",
        "-o",
        tmp_path,
        *where,
        "--poses",
        root / "training/poses_orbslam3",
    )
    theirs, ours = (
        json.loads(grae("evaluate", folder, *where, "--json"))["car"]["HOTA"]
        for folder in (root / "peer_results/castrack_casa_online", tmp_path)
    )
    assert round(theirs, 2) == 82.65
    assert ours > theirs


@pytest.mark.parametrize("delimiter", [",", ";", " "])
def test_numbered_rows_as_numpy_saves_them(tmp_path, delimiter):
    row = [3, 2, 10, 10, 90, 60, 5.5, 1.5, 1.6, 4, 0, 1.6, 20, 0, 0]
    np.savetxt(tmp_path / "0000.txt", [row], delimiter=delimiter)
    rows = read_detections(tmp_path, "0000")
    assert (rows.frames[0], rows.types[0], rows.scores[0]) == (3, "car", 5.5)
