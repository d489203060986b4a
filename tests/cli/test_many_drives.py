"""Folders and patterns of tables through `grae track` and `grae evaluate`, in one process."""

import hashlib
import json
import os
import shutil
import signal
from dataclasses import replace
from pathlib import Path

import numba
import numpy as np
import pytest
from drives import NAMES, outputs, write_associator, write_drives
from support import CommandFailed, scene_of

from grae3dmot.core.io.fingerprints import installation
from grae3dmot.core.shipped import SHIPPED
from grae3dmot.jobs.track_files import tracked_scenes
from grae3dmot.jobs.trackers import SceneTracks, SharedTracker, TrackerRecipe
from grae3dmot.jobs.workers.interface import WorkerLost, Workers
from grae3dmot.tracking.tracker import Tracker

KALMAN = "--model", "kalman"
TRACK = "track", "drives", "-o", "out", *KALMAN


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_drives()


@pytest.fixture
def tracked(monkeypatch):
    """The names of the scenes that were really tracked."""
    names, track_scenes = [], Tracker.track_scenes

    def counted(tracker, scenes, *more, **options):
        for scene, boxes in zip(
            scenes, track_scenes(tracker, scenes, *more, **options), strict=True
        ):
            names.append(scene.name)
            yield boxes

    monkeypatch.setattr(Tracker, "track_scenes", counted)
    return names


def edit(name, old, new):
    """Of the same size and date."""
    status, text = Path(name).stat(), Path(name).read_bytes()
    assert old in text and len(old) == len(new)
    Path(name).write_bytes(text.replace(old, new, 1))
    os.utime(name, ns=(status.st_atime_ns, status.st_mtime_ns))


def test_a_folder_a_pattern_and_its_expansion_give_each_files_own_output(grae, said):
    for name in NAMES:
        grae("track", f"drives/{name}", "-o", f"alone/{name}", *KALMAN)
    for name in (".a.csv", "~$a.csv", "README.txt", ".git/a.csv", "a.csv.provenance.json"):
        Path("drives", name).parent.mkdir(exist_ok=True)
        shutil.copy("drives/a.csv", f"drives/{name}")
    for name in ("notes.txt", "README.md", "sweep.bin"):
        Path("drives", name).write_text("the x and y of each class")
    Path("drives/day2/loop").symlink_to("..")
    for number, given in enumerate(
        [["drives"], ["drives/*"], sorted(Path("drives").glob("[!.]*"))]
    ):
        grae("track", *given, "-o", f"out{number}", *KALMAN)
        assert outputs(f"out{number}") == outputs("alone")
    assert said[-1].startswith("out2: 4 files, 4 tracked now, 0 up to date, 0 failed; ")
    assert any("no table's header: drives/notes.txt" in line for line in said)
    grae("track", "drives/b.csv", "-o", "one/", *KALMAN)
    grae("track", "drives/b.c*", "-o", "matched", *KALMAN)
    assert outputs("one") == outputs("matched") == {"b.csv": outputs("alone")["b.csv"]}


def test_a_table_may_end_in_txt_and_have_wildcards_in_its_name(grae):
    Path("drives/a.csv").rename("drives/[1].txt")
    grae(*TRACK)
    grae("track", "drives/[1].txt", "-o", "one.txt", *KALMAN)
    assert Path("out/[1].txt").read_bytes() == Path("one.txt").read_bytes()
    Path("drives/[1].txt").write_text("")
    with pytest.raises(CommandFailed, match="found no header"):
        grae(*TRACK)
    assert "[1].txt" not in outputs("out")


def test_a_bag_is_one_drive_as_a_file_and_as_a_folder(grae):
    pytest.importorskip("rosbags")
    from bags import scene_entries, write_bag

    scene = scene_of(frames=4, objects=6)
    for folder, names in (("bags", ["a.mcap", "b"]), ("truth", ["a.mcap", "b.mcap"])):
        Path(folder).mkdir()
        for name in names:
            write_bag(Path(folder, name), scene_entries(scene, labels=folder == "truth"))
    grae("track", "bags", "-o", "out", *KALMAN)
    for given, name in (("a.mcap", "a.mcap"), ("b", "b.mcap")):
        grae("track", f"bags/{given}", "-o", f"alone/{name}", *KALMAN)
    assert outputs("out") == outputs("alone")
    one = json.loads(grae("evaluate", "out/b.mcap", "--labels", "truth/b.mcap", "--json"))
    both = json.loads(grae("evaluate", "out", "--labels", "truth", "--json"))
    assert (both["tp"], both["hota"]) == pytest.approx((2 * one["tp"], one["hota"])) and one["tp"]
    with pytest.raises(CommandFailed, match="is a bag"):
        grae("track", "drives", "-o", "bags/b")


def test_outputs_among_the_inputs_are_not_read(grae, tracked):
    for given in ("drives", "drives", "drives/**/*.*"):
        grae("track", given, "-o", "drives/out", *KALMAN)
    assert len(tracked) == 4
    grae("track", "drives", "-o", "drives/other", *KALMAN)
    assert sorted(outputs("drives/out")) == sorted(outputs("drives/other")) == NAMES


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("drives -o drives --force", "holds an input"),
        ("drives -o drives/day2 --force", "holds an input"),
        ("drives -o linked --force", "holds an input, drives/b.csv"),
        ("drives -o boxes.csv --force", "is not a folder"),
        ("drives -o new.csv", "is not a folder"),
        ("drives/*.tsv -o out", "no file matches"),
        ("drives/a.csv drives/none.csv -o out", "none.csv: no such file"),
        ("drives/a.csv drives/b.csv --root . --split val -o out", "--root has no effect"),
        ("drives/a.csv drives/b.csv --dataset waymo --poses . -o out", "give one input"),
        ("kitti -o out", "KITTI's files need --root and --split"),
        ("drives -o out --model none", "is not a weights file"),
        ("drives -o out --jobs 2 --scheduler tcp://127.0.0.1:0", "not both"),
    ],
)
def test_a_faulty_command_changes_nothing(grae, arguments, message):
    Path("linked").mkdir()
    Path("linked/a.csv").symlink_to("../drives/b.csv")
    Path("kitti").mkdir()
    Path("kitti/0000.txt").write_text("0 Car -1 -1 0 500 150 700 250 1.5 1.6 4 0 1.5 15 0 0.9\n")
    before = outputs("."), sorted(Path().rglob("*"))
    with pytest.raises(CommandFailed, match=message):
        grae("track", *arguments.split())
    assert (outputs("."), sorted(Path().rglob("*"))) == before


def test_only_what_changed_is_tracked_again(grae, tracked, said, monkeypatch):
    def repeated(*options):
        tracked.clear()
        grae("track", "drives", "-o", "out", *(options or KALMAN))
        return len(tracked)

    assert repeated() == 4
    first, totals = outputs("out"), said[-1].partition(";")[2]
    Path("drives/a.csv").touch()
    assert repeated() == 0
    assert said[-1] == f"out: 4 files, 0 tracked now, 4 up to date, 0 failed;{totals}"
    Path("out/a.parquet").unlink()
    edit("out/b.csv", b"car", b"bus")
    assert repeated(*KALMAN, "--force") == 2 and outputs("out") == first
    edit("drives/a.csv", b"car", b"bus")
    assert repeated() == 1 and outputs("out") != first

    for change in (
        ["--set", "min_score=0.5"],
        ["--class-map", "bus=car"],
        ["--settings", "s.yaml"],
    ):
        Path("s.yaml").write_text("min_score: 0.2")
        assert [repeated(*KALMAN, *change) for _ in range(2)] == [4, 0]
    Path("s.yaml").write_text("min_score: 0.3")
    assert repeated(*KALMAN, "--settings", "s.yaml") == 4
    for weights in (SHIPPED["default"], SHIPPED["kitti"]):
        shutil.copy(weights, "weights")
        assert [repeated("--model", "weights") for _ in range(2)] == [4, 0]
    monkeypatch.setitem(installation(), "grae3dmot", "a later one")
    assert repeated("--model", "weights") == 4


def test_a_bad_file_is_named_and_its_earlier_output_is_set_aside(grae, said):
    grae(*TRACK)
    before = outputs("out")
    Path("drives/b.csv").write_text("timestamp,class,score,x\n")
    Path("drives/gone.csv").symlink_to("none")
    Path("out/day2/a.csv").write_text("mine")
    with pytest.raises(
        CommandFailed, match=r"for drives/b.csv, drives/day2/a.csv, drives/gone.csv"
    ):
        grae(*TRACK)
    assert any(line.startswith("error: drives/b.csv: has no column") for line in said)
    assert any("out/day2/a.csv: has been changed" in line for line in said)
    assert "5 files, 0 tracked now, 2 up to date, 3 failed" in said[-1]
    assert outputs("out/.grae/stale") == {"b.csv": before.pop("b.csv")}
    assert outputs("out") == before | {"day2/a.csv": b"mine"}


@pytest.mark.parametrize("mode", [[], ["--offline"]])
def test_drives_that_share_the_network_give_what_each_gives_alone(grae, said, mode):
    options = "--class-map", "car=van", *mode
    for name in NAMES:
        grae("track", f"drives/{name}", "-o", f"alone/{name}", *options)
    Path("drives/bad.csv").write_text(Path("drives/a.csv").read_text().replace("yaw", "jaw"))
    for counts in ("4 tracked now, 0 up to date", "0 tracked now, 4 up to date"):
        with pytest.raises(CommandFailed, match=r"no tracks for drives/bad.csv"):
            grae("track", "drives", "-o", "out", *options)
        assert outputs("out") == outputs("alone") and f"{counts}, 1 failed" in said[-1]
        assert said[-2].startswith("error: drives/bad.csv: has no column yaw")
    Path("drives/bad.csv").unlink()
    grae("track", "drives", "-o", "out", *options)
    assert "no effect" not in str(said)


@pytest.mark.parametrize(("error", "cause"), [(MemoryError, "MemoryError"), (WorkerLost, "died")])
def test_a_drive_that_fails_its_whole_group_is_the_only_one_lost(grae, monkeypatch, error, cause):
    track_scenes, outcome = Tracker.track_scenes, Workers.outcome

    def failing(tracker, scenes, **options):
        if "sim0-n002" in [scene.name for scene in scenes]:
            raise error
        return track_scenes(tracker, scenes, **options)

    def dying(workers, future):
        ended = outcome(workers, future)
        return ended if ended.value else None

    monkeypatch.setattr(Tracker, "track_scenes", failing)
    if error is WorkerLost:
        monkeypatch.setattr(Workers, "outcome", dying)
    with pytest.raises(CommandFailed, match=rf"(?s)no tracks for drives/b.csv .*{cause}"):
        grae("track", "drives", "-o", "out")
    assert sorted(outputs("out")) == [name for name in NAMES if name != "b.csv"]


def test_only_scenes_that_share_a_networks_calls_wait_for_each_other():
    models = "default", "paper", "kalman"
    assert [m for m in models if TrackerRecipe("table", m).gains_from_groups] == ["default"]


def test_saved_scenes_and_new_ones_of_one_group_keep_their_order(tmp_path, tracked):
    scenes = [replace(scene_of(seed), name=str(seed)) for seed in range(4)]
    tracker = SharedTracker(TrackerRecipe("table", "default"), "", Workers())
    list(tracked_scenes(scenes[::2], tracker, Workers(), tmp_path / "saved"))
    found = list(tracked_scenes(scenes, tracker, Workers(), tmp_path / "saved"))
    assert tracked == list("0213")
    for scene, (_, tracks) in zip(scenes, found, strict=True):
        np.testing.assert_equal(vars(tracks.boxes), vars(tracker.own().track_scene(scene)))
        assert tracks.left_out == tracker.own().left_out


def test_an_input_that_changes_while_it_is_tracked_is_not_done(grae, monkeypatch):
    track_scene = Tracker.track_scene

    def growing(tracker, scene, *more, **options):
        with Path("drives/b.csv").open("a") as file:
            file.write("\n")
        return track_scene(tracker, scene, *more, **options)

    monkeypatch.setattr(Tracker, "track_scene", growing)
    with pytest.raises(CommandFailed, match=r"drives/b.csv: changed during the run"):
        grae(*TRACK)
    assert "b.csv" not in outputs("out")


@numba.njit
def busy(count):
    total = np.ones(2)
    for step in range(count):
        total[0] = np.sin(total[0] + step)
    return total, total.copy()


def interrupt_in_a_kernel():
    """Ctrl-C, as Python sees it once numba hands a kernel's arrays back."""
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        busy(1)
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.01)
        while True:
            busy(10**7)
    finally:
        signal.signal(signal.SIGVTALRM, before)


def test_ctrl_c_in_a_kernel_ends_the_run_and_blames_no_file(grae, said, monkeypatch):
    with pytest.raises(SystemError):
        interrupt_in_a_kernel()
    grae(*TRACK)
    before = outputs("out")
    monkeypatch.setattr(Tracker, "track_scene", lambda *_: interrupt_in_a_kernel())
    with pytest.raises(CommandFailed, match=r"^130"):
        grae(*TRACK, "--all-tracks")
    # This one comes outside any worker's task.
    monkeypatch.setattr("grae3dmot.formats.settings.ReadSettings.class_name", Tracker.track_scene)
    with pytest.raises(CommandFailed, match=r"^130"):
        grae("evaluate", "out/a.csv", "--labels", "labels/a.csv")
    assert outputs("out") == before and not any("error" in line for line in said)


def test_another_days_drive_of_the_same_name_replaces_nothing(grae, said, tracked):
    for day, name in (("mon", "a.csv"), ("tue", "b.csv")):
        Path(day).mkdir()
        shutil.copy(f"drives/{name}", f"{day}/d0.csv")
    grae("track", "mon", "-o", "all/", *KALMAN)
    monday = outputs("all")
    with pytest.raises(CommandFailed, match=r"no tracks for tue/d0.csv"):
        grae("track", "tue", "-o", "all/", *KALMAN)
    assert outputs("all") == monday and "/mon/d0.csv, and not of tue/d0.csv" in said[-2]
    Path("mon").rename("moved")
    grae("track", "moved", "-o", "all/", *KALMAN)
    edit("moved/d0.csv", b"car", b"bus")
    grae("track", "moved", "-o", "all/", *KALMAN)
    grae("track", "tue", "-o", "all/", "--force", *KALMAN)
    assert tracked == ["sim0-n000", "sim0-n000", "sim0-n002"]


def test_a_receipt_of_release_0_5_0_proves_its_output_but_not_the_input(grae):
    Path("out/day2").mkdir(parents=True)
    Path("out/day2/a.csv").write_text("tracks")

    def digest(value):
        return hashlib.sha256(json.dumps(value).encode()).hexdigest()

    written = digest([{".": hashlib.sha256(b"tracks").hexdigest()}, {}])
    Path("out/.grae/done").mkdir(parents=True)
    Path(f"out/.grae/done/{digest('day2/a.csv')[:32]}.json").write_text(
        json.dumps({"made_from": "earlier code", "written": written, "counts": {"rows": 1}})
    )
    with pytest.raises(CommandFailed, match="does not say which input"):
        grae(*TRACK)
    grae("track", "drives/day2/a.csv", "-o", "out/day2/a.csv", *KALMAN)
    grae(*TRACK)


def test_no_drive_is_passed_over_for_its_name_or_for_a_store_beside_it(grae):
    Path("drives/day2/.grae/done").mkdir(parents=True)
    more = ["licence-test-track/a.csv", "license-plate-cam.csv", "readme/a.csv"]
    for name in more:
        Path("drives", name).parent.mkdir(exist_ok=True)
        shutil.copy("drives/a.csv", f"drives/{name}")
    with pytest.raises(CommandFailed, match="holds an input"):
        grae("track", "drives", "-o", "drives/day2/", *KALMAN)
    grae(*TRACK)
    assert sorted(outputs("out")) == NAMES + more


def test_an_edit_of_what_an_associator_imports_is_tracked_again(grae, tracked, monkeypatch):
    Path("code").mkdir()
    monkeypatch.syspath_prepend(Path("code").absolute())
    write_associator("code", "min(1, 2)")
    counts = []
    for change in ("min(1, 2)", "min(1, 2)", "min(1, 20)"):
        write_associator("code", change)
        grae("track", "drives", "-o", "out", "--model", "edited:Edited")
        counts.append(len(tracked))
    assert counts == [4, 4, 8]


@pytest.mark.parametrize("mishap", ["edited input", "zeroed tail"])
def test_an_interrupted_table_goes_on_with_its_unfinished_and_changed_scenes(grae, tracked, mishap):
    command, track_scene = ("track", "boxes.csv", *KALMAN, "-o"), Tracker.track_scene

    def interrupted(tracker, scene, *more, **options):
        if len(tracked) == 3:
            interrupt_in_a_kernel()
        return track_scene(tracker, scene, *more, **options)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(CommandFailed):
        patch.setattr(Tracker, "track_scene", interrupted)
        grae(*command, "resumed.csv")
    if mishap == "edited input":
        edit("boxes.csv", b"car", b"bus")
    else:
        files = filter(Path.is_file, Path().glob(".grae-scenes-*/*"))
        first = min(files, key=lambda file: file.stat().st_mtime_ns)
        first.write_bytes(first.read_bytes()[:-500] + bytes(500))
    tracked.clear()
    grae(*command, "resumed.csv")
    assert tracked == ["sim0-n000", "sim0-n003"] and not list(Path().glob(".grae-*"))
    grae(*command, "unbroken.csv")
    assert Path("resumed.csv").read_bytes() == Path("unbroken.csv").read_bytes()


def test_a_saved_scene_keeps_the_columns_of_a_subclass(tmp_path):
    scene, tracker = scene_of(), SharedTracker(TrackerRecipe("table", "kalman"), "", Workers())
    boxes = tracker.own().track_scene(scene, details=True)
    for made in (boxes, None):
        tracker.track = lambda *_, made=made, **__: [SceneTracks(made, {}, False)]
        ((_, found),) = tracked_scenes([scene], tracker, Workers(), tmp_path / "saved")
        assert type(found.boxes) is type(boxes)
        np.testing.assert_equal(vars(found.boxes), vars(boxes))


def figures(value, name=""):
    if not isinstance(value, dict):
        return {name: -1 if value is None else value}
    return {k: v for key, own in value.items() for k, v in figures(own, f"{name}/{key}").items()}


def test_a_folders_score_is_that_of_one_table_with_all_its_rows(grae):
    # Only the other drives' labels can tell that this one's "person" is their "pedestrian".
    for name in ("labels/b.csv", "labels.csv"):
        rows = Path(name).read_text().splitlines(keepends=True)
        Path(name).write_text("".join(r for r in rows if not ("n002" in r and "pedestrian" in r)))
    grae(*TRACK)
    grae("track", "boxes.csv", "-o", "tracks.csv", *KALMAN)
    assert b"pedestrian" in outputs("out")["b.csv"]
    Path("out/b.csv").write_bytes(outputs("out")["b.csv"].replace(b"pedestrian", b"person"))
    whole = json.loads(grae("evaluate", "tracks.csv", "--labels", "labels.csv", "--json"))
    for given in (["out"], ["out/**/*.*"], [f"out/{name}" for name in NAMES]):
        pooled = json.loads(grae("evaluate", *given, "--labels", "labels", "--json"))
        assert figures(pooled) == pytest.approx(figures(whole), rel=1e-12)
    assert 0 < whole["hota"] < 100


def test_a_drive_that_cannot_be_scored_is_never_left_out_in_silence(grae, said):
    grae(*TRACK)
    grae("evaluate", "out/day2/*.csv", "--labels", "labels")
    assert "tracks were not given: labels/a.csv, labels/a.parquet, labels/b.csv" in str(said)
    Path("out/b.csv").rename("out/c.csv")
    Path("out/day2/a.csv").write_text("broken")
    with pytest.raises(CommandFailed, match=r"leaves out labels/b.csv, out/c.csv, out/day2/a.csv"):
        grae("evaluate", "out", "--labels", "labels")
    with pytest.raises(CommandFailed, match="need a folder of tables as --labels"):
        grae("evaluate", "out", "--labels", "labels.csv")


def test_drives_that_the_weights_were_trained_on_are_scored_apart(grae):
    grae(*TRACK)
    rest = grae("evaluate", "out/a.*", "out/day2/a.csv", "--labels", "labels", "--json")
    record = {"format_version": 1, "model": "m", "trained_on": ["table/sim0-n002/0"]}
    Path("out/b.csv.provenance.json").write_text(json.dumps(record))
    scores = json.loads(grae("evaluate", "out", "--labels", "labels", "--json"))
    assert (scores["trained_on"], scores["unseen"]) == (["sim0-n002"], json.loads(rest))
