"""Speed beside another release, as ratios from one run on one thread.

python benchmarks/against_release.py OTHER_RELEASE/src [DATA]

DATA holds kitti/, nuscenes/ and tables/; without it, a few simulated scenes stand in for each. The
releases take turns, each in a process of its own. A figure is the least CPU time of some runs, so
that other work on the machine hardly counts. This file is also what those processes run, so it
imports the package only inside functions.
"""

import argparse
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

REPOSITORY = Path(__file__).resolve().parent.parent
PRESENT = REPOSITORY / "src"
Call = Callable[..., float]


@dataclass
class Inputs:
    kitti: list[Any]  # scenes
    centerpoint: Path  # a table
    argoverse: Path  # a table
    nuscenes: list[Any]  # the arguments of `grae track`


def real_inputs(data: Path) -> Inputs:
    from grae3dmot.formats import load_format
    from grae3dmot.formats.source import Source

    kitti, tables, nuscenes = data / "kitti", data / "tables", data / "nuscenes"
    casa, poses = kitti / "detections/casa", kitti / "training/poses_orbslam3"
    source = Source(root=kitti, split="val", detections=casa, poses=poses)
    results = nuscenes / "detections/centerpoint/dev_val.json"
    return Inputs(
        list(load_format("kitti").read_scenes(source, True)),
        tables / "nuscenes/detections/centerpoint/val.csv",
        tables / "argoverse1/detections/cbgs/train.csv",
        [results, "--root", nuscenes, "--split", "dev_val"],
    )


def simulated_inputs(folder: Path) -> Inputs:
    from grae3dmot.simulation.mini import simulated_scenes
    from grae3dmot.simulation.native import write_nuscenes, write_tables

    simulated, table = list(simulated_scenes("nuscenes", 0, 3, 20)), folder / "boxes.csv"
    write_tables(table, folder / "labels.csv", scenes := [scene for scene, _ in simulated])
    write_nuscenes(folder, {"sim_val": simulated})
    results = folder / "detections/simulated/sim_val.json"
    return Inputs(scenes, table, table, [results, "--root", folder, "--split", "sim_val"])


def environment(source: Path) -> dict[str, str]:
    """One thread, and bytecode that is kept, as an installed package has it."""
    threads = {f"{pool}_NUM_THREADS": "1" for pool in ("OMP", "MKL", "OPENBLAS", "NUMBA")}
    return os.environ | threads | {"PYTHONPATH": str(source), "PYTHONDONTWRITEBYTECODE": ""}


@contextmanager
def worker(source: Path) -> Iterator[Call]:
    """A `time_tracker` that runs in a new process, on the release in `source`."""
    command, pipe = [sys.executable, __file__, "--serve"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment(source)) as process:

        def call(*arguments: Any) -> float:
            assert process.stdin and process.stdout
            pickle.dump(arguments, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)

        yield call


def serve() -> None:
    from grae3dmot import Tracker

    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    trackers: dict[str, Any] = {}
    while sys.stdin.buffer.peek(1):
        model, sequence = pickle.load(sys.stdin.buffer)
        if model not in trackers:  # loading and compiling are not a frame's cost
            time_tracker(trackers.setdefault(model, Tracker(model)), sequence)
        pickle.dump(time_tracker(trackers[model], sequence), answers)
        answers.flush()


def time_tracker(tracker: Any, sequence: Any) -> float:
    """The seconds of a whole scene, or of a list of arguments for `update`."""
    tracker.reset()
    start = time.process_time()
    if isinstance(sequence, list):
        for frame in sequence:
            tracker.update(**frame)
    else:
        tracker.track_scene(sequence)
    return time.process_time() - start


def frame_ms(model: str, sequences: list[Any], calls: list[Call], runs: int) -> np.ndarray:
    """Each release's mean time for a frame."""
    seconds = [[[call(model, s) for call in calls] for _ in range(runs)] for s in sequences]
    return 1e3 * np.min(seconds, axis=1).sum(0) / sum(map(len, sequences))


def time_command(source: Path, detections: Path, *options: Any, cold: bool = False) -> float:
    """The seconds of `grae track`. A `cold` run finds no compiled code."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "grae3dmot", "track", detections, *options]
        command += ["-o", Path(folder) / f"tracks{detections.suffix}"]
        variables = environment(source) | ({"NUMBA_CACHE_DIR": folder} if cold else {})
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{source}: {done.stderr}")
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def command_s(arguments: list[Any], sources: list[Path], runs: int, cold: bool) -> np.ndarray:
    """Each release's time for `grae track`. One more run fills the cache of compiled code."""
    turns = range(runs if cold else runs + 1)
    return np.min([[time_command(s, *arguments, cold=cold) for s in sources] for _ in turns], 0)


def works(inputs: Inputs, folder: Path, sources: list[Path], calls: list[Call]) -> dict[str, Any]:
    """Each row of the table, with a function from the number of runs to both releases' times."""
    from grae3dmot.formats import load_format
    from grae3dmot.formats.source import Source
    from grae3dmot.jobs.timing import frames_of
    from grae3dmot.simulation.native import write_tables

    sys.path.insert(0, str(REPOSITORY / "tests"))
    from bags import scene_entries, write_bag

    def updates(scenes: list[Any]) -> Callable[[int], np.ndarray]:
        return partial(frame_ms, "default", [list(frames_of(scene)) for scene in scenes], calls)

    def command(*arguments: Any, cold: bool = False) -> Callable[[int], np.ndarray]:
        return partial(command_s, list(arguments), sources, cold=cold)

    table = list(load_format("table").read_scenes(Source(detections=inputs.centerpoint), False))
    strong = [replace(s, detections=s.detections[s.detections.scores > 0.5]) for s in inputs.kitti]
    (drives := folder / "drives").mkdir()
    for scene in inputs.kitti:
        write_tables(drives / f"{scene.name}.csv", folder / "unused.csv", [scene])
    bag = write_bag(folder / "bag", scene_entries(max(inputs.kitti, key=len)))
    example = REPOSITORY / "examples/boxes.csv"
    return {
        "`Tracker.update`, KITTI with all boxes (ms)": updates(inputs.kitti),
        "`Tracker.update`, CenterPoint's table (ms)": updates(table),
        "`kalman`, KITTI's strong boxes by sequence (ms)": partial(
            frame_ms, "kalman", strong, calls
        ),
        "`grae track`, Argoverse 1's `train` table (s)": command(inputs.argoverse),
        "the same with `--offline` (s)": command(inputs.argoverse, "--offline"),
        "`grae track`, KITTI's drives as a folder of tables (s)": command(drives),
        "`grae track`, nuScenes `dev_val` (s)": command(*inputs.nuscenes),
        "`grae track`, KITTI's longest drive from bag to bag (s)": command(bag),
        "`grae track examples/boxes.csv` (s)": command(example),
        "the same as the first run after an install (s)": command(example, cold=True),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, help="the folder that holds another grae3dmot/")
    parser.add_argument("data", type=Path, nargs="?", help="the folder that holds the data sets")
    parser.add_argument("--runs", type=int, default=3, help="of each row")
    parser.add_argument("--only", default="", help="the rows whose names hold this text")
    given = parser.parse_args()
    if not (given.other / "grae3dmot").is_dir():  # else the installed code would race itself
        parser.error(f"{given.other} holds no grae3dmot/")
    sources = [given.other.resolve(), PRESENT]
    with tempfile.TemporaryDirectory() as name, worker(sources[0]) as a, worker(PRESENT) as b:
        inputs = real_inputs(given.data.resolve()) if given.data else simulated_inputs(Path(name))
        title = "Work" if given.data else "Work, on simulated stand-ins"
        print(f"| {title} | Other release | Now | Speed-up |\n|---|--:|--:|--:|")
        for work, measure in works(inputs, Path(name), sources, [a, b]).items():
            if given.only in work:
                other, now = measure(given.runs)
                print(f"| {work} | {other:#.3g} | {now:#.3g} | {other / now:.2f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve()
    else:
        main()
