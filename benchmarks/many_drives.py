"""Many simulated drives: growth from 100 to 1,000, the gain of two workers, and peak memory.

python benchmarks/many_drives.py [DRIVES]

The gain in wall time needs two idle cores. The other ratios are of CPU time, and hold on a busy
machine too. "At best" is the gain that the CPU times allow, given that the command's own process
cannot share its work.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import chdir
from dataclasses import dataclass, replace
from pathlib import Path

from grae3dmot.core.io.fingerprints import content_of
from grae3dmot.simulation.mini import simulated_scenes
from grae3dmot.simulation.native import write_tables

# Runs the command, and then reports on its own process and on its workers.
MEASURED = """
import atexit, json, resource as r
from grae3dmot.cli.main import main
uses = lambda: map(r.getrusage, (r.RUSAGE_SELF, r.RUSAGE_CHILDREN))
atexit.register(lambda: print(json.dumps([(u.ru_utime + u.ru_stime, u.ru_maxrss) for u in uses()])))
main()
"""


@dataclass
class Run:
    wall_s: float
    own_s: float
    cpu_s: float  # with the workers'
    peak_mb: float  # of the largest process
    output: list[str]


def run(command: str) -> Run:
    start = time.perf_counter()
    arguments = [sys.executable, "-c", MEASURED, *command.split()]
    done = subprocess.run(arguments, capture_output=True, text=True, check=True)
    *output, last = done.stdout.splitlines()
    (own_s, own_kb), (workers_s, workers_kb) = json.loads(last)
    peak_mb = max(own_kb, workers_kb) / 1024
    found = Run(time.perf_counter() - start, own_s, own_s + workers_s, peak_mb, output)
    print(f"  grae {command}: {found.wall_s:.1f} s, {found.cpu_s:.1f} s of CPU, {peak_mb:.0f} MB")
    return found


def growth(few: Run, many: Run, factor: int) -> None:
    cpu, memory = many.cpu_s / few.cpu_s, many.peak_mb / few.peak_mb
    print(f"{factor} times the drives: {cpu:.2f} times the CPU, {memory:.2f} times the memory")


def gain(one: Run, two: Run) -> None:
    at_best = one.cpu_s / max(two.cpu_s / 2, two.own_s)
    print(
        f"two workers: {one.wall_s / two.wall_s:.2f} times as fast, and {at_best:.2f} at best; "
        f"the command's own process uses {two.own_s / two.cpu_s:.0%} of the CPU time"
    )


def write_inputs(count: int) -> None:
    """Ten drives of 40 frames and 40 objects, over and over."""
    scenes = [scene for scene, _ in simulated_scenes("nuscenes", 0, 10, 40, 40)]
    for index, scene in enumerate(scenes):
        write_tables(Path(f"boxes{index}.csv"), Path(f"labels{index}.csv"), [scene])
    for size, total in (("few", count // 10), ("many", count)):
        for kind in ("boxes", "labels"):
            (folder := Path(f"{size}_{kind}")).mkdir()
            for index in range(total):
                shutil.copy(f"{kind}{index % 10}.csv", folder / f"{index}.csv")
    named = [replace(scenes[index % 10], name=str(index)) for index in range(count // 5)]
    write_tables(Path("table.csv"), Path("labels.csv"), named)


def main(count: int = 1000) -> None:
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        writer = f"import runpy; runpy.run_path({__file__!r})['write_inputs']({count})"
        subprocess.run([sys.executable, "-c", writer], check=True)  # children inherit our peak
        run("track boxes0.csv -o first.csv")  # compiles, if need be
        few, many = run("track few_boxes -o few"), run("track many_boxes -o many")
        growth(few, many, 10)
        gain(many, run("track many_boxes -o shared --jobs 2"))
        assert content_of(Path("many")) == content_of(Path("shared"))
        run("track many_boxes -o many")  # with nothing left to do

        one = run("track table.csv -o one.csv")
        gain(one, run("track table.csv -o two.csv --jobs 2"))
        assert content_of(Path("one.csv")) == content_of(Path("two.csv"))

        few = run("evaluate few --labels few_labels --json")
        many = run("evaluate many --labels many_labels --json")
        growth(few, many, 10)
        gain(many, shared := run("evaluate many --labels many_labels --json --jobs 2"))
        assert many.output == shared.output


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
