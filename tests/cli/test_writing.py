"""The rule for outputs, through the commands."""

import os
import shutil
import stat
import subprocess
import sys
import tarfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from drives import outputs
from support import REPOSITORY, CommandFailed, scene_of

from grae3dmot.core.io.receipts import Receipt
from grae3dmot.tracking.models import SHIPPED
from grae3dmot.tracking.tracker import Tracker

TABLE = "track", "boxes.csv", "--model", "kalman", "-o"
KITTI = "track", "detections", "--root", "kitti", "--model", "kalman", "--split"
CALIBRATION = """P2: 720 0 610 0 0 720 170 0 0 0 1 0
R_rect 1 0 0 0 1 0 0 0 1
Tr_velo_cam 0 -1 0 0 0 0 -1 0 1 0 0 0
Tr_imu_velo 1 0 0 0 0 1 0 0 0 0 1 0
"""


def write(name, text="mine"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(text)


def contents(folder="."):
    return {str(p): p.is_file() and p.read_bytes() for p in Path(folder).rglob("*")}


def names(folder):
    return sorted(path.name for path in Path(folder).iterdir() if path.name != ".grae")


def mode(name):
    return stat.S_IMODE(Path(name).stat().st_mode)


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Tables, and a KITTI data set whose splits `both` and `first` have two sequences and one."""
    monkeypatch.chdir(tmp_path)
    for name in ("boxes.csv", "labels.csv"):
        lines = (REPOSITORY / "examples" / name).read_text().splitlines(keepends=True)
        write(name, "".join(lines[:60]))
    box = "Car -1 -1 0 500 150 700 250 1.5 1.6 4 0 1.5 15 0"
    for name in ("0000", "0001"):
        write(f"kitti/training/calib/{name}.txt", CALIBRATION)
        write(f"kitti/testing/calib/{name}.txt", CALIBRATION)
        write(f"kitti/training/label_02/{name}.txt", f"0 0 {box}\n")
        for frame in range(3):
            write(f"detections/{name}/{frame:06d}.txt", f"{box} 0.9\n")
    write("kitti/training/evaluate_tracking.seqmap.first", "0000 empty 0 3\n")
    write("kitti/training/evaluate_tracking.seqmap.both", "0000 empty 0 3\n0001 empty 0 3\n")


@pytest.fixture
def refused(grae, monkeypatch):
    """Asserts that a command stops with `message` before it tracks, and changes no file."""

    def run(message, *arguments):
        before = contents()
        with monkeypatch.context() as patch, pytest.raises(CommandFailed, match=message):
            patch.setattr(Tracker, "track_scene", None)
            patch.setattr(Tracker, "track_scenes", None)
            grae(*arguments)
        assert contents() == before

    return run


@pytest.mark.parametrize(
    "name", ["boxes.csv", "none/../boxes.csv", "soft.csv", "hard.csv", "here/boxes.csv"]
)
def test_the_input_is_never_replaced_however_it_is_spelled(refused, name):
    Path("soft.csv").symlink_to("boxes.csv")
    Path("hard.csv").hardlink_to("boxes.csv")
    Path("here").symlink_to(".")
    refused("is also an input", *TABLE, name, "--force")


def test_the_weights_are_never_replaced(refused):
    shutil.copy(SHIPPED["default"], "weights")
    refused(
        "is also an input", "track", "boxes.csv", "--model", "weights", "-o", "weights", "--force"
    )


def test_what_view_reads_is_never_replaced(refused):
    Path("clip.gif").symlink_to("labels.csv")
    refused(
        "is also an input",
        "view",
        "boxes.csv",
        "--labels",
        "labels.csv",
        "-o",
        "clip.gif",
        "--force",
    )


@pytest.mark.parametrize(
    ("output", "message"),
    [
        ("kitti/testing/calib", "lies in the data set"),
        ("kitti/training/label_02", "lies in the data set"),
        ("kitti", "is part of the data set"),
        ("detections", "is also an input"),
        ("detections/0000", "lies in an input"),
        ("detections/new", "lies in an input"),
    ],
)
def test_kittis_folders_are_never_written_to(refused, output, message):
    refused(message, *KITTI, "both", "-o", output, "--force")


def test_a_data_set_put_together_from_links_is_safe_but_takes_new_files(grae, refused, mini):
    shutil.copytree(mini / "nuscenes/v1.0-trainval", "disk/tables")
    Path("nuscenes").mkdir()
    Path("nuscenes/v1.0-trainval").symlink_to("../disk/tables")
    command = "track", mini / "nuscenes/detections/simulated/sim_val.json", "--model", "greedy"
    command += "--root", "nuscenes", "--split", "sim_val", "--force", "-o"
    for folder in ("nuscenes/v1.0-trainval", "disk/tables"):
        refused("lies in the data set", *command, f"{folder}/sample_annotation.json")
    grae(*command, "nuscenes/tracks.json")
    assert names("nuscenes") == ["tracks.json", "v1.0-trainval"]


@pytest.mark.parametrize(
    "text",
    [
        "timestamp,track_id,class,x,y,z,length,width,height,yaw\n",
        "timestamp,track_id,class,score,x,y,z,length,width,height,yaw,vx,vy\n",
        "timestamp,predicted,track_id,class,score,x,y,z,length,width,height,yaw\n",
        "PAR1, and no more",
        "\n",
    ],
)
def test_a_file_that_is_not_ours_needs_force(grae, refused, text):
    write("theirs.csv", text)
    refused("is not a table of tracks that grae wrote.*--force", *TABLE, "theirs.csv")
    grae(*TABLE, "theirs.csv", "--force")
    assert len(Path("theirs.csv").read_text().splitlines()) > 10


@pytest.mark.parametrize("name", ["t.csv", "t.tsv", "t.parquet", "t"])
def test_our_own_table_is_replaced_and_keeps_its_permissions(grae, refused, name):
    Path(name).touch(0o600)
    grae(*TABLE, name)
    before = Path(name).read_bytes()
    grae(*TABLE, name, "--set", "min_score=0.6")
    assert Path(name).read_bytes() != before
    assert mode(name) == 0o600
    Path(name).chmod(0o444)
    refused("is read-only", *TABLE, name, "--force")


@pytest.mark.parametrize(
    ("dataset", "ours", "theirs"), [("nuscenes", "t.json", "d.json"), ("waymo", "t.bin", "d.bin")]
)
def test_a_benchmarks_tracks_are_told_from_its_detections(
    grae, refused, mini, dataset, ours, theirs
):
    (detections,) = (mini / dataset).glob("detections/simulated/sim_val.*")
    root = mini / {"nuscenes": "nuscenes", "waymo": "waymo/labels"}[dataset]
    command = "track", detections, "--model", "greedy", "--root", root, "--split", "sim_val", "-o"
    shutil.copy(detections, theirs)
    refused("--force", *command, theirs)
    refused("needs a name that ends in", *command, "t.xlsx")
    grae(*command, ours)
    grae(*command, ours)


@pytest.mark.parametrize("own", ["note", "id", "predicted"])
def test_our_table_is_known_under_the_users_column_names(grae, own):
    rows = (f"{time},car,0.9,0,0,0,4,2,1.5,0,1\n" for time in (0.0, 0.1, 0.2))
    write("boxes.csv", f"timestamp,label,confidence,x,y,z,l,w,h,heading,{own}\n" + "".join(rows))
    for _ in range(2):
        grae(*TABLE, "t.csv")
    assert len(Path("t.csv").read_text().splitlines()) == 4


@pytest.mark.parametrize(
    ("dataset", "output", "edited"),
    [
        ("table", "t.csv", "t.csv"),
        ("table", "t.parquet", "t.parquet"),
        ("nuscenes", "t.json", "t.json"),
        ("waymo", "t.bin", "t.bin"),
        ("kitti", "out", "out/0001.txt"),
        ("ros", "t.csv", "t.csv"),
        ("ros", "t.mcap", "t.mcap"),
        ("ros", "t.db3", "t.db3"),
        ("ros", "out", "out/metadata.yaml"),
    ],
)
def test_corrected_tracks_need_force_and_unchanged_ones_do_not(
    grae, refused, mini, dataset, output, edited
):
    command = {"table": TABLE, "kitti": (*KITTI, "both", "-o")}.get(dataset)
    if dataset == "ros":
        pytest.importorskip("rosbags")
        from bags import scene_entries, write_bag

        write_bag(Path("drive.mcap"), scene_entries(scene_of(frames=4, objects=3)))
        command = "track", "drive.mcap", *TABLE[2:]
    elif command is None:
        (detections,) = (mini / dataset).glob("detections/simulated/sim_val.*")
        root = mini / {"nuscenes": "nuscenes", "waymo": "waymo/labels"}[dataset]
        command = "track", detections, "--root", root, "--split", "sim_val", *TABLE[2:]
    grae(*command, output, "--set", "min_score=0.6")
    grae(*command, output)
    ours = Path(edited).read_bytes()
    # These bags stay readable, or else they would be refused as someone's recordings.
    old, new = {"t.mcap": (b"rosbags-", b"rosbagz-"), "t.db3": (b"rosbags", b"rosbagz")}.get(
        edited, (b"0", b"1") if output != "out" else (b"\n", b" \n")
    )
    assert old in ours
    Path(edited).write_bytes(ours.replace(old, new, 1))
    refused(f"{edited}: has been changed since grae wrote it.*--force", *command, output)
    grae(*command, output, "--force")
    grae(*command, output)


def test_tracks_that_are_corrected_during_the_run_stay(grae, monkeypatch):
    grae(*TABLE, "t.csv")
    track_scene = Tracker.track_scene
    monkeypatch.setattr(Tracker, "track_scene", lambda *a: write("t.csv") or track_scene(*a))
    with pytest.raises(CommandFailed, match="has been changed"):
        grae(*TABLE, "t.csv")
    assert Path("t.csv").read_text() == "mine"


def test_a_run_that_ends_between_receipt_and_output_can_be_repeated(grae, monkeypatch):
    grae(*TABLE, "t.csv")
    before, save = Path("t.csv").read_bytes(), Receipt.save

    def interrupted(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(CommandFailed):
        patch.setattr(Receipt, "save", interrupted)
        grae(*TABLE, "t.csv", "--set", "min_score=0.6")
    assert Path("t.csv").read_bytes() == before
    grae(*TABLE, "t.csv", "--set", "min_score=0.6")
    assert Path("t.csv").read_bytes() != before


def test_a_shared_folder_shares_its_store_and_a_locked_store_costs_no_tracks(grae):
    Path("shared").mkdir()
    Path("shared").chmod(0o1777)
    grae(*TABLE, "shared/a.csv")
    assert mode("shared/.grae") == mode("shared/.grae/done") == 0o1777
    Path("shared/.grae/done").chmod(0o555)
    grae(*TABLE, "shared/b.csv")
    assert Path("shared/b.csv").read_bytes() == Path("shared/a.csv").read_bytes()


def test_a_submission_replaces_only_a_submission(grae, refused, mini):
    grae(
        "track",
        mini / "waymo/detections/simulated/sim_val.pkl",
        "-o",
        "t.bin",
        "--model",
        "greedy",
        "--root",
        mini / "waymo/labels",
        "--split",
        "sim_val",
    )
    command = "submit", "t.bin", "--account", "a@example.org", "--method", "m", "-o"
    grae(*command, "s.tar.gz")
    grae(*command, "s.tar.gz")
    with tarfile.open("backup.tar.gz", "w:gz") as archive:
        archive.add("labels.csv")
    refused("--force", *command, "backup.tar.gz")
    refused("needs a name that ends in", *command, "s.zip")


def test_the_ending_must_be_the_formats(refused):
    refused(r"needs a name that ends in \.csv or \.parquet", *TABLE, "x.xlsx", "--force")
    refused("is a folder; name one without .csv", *KITTI, "both", "-o", "x.csv", "--to", "kitti")
    refused(r"\.gif or \.mp4 or \.rrd", "view", "labels.csv", "-o", "x.png")


def test_a_place_that_cannot_be_written_is_refused_at_once(refused):
    Path("locked").mkdir(0o555)
    refused("lies in the read-only folder", *TABLE, "locked/new/t.csv")
    refused("labels.csv is not a folder", *TABLE, "labels.csv/t.csv")
    refused("is a folder; name a file", *TABLE, "locked", "--force")
    refused("is not a folder", *KITTI, "both", "-o", "labels.csv/t", "--force")


def test_a_link_is_written_through_and_a_missing_folder_is_not_made(grae):
    Path("latest.csv").symlink_to("runs/1.csv")
    grae(*TABLE, "none/../latest.csv")
    assert Path("latest.csv").is_symlink() and names("runs") == ["1.csv"]
    assert not Path("none").exists()


def test_the_provenance_file_falls_under_the_rule_too(grae, refused):
    write("t.csv.provenance.json", '{"source": "my notes"}')
    refused("provenance.json: exists", *TABLE, "t.csv")
    write("t.csv.provenance.json", '{"format_version": 1, "model": "m", "trained_on": ["a"]}')
    grae(*TABLE, "t.csv")
    assert not Path("t.csv.provenance.json").exists()


def test_a_named_pipe_is_written_to(grae):
    grae(*TABLE, "t.csv")
    os.mkfifo("pipe")
    with ThreadPoolExecutor() as pool:
        holder = os.open("pipe", os.O_RDWR)  # so that a failure cannot leave the reader waiting
        with Path("pipe").open("rb") as pipe:
            received = pool.submit(pipe.read)
            try:
                grae(*TABLE, "pipe")
            finally:
                os.close(holder)
            assert received.result() == Path("t.csv").read_bytes()
    assert Path("pipe").is_fifo()


def test_standard_output_gets_only_the_table_and_can_be_appended_to(grae):
    grae(*TABLE, "t.csv")
    write("log", "before\n")
    command = [sys.executable, "-m", "grae3dmot", *TABLE, "/dev/stdout"]
    with Path("log").open("ab") as log:
        subprocess.run(command, stdout=log, check=True)
    assert Path("log").read_bytes() == b"before\n" + Path("t.csv").read_bytes()


def test_a_kitti_folder_is_all_new_and_keeps_other_files_and_permissions(grae):
    grae(*KITTI, "both", "-o", "out")
    Path("out").chmod(0o700)
    Path("out/0000.txt").chmod(0o600)
    grae(*KITTI, "first", "-o", "out")
    assert [name for name in names("out") if name.endswith(".txt")] == ["0000.txt"]
    assert (mode("out"), mode("out/0000.txt")) == (0o700, 0o600)
    write("out/notes.txt")
    write("out/plots/a.png")
    grae(*KITTI, "both", "-o", "out")
    grae(*KITTI, "first", "-o", "out", "--force")
    assert [name for name in names("out") if name.endswith(".txt")] == ["0000.txt", "notes.txt"]
    assert Path("out/plots/a.png").read_text() == "mine"


def test_a_kitti_folder_stays_all_old_after_a_failure(grae, refused, monkeypatch):
    grae(*KITTI, "both", "-o", "out")
    write("out/notes.txt")
    before, rename = outputs("."), Path.rename

    def interrupted(start, end):
        if start.parent.name == "new" and start.name == "0001.txt":
            raise OSError("no space left")
        return rename(start, end)

    with monkeypatch.context() as patch, pytest.raises(CommandFailed, match="no space left"):
        patch.setattr(Path, "rename", interrupted)
        grae(*KITTI, "both", "-o", "out", "--set", "min_score=1")
    assert outputs(".") == before and not list(Path().rglob(".grae-*"))
    grae(*KITTI, "both", "-o", "out")
    Path("out/0001.txt").chmod(0o444)
    refused("0001.txt: is read-only", *KITTI, "first", "-o", "out", "--force")


def test_a_copy_of_kittis_labels_needs_force(refused):
    shutil.copytree("kitti/training/label_02", "copy")
    refused("--force", *KITTI, "both", "-o", "copy")


def test_sequences_with_other_names_fall_under_the_rule_too(grae):
    shutil.copy("kitti/training/calib/0000.txt", "kitti/training/calib/drive.txt")
    shutil.copytree("detections/0000", "detections/drive")
    write("kitti/training/evaluate_tracking.seqmap.named", "drive empty 0 3\n")
    write("out/drive.txt")
    with pytest.raises(CommandFailed, match=r"drive\.txt: exists"):
        grae(*KITTI, "named", "-o", "out")
    assert Path("out/drive.txt").read_text() == "mine"
    grae(*KITTI, "named", "-o", "out", "--force")
    grae(*KITTI, "first", "-o", "out")
    assert not Path("out/drive.txt").exists()


def test_results_can_go_into_the_working_directory(grae):
    before = contents()
    grae(*KITTI, "both", "-o", ".")
    grae(*KITTI, "first", "-o", ".")
    assert before.items() < contents().items()
    assert Path("0000.txt").exists() and not Path("0001.txt").exists()


def test_simulate_replaces_its_own_files_and_no_others(grae, refused, mini):
    refused("boxes.csv: exists.*--force", "simulate", ".", "--example")
    grae("simulate", "example", "--example")
    before = contents("example")
    grae("simulate", "example", "--example", "--seed", "1")
    assert contents("example") != before
    write("example/labels.csv")
    refused("labels.csv: has been changed", "simulate", "example", "--example")

    shutil.copytree(mini, "data")
    write("data/notes.txt")
    write("data/nuscenes/maps/real.png")
    refused(r"no part of a mini split \(nuscenes/maps/real.png\)", "simulate", "data", "--force")
    shutil.rmtree("data/nuscenes/maps")
    grae("simulate", "data", "--seed", "1")
    assert names("data") == ["notes.txt", "nuscenes", "waymo"]
    assert {path.name[:4] for path in Path("data").rglob("*.parquet")} == {"sim1"}
