"""The manual's format, from outside the package, in the commands and in the pipeline."""

import json
import re
import sys
from pathlib import Path

import pytest
from support import REPOSITORY, CommandFailed, car

from grae3dmot.core.io.files import read_yaml
from grae3dmot.core.settings import merge
from grae3dmot.experiments.params import write_yaml
from grae3dmot.tracking.storage.weights import Weights

PAGE = (REPOSITORY / "docs/guides/add-a-format.md").read_text()
OURS = "--dataset", "my_format:JsonLines"


def block(language):
    return re.search(rf"```{language}\n(.*?)```", PAGE, re.S)[1]


def write_drive(boxes, labels, start_us=0):
    """Three cars in 30 frames, which the detector sees exactly."""
    for path, key in ((boxes, "score"), (labels, "id")):
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with Path(path).open("w") as file:
            for frame in range(30):
                cars = [{"class": "car", "box": car(5 + frame / 2, 6 * n)} for n in range(3)]
                rows = [one | {key: n if key == "id" else 0.9} for n, one in enumerate(cars)]
                print(json.dumps({"time_us": start_us + frame * 100_000, "boxes": rows}), file=file)


@pytest.fixture(autouse=True)
def own_code(tmp_path, monkeypatch):
    (tmp_path / "my_format.py").write_text(block("python"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    yield
    sys.modules.pop("my_format", None)


def test_the_manuals_commands_track_score_and_diagnose(grae):
    write_drive("boxes.jsonl", "labels.jsonl")
    track, *others = (line.split()[1:] for line in block("sh").splitlines()[1:])
    grae(*track)
    frames = [json.loads(line)["boxes"] for line in Path("tracks.jsonl").read_text().splitlines()]
    assert len(frames) == 30 and len({box["id"] for boxes in frames for box in boxes}) == 3
    assert [json.loads(grae(*words, "--json"))["hota"] for words in others] == [100, 100]
    with pytest.raises(CommandFailed, match="--time-unit has no effect on my_format:JsonLines"):
        grae(*track, "--time-unit", "ms")


def test_workers_track_a_folder_and_do_it_again_once_the_format_is_edited(grae, said):
    for name in "ab":
        write_drive(f"drives/{name}.jsonl", f"labels/{name}.jsonl")
    command = "track", "drives", "-o", "out", "--model", "kalman", *OURS
    grae(*command, "--jobs", 2)
    grae(*command)
    Path("my_format.py").write_text(block("python") + "# edited\n")
    grae(*command)
    assert re.findall(r"(\d) tracked now", " ".join(said)) == ["2", "0", "2"]
    assert len(Path("out/a.jsonl").read_text().splitlines()) == 30


def test_the_pipelines_stages_train_track_and_score(grae):
    pytest.importorskip("mlflow", reason="needs the pipeline extra")
    for split, start_us in (("train", 0), ("val", 10**9)):
        write_drive(f"detections/mine/{split}.jsonl", f"labels/{split}.jsonl", start_us)
    Path("params.yaml").write_text(block("yaml"))
    short = {"epochs": 1, "steps_per_epoch": 2, "clips_per_batch": 1, "init": "open"}
    changes = {"train": short, "track": {"baselines": ["kalman"]}, "evaluate": {"clip": False}}
    write_yaml(Path("params.yaml"), merge(read_yaml(Path("params.yaml")), changes))
    for stage in ("link", "extract", "cache", "train", "track", "evaluate"):
        grae("stage", stage, "own")
    scores = json.loads(Path("outputs/own/metrics.json").read_text())
    assert scores.keys() == {"default", "kalman"} and scores["kalman"]["hota"] == 100
    card = Weights.load(Path("outputs/own/model/weights.safetensors")).card
    assert "jsonl/0" in card.trained_on and card.terms == "unknown"
    for stage in ("extract", "train"):  # so that DVC sees an edit
        assert Path(f"outputs/own/inputs/{stage}/my_format.py").samefile("my_format.py")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("jsonl", "unknown data set 'jsonl'; choose .*table"),
        ("absent:Lines", "is its folder on PYTHONPATH"),
        ("my_format:read", "is not a subclass of grae3dmot.Format"),
        ("my_format:Format", "lacks read_scenes, read_tracks, write_tracks"),
    ],
)
def test_a_name_that_is_no_format_is_refused(grae, name, message):
    Path("boxes.jsonl").touch()
    with pytest.raises(CommandFailed, match=message):
        grae("track", "boxes.jsonl", "-o", "tracks.jsonl", "--dataset", name)
