"""The cache of compiled code, on a copy of the package."""

import csv
import shutil
from pathlib import Path

import numpy as np
import pytest
from support import REPOSITORY, run_python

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
RUN_ALONE = RUN.replace("from grae3dmot import Tracker", "")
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


def test_an_untested_numba_compiles_and_loads_in_its_own_way(package):
    later = "import numba; numba.version_info = numba.version_info._replace(short=(9, 0))"
    assert [run_python(later + RUN_ALONE) for _ in range(2)] == [f"{NOTICE}1\n", "1\n"]


def test_a_users_numba_code_can_call_the_steps_that_a_kernel_has_taken_in(package):
    own = """
import gc, numba, numpy as np
from grae3dmot.tracking.engine.gating import gated_pairs
from grae3dmot.tracking.engine.state import DETECTION, RULES, TRACK
given = np.zeros(2, DETECTION), np.zeros(1, TRACK), np.zeros(1, RULES), 5, 1
for call in gated_pairs, numba.njit(lambda a, b, c, d, e: gated_pairs(a, b, c, d, e)):
    print(call(*given)[1], gc.isenabled())
"""
    assert run_python(own) == "[0 1] True\n" * 2


def test_an_empty_or_cut_file_in_the_cache_is_compiled_again_and_mended(package):
    run_python(RUN_ALONE)
    for ending, share in (("nbi", 0), ("nbi", 0.5), ("nbc", 0), ("nbc", 0.5)):
        (file,) = package.rglob(f"a_kernel*.{ending}")
        file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
        assert run_python(RUN_ALONE) == f"{NOTICE}1\n"
    assert run_python(RUN_ALONE) == "1\n"


@pytest.mark.parametrize("limit", [0, 3000])  # bytes; the second has room for the index alone
def test_a_cache_that_cannot_grow_costs_only_the_compiling(package, limit):
    full_disk = f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit}, {limit}))"
    assert run_python(full_disk + RUN_ALONE, PYTHONDONTWRITEBYTECODE="1") == f"{NOTICE}1\n"
    assert list(package.rglob("a_kernel*.nb*")) == []


@pytest.mark.parametrize("options", [[], ["--model", "kalman"], ["--offline"]], ids=str)
def test_plain_python_gives_the_compiled_tracks(grae, tmp_path, options):
    lines = (REPOSITORY / "examples/boxes.csv").read_text().splitlines(keepends=True)
    (tmp_path / "boxes.csv").write_text("".join(lines[:150]))
    command = "track", tmp_path / "boxes.csv", *options, "-o"
    grae(*command, tmp_path / "compiled.csv")
    main = "from grae3dmot.cli.main import main; main()"
    run_python(main, *command, tmp_path / "plain.csv", NUMBA_DISABLE_JIT="1")
    compiled, plain = (
        list(csv.DictReader((tmp_path / name).read_text().splitlines()))
        for name in ("compiled.csv", "plain.csv")
    )
    assert len(compiled) > 50
    for column in ("track_id", "x", "y", "yaw", "vx", "score"):
        values = ([float(row[column]) for row in rows] for rows in (plain, compiled))
        np.testing.assert_allclose(*values, atol=1e-3, err_msg=column)


@pytest.mark.parametrize("has_home", [True, False])
def test_a_read_only_install_works_and_caches_in_the_home_folder(package, tmp_path, has_home):
    # A file in the place of each folder stops root too, which permissions would not.
    for folder in {path.parent for path in package.rglob("*.py")}:
        (folder / "__pycache__").touch()
    home = tmp_path / "home"
    home.mkdir() if has_home else home.touch()
    assert run_python(RUN, HOME=str(home), XDG_CACHE_HOME=str(home / ".cache")).endswith("\n1\n")
    assert [home in path.parents for path in tmp_path.rglob("*.nbc")] == [True] * has_home
