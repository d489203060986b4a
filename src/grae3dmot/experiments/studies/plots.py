"""A study's plot."""

import math
from collections import defaultdict
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import NullLocator

_FRAMES = ("epochs", "steps_per_epoch", "frames_per_step", "clips_per_batch")


def gaps(rows: list[dict[str, Any]], main: str, versus: str) -> Figure:
    """Draw each row's gap to the reference in the metric `main`, with its interval."""
    figure = Figure(figsize=(7, 1.3 + 0.32 * len(rows)), layout="constrained")
    axes, several = figure.subplots(), len({row["seed"] for row in rows} - {""}) > 1
    axes.axvline(0, color="0.6", linewidth=1)
    for place, row in enumerate(rows):
        axes.plot([row[f"{main}_low"], row[f"{main}_high"]], [place, place], color="C0")
        axes.plot(row[f"{main}_difference"], place, "o", color="C0")
    names = [
        row["row"] + (f", seed {row['seed']}" if several and row["seed"] else "") for row in rows
    ]
    axes.set_yticks(range(len(rows)), names, parse_math=False)
    axes.set_ylim(len(rows) - 0.5, -0.5)
    axes.locator_params(axis="x", nbins=6)  # more would overlap, at four decimals
    axes.set_xlabel(f"Δ {main.upper()} vs {versus}, with its 95% interval", parse_math=False)
    return figure


def curves(runs: list[Any], main: str) -> Figure:
    """Draw `main` against the frames of training for each preset. Other rows are level lines."""
    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes, points = figure.subplots(), defaultdict(list)
    for run in runs:
        settings, score = run.data.params, run.data.metrics[main]
        if "train.epochs" in settings:
            frames = math.prod(int(settings[f"train.{name}"]) for name in _FRAMES)
            points[settings["preset"]].append((frames, score))
        else:
            axes.axhline(score, color="0.6", linewidth=1)
            place = axes.get_yaxis_transform()
            axes.text(
                0.99,
                score,
                run.data.tags["row"],
                transform=place,
                ha="right",
                va="bottom",
                parse_math=False,
            )
    for preset, own in points.items():
        axes.plot(*zip(*sorted(own), strict=True), "o-", label=preset)
    ticks = sorted({frames for own in points.values() for frames, _ in own})
    axes.set_xscale("log")
    axes.set_xticks(ticks, [f"{frames:,}" for frames in ticks])
    axes.xaxis.set_minor_locator(NullLocator())
    axes.set(xlabel="frames of training", ylabel=main.upper())
    axes.legend()
    return figure
