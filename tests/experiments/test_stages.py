"""The stages and the plan of a study, without DVC."""

import json
import runpy
import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest
from support import REPOSITORY, CommandFailed, scene_of

from grae3dmot import LagTracker, OfflineTracker, Tracker
from grae3dmot.core.errors import GraeError
from grae3dmot.core.io.files import read_yaml, write_text
from grae3dmot.core.settings import parse
from grae3dmot.evaluation.benchmarks.table import row_scores
from grae3dmot.experiments import params
from grae3dmot.experiments.results import Results
from grae3dmot.experiments.runs import git
from grae3dmot.experiments.stages import cache, judge
from grae3dmot.experiments.studies.plan import StudyPipeline
from grae3dmot.experiments.studies.run import _claim_tables
from grae3dmot.experiments.studies.study import Study
from grae3dmot.experiments.studies.tables import data_of
from grae3dmot.tracking.offline.refiner import Refiner
from grae3dmot.training.presets import PRESETS


@pytest.fixture
def values(clone, mini):
    (clone / "data").symlink_to(mini)
    return read_yaml(clone / "params.yaml")


def test_further_data_sets_reach_the_cache_after_the_data_sets_own(
    grae, clone, values, monkeypatch
):
    other = {
        k: v for k, v in values["data"]["waymo"].items() if k not in ("description", "eval_split")
    }
    further = [other | {"name": "second", "terms": "unknown"}]
    further.append({"name": "made_up", "format": "simulated", "scenes": 2})
    values["data"]["nuscenes"]["also_train_on"] = further
    params.write_yaml(clone / "params.yaml", values)
    given = []
    monkeypatch.setattr(
        cache, "build_cache", lambda folder, dataset, scenes, _: given.extend(scenes)
    )
    grae("stage", "extract", "nuscenes")
    grae("stage", "cache", "nuscenes")
    assert [name for name, _ in given] == ["simulated"] * 12 + ["second/simulated"] * 8 + [
        "made_up"
    ] * 2
    assert all(len(scene.labels) and len(scene.detections) for _, scene in given)
    assert {name for name, scene in given if scene.meta.get("terms")} == {"second/simulated"}

    further[1]["name"] = "simulated"
    with pytest.raises(GraeError, match="needs a name of its own: simulated"):
        params.resolve(values, "params.yaml")


def test_scenes_without_a_list_of_sources_as_release_0_3_extracted_them_are_cached(grae, values):
    grae("stage", "extract", "nuscenes")
    grae("stage", "cache", "nuscenes")
    index = Path("outputs/nuscenes/cache/index.json").read_text()
    shutil.rmtree("outputs/nuscenes/cache")
    Path("outputs/nuscenes/train_scenes/sources.json").unlink()
    grae("stage", "cache", "nuscenes")
    assert Path("outputs/nuscenes/cache/index.json").read_text() == index


def test_the_code_that_the_stages_depend_on_exists():
    stages = read_yaml(REPOSITORY / "dvc.yaml")["stages"].values()
    code = {dep for stage in stages for dep in stage["do"]["deps"] if dep.startswith("src/")}
    assert code and [dep for dep in code if not (REPOSITORY / dep).exists()] == []


def test_a_floor_is_lowered_only_when_that_is_asked_for(clone, monkeypatch):
    floors = clone / "tests/experiments/mini_floors.json"
    write_text(floors, json.dumps({name: {"default": 0.8} for name in ("nuscenes", "waymo")}))

    def refreshed(amota, mota, *options):
        for name in ("nuscenes", "waymo"):
            scores = json.dumps({"default": {"amota": amota, "mota": mota}})
            write_text(clone / "outputs" / name / "metrics.json", scores)
        monkeypatch.setattr("sys.argv", ["write_floors.py", *options])
        runpy.run_path(str(REPOSITORY / "tests/experiments/write_floors.py"))
        return [own["default"] for own in json.loads(floors.read_text()).values()]

    assert refreshed(0.81, 0.9) == [0.8, 0.88]
    with pytest.raises(SystemExit, match=r"amota 0\.7 on nuscenes, below its floor of 0\.8"):
        refreshed(0.7, 0.99)
    assert refreshed(0.8, 0.88) == [0.8, 0.88]
    assert refreshed(0.7, 0.9, "--lower") == [0.68, 0.88]


@pytest.mark.parametrize(
    ("refiner", "message"),
    [
        ({}, r"give --model, or set refiner\.nuscenes\.models"),
        ({"other": {"models": ["open"]}}, "there is no data set other"),
        ({"nuscenes": {"models": ["mine.safetensors"]}}, "give a file to grae stage judge"),
    ],
)
def test_a_refiner_needs_its_data_set_and_trackers(grae, clone, values, refiner, message):
    params.write_yaml(clone / "params.yaml", values | {"refiner": refiner})
    with pytest.raises(CommandFailed, match=message):
        grae("stage", "judge", "nuscenes")


def test_a_failed_extraction_leaves_the_earlier_one(grae, clone, values):
    grae("stage", "extract", "nuscenes")
    before = sorted((clone / "outputs").rglob("*"))
    shutil.copytree("data/nuscenes/detections", "broken")
    (clone / "broken/simulated/sim_val.json").write_text("{")
    values["data"]["nuscenes"]["detections"] = "broken"
    params.write_yaml(clone / "params.yaml", values)
    with pytest.raises(CommandFailed, match="not complete"):
        grae("stage", "extract", "nuscenes")
    assert sorted((clone / "outputs").rglob("*")) == before


def test_stages_and_studies_keep_a_users_files(grae, clone, values):
    for module in ("dvc", "mlflow", "lightning"):
        pytest.importorskip(module, reason="needs the pipeline extra")
    shutil.copytree(REPOSITORY / "experiments/studies", "experiments/studies")
    (clone / "mine").mkdir()
    for name, command in {
        "greedy.json": ("stage", "track", "nuscenes", "--baseline", "greedy"),
        "weights.safetensors": ("stage", "train", "nuscenes"),
        "edges.md": ("ablations", "edges"),
    }.items():
        (clone / "mine" / name).write_text("mine")
        with pytest.raises(CommandFailed, match=f"{name}: exists.*--force"):
            grae(*command, "--output", "mine")


def test_tables_of_real_data_are_not_replaced_by_simulated_ones(grae, clone, values):
    pytest.importorskip("dvc", reason="needs the pipeline extra")
    shutil.copytree(REPOSITORY / "experiments", "experiments")
    assert params.resolve(values, "params.yaml").ablations.output.parts[0] == "outputs"
    with pytest.raises(CommandFailed, match=r"edges.csv: was made on other data \(nuScenes"):
        grae("ablations", "edges", "--output", "experiments/results")


def test_a_table_is_replaced_unasked_only_as_it_was_written_or_committed(clone, values):
    shutil.copytree(REPOSITORY / "experiments/results", "tables")
    stem = Path("tables/edges")
    values["data"]["nuscenes"]["description"] = data_of(Path("tables/edges.csv"))
    claimed = partial(_claim_tables, stem, params.resolve(values, "params.yaml"), "nuscenes", False)
    who = "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=false"
    for command in (["init"], ["add", "tables"], [*who, "commit", "--message", "tables"]):
        git(*command)
    for text in ("a first rerun", "a second one"):
        with claimed()[".md"].writing() as place:
            place.write_text(text)
    for end in (".md", ".tex"):
        with (table := stem.with_suffix(end)).open("a") as file:
            file.write("my remark")
        with pytest.raises(GraeError, match=f"edges{end}: .*--force"):
            claimed()
        table.unlink()


def plan_of(values, **study):
    plan = StudyPipeline(values, "params.yaml", "nuscenes")
    plan.add("own", parse(Study, {"title": "Own", **study}, "own.yaml"), "own.yaml")
    return plan


@pytest.mark.parametrize(
    "path",
    sorted(REPOSITORY.glob("experiments/studies/**/*.yaml")),
    ids=lambda path: f"{path.parent.name}/{path.stem}",
)
def test_every_study_is_valid_and_no_two_rows_are_the_same(values, path):
    study = read_yaml(path) | {"files": {}}
    stages = plan_of(values, **study).stages
    assert sum(name.startswith("track-") for name in stages) >= len(Study(**study).labels)


def test_a_row_of_another_preset_takes_only_the_budget(values):
    values["train"] |= {"steps_per_epoch": 77, "learning_rate": 0.25}
    values["model"]["width"] = 16
    stages = plan_of(values, rows={"rival": {"preset": "paper"}}, reference="rival").stages
    (command,) = (shlex.split(s["cmd"]) for name, s in stages.items() if name.startswith("train-"))
    used, paper = params.load(Path(command[command.index("--params") + 1])), PRESETS["paper"]
    assert (used.model, used.train.learning_rate) == (paper.model, paper.train.learning_rate)
    assert used.train.steps_per_epoch == 77 * 8  # the default tracks 8 frames a step, and `paper` 1


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({}, "has no rows"),
        ({"rows": {"a": {"cache.nms_iou": 1}}}, "a row can change only"),
        ({"rows": {"kalman": {}}, "baselines": ["kalman"]}, "a name of its own: kalman"),
        ({"rows": {"a": {}}, "reference": "b"}, "reference 'b' is none of a"),
        ({"files": {"theirs": "none.json"}}, "none.json: not found"),
        ({"weights": {"theirs": "none.safetensors"}}, "is not a weights file"),
    ],
)
def test_a_faulty_study_is_refused_before_anything_runs(values, study, message):
    with pytest.raises(GraeError, match=message):
        plan_of(values, **study)


def test_a_users_associator_gets_safe_names_and_its_package_is_watched(clone, values):
    (clone / "mine").mkdir()
    for name in ("near", "helpers"):
        (clone / f"mine/{name}.py").touch()
    stage = plan_of(values, baselines=["mine.near:Nächste"]).stages["track-mine-near-Nächste"]
    output = "outputs/nuscenes/studies/tracks/mine-near-Nächste"
    assert shlex.split(stage["cmd"])[-4:] == ["--baseline", "mine.near:Nächste", "--output", output]
    assert {"../../../mine/near.py", "../../../mine/helpers.py"} < set(stage["deps"])


def test_a_judge_is_trained_for_a_delay(grae, clone, values, monkeypatch):
    monkeypatch.setattr(judge, "CLIPS", 12)
    monkeypatch.setattr(judge, "fit_reviser", partial(judge.fit_reviser, steps=150))
    grae("stage", "extract", "nuscenes")
    grae("stage", "cache", "nuscenes")
    grae("stage", "judge", "nuscenes", "--model", "kalman", "--lag")
    delayed = LagTracker(1, "kalman", judge="outputs/nuscenes/reviser.safetensors")
    scenes = [scene_of(seed, 20) for seed in (101, 102)]
    online, later = (
        row_scores(scenes, list(map(tracker.track_scene, scenes)))["hota"]
        for tracker in (Tracker("kalman"), delayed)
    )
    assert later > online + 1


def test_a_judge_is_trained_and_the_offline_switch_shows_in_the_scores(
    grae, clone, values, monkeypatch
):
    monkeypatch.setattr(judge, "CLIPS", 12)
    monkeypatch.setattr(judge, "fit_refiner", partial(judge.fit_refiner, steps=150))
    values["track"] |= {"offline": True, "baselines": []}
    params.write_yaml(clone / "params.yaml", values)
    grae("stage", "extract", "nuscenes")
    grae("stage", "cache", "nuscenes")
    grae("stage", "judge", "nuscenes", "--model", "kalman", "-o", "judge.safetensors")
    assert Refiner.load(clone / "judge.safetensors").terms == "free"
    scenes = [scene_of(seed, 20) for seed in (101, 102)]
    online, offline = (
        row_scores(scenes, list(map(tracker.track_scene, scenes)))["hota"]
        for tracker in (Tracker("kalman"), OfflineTracker("kalman", judge="judge.safetensors"))
    )
    assert offline > online + 1

    grae("stage", "track", "nuscenes", "--baseline", "kalman")
    results = Results(params.load(clone / "params.yaml", "nuscenes"), "nuscenes")
    scores = results.score(clone / "outputs/nuscenes/tracks/kalman.json")
    assert scores.labelled("kalman") == "kalman (offline)"
