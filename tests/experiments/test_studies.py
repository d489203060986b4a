"""A study through the real DVC and MLflow."""

import csv
import shutil
import signal

import pytest
from support import manual_associator

from grae3dmot.core.io.files import read_yaml
from grae3dmot.experiments.params import write_yaml

COMMAND = "grae", "ablations", "own"
STUDIES = "outputs/own/studies"


@pytest.fixture(scope="module", autouse=True)
def study(project):
    root = project.use_tables()
    shutil.copy(root / "labels/val.csv", root / "perfect.csv")
    project.set(
        train={"init": "", "epochs": 1, "steps_per_epoch": 10, "validation_folds": 0},
        ablations={"resamples": 50},
    )
    values = {
        "title": "Mine & yours",
        "settings": {"model.width": 16},
        "rows": {"=full": {}, "λ 1": {"track.max_track_age": 1}},
        "baselines": [manual_associator(project.folder)],
        "files": {"the labels": "external/own/perfect.csv"},
        "columns": ["hota", "amota", "gflops"],
        "measure_cost": True,
    }
    write_yaml(project.folder / "experiments/studies/own.yaml", values)
    project.commit()


@pytest.fixture(scope="module", autouse=True)
def resumed(project, study):
    """Kills the study and runs it again. Gives the kinds of stage that ran, and all runs."""
    project.interrupt(COMMAND, f"{STUDIES}/results/*.json", signal.SIGKILL)
    return [stage.partition("-")[0] for stage in project.stages_run(*COMMAND)], project.runs()[1]


def table(project):
    text = (project.folder / "outputs/tables/own.csv").read_text()
    return {row["row"]: row for row in csv.DictReader(text.splitlines())}


def test_a_killed_study_goes_on_and_shares_its_training(project, resumed):
    stages, runs = resumed
    assert "train" not in stages and stages.count("track") == 2
    assert len(list(project.folder.glob(f"{STUDIES}/models/*"))) == 1
    assert [run.info.status for run in runs] == ["FINISHED"] * 4
    assert project.untracked() == []


def test_each_kind_of_row_has_its_runs_scores_and_an_interval(project):
    rows, runs = table(project), {run.info.run_id: run for run in project.runs()[1]}
    assert list(rows) == ["'=full", "λ 1", "my_tracker:Nearest", "the labels"]
    main = next(key for key in rows["λ 1"] if key.endswith("_difference")).partition("_")[0]
    full = rows["'=full"]
    for row in rows.values():
        score = float(row[main])
        assert score == pytest.approx(runs[row["run"]].data.metrics[main], rel=1e-5)
        low, gap, high = (float(row[f"{main}_{end}"]) for end in ("low", "difference", "high"))
        assert gap == pytest.approx(score - float(full[main]), abs=1e-3)
        assert low <= gap <= high
    assert float(rows["the labels"][f"{main}_low"]) > 0
    assert float(full["gflops"]) > 0
    assert runs[full["run"]].data.params["model.width"] == "16"
    assert r"Mine \& yours" in (project.folder / "outputs/tables/own.tex").read_text()


def test_a_row_declares_the_code_that_it_imports(project):
    stages = read_yaml(project.folder / STUDIES / "dvc.yaml")["stages"]
    code = (project.folder / STUDIES / "code/row").read_text().split()[1::2]
    for name in (name for name in stages if name.startswith("row-")):
        deps = [f"{STUDIES}/{dep}" for dep in stages[name]["deps"]]
        assert project.undeclared(name, [*deps, *code], []) == []


def test_a_changed_associator_redoes_its_row_alone(project):
    before, code = table(project), project.folder / "my_tracker.py"
    code.write_text(code.read_text().replace("- resize", "- 50 * resize"))
    stages = project.stages_run(*COMMAND)
    assert [stage.partition("-")[0] for stage in stages] == ["track", "row"]
    assert [name for name, row in table(project).items() if row != before[name]] == [
        "my_tracker:Nearest"
    ]


def test_a_kept_row_is_not_trained_or_tracked_again(project):
    project.run(*COMMAND, "--plan-only", "--keep", "=full")
    stages = read_yaml(project.folder / STUDIES / "dvc.yaml")["stages"]
    assert sorted(name.partition("-")[0] for name in stages) == ["row"] * 4 + ["track"] * 2
