"""Peak memory on generated input of the real data sets' full size. It needs 5 GB of disk.

python benchmarks/full_size.py nuscenes|waymo EMPTY_FOLDER
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from dataclasses import replace
from multiprocessing import Process
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from grae3dmot.simulation.mini import simulated_scenes
from grae3dmot.simulation.native import write_nuscenes, write_waymo


def write_records(path: Path, records: Iterable[Any]) -> None:
    """Indented as the official tables are."""
    with path.open("wb") as file:
        for index, record in enumerate(records):
            file.write(
                (b",\n" if index else b"[\n") + msgspec.json.encode(record).replace(b',"', b',\n"')
            )
        file.write(b"\n]")


def generate_nuscenes(root: Path) -> None:
    """850 scenes of 40 samples, 1.2 million labels, 2.6 million sweeps, 150 detections a sample."""
    write_nuscenes(root, {"one": list(simulated_scenes("nuscenes", 0, 1, 40, 110))})
    tables = root / "v1.0-trainval"
    one = {path.stem: json.loads(path.read_text()) for path in tables.glob("*.json")}
    results = json.loads((root / "detections/simulated/one.json").read_text())

    def copy(record: dict[str, Any], scene: int, sweep: int = 0) -> dict[str, Any]:
        """With 32-character tokens and full-length numbers."""
        renamed = {
            key: f"{scene:04d}{sweep * (key in ('token', 'ego_pose_token')):02d}{value:_>26}"
            for key, value in record.items()
            if value and key.rpartition("_")[2] in ("token", "prev", "next", "name")
            if not key.startswith(("calibrated", "category", "detection"))
        }
        long = {
            k: [v + 1.234567e-9 for v in record[k]]
            for k in ("translation", "rotation", "size")
            if k in record
        }
        return record | renamed | long

    scenes = range(850)
    for name in ("scene", "sample", "instance"):
        write_records(tables / f"{name}.json", (copy(r, s) for s in scenes for r in one[name]))
    extra = {"visibility_token": "4", "attribute_tokens": ["a" * 32]}
    write_records(
        tables / "sample_annotation.json",
        (copy(r, s) | extra for s in scenes for r in one["sample_annotation"]),
    )
    extra = {
        "fileformat": "jpg",
        "height": 900,
        "width": 1600,
        "filename": "f" * 140,
        "prev": "p" * 32,
        "next": "n" * 32,
    }
    sweeps = [(s, n) for s in scenes for n in range(78)]
    write_records(
        tables / "ego_pose.json", (copy(r, s, n) for s, n in sweeps for r in one["ego_pose"])
    )
    write_records(
        tables / "sample_data.json",
        (
            copy(r, s, n) | extra | {"is_key_frame": n == 0}
            for s, n in sweeps
            for r in one["sample_data"]
        ),
    )
    splits = {"sim_train": scenes[:700], "sim_val": scenes[700:]}
    names = {
        split: [copy(one["scene"][0], s)["name"] for s in own] for split, own in splits.items()
    }
    (tables / "splits.json").write_text(json.dumps(names))
    boxes = [
        msgspec.json.encode([copy(box, 0) for box in (b * 9)[:150]])
        for b in results["results"].values()
    ]
    for split, own in splits.items():
        tokens = (
            (copy(sample, s)["token"], b)
            for s in own
            for sample, b in zip(one["sample"], boxes, strict=True)
        )
        content = {
            "meta": results["meta"],
            "results": {token: msgspec.Raw(b) for token, b in tokens},
        }
        (root / f"detections/simulated/{split}.json").write_bytes(msgspec.json.encode(content))


def generate_waymo(root: Path) -> None:
    """202 segments of 198 frames: a few simulated ones under many names."""
    few = list(simulated_scenes("waymo", 0, 4, 198, 260))
    labels, detections = np.mean([(len(s.labels), len(s.detections)) for s, _ in few], 0) / 198
    print(f"{labels:.0f} labels and {detections:.0f} detections a frame")
    for split, count in (("sim_train", 1), ("sim_val", 202)):
        write_waymo(
            root,
            split,
            ((replace(few[n % 4][0], name=f"s{n}"), few[n % 4][1]) for n in range(count)),
        )


def run(folder: Path, *arguments: str) -> None:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "grae3dmot", *arguments], cwd=folder, stdout=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"grae {arguments[0]} failed")
    seconds, peak_gb = time.perf_counter() - start, usage.ru_maxrss / 2**20
    print(f"grae {' '.join(arguments[:2])}: {seconds:.0f} s, peak {peak_gb:.2f} GB", flush=True)


def main(dataset: str, folder: Path) -> None:
    root = folder / "data" / dataset
    # In a process of its own, or each command would start with this one's peak memory.
    generator = Process(
        target={"nuscenes": generate_nuscenes, "waymo": generate_waymo}[dataset], args=(root,)
    )
    generator.start()
    generator.join()
    for part in sorted(root.iterdir()):
        print(
            f"{part.name}: {sum(f.stat().st_size for f in part.rglob('*.*')) / 1e9:.2f} GB",
            flush=True,
        )
    (folder / "params.yaml").write_text(
        (Path(__file__).parent.parent / "experiments/mini.yaml").read_text()
    )
    run(folder, "stage", "extract", dataset)
    if dataset == "nuscenes":
        run(folder, "stage", "cache", dataset)
    else:
        where = "--root", "data/waymo/labels", "--split", "sim_val"
        run(
            folder,
            "track",
            "data/waymo/detections/simulated/sim_val.pkl",
            "-o",
            "tracks.bin",
            *where,
        )
        run(folder, "evaluate", "tracks.bin", *where)


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]).resolve())
