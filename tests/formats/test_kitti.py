import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation
from support import CommandFailed

from grae3dmot import GraeError
from grae3dmot.formats import load_format
from grae3dmot.formats.kitti.calibration import Calibration, image_boxes, read_poses
from grae3dmot.formats.kitti.rows import LABELS, read_detections, read_lines, read_rows
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Provenance, Source

kitti = load_format("kitti")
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
    with pytest.raises(CommandFailed, match=r"is also an input|lies in the data set"):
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
    rows = read_rows(read_lines(real_data / "kitti/training/label_02/0001.txt"), LABELS)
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


def test_oxts_angles_are_roll_pitch_and_yaw(root):
    write(root / "oxts.txt", [[49, 8.4, 100, 0.1, -0.2, 2.5, *[0] * 24]])
    (pose,) = read_poses(root / "oxts.txt", Calibration(root / "training/calib/0001.txt"))
    np.testing.assert_allclose(
        pose[:3, :3], Rotation.from_euler("xyz", [0.1, -0.2, 2.5]).as_matrix()
    )


def test_comments_and_blank_lines_are_skipped_but_keep_their_line_numbers(root):
    good = [0, "Car", -1, -1, 0, *box(0), 2]
    write(root / "sequence/0001.txt", [["# frame type"], good, [" "], [*good[:-1], "high"]])
    with pytest.raises(GraeError, match=r"0001\.txt: line 4: .*'high'"):
        read(root)


def test_either_half_as_the_root_gives_the_splits_own_half(root):
    def first(folder, split):
        scene = next(kitti.read_scenes(Source(folder, split, root / "sequence"), True))
        return scene.extras["projection"][1, 2], scene.labels is not None

    with pytest.raises(GraeError, match="training half, and split 'test' needs a folder testing"):
        first(root / "training", "test")
    with pytest.raises(GraeError, match="has labels, so it is not KITTI's testing half"):
        first(shutil.copytree(root / "training", root / "copy"), "test")
    write(root / "testing/calib/0001.txt", [[CALIBRATION.replace("700", "900")]])
    (root / "link").symlink_to("training")
    for folder in (root, root / "training", root / "testing", root / "link"):
        assert (first(folder, "test"), first(folder, "val")) == ((-900, False), (-700, True))


@pytest.mark.parametrize(
    "rest",
    [
        [],
        [*[0] * 7, 0.9],
        [*[-1] * 8, 1],
        [-1, -1, -1, -1000, -1000, -1000, -10, 0.9, "extra"],
        ["nan"] * 8,
    ],
)
def test_the_results_of_2d_trackers_score_as_in_trackeval(grae, root, rest):
    pytest.importorskip("trackeval", reason="needs the kitti extra")
    write(root / "out/0001.txt", [[f, 1, "Car", 0, 0, 0, *box(f)[:4], *rest] for f in range(6)])
    scores = json.loads(grae("evaluate", root / "out", "--root", root, "--split", "val", "--json"))
    assert scores["car"]["HOTA"] == pytest.approx(100)


def test_classes_may_share_an_id_in_results(root):
    write(root / "out/0001.txt", [[0, 1, kind, 0, 0, 0, *box(0)] for kind in ("Car", "Pedestrian")])
    (tracks,), _ = kitti.read_tracks(root / "out", [read(root)], Source())
    assert len(set(tracks.ids)) == 2


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ([0, "Car", -1, -1, 0, *box(0), 2], "these are detections"),
        ([0, 2, *box(0)[:4], 7.5, *box(0)[4:], 0], "these are detections"),
        ([0, 1, "Car", 0, 0, 0, 5], "has 7 columns"),
        ([0, 1, "Auto", 0, 0, 0, *box(0)], "class 'auto'"),
        ([0, 1, "Car", 0, 0, 0, "nan", 1, 2, 3], "the 2D box is NaN"),
        ([6, 1, "Car", 0, 0, 0, 0, 1, 2, 3], "only 6 frames"),
    ],
)
def test_bad_results_are_named(root, row, message):
    write(root / "out/0001.txt", [row])
    with pytest.raises(GraeError, match=f"0001.txt: line 1: .*{message}"):
        kitti.read_tracks(root / "out", [read(root)], Source())


def test_a_weak_broken_box_is_counted_and_a_confident_one_refused(root):
    good, broken = ([0, "Car", -1, -1, 0, *box(0)[:4], h, *box(0)[5:]] for h in (1.5, -0.1))
    write(root / "sequence/0001.txt", [[*broken, -4], [*good, 5]])
    assert (len(read(root).detections), read(root).meta["broken"]) == (1, 1)
    write(root / "sequence/0001.txt", [[*broken, -4], [*good, 5], [*broken, 5]])
    with pytest.raises(GraeError, match=r"line 3: .*above zero"):
        read(root)


@pytest.mark.parametrize(
    ("solid", "message"),
    [
        ([150, 200, 400, 300, 150, 2000, 0], "metres"),
        ([1.5, 2, 4, 3, 1.5, 20, -90], "degrees"),
        ([4, 2, 1.5, 3, 1.5, 20, 0], "than long; sizes must be height, width, length"),
        ([1.5, 2, 4, 20, -3, -0.8, 0], "not in the camera's frame"),
    ],
)
def test_mistakes_that_the_numbers_give_away_are_refused_with_a_way_out(root, solid, message):
    write(
        root / "sequence/0001.txt", [[f, "Car", -1, -1, 0, *box(f)[:4], *solid, 2] for f in FRAMES]
    )
    with pytest.raises(GraeError, match=f"sequence 0001: .*{message}.*--no-check-units"):
        read(root)
    trusting = Source(root, "val", root / "sequence", settings=ReadSettings(check_units=False))
    assert len(next(kitti.read_scenes(trusting, False)).detections) == 5


def test_a_folder_of_results_is_all_new_or_all_old(root):
    def failing():
        yield scene, scene.labels[:1]
        raise GraeError("stop")

    scene, out = read(root), root / "out"
    for name in ("0002.txt", "notes.txt"):
        write(out / name, [["earlier"]])
    kitti.write_tracks(out, [(scene, scene.labels)], Provenance())
    with pytest.raises(GraeError, match="stop"):
        kitti.write_tracks(out, failing(), Provenance())
    assert sorted(path.name for path in out.iterdir()) == ["0001.txt", "notes.txt"]
    rows = [line.split() for line in (out / "0001.txt").read_text().splitlines()]
    assert len(rows) == 6


def test_reading_the_benchmarks_does_not_wait_for_scipy():
    code = "import sys, grae3dmot.formats.kitti.results, grae3dmot.formats.nuscenes.results, "
    code += "grae3dmot.formats.waymo.scenes; print(*sys.modules)"
    assert b"scipy" not in subprocess.check_output([sys.executable, "-c", code]).split()


def test_unused_fields_are_said_only_where_they_matter(root, caplog):
    caplog.set_level("INFO")
    scene = read(root)  # with labels, as for training or a diagnosis
    assert caplog.messages == []
    list(kitti.read_scenes(Source(root, "val", root / "sequence", poses=root / "poses"), False))
    write(root / "peer/0001.txt", [[0, 1, "Car", 0, 0, 0, *box(0), 0.9, 5, 6]])
    kitti.read_tracks(root / "peer", [scene], Source())
    assert caplog.messages == [
        f"{root / 'sequence'}: computed anew for each track: alpha, the 2D box",
        f"{root / 'peer'}: not used: column 19, column 20",
    ]


def test_a_frame_of_more_than_500_labels_is_refused(grae, root):
    pytest.importorskip("trackeval")
    write(root / "out/0001.txt", [[0, 1, "Car", 0, 0, 0, *box(0), 0.9]])
    command = "evaluate", root / "out", "--root", root, "--split", "val", "--json"
    labels = [[0, n, "Car", 0, 0, 0, *box(0)] for n in range(501)]
    write(root / "training/label_02/0001.txt", labels[:500])
    assert json.loads(grae(*command))["car"]["CLR_FN"] == 499
    write(root / "training/label_02/0001.txt", labels)
    with pytest.raises(CommandFailed, match=r"has 501 labels in one frame.*at most 500"):
        grae(*command)
