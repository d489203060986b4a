"""What `--model` may name beyond what `Tracker` takes: an MLflow run."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from grae3dmot.experiments.folders import WEIGHTS_FILE


@contextmanager
def model_source(name: str) -> Iterator[str | Path]:
    """Yield a name or path for `Tracker`. An MLflow run's weights last as long as the block."""
    is_run = name.startswith("runs:/") or (
        re.fullmatch("[0-9a-f]{32}", name) and not Path(name).exists()
    )
    if not is_run:
        yield name
        return
    from grae3dmot.experiments.runs import RunStore

    with tempfile.TemporaryDirectory() as scratch:
        run = name.removeprefix("runs:/").removesuffix(f"/{WEIGHTS_FILE}")
        yield RunStore().weights_of(run, Path(scratch))
