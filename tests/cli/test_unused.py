"""No command takes an option and ignores it without a word."""

from pathlib import Path

import pytest
import typer
from support import CommandFailed

from grae3dmot.cli.main import app
from grae3dmot.jobs import options

BOXES = "class-map no-check-units"
TABLE = f"{BOXES} column time-unit frame-rate axes box-frame angle-unit ego-angle-unit length-unit"
TABLE += " size-unit"
BAG = f"{BOXES} world-frame ego-frame"
SPLIT = "root split"
# Every option that only some inputs have a use for.
CONDITIONAL = f"{TABLE} {BAG} {SPLIT} topic label-topic labels poses unlabelled-frames official"
CONDITIONAL += " width classes radius score-scale"
# Those that apply to whatever their command is given, or at least are never wrong.
ALWAYS = """output dataset model all-tracks offline settings set json resamples seed detections
min-score cases trials workers scene start end track object preset example account method author
affiliation description link details device threads jobs scheduler force check-units
allow-mixed lag to corrections"""
VALUES = {"no-check-units": "", "official": "", "labels": "l.csv", "root": "folder"}
VALUES |= {"class-map": "a=b", "column": "a=b"}

HEEDED = {
    "track t.csv -o o.csv": f"{TABLE} score-scale",
    "track tables -o o/": f"{TABLE} score-scale",
    "track tables/*.csv -o o/": f"{TABLE} score-scale",
    "track t.mcap -o o.csv": f"{BAG} topic score-scale",
    "track bags -o o/": f"{BAG} topic score-scale",
    "track t.json -o o.json": f"{BOXES} {SPLIT} score-scale",
    "track t.bin -o o.bin": f"{BOXES} {SPLIT} poses score-scale",
    "track t.bin -o o.bin --poses p": f"{BOXES} poses score-scale",
    "track folder --root folder --split s -o o": f"{BOXES} {SPLIT} poses score-scale",
    "benchmark": "",
    "benchmark t.csv": f"{TABLE} score-scale",
    "evaluate t.csv": f"{TABLE} {SPLIT} labels unlabelled-frames",
    "evaluate t.csv --labels l.csv": f"{TABLE} labels unlabelled-frames",
    "evaluate tables --labels tables": f"{TABLE} labels unlabelled-frames",
    "evaluate t.mcap --labels l.csv": f"{TABLE} {BAG} topic labels unlabelled-frames",
    "evaluate t.csv --labels t.mcap": f"{TABLE} {BAG} label-topic labels unlabelled-frames",
    "evaluate t.json": f"{SPLIT} no-check-units official",
    "evaluate t.bin --labels t.bin": "labels official",
    "evaluate folder --root folder --split s": f"{SPLIT} official poses",
    "compare t.json t.json": f"{SPLIT} no-check-units",
    "compare t.csv t.mcap --labels l.csv": f"{TABLE} {BAG} topic labels unlabelled-frames",
    "diagnose t.json": f"{SPLIT} no-check-units",
    "diagnose t.json --detections t.json": f"{SPLIT} {BOXES} score-scale",
    "diagnose t.bin --labels t.bin": "labels",
    "diagnose folder --root folder --split s": f"{SPLIT} poses",
    "tune t.json -o s.yaml": f"{SPLIT} {BOXES} score-scale",
    "tune t.csv --labels l.csv -o s.yaml": f"{TABLE} labels unlabelled-frames score-scale",
    "tune t.bin --labels t.bin -o s.yaml": f"{BOXES} {SPLIT} labels poses score-scale",
    "view t.csv": f"{TABLE} root labels",
    "view t.csv -o v.rrd": f"{TABLE} root labels",
    "view t.mcap -o v.gif": f"{BAG} topic root labels radius",
    "review t.csv": f"{TABLE} score-scale",
    "review t.json --detections t.csv": f"{TABLE} {SPLIT} score-scale",
    "info": "",
    "info --preset paper": "width classes",
}


@pytest.fixture
def idle(tmp_path, monkeypatch):
    """The commands with their options and their check, but without their work."""
    monkeypatch.chdir(tmp_path)
    for name in ("t.csv", "l.csv", "t.mcap", "t.json", "t.bin", "tables/a.csv", "bags/a.mcap"):
        Path(name).parent.mkdir(exist_ok=True)
        Path(name).touch()
    Path("folder").mkdir()

    def check_and_stop(*arguments, check=options.check_arguments):
        check(*arguments)
        raise typer.Exit

    monkeypatch.setattr(options, "check_arguments", check_and_stop)


def options_of(name):
    parameters = typer.main.get_command(app).commands[name].params
    flags = (flag for one in parameters for flag in (*one.opts, *one.secondary_opts))
    return {flag[2:] for flag in flags if flag.startswith("--")}


def test_every_option_is_accounted_for():
    pipeline = {"use", "report", "ablations"}  # these take their inputs from params.yaml
    names = {command.callback.__name__ for command in app.registered_commands} - pipeline
    assert set().union(*map(options_of, names)) == {*CONDITIONAL.split(), *ALWAYS.split()}


@pytest.mark.parametrize("command", HEEDED)
def test_an_option_is_heeded_or_else_named(grae, idle, said, command):
    words, refused = command.split(), set()
    offered = options_of(words[0]) & set(CONDITIONAL.split())
    for option in offered:
        more = [] if f"--{option}" in words else [f"--{option}", *VALUES.get(option, "3").split()]
        try:
            grae(*words, *more)
        except CommandFailed as error:
            assert f"--{option} has no effect" in str(error)
            refused.add(option)
    refused |= {line.split()[0].removeprefix("--") for line in said}
    assert offered - refused == offered & set(HEEDED[command].split())


@pytest.mark.parametrize(
    "command",
    [
        "track t.csv -o o.csv --model kalman --device cuda",
        "track t.csv -o o.csv --model mine:Own --device cuda",
        "track t.csv -o o.csv --model greedy --threads 2",
        "track t.mcap -o o.mcap --jobs 2",
        "track t.mcap -o o.mcap --details",
        "evaluate t.json --official --jobs 2",
        "view t.csv --force",
        "evaluate t.csv --labels l.csv --allow-mixed",
    ],
)
def test_a_harmless_option_without_effect_gives_a_warning(grae, idle, said, command):
    grae(*command.split())
    option = next(word for word in reversed(command.split()) if word.startswith("--"))
    assert len(said) == 1 and said[0].startswith(f"{option} has no effect")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("track t.csv -o o.csv --poses l.csv", "as its columns ego_x, ego_y, ego_z and ego_yaw"),
        ("benchmark --dataset kitti", "--dataset has no effect on the simulated scenes"),
        ("stage track mini --weights folder --baseline kalman", "--weights has no effect"),
        ("ablations --plan-only --output folder", "--output has no effect"),
    ],
)
def test_a_refusal_says_why(grae, idle, command, message):
    with pytest.raises(CommandFailed, match=message):
        grae(*command.split())
