"""`grae tune`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from grae3dmot.cli import options as o
from grae3dmot.core.errors import require


@o.reads
@o.heeding
def tune(
    detections: Annotated[Path, Argument(help="A detector's output, or a table of boxes.")],
    output: Annotated[
        Path, Option("--output", "-o", help="The settings file, a .yaml.", readable=False)
    ],
    dataset: o.Dataset = None,
    root: o.Root = None,
    split: o.Split = None,
    labels: o.Labels = None,
    poses: o.Poses = None,
    model: o.Model = None,
    settings: Annotated[
        Path | None, Option(help="A settings file to start from, in place of the defaults.")
    ] = None,
    rules: Annotated[
        list[str] | None,
        Option("--set", metavar="RULE=VALUE", help="Hold one rule fixed; may be repeated."),
    ] = None,
    trials: Annotated[int, Option(min=1, max=10_000, help="The first has the defaults.")] = 50,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, help="Of the halves and the search.")] = 0,
    workers: Annotated[
        int | None, Option("--workers", "--jobs", min=1, help="Processes. [default: one a core]")
    ] = None,
    as_json: o.AsJson = False,
    force: o.Force = False,
    **reading: Any,
) -> None:
    """Search the tracking rules that suit your detector. Run it again to resume."""
    require("tune", "optuna", "mlflow")
    from grae3dmot.cli.text import verdict_text
    from grae3dmot.core.io.files import is_stream, to_json
    from grae3dmot.experiments.tuning.run import tune
    from grae3dmot.formats import format_of
    from grae3dmot.jobs.options import make_source

    verdict = tune(
        format_of(detections, dataset, bool(root)).name,
        make_source(root, split, labels, poses, detections, **reading),
        output,
        model=model,
        settings=settings,
        fixed=o.rule_changes(rules),
        trials=trials,
        seed=seed,
        workers=workers,
        force=force,
    )
    use = shlex.join([*(["--model", model] if model else []), "--settings", str(output)])
    text = f"{verdict_text(verdict)}\nTo track with the file, give grae track: {use}"
    stream = sys.stderr if is_stream(output) else sys.stdout
    print(to_json(verdict.as_json()) if as_json else text, file=stream)
