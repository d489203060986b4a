"""The cache of compiled code, on a copy of the package."""

import shutil
from pathlib import Path

import pytest
from support import run_python

import grae3dmot

KERNEL = """
from grae3dmot.core.compiled import kernel
from grae3dmot.a_step import answer

@kernel
def ask():
    return answer()
"""
STEP = """
from grae3dmot.core.compiled import step

@step
def answer():
    return {}
"""
# Every kernel looks for its cache when it is imported, and one is enough to compile.
RUN = """
import logging, sys
logging.basicConfig(stream=sys.stdout, level="INFO", format="%(message)s")
from grae3dmot import Tracker
from grae3dmot.a_kernel import ask
print(ask())
"""
NOTICE = "compiling for this machine; later runs start at once\n"


@pytest.fixture
def package(tmp_path, monkeypatch):
    copy, ignore = tmp_path / "grae3dmot", shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(grae3dmot.__file__).parent, copy, ignore=ignore)
    (copy / "a_kernel.py").write_text(KERNEL)
    (copy / "a_step.py").write_text(STEP.format(1))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    return copy


def test_only_a_first_run_compiles_until_an_imported_step_or_numpy_changes(package):
    assert run_python(RUN) == f"{NOTICE}1\n"
    assert run_python(RUN) == "1\n"
    (package / "a_step.py").write_text(STEP.format(22))
    assert run_python(RUN) == f"{NOTICE}22\n"
    other_numpy = "import numba, numpy; numpy.__version__ += '.post1'"
    assert run_python(other_numpy + RUN) == f"{NOTICE}22\n"


@pytest.mark.parametrize("has_home", [True, False])
def test_a_read_only_install_works_and_caches_in_the_home_folder(package, tmp_path, has_home):
    # A file in the place of each folder stops root too, which permissions would not.
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if has_home else home.touch()
    assert run_python(RUN, HOME=str(home), XDG_CACHE_HOME=str(home / ".cache")).endswith("\n1\n")
    assert [home in path.parents for path in tmp_path.rglob("*.nbc")] == [True] * has_home
