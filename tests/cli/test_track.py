"""`grae track`'s switch for unlikely tracks, and its closing line."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from support import REPOSITORY, CommandFailed, car, run_python, scene_of

from grae3dmot.cli.track import tally_text
from grae3dmot.core.boxes import Boxes
from grae3dmot.jobs.track_files import Tally

COMMAND = "track", REPOSITORY / "examples/boxes.csv", "--model", "kalman", "-o"


def test_all_tracks_is_an_output_score_of_zero(grae, tmp_path):
    grae(*COMMAND, tmp_path / "all.csv", "--all-tracks")
    grae(*COMMAND, tmp_path / "zero.csv", "--set", "min_output_score=0")
    assert (tmp_path / "all.csv").read_bytes() == (tmp_path / "zero.csv").read_bytes()
    with pytest.raises(CommandFailed, match="not both"):
        grae(*COMMAND, tmp_path / "t.csv", "--all-tracks", "--set", "min_output_score=0.5")


def test_the_closing_line_accounts_for_every_detection():
    scene = replace(scene_of(frames=2), detections=Boxes.of([car(0)] * 11), meta={"broken": 1})
    tracks = Boxes.of([car(0)] * 3, ids=[4, 5, 4], frames=[0, 0, 1])
    tracks.sources[2] = -1
    tally = Tally(Path("t.csv"))
    for _ in range(2):
        tally.add(scene, tracks, {"weak": 4, "duplicate": 2, "unlikely": 3})
    assert tally_text(tally, "--all-tracks") == (
        "t.csv: 4 tracks in 4 frames; 6 rows, 2 of them predictions; 20 of 24 detections left out: "
        "2 broken, 8 weak, 4 duplicates, 6 in unlikely tracks, which --all-tracks keeps"
    )
    whole = replace(tally, detections=4, left_out=Counter())
    assert tally_text(whole, "--all-tracks").endswith("; 0 of 4 detections left out")


@pytest.mark.parametrize("model", ["kalman", "default"])
def test_tracking_a_table_imports_neither_torch_nor_another_part(tmp_path, model):
    command = [sys.executable, "-X", "importtime", "-m", "grae3dmot", *COMMAND[:2]]
    command += ["--model", model, "-o", tmp_path / "t.csv"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines}
    unneeded = {"torch", "mlflow", "PIL", "ruamel.yaml", "onnx"}
    unneeded |= {"google.protobuf", "onnxruntime"} if model == "kalman" else set()
    unneeded |= {f"grae3dmot.{name}" for name in ("evaluation", "training", "experiments.params")}
    unneeded |= {f"grae3dmot.formats.{name}" for name in ("kitti", "nuscenes", "ros", "waymo")}
    assert "grae3dmot.jobs.track_files" in modules
    assert not modules & unneeded


def test_the_command_alone_limits_blas_and_imports_no_pandas(tmp_path, monkeypatch):
    monkeypatch.delenv("OPENBLAS_NUM_THREADS", raising=False)
    code = """
import os, sys
from contextlib import suppress
from grae3dmot.cli.main import main
assert "numpy" not in sys.modules
import grae3dmot.jobs.track
assert "OPENBLAS_NUM_THREADS" not in os.environ
with suppress(SystemExit):
    main()
print(os.environ["OPENBLAS_NUM_THREADS"], "pandas" in sys.modules)
import pyarrow
print(len(pyarrow.table({"a": [1, 2]}).to_pandas()))
"""
    command = "track", REPOSITORY / "examples/boxes.csv", "-o", tmp_path / "t.csv"
    assert run_python(code, *command).split() == ["1", "False", "2"]
    assert (tmp_path / "t.csv").exists()
