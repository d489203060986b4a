import json
import os
import subprocess
import sys

import pytest
from support import REPOSITORY, CommandFailed, run_python

from grae3dmot.simulation.mini import write_example


def test_help_imports_nothing_heavy():
    heavy = {"torch", "scipy", "numpy", "pydantic", "numba", "onnxruntime"}
    code = f"import sys, grae3dmot.cli.main; print({heavy} & set(sys.modules))"
    assert run_python(code).strip() == "set()"


def test_an_error_is_one_line_with_no_traceback(tmp_path):
    (tmp_path / "a.csv").write_text("hello")
    command = [
        sys.executable,
        "-m",
        "grae3dmot",
        "track",
        "a.csv",
        "-o",
        "b.csv",
        "--model",
        "kalman",
    ]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, check=False)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert done.stderr.startswith("error: a.csv: found no header")


def test_info(grae):
    assert json.loads(grae("info", "--preset", "paper", "--json"))["parameters"] == 596_906
    assert "classes: bicycle, bus" in grae("info")


def test_a_missing_extra_names_its_install_command(grae, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightning", None)
    with pytest.raises(CommandFailed, match=r'pip install "\.\[train\]"'):
        grae("stage", "train", "nuscenes")


def test_the_simulator_is_seeded(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        write_example(tmp_path / name, seed)
    a, b, c = ((tmp_path / name / "boxes.csv").read_text() for name in "abc")
    assert a == b != c


def test_names_beyond_ascii_work_in_the_c_locale(tmp_path):
    for name in ("boxes.csv", "labels.csv"):
        text = (REPOSITORY / "examples" / name).read_text()
        (tmp_path / name).write_bytes(text.replace(",car,", ",轿车,").encode())

    def run(*arguments):
        command = [sys.executable, "-m", "grae3dmot", *arguments]
        env = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0"}
        done = subprocess.run(command, capture_output=True, cwd=tmp_path, env=env, check=True)
        return (done.stdout + done.stderr).decode()

    assert "spür.csv: " in run("track", "boxes.csv", "-o", "spür.csv", "--model", "kalman")
    assert "轿车" in run("evaluate", "spür.csv", "--labels", "labels.csv")
