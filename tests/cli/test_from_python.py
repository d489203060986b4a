"""`track`, `evaluate` and `diagnose` as calls, and options that only a file shows to be idle."""

import json
import re
import shutil
from pathlib import Path

import pytest
from support import REPOSITORY

from grae3dmot import FilesFailed, GraeError, diagnose, evaluate, track

HEADER = "timestamp,class,x,y,z,length,width,height,yaw"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, kind="car", last="score", time="{}", frames=range(10)):
    Path(path).parent.mkdir(exist_ok=True)
    rows = [f"{time.format(f'0.{n}')},{kind},{5 + n},0,0.8,4.5,1.9,1.6,0,1" for n in frames]
    Path(path).write_text("\n".join([f"{HEADER},{last}", *rows]))
    return path


def test_the_manuals_calls_give_what_the_commands_do_and_print_nothing(grae, capsys):
    shutil.copytree(REPOSITORY / "examples", "examples")
    page = (REPOSITORY / "docs/guides/files-from-python.md").read_text()
    exec(re.search(r"```python\n(.*?)```", page, re.S)[1], found := {"print": lambda *_: None})
    assert capsys.readouterr() == ("", "") and Path("report.html").is_file()
    grae("track", "examples/boxes.csv", "-o", "theirs.csv", "--set", "min_score=0.1")
    assert Path("theirs.csv").read_bytes() == Path("tracks.csv").read_bytes()
    assert found["tally"].rows == len(Path("tracks.csv").read_text().splitlines()) - 1
    scores = json.loads(grae("evaluate", "theirs.csv", "--labels", "examples/labels.csv", "--json"))
    assert found["scores"].headline.overall["hota"] == scores["hota"]
    assert found["diagnosis"].hota == pytest.approx(scores["hota"])


@pytest.mark.parametrize(
    ("call", "keywords", "message"),
    [
        (track, {"output": "o.csv", "poses": "t.csv"}, "--poses has no effect"),
        (track, {"output": "o.csv", "time_units": "s"}, "unknown key 'time_units'"),
        (track, {"output": "o.csv", "jobs": 0}, "--jobs must be from 1"),
        (track, {"output": "o.csv", "settings": "none.yaml"}, "none.yaml"),
        (evaluate, {"labels": "t.csv", "official": True}, "--official has no effect"),
        (evaluate, {"labels": "none.csv"}, "none.csv: no such file"),
        (diagnose, {"labels": "t.csv", "topic": "/boxes"}, "--topic has no effect"),
    ],
)
def test_a_bad_or_idle_argument_raises_our_error(call, keywords, message):
    with pytest.raises(GraeError, match=message):
        call(write("t.csv"), **keywords)


def test_a_bad_file_among_many_raises_an_error_with_the_others_result():
    for name in "ab":
        write(f"boxes/{name}.csv")
        write(f"labels/{name}.csv", last="track_id")
    Path("boxes/b.csv").write_text("no,table\n")
    with pytest.raises(FilesFailed) as error:
        track("boxes", "out", model="kalman")
    assert error.value.failed == [Path("boxes/b.csv")] and error.value.result.tracked == 1
    with pytest.raises(FilesFailed) as error:
        evaluate("out", labels="labels")
    assert error.value.failed == [Path("labels/b.csv")] and error.value.result.scene_count == 1


@pytest.mark.parametrize(
    ("time", "option", "value"),
    [("2024-05-01T12:00:0{}", "--time-unit", "ms"), ("{}", "--box-frame", "world")],
)
def test_an_option_that_the_file_has_no_use_for_is_named(grae, said, time, option, value):
    grae("track", write("t.csv", time=time), "-o", "o.csv", "--model", "kalman", option, value)
    (line,) = (line for line in said if "no effect" in line)
    assert line.startswith(f"t.csv: {option} has no effect on this file")


def test_a_class_map_entry_is_named_only_if_no_file_of_the_run_has_its_class(grae, said):
    for name, kind in {"a": "pkw", "b": "lkw"}.items():
        write(f"boxes/{name}.csv", kind)
        write(f"labels/{name}.csv", kind, "track_id")
    renaming = "--class-map", "PKW=car,lkw=truck,tram=bus"
    for jobs in (2, 1):  # the second run finds both up to date
        grae("track", "boxes", "-o", "out", "--model", "kalman", "--jobs", jobs, *renaming)
    grae("evaluate", "out", "--labels", "labels", "--jobs", 2, *renaming)
    grae("diagnose", "out", "--labels", "labels", *renaming)
    wanted = "--class-map has no effect for tram: no box has that class"
    assert [line for line in said if "no effect" in line] == [wanted] * 4


def test_training_is_advised_of_a_setting_and_not_of_an_option(grae, said):
    for split in ("train", "val"):
        Path("boxes").mkdir(exist_ok=True)
        write(f"boxes/mine/{split}.csv")
        write(f"labels/{split}.csv", last="track_id", frames=range(8))
    data = {"format": "table", "root": "labels", "detections": "boxes", "detectors": ["mine"]}
    data |= {"train_split": "train", "eval_split": "val"}
    Path("params.yaml").write_text(json.dumps({"data": {"own": data}}))
    grae("stage", "extract", "own")
    assert len(said) == 1 and said[0].endswith("set extract.unlabelled_frames to skip")
