import json
import shutil
import subprocess
import sys

import pytest
from support import REPOSITORY, CommandFailed, random_weights

from grae3dmot.cli import params
from grae3dmot.datasets.simulator.mini import write_example


@pytest.fixture
def project(tmp_path, monkeypatch):
    shutil.copy(REPOSITORY / "params.yaml", tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_help_imports_nothing_heavy():
    heavy = {"torch", "scipy", "numpy", "pydantic"}
    code = f"import sys, grae3dmot.cli.main; print({heavy} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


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


def test_a_missing_extra_names_its_install_command(grae, project, monkeypatch):
    monkeypatch.setitem(sys.modules, "lightning", None)
    with pytest.raises(CommandFailed, match=r'pip install "\.\[train\]"'):
        grae("stage", "train", "nuscenes")


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("model", {"widht": 32}, "unknown key 'model.widht'"),
        ("model", {"width": 30}, "width 30 must be a multiple"),
        ("track", {"max_track_age": -1}, "track.max_track_age = -1"),
        ("track", {"typo": None}, "unknown key 'track.typo'"),
        ("cache", {"nms_iou": 2}, "cache.nms_iou = 2"),
        ("train", {"augment": {"mirror": "often"}}, "train.augment.mirror = 'often'"),
        ("tracks", {}, "unknown key 'tracks'"),
        ("data", {"a b": {}}, "data.a b"),
    ],
)
def test_bad_parameters_are_named(grae, project, section, change, message):
    values = params.read_yaml(project / "params.yaml")
    values.setdefault(section, {}).update(change)
    params.write_yaml(project / "params.yaml", values)
    with pytest.raises(CommandFailed, match=f"params.yaml: .*{message}"):
        grae("stage", "cache", "nuscenes")


@pytest.mark.parametrize(
    "path",
    sorted(set(REPOSITORY.glob("experiments/*.yaml")) - {REPOSITORY / "experiments/dvc.yaml"}),
    ids=lambda p: p.stem,
)
def test_every_experiment_is_valid(path):
    assert params.load(path).data


def test_weights_to_fine_tune_bring_their_own_network(project):
    random_weights("default", width=32, rounds=3, dropout=0.5).save(project / "w.safetensors")
    values = params.read_yaml(project / "params.yaml")
    values["train"]["init"] = "w.safetensors"
    model = params.resolve(values, "params.yaml").model
    assert (model.width, model.rounds, model.dropout) == (32, 3, 0)
    values["model"]["width"] = 16
    assert params.resolve(values, "params.yaml").model.width == 16


def test_use_links_real_data_refuses_missing_data_and_can_go_back(grae, project, mini):
    grae("simulate", "data")
    grae("use", REPOSITORY / "experiments/mini.yaml")
    before, experiment = (
        params.load(project / "params.yaml"),
        REPOSITORY / "experiments/nuscenes_dev_paper.yaml",
    )
    for options in ((), ("--root", mini)):
        with pytest.raises(CommandFailed, match="not found"):
            grae("use", experiment, *options)
    assert params.load(project / "params.yaml") == before
    for folder in ("real/v1.0-trainval", "real/detections/centerpoint"):
        (project / folder).mkdir(parents=True)
    grae("use", experiment, "--root", "real")
    assert (project / "external/nuscenes").resolve() == (project / "real").resolve()
    assert params.load(project / "params.yaml") == params.load(experiment)
    grae("use", REPOSITORY / "experiments/mini.yaml")
    assert params.load(project / "params.yaml") == before


def test_the_simulator_is_seeded(tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        write_example(tmp_path / name, seed)
    a, b, c = ((tmp_path / name / "boxes.csv").read_text() for name in "abc")
    assert a == b != c
