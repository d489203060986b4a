import json
import subprocess

import pytest
from support import REPOSITORY, CommandFailed, random_weights

from grae3dmot.core.io.files import read_yaml
from grae3dmot.experiments import params
from grae3dmot.experiments.sections import flatten
from grae3dmot.training.presets import PRESETS


@pytest.mark.parametrize(
    ("section", "change", "message"),
    [
        ("model", {"widht": 32}, "unknown key 'model.widht'"),
        ("model", {"width": 30}, "width 30 must be a multiple"),
        ("track", {"max_track_age": -1}, "track.max_track_age = -1"),
        ("track", {"typo": None}, "unknown key 'track.typo'"),
        ("cache", {"nms_iou": 2}, "cache.nms_iou = 2"),
        ("train", {"augment": {"mirror": "often"}}, "train.augment.mirror = 'often'"),
        ("track", {"baselines": ["kalman", "my tracker"]}, "'my tracker' is neither greedy"),
        ("track", {"baselines": ["mine:Near; ls"]}, "nor a package.module:Class"),
        ("tracks", {}, "unknown key 'tracks'"),
        ("data", {"a b": {}}, "data.a b"),
    ],
)
def test_bad_parameters_are_named(grae, clone, section, change, message):
    values = read_yaml(clone / "params.yaml")
    values.setdefault(section, {}).update(change)
    params.write_yaml(clone / "params.yaml", values)
    with pytest.raises(CommandFailed, match=f"params.yaml: .*{message}"):
        grae("stage", "cache", "nuscenes")


@pytest.mark.parametrize(
    "path",
    sorted(REPOSITORY.glob("experiments/*.yaml")),
    ids=lambda p: p.stem,
)
def test_every_experiment_is_valid(path):
    assert params.load(path).data


def test_the_parameters_spell_out_real_values():
    assert None not in flatten(read_yaml(REPOSITORY / "params.yaml")).values()


def test_values_left_unchanged_follow_the_preset_and_say_so(grae, clone, caplog):
    (clone / "both.yaml").write_text("preset: paper\ntrain: {learning_rate: 0.25}\n")
    grae("use", REPOSITORY / "experiments/mini.yaml")
    grae("use", "both.yaml")
    params.log.addHandler(caplog.handler)
    loaded = params.load(clone / "params.yaml", "nuscenes")
    params.log.removeHandler(caplog.handler)
    assert loaded.model == PRESETS["paper"].model
    assert (loaded.track.max_track_age, loaded.train.learning_rate) == (12, 0.25)
    assert "model.width is 128" in caplog.text and "learning_rate" not in caplog.text


def test_a_settings_file_lies_between_the_defaults_and_the_users_own_values(grae, clone):
    (clone / "tuned.yaml").write_text("max_track_age: 7\nmin_output_score: 0.3\n")
    (clone / "kalman.yaml").write_text("nms_iou: 0.5\n")
    grae("use", REPOSITORY / "experiments/mini.yaml")
    values = read_yaml(clone / "params.yaml")
    files = {"model": "tuned.yaml", "kalman": "kalman.yaml"}
    values["track"] |= {"settings": files, "min_output_score": 0.125}
    loaded = params.resolve(values, "params.yaml", "nuscenes")
    rules = loaded.rules_of("model")
    assert (rules["max_track_age"], rules["min_output_score"]) == (7, 0.125)
    assert (loaded.rules_of("kalman"), loaded.rules_of("greedy")) == ({"nms_iou": 0.5}, {})


def test_thresholds_by_class_lie_over_a_files_and_zero_ends_those(tmp_path):
    (file := tmp_path / "s.yaml").write_text("class_min_output_score: {car: 0.6, bus: 0.2}\n")
    values = {"data": read_yaml(REPOSITORY / "params.yaml")["data"]}
    for own, wanted in [
        ({"class_min_output_score": {"bus": 0.3}}, {"car": 0.6, "bus": 0.3}),
        ({"min_output_score": 0}, {}),
    ]:
        loaded = params.resolve(values | {"track": own | {"settings": str(file)}}, "p", "nuscenes")
        assert loaded.rules_of("model")["class_min_output_score"] == wanted


def test_use_keeps_uncommitted_settings_unless_forced_and_then_none(grae, clone):
    mini = REPOSITORY / "experiments/mini.yaml"
    grae("use", mini)
    fresh, who = read_yaml(clone / "params.yaml"), "-c user.name=a -c user.email=a@example.org"
    (clone / "mine.yaml").write_text("compute: {device: cuda}\ntrain: {seed: 4}\n")
    for ending in ("--force", "commit"):
        grae("use", "mine.yaml")
        with pytest.raises(CommandFailed, match=r"lost \(train.seed: 4, compute.device: cuda\)"):
            grae("use", mini)
        assert read_yaml(clone / "params.yaml")["train"]["seed"] == 4
        if ending == "commit":
            for command in ("init -q", "add params.yaml", f"{who} commit -qm a --no-gpg-sign"):
                subprocess.run(["git", *command.split()], check=True)
        grae("use", mini, *[ending] * (ending == "--force"))
        assert read_yaml(clone / "params.yaml") == fresh


def test_weights_to_fine_tune_bring_their_own_network(clone):
    random_weights("default", width=24, rounds=3, dropout=0.5).save(clone / "w.safetensors")
    values = read_yaml(clone / "params.yaml")
    values["train"]["init"] = "w.safetensors"
    model = params.resolve(values, "params.yaml").model
    assert (model.width, model.rounds, model.dropout) == (24, 3, 0)
    values["model"]["width"] = 32
    assert params.resolve(values, "params.yaml").model.width == 32


def test_use_links_real_data_refuses_missing_data_and_can_go_back(grae, clone, mini):
    grae("simulate", "data")
    grae("use", REPOSITORY / "experiments/mini.yaml")
    before, experiment = (
        params.load(clone / "params.yaml"),
        REPOSITORY / "experiments/nuscenes_dev_paper.yaml",
    )
    for options in ((), ("--root", mini)):
        with pytest.raises(CommandFailed, match="not found"):
            grae("use", experiment, *options)
    assert params.load(clone / "params.yaml") == before
    for folder in ("real/v1.0-trainval", "real/detections/centerpoint", "real/detections/megvii"):
        (clone / folder).mkdir(parents=True)
    grae("use", experiment, "--root", "real")
    assert (clone / "external/nuscenes").resolve() == (clone / "real").resolve()
    assert params.load(clone / "params.yaml", "nuscenes_dev") == params.load(
        experiment, "nuscenes_dev"
    )
    grae("use", REPOSITORY / "experiments/mini.yaml")
    assert params.load(clone / "params.yaml") == before


def test_use_links_one_folder_that_holds_several_data_sets(grae, clone):
    def files(name):
        where = {part: f"external/data/{name}/{part}" for part in ("root", "detections")}
        return where | {"format": name, "detectors": ["a"], "train_split": "train"}

    data = files("nuscenes") | {
        "eval_split": "val",
        "also_train_on": [files("kitti") | {"name": "k"}],
    }
    params.write_yaml(clone / "both.yaml", {"data": {"both": data}})
    for folder in ("nuscenes/root", "nuscenes/detections/a", "kitti/root"):
        (clone / "real" / folder).mkdir(parents=True)
    with pytest.raises(CommandFailed, match="real/kitti/detections/a: not found"):
        grae("use", "both.yaml", "--root", "real")
    (clone / "real/kitti/detections/a").mkdir(parents=True)
    (clone / "params.yaml").chmod(0o444)
    with pytest.raises(CommandFailed, match="is read-only"):
        grae("use", "both.yaml", "--root", "real")
    assert not (clone / "external").exists()
    (clone / "params.yaml").chmod(0o644)
    grae("use", "both.yaml", "--root", "real")
    assert (clone / "external/data").resolve() == (clone / "real").resolve()
    assert params.load(clone / "params.yaml").data["both"].also_train_on[0].name == "k"


def test_the_report_shows_the_scores_over_every_row(grae, clone):
    figures = {"hota": 61.5, "idf1": 70.25, "false_rows": 4.0, "amota": 0.5, "tp": 7.0}
    for name in ("nuscenes", "waymo"):
        (clone / "outputs" / name).mkdir(parents=True)
        (clone / "outputs" / name / "metrics.json").write_text(json.dumps({"default": figures}))
    header, row = (line.split() for line in grae("report").splitlines()[-2:])
    assert header == ["tracker", "hota", "idf1", "false_rows", "amota"]
    assert [float(cell) for cell in row[1:]] == [61.5, 70.25, 4.0, 0.5]
