"""`grae track --lag`, on every format and on folders."""

import json
import shutil

import pytest
from support import REPOSITORY, CommandFailed

from grae3dmot import evaluate, track

BOXES, LABELS = REPOSITORY / "examples/boxes.csv", REPOSITORY / "examples/labels.csv"
NOTE = "Delayed tracks: they have used later frames, up to 1.5 s ahead."


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_a_table_gains_and_says_how_far_it_looked_ahead(grae, said, folder):
    grae("track", BOXES, "-o", "t.csv", "--lag", 1.5)
    assert "frames, using frames up to 1.5 s later; " in said[-1]
    assert "for other reasons" not in said[-1]
    files = "t.csv", "--labels", LABELS
    delayed = json.loads(grae("evaluate", *files, "--json"))
    assert (delayed["offline"], delayed["lag_s"]) == (True, 1.5)
    assert grae("evaluate", *files).startswith(NOTE)
    assert f"These are {NOTE.lower()}" in json.loads(grae("diagnose", *files, "--json"))["notes"]
    grae("track", BOXES, "-o", "t.csv")
    assert not (folder / "t.csv.provenance.json").exists()
    assert delayed["hota"] > json.loads(grae("evaluate", *files, "--json"))["hota"]


@pytest.mark.parametrize(
    ("dataset", "detections", "suffix"),
    [("nuscenes", "sim_val.json", ".json"), ("waymo", "sim_val.pkl", ".bin")],
)
def test_a_data_sets_tracks_say_so(grae, mini, dataset, detections, suffix):
    root = mini / dataset / ("v1.0-trainval" if dataset == "nuscenes" else "labels")
    place, path = ("--root", root, "--split", "sim_val"), mini / dataset / "detections/simulated"
    grae("track", path / detections, "-o", f"a{suffix}", *place, "--model", "kalman")
    grae("track", path / detections, "-o", f"b{suffix}", *place, "--model", "kalman", "--lag", 1)
    text = grae("compare", f"a{suffix}", f"b{suffix}", *place, "--json", "--resamples", 100)
    assert json.loads(text)["note"].startswith("Delayed, with later frames: B by 1 s.")


def test_a_folder_is_tracked_again_for_another_delay_and_alike_by_workers(folder):
    for name, file in (("drives", BOXES), ("labels", LABELS)):
        (folder / name).mkdir()
        for drive in "ab":
            shutil.copy(file, f"{name}/{drive}.csv")
    tallies = [track("drives", "tracks", lag=lag, model="kalman") for lag in (None, 1, 1)]
    assert [(t.tracked, t.lag_s) for t in tallies] == [(2, None), (2, 1), (0, 1)]
    assert track("drives", "tracks", lag=2, model="kalman", jobs=2).tracked == 2
    track(BOXES, "alone.csv", lag=2, model="kalman")
    assert (folder / "tracks/a.csv").read_bytes() == (folder / "alone.csv").read_bytes()
    assert evaluate("tracks", labels="labels").look_ahead_s == 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["1", "--offline"], "--offline or --lag, not both"),
        (["1", "--details"], "--details is for online tracks.*without --lag"),
        (["-1"], "lag"),
        (["nan"], "lag"),
        (["inf"], "lag"),
    ],
)
def test_refusals(grae, folder, options, cause):
    with pytest.raises(CommandFailed, match=cause):
        grae("track", BOXES, "-o", "t.csv", "--lag", *options)
    assert not (folder / "t.csv").exists()


def test_the_provenance_of_an_earlier_release_still_says_offline(grae, folder):
    grae("track", BOXES, "-o", "t.csv", "--model", "kalman")
    record = {"format_version": 1, "model": "kalman", "offline": True, "trained_on": []}
    (folder / "t.csv.provenance.json").write_text(json.dumps(record))
    assert grae("evaluate", "t.csv", "--labels", LABELS).startswith("Offline tracks")
