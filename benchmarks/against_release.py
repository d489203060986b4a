"""Speed beside another release, as ratios from one run on one thread.

python benchmarks/against_release.py OTHER_RELEASE/src DATA

DATA holds kitti/, nuscenes/ and tables/. The releases take turns, each in a process of its own,
so that a busy moment slows both alike. This file is also what those processes run, so it imports
the package only inside functions.
"""

import argparse
import os
import pickle
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

REPOSITORY = Path(__file__).resolve().parent.parent
PRESENT = REPOSITORY / "src"
PARTS = ("updates", "commands", "hard")
CAR = [0, 0, 0.8, 4.5, 1.9, 1.6, 0]

Frame = tuple[tuple[Any, ...], dict[str, Any]]  # the arguments of one `Tracker.update`


def environment(source: Path) -> dict[str, str]:
    pools = ("OMP", "MKL", "OPENBLAS", "NUMBA")
    return os.environ | {f"{pool}_NUM_THREADS": "1" for pool in pools} | {"PYTHONPATH": str(source)}


@contextmanager
def worker(source: Path) -> Iterator[Callable[..., Any]]:
    """A `time_updates` that runs in a new process, on the release in `source`."""
    command, pipe = [sys.executable, __file__, "--serve"], subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=environment(source)) as process:

        def call(*arguments: Any) -> Any:
            assert process.stdin and process.stdout
            pickle.dump(arguments, process.stdin)
            process.stdin.flush()
            return pickle.load(process.stdout)

        yield call


def serve() -> None:
    answers, sys.stdout = sys.stdout.buffer, sys.stderr
    while sys.stdin.buffer.peek(1):
        pickle.dump(time_updates(*pickle.load(sys.stdin.buffer)), answers)
        answers.flush()


def time_updates(
    frames: list[Frame], model: str, rules: dict[str, Any] | None = None
) -> tuple[list[float], float]:
    """The seconds of each frame, and this process's peak MB. Any release can run it."""
    from grae3dmot import Tracker

    known = Tracker(model, warm_up=False).settings.model_dump()
    tracker, seconds = Tracker(model, **{k: v for k, v in (rules or {}).items() if k in known}), []
    for step in range(3):  # loading and compiling are not a frame's cost
        tracker.update([CAR], [0.9], ["car"], step / 10, ego_pose=frames[0][1].get("ego_pose"))
    tracker.reset()
    for arguments, keywords in frames:
        start = time.perf_counter()
        tracker.update(*arguments, **keywords)
        seconds.append(time.perf_counter() - start)
    status = Path("/proc/self/status").read_text()
    return seconds, int(status.partition("VmHWM:")[2].split()[0]) / 1024


def sequences(dataset: str, limit: int, **source: Any) -> Iterator[list[Frame]]:
    """Each sequence's frames as plain arrays in the ego frame, up to `limit` frames in all."""
    from grae3dmot.core.spatial.geometry import to_ego
    from grae3dmot.formats import load_format
    from grae3dmot.formats.source import Source

    for scene in load_format(dataset).read_scenes(Source(**source), False):
        names, frames = np.array(scene.class_names), []
        detections = to_ego(scene.detections, scene.poses).by_frame(len(scene))[:limit]
        for boxes, now, pose in zip(detections, scene.times_s, scene.poses, strict=False):
            velocities = None if np.isnan(boxes.velocities).all() else boxes.velocities
            arguments = boxes.geometry, boxes.scores, names[boxes.classes], float(now)
            frames.append((arguments, {"velocities": velocities, "ego_pose": pose}))
        yield frames
        if (limit := limit - len(frames)) <= 0:
            return


def report(name: str, other: float, present: float, unit: str) -> None:
    print(
        f"  {name:28} {other:8.3f} -> {present:8.3f} {unit:2} {other / present:6.1f}x", flush=True
    )


def compare_updates(other: Path, data: Path, model: str, limit: int) -> None:
    from grae3dmot.formats import load_format

    kitti = {"root": data / "kitti", "split": "val", "detections": data / "kitti/detections/casa"}
    kitti["poses"] = data / "kitti/training/poses_orbslam3"
    table = {"detections": data / "tables/nuscenes/detections/centerpoint/val.csv"}
    cases = {
        "KITTI val, CasA": ("kitti", kitti, None),
        "the nuScenes val table, CenterPoint": ("table", table, None),
        "nuScenes dev_val, with its rules": (
            "nuscenes",
            dev_val(data),
            load_format("nuscenes").rules,
        ),
    }
    with worker(other) as time_other, worker(PRESENT) as time_present:
        for name, (dataset, source, rules) in cases.items():
            seconds: tuple[list[float], list[float]] = [], []
            for frames in sequences(dataset, limit, **source):
                seconds[0].extend(time_other(frames, "default", rules)[0])
                seconds[1].extend(time_present(frames, model, rules)[0])
            ms = 1e3 * np.array(seconds)
            print(f"Tracker.update on {name}: {ms.shape[1]} frames")
            report("mean", *ms.mean(axis=1), "ms")
            report("median", *np.median(ms, axis=1), "ms")
            report("99th percentile", *np.percentile(ms, 99, axis=1), "ms")


def dev_val(data: Path) -> dict[str, Any]:
    detections = data / "nuscenes/detections/centerpoint/dev_val.json"
    return {"root": data / "nuscenes", "split": "dev_val", "detections": detections}


def time_command(source: Path, detections: Path, *options: Any) -> float:
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "grae3dmot", "track", detections, *options]
        command += ["-o", Path(folder) / f"tracks{detections.suffix}"]
        start = time.perf_counter()
        done = subprocess.run(command, env=environment(source), capture_output=True, text=True)
        if done.returncode:
            sys.exit(f"{source}: {done.stderr}")
        return time.perf_counter() - start


def compare_commands(other: Path, data: Path, model: str, runs: int) -> None:
    source = dev_val(data)
    nuscenes = [source["detections"], "--root", source["root"], "--split", source["split"]]
    example = [REPOSITORY / "examples/boxes.csv"]
    time_command(PRESENT, *example, "--model", model)  # fills the cache of compiled code
    print(f"grae track, start to end: the best of {runs}")
    for name, arguments in {"examples/boxes.csv": example, "nuScenes dev_val": nuscenes}.items():
        seconds = [
            (time_command(other, *arguments), time_command(PRESENT, *arguments, "--model", model))
            for _ in range(runs)
        ]
        report(name, *np.min(seconds, axis=0), "s")


def hard_frame(boxes: np.ndarray, model: str) -> tuple[float, float]:
    """The slowest of three such frames, since the first meets no tracks; and the peak MB."""
    scores, classes = np.random.default_rng(0).uniform(0.3, 1, len(boxes)), ["car"] * len(boxes)
    with worker(PRESENT) as call:
        seconds, peak_mb = call([((boxes, scores, classes, k / 10), {}) for k in range(3)], model)
    return max(seconds), peak_mb


def measure_hard_frames(model: str, piled: int = 10_000, scattered: int = 8_000) -> None:
    rng = np.random.default_rng(0)
    pile, field = np.tile(CAR, (piled, 1)), np.tile(CAR, (scattered, 1))
    pile[:, :2] = rng.normal(0, 0.1, (piled, 2))
    field[:, :2] = rng.uniform(-1000, 1000, (scattered, 2))
    print("Hard frames, the present code only")
    print("  {:,} boxes on one spot: {:.3f} s, {:.0f} MB".format(piled, *hard_frame(pile, model)))
    usual, _ = hard_frame(field, model)
    print(f"  {scattered:,} scattered boxes: {usual:.3f} s")
    field[-1, 3] = 900
    seconds, peak_mb = hard_frame(field, model)
    print(f"  with one 900 m long: {seconds:.3f} s, {peak_mb:.0f} MB, {seconds / usual:.1f}x that")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other", type=Path, help="the folder that holds another grae3dmot/")
    parser.add_argument("data", type=Path, help="the folder that holds the data sets")
    parser.add_argument("--model", default="default", help="for the present code")
    parser.add_argument("--frames", type=int, default=sys.maxsize, help="of each set's updates")
    parser.add_argument("--runs", type=int, default=3, help="of each command")
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    given = parser.parse_args()
    if not (given.other / "grae3dmot").is_dir():  # else the installed code would race itself
        parser.error(f"{given.other} holds no grae3dmot/")
    if "updates" in given.only:
        compare_updates(given.other, given.data, given.model, given.frames)
    if "commands" in given.only:
        compare_commands(given.other, given.data, given.model, given.runs)
    if "hard" in given.only:
        measure_hard_frames(given.model)


if __name__ == "__main__":
    if sys.argv[1:] == ["--serve"]:
        serve()
    else:
        main()
