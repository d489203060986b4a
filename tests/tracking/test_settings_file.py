"""Tracking rules from a file."""

import csv

import pytest
from support import REPOSITORY, CommandFailed

from grae3dmot import GraeError, Tracker
from grae3dmot.tracking.settings_file import read_rules


def test_keywords_come_before_the_file_and_the_file_before_the_model(tmp_path):
    path = tmp_path / "s.yaml"
    path.write_text("nms_iou: 0.5\nmin_score: 0.2\nmax_track_age_s:\n")
    rules = Tracker("kalman", settings=path, nms_iou=0.6, min_score=None).settings
    assert (rules.nms_iou, rules.min_score) == (0.6, 0.2)
    assert rules.max_track_age_s == Tracker("kalman").settings.max_track_age_s


def test_the_command_takes_the_file_and_never_replaces_it(grae, tmp_path):
    (path := tmp_path / "rules").write_text("min_output_score: 0.7\nnms_iou: 0.9\n")
    command = (
        "track",
        REPOSITORY / "examples/boxes.csv",
        "--model",
        "kalman",
        "--set",
        "nms_iou=0.1",
    )
    grae(*command, "-o", tmp_path / "a.csv", "--settings", path)
    grae(*command, "-o", tmp_path / "b.csv", "--set", "min_output_score=0.7")
    assert (tmp_path / "a.csv").read_bytes() == (tmp_path / "b.csv").read_bytes()
    with pytest.raises(CommandFailed, match="also an input"):
        grae(*command, "-o", path, "--settings", path, "--force")


@pytest.mark.parametrize("mode", [(), ("--offline",)])
def test_thresholds_by_class_come_from_the_file_and_from_set(grae, said, tmp_path, mode):
    names = "car", "Person", "7", "vehicle.bus"
    rows = [
        f"{drive},{t / 10},{name},0.8,{10 * k},2,1,4,2,1.5,0"
        for drive in "ab"
        for t in range(5)
        for k, name in enumerate(names)
    ]
    header = "sequence,timestamp,class,score,x,y,z,length,width,height,yaw"
    (boxes := tmp_path / "in.csv").write_text("\n".join([header, *rows]))
    (file := tmp_path / "s.yaml").write_text(
        "class_min_output_score: {pedestrian: 1, 7: 1, tram: 1}"
    )

    def classes(*options):
        out = tmp_path / "t.csv"
        grae("track", boxes, "-o", out, "--force", "--settings", file, *mode, *options)
        return {row["class"] for row in csv.DictReader(out.read_text().splitlines())}

    assert classes() == {"car", "vehicle.bus"}
    assert [line for line in said if "class_min" in line] == [
        "class_min_output_score: no detection has the class 'tram'"
    ]
    changes = "class_min_output_score.7=0.1", "class_min_output_score.vehicle.bus=1"
    assert classes("--set", changes[0], "--set", changes[1]) == {"car", "7"}
    assert classes("--all-tracks") == classes("--set", "min_output_score=0") == set(names)
    with pytest.raises(CommandFailed, match="name the class"):
        classes("--set", "class_min_output_score=0.3")
    with pytest.raises(CommandFailed, match="not both"):
        classes("--all-tracks", "--set", changes[0])


def test_a_keyword_of_zero_ends_the_files_thresholds_by_class(tmp_path):
    (path := tmp_path / "s.yaml").write_text("class_min_output_score:\n  car: 0.6\n")
    assert Tracker("kalman", settings=path).settings.output_threshold("car") == 0.6
    assert (
        Tracker("kalman", settings=path, min_output_score=0).settings.output_threshold("car") == 0
    )


def test_a_file_may_be_typed_on_windows(tmp_path):
    path = tmp_path / "s.yaml"
    path.write_bytes(b"\xef\xbb\xbf# mine\r\nsmooth_boxes: no\r\nnms_iou: '0.5'  # wide\r\n")
    assert read_rules(path) == {"smooth_boxes": False, "nms_iou": 0.5}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("nms_iuo: 0.5", "unknown key 'nms_iuo'"),
        ("nms_iuo:", "unknown key 'nms_iuo'"),
        ("nms_iou: 0,5", "nms_iou = '0,5'"),
        ("nms_iou: 50", "less than or equal to 1"),
        ("nms_iou: 0.5\nnms_iou: 0.6", "line 2: .*duplicate key"),
        ("nms_iou = 0.5", "must hold 'key: value' lines"),
        ("track:\n  nms_iou: 0.5", "'track' holds several values"),
        ("nms_iou: !!python/object/apply:builtins.float ['0.5']", "line 1: not valid YAML"),
        ("class_min_output_score: {car: 2}", "class_min_output_score.car = 2"),
        ("class_min_output_score: 0.3", "valid dictionary"),
        ("", "holds no rules"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_gets_one_line(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(GraeError, match=rf"^\S+s\.yaml: .*{cause}.*$"):
        read_rules(tmp_path / "s.yaml")
