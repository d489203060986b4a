"""Build a wheel without any non-commercial file, in which `open` is the default model.

python scripts/build_free_wheel.py [FOLDER]

It needs only pip, and writes grae3dmot-VERSION+free-py3-none-any.whl into FOLDER, or into dist/.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

REPOSITORY = Path(__file__).parent.parent
FREE_WEIGHTS = re.compile(r"(\w+_)?open\.safetensors")
DESCRIPTION = "Online 3D multi-object tracking for driving data, with MIT-licensed weights only."


def free_metadata(text: str) -> str:
    """Return the text of pyproject.toml with the free build's version and licence."""
    values = {
        "version": f'"{tomllib.loads(text)["project"]["version"]}+free"',
        "description": f'"{DESCRIPTION}"',
        "license": '"MIT"',
        "license-files": '["LICENSE"]',
    }
    for key, value in values.items():
        text = re.sub(rf"^{key} = .*$", f"{key} = {value}", text, count=1, flags=re.MULTILINE)
    return text


def main(folder: str = "dist") -> None:
    """Build from a copy of the package that has only the free weights."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        package = shutil.copytree(REPOSITORY / "src/grae3dmot", copy / "src/grae3dmot")
        for file in list((package / "weights").iterdir()):
            if not FREE_WEIGHTS.fullmatch(file.name):
                file.unlink()
        for name in ("LICENSE", "README.md"):
            shutil.copy(REPOSITORY / name, copy)
        metadata = free_metadata((REPOSITORY / "pyproject.toml").read_text("utf-8"))
        (copy / "pyproject.toml").write_text(metadata, "utf-8")
        pip = [sys.executable, "-m", "pip", "--quiet", "wheel", "--no-deps"]
        subprocess.run([*pip, "--wheel-dir", folder, scratch], check=True)
    print(f"wrote the free wheel into {folder}")


if __name__ == "__main__":
    main(*sys.argv[1:])
