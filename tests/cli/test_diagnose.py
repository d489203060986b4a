import csv
import json
import shutil
import subprocess
from html.parser import HTMLParser

import numpy as np
import pytest
from drives import write_drives
from PIL import Image
from support import REPOSITORY, CommandFailed

EXAMPLES = REPOSITORY / "examples"
SCENE, KIND, TRACK = "-a 'b' $(c)\x1b[31m<script>", "<b>{car}</b>", '"><img src=x> `t`'
READING = (
    *("--column", "tick no=frame", "--frame-rate", "10", "--length-unit", "cm"),
    *("--class-map", f"auto={KIND}", "--no-check-units"),
)


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = set(), set(), ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes |= {name for name, _ in attributes}

    def handle_data(self, data):
        self.text += data


def pasted(grae, command):
    """Runs a command with the arguments that a real shell makes of it."""
    if not shutil.which("bash"):
        pytest.skip("needs bash")
    script = f"grae() {{ printf '%s\\0' \"$@\"; }}; {command}"
    done = subprocess.run(["bash", "-c", script], capture_output=True, check=True, text=True)
    grae(*done.stdout.split("\0")[:-1])


@pytest.fixture
def files(tmp_path, monkeypatch):
    """Awkward names and units. A weak track, 1 km from the others, is false from 0.4 s on."""
    monkeypatch.chdir(tmp_path)
    header = "sequence,tick no,class,track_id,score,x,y,z,length,width,height,yaw".split(",")  # noqa: SIM905
    true = [(scene, f, KIND, "a", 1, 0) for scene in ("other", SCENE) for f in range(7)]
    false = [(SCENE, frame, "auto", TRACK, 0.1, 100_000) for frame in range(4, 7)]
    for name, rows in {"my labels.csv": true, "-tracks.csv": true + false}.items():
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file).writerows([header, *((*row, 0, 0, 450, 190, 160, 0) for row in rows)])
    return "./-tracks.csv", "--labels", "my labels.csv", *READING


def test_the_command_of_a_case_runs_in_a_shell_and_shows_its_culprit(grae, files):
    result = json.loads(grae("diagnose", *files, "--json"))
    assert result["hota"] == pytest.approx(json.loads(grae("evaluate", *files, "--json"))["hota"])
    (case,) = result["cases"]
    assert (case["cause"], case["scene"], case["track"]) == ("false_tracks", SCENE, TRACK)
    pasted(grae, case["command"])
    with Image.open("case-1.gif") as clip:
        marked = []
        for frame in range(clip.n_frames):
            clip.seek(frame)
            red, green, blue = np.array(clip.convert("RGB"))[270:370, 220:420].T
            marked.append(bool(((red > 230) & (green > 220) & (blue < 60)).any()))
    assert marked == [False] * 4 + [True] * 3


def test_names_stay_text_in_the_page_and_the_terminal(grae, files, tmp_path):
    text = grae("diagnose", *files, "-o", "report.html")
    assert "\x1b" not in text and KIND in text and TRACK in text
    page = Page(tmp_path / "report.html")
    assert KIND in page.text and TRACK in page.text and "<script>" in page.text
    assert "svg" in page.tags and not page.tags & {"script", "img", "link"}
    assert "src" not in page.attributes and "url(" not in page.text
    assert text.splitlines()[-1].strip() in page.text


def test_only_an_earlier_report_is_replaced(grae, files, tmp_path):
    for _ in range(2):
        grae("diagnose", *files, "-o", "report.html")
    with (tmp_path / "report.html").open("a") as report:
        report.write("<p>my remark</p>")
    (tmp_path / "mine.html").write_text("mine")
    (tmp_path / "link.html").symlink_to("my labels.csv")
    refusals = {"mine.html": "is not a report", "link.html": "also an input", "r.json": "ends in"}
    for name, cause in (refusals | {"report.html": "has been changed since"}).items():
        with pytest.raises(CommandFailed, match=cause):
            grae("diagnose", *files, "-o", name)
    assert (tmp_path / "mine.html").read_text() == "mine"


@pytest.mark.parametrize(
    "options, cause", [(("--track", "b"), "shows no track 'b'"), (("--start", "9"), "0 to 0.6 s")]
)
def test_view_names_what_it_cannot_show(grae, files, options, cause):
    with pytest.raises(CommandFailed, match=cause):
        grae("view", *files, "-o", "clip.gif", *options)


@pytest.mark.parametrize("dataset", ["table", "nuscenes", "waymo"])
def test_detections_split_the_misses_and_leave_the_hota(grae, mini, tmp_path, monkeypatch, dataset):
    monkeypatch.chdir(tmp_path)
    tracks, boxes, *where = {
        "table": ("t.csv", EXAMPLES / "boxes.csv", "--labels", EXAMPLES / "labels.csv"),
        "nuscenes": ("t.json", mini / "nuscenes/detections/simulated/sim_val.json"),
        "waymo": ("t.bin", mini / "waymo/detections/simulated/sim_val.pkl"),
    }[dataset]
    root = mini / {"waymo": "waymo/labels"}.get(dataset, dataset)
    data_set = () if where else ("--root", root, "--split", "sim_val")
    grae("track", boxes, "-o", tracks, "--model", "greedy", *data_set)
    without, given = (
        json.loads(grae("diagnose", tracks, *where, *data_set, "--json", *more))
        for more in ((), ("--detections", boxes, "-o", "report.html"))
    )
    assert 30 < given["hota"] == without["hota"] < 100
    split = [given["causes"][c]["rows"] for c in ("never_detected", "not_output", "late_starts")]
    assert sum(split) == sum(without["causes"][c]["rows"] for c in ("missed", "late_starts"))
    assert split[0] and sum(split[1:])
    case = next(case for case in given["cases"] if case["track"] and case["object"])
    pasted(grae, f"{case['command']} --start {case['time_s']} --end {case['time_s']}")


def test_folders_of_tables_are_diagnosed_as_one_file_of_them(grae, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_drives(["a.csv", "b.parquet", "day2/a.csv"])
    results = []
    for boxes, tracks, labels in ("boxes.csv", "t.csv", "labels.csv"), ("drives", "out", "labels"):
        grae("track", boxes, "-o", tracks, "--model", "greedy")
        command = "diagnose", tracks, "--labels", labels, "--detections", boxes
        results.append(json.loads(grae(*command, "--json")))
    one, many = results
    assert many["hota"] == pytest.approx(one["hota"])
    labelled = [{part["name"]: part["labels"] for part in own["by_class"]} for own in results]
    assert labelled[0] == labelled[1]
    for cause, figures in one["causes"].items():
        assert many["causes"][cause] == pytest.approx(figures)
    case = many["cases"][0]
    pasted(grae, f"{case['command']} --start {case['time_s']} --end {case['time_s']}")
    (tmp_path / "out/a.csv").write_text("broken")
    with pytest.raises(CommandFailed, match=r"leaves out out/a\.csv"):
        grae(*command, "-o", "report.html")
    assert "in 2 scenes" in Page(tmp_path / "report.html").text


def test_kitti_counts_the_labels_that_trackeval_counts(grae, real_data):
    root = real_data / "kitti"
    tracks = root / "peer_results/castrack_casa_online"
    result = json.loads(grae("diagnose", tracks, "--root", root, "--split", "val", "--json"))
    hits, false, missed = 7770, 335, 609  # trackeval's, which has the file's own 2D boxes
    assert result["labels"] == hits + missed
    assert result["rows"] == pytest.approx(hits + false, rel=0.005)
