import csv

import numpy as np
import pytest

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.details import DetailedBoxes
from grae3dmot.formats import load_format
from grae3dmot.formats.settings import ReadSettings
from grae3dmot.formats.source import Provenance, Source

table = load_format("table")
COVARIANCE = [[4, 1, 0.5, 0.2], [1, 3, 0.1, 0.4], [0.5, 0.1, 2, 0.3], [0.2, 0.4, 0.3, 1]]
HEADER = "timestamp,class,score,x,y,z,length,width,height,yaw"


def written(folder, text, name="tracks.csv", **settings):
    """One detection, as a track with COVARIANCE in the world frame."""
    (folder / "boxes.csv").write_text(text)
    source = Source(detections=folder / "boxes.csv", settings=ReadSettings(**settings))
    (scene,) = table.read_scenes(source, False)
    boxes: Boxes = scene.detections.with_(ids=np.array([0]), velocities=np.zeros((1, 2)))
    details = map(np.array, ([COVARIANCE], [1.5], [4], [0.0], [np.pi / 10], [0.5], [[1.0]]))
    tracks = DetailedBoxes(*list(vars(boxes).values())[:8], *details)
    table.write_tracks(folder / name, [(scene, tracks)], Provenance())
    return folder / name


def first_row(path):
    return next(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    ("text", "settings", "wanted"),
    [
        (
            f"{HEADER}\n0,car,0.9,10,2,1,4,2,1.5,0",
            {},
            {"cov_x_x": 4, "cov_x_y": 1, "cov_y_vx": 0.1, "cov_vy_vy": 1, "yaw_rate": np.pi / 10},
        ),
        (  # the ego looks along the world's y, so its x is the world's y and its y the world's -x
            f"{HEADER},ego_x,ego_y,ego_z,ego_yaw\n0,car,0.9,10,2,1,4,2,1.5,0,0,0,0,90",
            {"angle_unit": "deg"},
            {"cov_x_x": 3, "cov_x_y": -1, "cov_y_vx": -0.2, "cov_vy_vy": 2, "yaw_rate": 18},
        ),
        (  # a camera's x is our -y, its z our x, and it turns about an axis that points down
            f"{HEADER}\n0,car,0.9,200,100,1000,400,200,150,0",
            {"axes": "camera", "length_unit": "cm"},
            {"cov_x_x": 3e4, "cov_x_z": -1e4, "cov_z_vx": -2e3, "yaw_rate": -np.pi / 10},
        ),
        (f"{HEADER}\n0,Car,0.9,10,2,1,4,2,1.5,0", {}, {"vz": 0.5, "class_probability_Car": 1}),
        (
            f"{HEADER}\n0,PKW,0.9,200,100,1000,400,200,150,0",
            {"axes": "camera", "length_unit": "cm", "class_map": {"pkw": "car"}},
            {"vy": -50, "vz": 0, "class_probability_PKW": 1},
        ),
    ],
)
def test_details_are_in_the_tables_own_frame_axes_and_units(tmp_path, text, settings, wanted):
    row = first_row(written(tmp_path, text, **settings))
    assert {name: float(row[name]) for name in wanted} == pytest.approx(wanted, abs=1e-6)
    assert (row["age_s"], row["hits"], row["unseen_s"]) == ("1.5", "4", "0.0")
    assert sum(name.startswith("cov_") for name in row) == 10


def test_a_users_column_of_the_same_name_is_kept(tmp_path):
    row = first_row(written(tmp_path, f"{HEADER},hits\n0,car,0.9,10,2,1,4,2,1.5,0,250"))
    assert (row["hits"], row["track_hits"]) == ("250", "4")


def test_every_sequence_has_a_probability_for_each_of_the_files_classes(tmp_path, grae):
    boxes = ("a", "Truck", 0.6), ("a", "car", 0.2), ("b", "bus", 0.9)
    rows = (f"{drive},0,{name},{score},10,2,1,5,2,2,0" for drive, name, score in boxes)
    (tmp_path / "in.csv").write_text("\n".join([f"sequence,{HEADER}", *rows]))
    grae("track", tmp_path / "in.csv", "-o", tmp_path / "t.csv", "--details", "--model", "kalman")
    shares = [
        [float(row[f"class_probability_{name}"]) for name in ("bus", "car", "Truck")]
        for row in csv.DictReader((tmp_path / "t.csv").read_text().splitlines())
    ]
    assert shares == [[0, 0.25, 0.75], [1, 0, 0]]


@pytest.mark.parametrize("name", ["tracks.csv", "tracks.parquet"])
def test_such_a_table_can_be_scored_and_seen(tmp_path, grae, name):
    path = written(tmp_path, f"{HEADER}\n0,car,0.9,10,2,1,4,2,1.5,0", name)
    labels = tmp_path / "labels.csv"
    labels.write_text(HEADER.replace("score", "track_id") + "\n0,car,1,10,2,1,4,2,1.5,0")
    assert "100.0" in grae("evaluate", path, "--labels", labels)
    grae("view", path, "-o", tmp_path / "tracks.gif")
    assert (tmp_path / "tracks.gif").stat().st_size
