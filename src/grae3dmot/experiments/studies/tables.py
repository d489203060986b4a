"""A study's table as CSV, Markdown and LaTeX, with a plot, all from its MLflow runs."""

import csv
import io
import math
import re
from pathlib import Path
from typing import Any

from grae3dmot.core.io.files import atomic, read_text, write_text
from grae3dmot.core.io.outputs import FileKind, head
from grae3dmot.evaluation.cells import cell
from grae3dmot.experiments.studies.plots import curves, gaps
from grae3dmot.experiments.studies.study import Study
from grae3dmot.formats.table.sheet import as_text_cell

_LATEX = {c: f"\\{c}" for c in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "λ": r"$\lambda$",
    "∞": r"$\infty$",
    "−": "$-$",
    "Δ": r"$\Delta$",
}


STUDY_TABLE = FileKind("a study's table", (".csv", ".md", ".tex", ".png"))


def row_of(run: Any, columns: list[str], main: str) -> dict[str, Any]:
    """Collect a run's `columns`, its gap to the reference in metric `main`, and its origin."""
    tags, metrics = run.data.tags, run.data.metrics
    row: dict[str, Any] = {"row": tags["row"]}
    row |= {name: metrics.get(name, math.nan) for name in columns}
    row |= {
        f"{main}_{end}": metrics.get(f"vs_full.{main}.{end}", math.nan)
        for end in ("difference", "low", "high")
    }
    return row | {
        "seed": run.data.params.get("train.seed", ""),
        "run": run.info.run_id,
        "commit": tags["mlflow.source.git.commit"],
        "data_hash": tags["dvc_data_hash"],
        "data": tags["data"],
    }


def data_of(table: Path) -> str | None:
    """Name the data that a CSV table of ours was made on, or return None for another file."""
    header = head(table).partition(b"\n")[0].strip() if table.is_file() else b""
    if not (header.startswith(b"row,") and header.endswith(b",seed,run,commit,data_hash,data")):
        return None
    return next((row["data"] for row in csv.DictReader(io.StringIO(read_text(table)))), None)


def write_study(
    places: dict[str, Path], study: Study, runs: list[Any], columns: list[str], main: str
) -> str:
    """Write to the place for each ending of `STUDY_TABLE`, and return the Markdown."""
    rows, versus = [row_of(run, columns, main) for run in runs], study.reference or "full model"
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(map(as_text_cell, rows[0]))
    for row in rows:
        writer.writerow(as_text_cell(v) if isinstance(v, str) else f"{v:.6g}" for v in row.values())
    write_text(places[".csv"], text.getvalue())

    header = [
        "row",
        *columns,
        f"Δ {main} vs {versus} [95%]",
        "seed",
        "run",
        "commit",
        "data hash",
    ]
    lines = [header]
    for row in rows:
        gap, low, high = (row[f"{main}_{end}"] for end in ("difference", "low", "high"))
        lines.append(
            [
                row["row"],
                *(
                    f"{row[n]:.0f}" if n in ("fps", "parameters") else cell(n, row[n])
                    for n in columns
                ),
                f"{gap:+.3f} [{low:+.3f}, {high:+.3f}]" if low or high else "0",
                row["seed"],
                *(row[name][:8] for name in ("run", "commit", "data_hash")),
            ]
        )
    caption = f"{study.title}. Data: {rows[0]['data']}."
    escaped = [[_markdown(text) for text in line] for line in lines]
    escaped.insert(1, ["---"] + ["---:"] * (len(header) - 1))
    markdown = f"{_markdown(caption)}\n\n" + "".join(
        f"| {' | '.join(line)} |\n" for line in escaped
    )
    write_text(places[".md"], markdown)
    top, *body = (" & ".join(map(_latex, line)) + r" \\" for line in lines)
    latex = [
        *(r"\begin{table}", rf"\caption{{{_latex(caption)}}}"),
        *(rf"\begin{{tabular}}{{l{'r' * (len(header) - 1)}}}", r"\hline", top, r"\hline"),
        *(*body, r"\hline", r"\end{tabular}", r"\end{table}", ""),
    ]
    write_text(places[".tex"], "\n".join(latex))
    figure = curves(runs, main) if study.curve else gaps(rows, main, versus)
    figure.suptitle(caption, fontsize=9, parse_math=False, wrap=True)
    with atomic(places[".png"]) as scratch:
        figure.savefig(scratch, dpi=110)
    return markdown


def _markdown(text: str) -> str:
    return re.sub(r"([\\|<>*`]|\](?=\())", r"\\\1", text)


def _latex(text: str) -> str:
    return "".join(_LATEX.get(character, character) for character in text)
