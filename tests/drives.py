"""Folders of small simulated drives, and a tracker that can be made to die or to wait."""

import os
import signal
import time
from pathlib import Path

from grae3dmot.simulation.mini import simulated_scenes
from grae3dmot.simulation.native import write_tables
from grae3dmot.tracking.associators.baselines import Kalman

NAMES = ["a.csv", "a.parquet", "b.csv", "day2/a.csv"]
TRAP_X = 123456.0


def write_drives(names=NAMES):
    """Into drives/ and labels/, and all of them into boxes.csv and labels.csv."""
    scenes = [scene for scene, _ in simulated_scenes("nuscenes", 0, len(names), 8, 8)]
    for name, scene in zip(names, scenes, strict=True):
        write_tables(Path("drives", name), Path("labels", name), [scene])
    write_tables(Path("boxes.csv"), Path("labels.csv"), scenes)


def write_trap(name):
    """A drive on which `Trapped` does what the file `trap` says."""
    rows = (f"{time},car,0.9,{TRAP_X},0,1,4.5,1.9,1.6,0\n" for time in (0.0, 0.1, 0.2))
    Path(name).write_text("timestamp,class,score,x,y,z,length,width,height,yaw\n" + "".join(rows))


def write_associator(folder, expression):
    """`edited:Edited` works out `expression` in each frame, in a module that it imports in turn."""
    Path(folder, "edited.py").write_text(
        "from grae3dmot.tracking.associators.baselines import Kalman\n"
        "class Edited(Kalman):\n"
        "    def associate(self, *arguments):\n"
        "        import edited_between\n"
        "        edited_between.work()\n"
        "        return super().associate(*arguments)\n"
    )
    Path(folder, "edited_between.py").write_text("from edited_helper import work")
    Path(folder, "edited_helper.py").write_text(f"work = lambda: {expression}")


def outputs(folder):
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    named = {path.relative_to(folder).as_posix(): path for path in files}
    return {name: path.read_bytes() for name, path in named.items() if "/." not in f"/{name}"}


def wait_for(condition):
    deadline = time.monotonic() + 300  # the kernels may have to be compiled
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Trapped(Kalman):
    def associate(self, frame, tracks):
        trap = Path(os.environ["TRAP"])
        if TRAP_X in frame.detections["centre"].real and trap.exists():
            order = trap.read_text()
            if order != "die":
                trap.unlink()
            if order == "wait":
                time.sleep(600)
            os.kill(os.getpid(), signal.SIGKILL)
        return super().associate(frame, tracks)
