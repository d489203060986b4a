"""The stages and the plan of a study, without DVC."""

import re
import shlex
import shutil

import pytest
from support import REPOSITORY, CommandFailed

from grae3dmot.core.errors import GraeError
from grae3dmot.pipeline import params
from grae3dmot.pipeline.stages import cache
from grae3dmot.pipeline.studies.plan import Plan


@pytest.fixture
def values(clone, mini):
    (clone / "data").symlink_to(mini)
    return params.read_yaml(clone / "params.yaml")


@pytest.mark.parametrize("stage", ["extract", "cache", "train", "track", "evaluate"])
def test_a_stage_depends_on_the_parts_of_the_pipeline_that_it_imports(stage):
    found, waiting = set(), [f"src/grae3dmot/pipeline/stages/{stage}.py"]
    while waiting:
        found.add(file := waiting.pop())
        modules = re.findall(
            r"from (grae3dmot\.pipeline\S+)", (REPOSITORY / file).read_text("utf-8")
        )
        waiting += {f"src/{module.replace('.', '/')}.py" for module in modules} - found
    deps = params.read_yaml(REPOSITORY / "dvc.yaml")["stages"][stage]["do"]["deps"]
    assert {dep for dep in deps if "/pipeline/" in dep} == found
    assert all((REPOSITORY / dep).exists() for dep in deps if dep.startswith("src/"))


def test_further_data_sets_reach_the_cache_after_the_data_sets_own(
    grae, clone, values, monkeypatch
):
    other = {
        k: v for k, v in values["data"]["waymo"].items() if k not in ("description", "eval_split")
    }
    further = [other | {"name": "second"}, {"name": "made_up", "format": "simulated", "scenes": 2}]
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

    further[1]["name"] = "simulated"
    with pytest.raises(GraeError, match="needs a name of its own: simulated"):
        params.resolve(values, "params.yaml")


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


def test_the_committed_tables_are_known_as_ours():
    from grae3dmot.pipeline.studies.tables import STUDY_TABLE

    assert all(map(STUDY_TABLE.is_ours, (REPOSITORY / "experiments/results").iterdir()))


def test_a_users_associator_gets_safe_names_and_its_code_is_watched(clone, values):
    (clone / "mine").mkdir()
    (clone / "mine/near.py").touch()
    params.write_yaml(clone / "own.yaml", {"title": "Own", "baselines": ["mine.near:Nächste"]})
    plan = Plan(values, "params.yaml")
    plan.add_study(clone / "own.yaml")
    stage = plan.stages["nuscenes-track-mine-near-Nächste"]
    output = "outputs/nuscenes/studies/tracks/mine-near-Nächste"
    assert shlex.split(stage["cmd"])[-4:] == ["--baseline", "mine.near:Nächste", "--output", output]
    assert "mine/near.py" in stage["deps"]
