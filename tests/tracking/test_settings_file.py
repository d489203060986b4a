"""Tracking rules from a file."""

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
        ("", "holds no rules"),
        (None, "No such file"),
    ],
)
def test_a_bad_file_gets_one_line(tmp_path, text, cause):
    if text is not None:
        (tmp_path / "s.yaml").write_text(text)
    with pytest.raises(GraeError, match=rf"^\S+s\.yaml: .*{cause}.*$"):
        read_rules(tmp_path / "s.yaml")
