"""With the free wheel installed: it holds only free weights, and `open` is every default.

python check_free.py WHEEL REPOSITORY
"""

import json
import subprocess
import sys
import zipfile
from importlib.metadata import metadata
from pathlib import Path

from grae3dmot import GraeError, LagTracker, Tracker
from grae3dmot.formats import built_in


def grae(*arguments: object) -> str:
    command = [sys.executable, "-m", "grae3dmot", *map(str, arguments)]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


wheel, repository = zipfile.ZipFile(sys.argv[1]), Path(sys.argv[2])
files = {name: wheel.read(name) for name in wheel.namelist()}
weights = {name: content for name, content in files.items() if "/weights/" in name}
assert "grae3dmot/weights/open.safetensors" in weights
for name, content in weights.items():
    header = content[8 : 8 + int.from_bytes(content[:8], "little")]
    assert rb"\"terms\": \"free\"" in header, name
# No large file has come in by another way.
assert all(len(content) < 60_000 for name, content in files.items() if name not in weights)
assert metadata("grae3dmot")["License-Expression"] == "MIT"
assert metadata("grae3dmot").get_all("License-File") == ["LICENSE"]

assert {one.model for one in built_in()} == {"open"}
assert Tracker().trained_on == Tracker("open").trained_on
assert LagTracker(1).trained_on == LagTracker(1, "open").trained_on
for name in ("kitti", "paper"):
    try:
        Tracker(name)
    except GraeError as error:
        assert "free build" in str(error), error
    else:
        raise AssertionError(f"the free build has the {name} weights")
assert json.loads(grae("info", "--json"))["terms"] == "free"
grae("track", repository / "examples/boxes.csv", "-o", "free.csv", "--all-tracks", "--offline")
scores = grae("evaluate", "free.csv", "--labels", repository / "examples/labels.csv", "--json")
amota = json.loads(scores)["amota"]
assert amota > 0.9, amota
print(f"free build: {len(weights)} weights files, AMOTA {amota:.3f} on the simulated example")
