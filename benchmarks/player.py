"""How fast the player's page opens, and how smoothly it plays, in headless Chromium.

python benchmarks/player.py

Each page holds ten minutes at 10 Hz of a made-up crowd that stays in view. Its boxes are noisy in
every digit, so they pack no better than real ones. Nothing is drawn by a GPU.
"""

import sys
import tempfile
from pathlib import Path

import numpy as np

from grae3dmot.core.boxes import Boxes
from grae3dmot.core.scene import Scene
from grae3dmot.viewer.player import write_player

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
import browser

FRAMES, RATE_HZ, LIFE_FRAMES, RUNS = 6000, 10, 300, 3
# Steps to a new frame at every refresh of the screen, and gives the milliseconds between them.
STEPPING = """
const done = arguments[0], stamps = [];
for (const box of document.querySelectorAll("#layers input:not(:checked)")) box.click();
const step = () => {
  document.getElementById("forward").click();
  if (stamps.push(performance.now()) <= 200) requestAnimationFrame(step);
  else done(stamps.slice(1).map((stamp, index) => stamp - stamps[index]));
};
requestAnimationFrame(step);
"""


def crowd(count: int, frames: int = FRAMES) -> tuple[Scene, Boxes]:
    """Cars and pedestrians that circle the ego, as tracks, detections and labels."""
    random = np.random.default_rng(0)
    frame, slot = np.divmod(np.arange(frames * count), count)
    is_car = slot % 3 == 0
    radius = random.uniform(6, 50, count)[slot]
    speed = np.where(is_car, 8, 1.4) * random.choice([-1, 1], count)[slot]
    turn = np.exp(1j * (random.uniform(0, 7, count)[slot] + speed * frame / RATE_HZ / radius))
    place, velocity = radius * turn + frame / RATE_HZ, 1j * speed * turn + 1
    sizes = np.where(is_car[:, None], [4.5, 1.9, 1.6], [0.7, 0.7, 1.7])
    exact = np.column_stack([place.real, place.imag, sizes[:, 2] / 2, sizes, np.angle(velocity)])
    ids = (frame + 7 * slot) // LIFE_FRAMES * count + slot
    velocities = np.column_stack([velocity.real, velocity.imag])
    tracks, detections, labels = (
        Boxes.of(
            exact + random.normal(0, noise, exact.shape),
            is_car,
            random.uniform(0.5, 1, len(ids)),
            velocities + random.normal(0, 0.1, velocities.shape),
            ids,
            frame,
        )
        for noise in (0.03, 0.08, 0.01)
    )
    poses = np.tile(np.eye(4), (frames, 1, 1))
    poses[:, 0, 3] = np.arange(frames) / RATE_HZ
    times = np.arange(frames) * 10**6 // RATE_HZ
    return Scene("crowd", "", "", ["pedestrian", "car"], times, poses, detections, labels), tracks


def measure(path: Path) -> list[float]:
    """In a new browser: seconds to open and CPU seconds of those, then the same in ms a frame."""
    with browser.start() as driver:

        def cpu_s() -> float:
            driver.execute_cdp_cmd("Performance.enable", {})
            metrics = driver.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
            return next(one["value"] for one in metrics if one["name"] == "ProcessTime")

        browser.load(driver, path)
        opening_s, opening_cpu_s = driver.execute_script("return performance.now()") / 1000, cpu_s()
        steps_ms = driver.execute_async_script(STEPPING)
        step_cpu_ms = 1000 * (cpu_s() - opening_cpu_s) / len(steps_ms)
    return [opening_s, opening_cpu_s, *np.percentile(steps_ms, [50, 95]), step_cpu_ms]


def main() -> None:
    if reason := browser.missing():
        sys.exit(reason)
    print(
        "| Boxes a frame | Page | Opening | Its CPU time | A frame | 95th percentile | CPU time |"
    )
    print("|---|---:|---:|---:|---:|---:|---:|")
    layers = ("tracks", "detections", "labels")
    for count, shown in ((50, 2), (200, 1), (200, 3)):
        scene, tracks = crowd(count)
        scene.detections = scene.detections if shown > 1 else Boxes.of()
        scene.labels = scene.labels if shown > 2 else None
        with tempfile.TemporaryDirectory() as folder:
            write_player(path := Path(folder) / "crowd.html", [scene], [tracks])
            figures = np.median([measure(path) for _ in range(RUNS)], 0)
            cells = [", ".join(f"{count} {name}" for name in layers[:shown])]
            cells += [f"{path.stat().st_size / 1e6:.0f} MB", *(f"{s:.1f} s" for s in figures[:2])]
            print(
                "|", " | ".join([*cells, *(f"{ms:.0f} ms" for ms in figures[2:])]), "|", flush=True
            )


if __name__ == "__main__":
    main()
