"""The reviser's networks in turn: the one that places a box, and then the two that score it."""

import numpy as np
import torch
from torch import Tensor

from grae3dmot.core.terms import Terms
from grae3dmot.models.perceptron import Perceptron
from grae3dmot.tracking.lag.features import FEATURES
from grae3dmot.tracking.lag.proposals import (
    ACROSS,
    ALONG,
    DRIFT,
    PROPOSALS,
    QUANTITIES,
    RAY,
    SIZES,
    SPEED,
    YAW,
    Z,
    mixed,
    placed,
)
from grae3dmot.tracking.lag.reviser import Reviser
from grae3dmot.tracking.offline.refiner import Layers, perceptron
from grae3dmot.tracking.offline.spans import Spans
from grae3dmot.training.lag.examples import DueClip, DueRows
from grae3dmot.training.offline.fit import ScoredRows, fit_scores, scored_rows
from grae3dmot.training.offline.networks import Rng, drawn_rows, tensor, trained
from grae3dmot.training.offline.smoothing_loss import robust_size

_EXACT_SIZES = "length|width|height"


def fit_reviser(
    clips: list[DueClip], trained_on: list[str], terms: Terms, seed: int, steps: int = 2500
) -> Reviser:
    """Train all three networks. Those for the mixing and the presence take twice the `steps`."""
    rng = np.random.default_rng(seed)
    torch.manual_seed(seed)
    mixing = fit_mixing(clips, 2 * steps, rng)
    scored = ScoredRows.concatenate([_scored(clip, mixing) for clip in clips])
    scores = fit_scores(scored, FEATURES, _EXACT_SIZES, steps, rng)
    return Reviser(trained_on, terms, mixing, *scores)


def fit_mixing(clips: list[DueClip], steps: int, rng: Rng) -> Layers:
    """Train the network that mixes the proposals, on the rows that follow an object."""
    known = [~np.isnan(clip.rows.changes[:, ALONG]) for clip in clips]
    rows = DueRows.concatenate([clip.rows[own] for clip, own in zip(clips, known, strict=True)])
    weights = [(0.1 + c.boxes.scores) * np.where(c.boxes.sources >= 0, 1, 0.4) for c in clips]
    drawn = drawn_rows(np.concatenate(weights)[np.concatenate(known)], steps, rng)
    rays = torch.from_numpy((rows.places["ray"] * rows.places["heading"].conj()).astype(np.csingle))
    sample = tensor(rows.x[:: len(rows) // 50_000 + 1])
    network = Perceptron(sample, 96, torch.zeros(PROPOSALS * QUANTITIES))

    def loss() -> Tensor:
        own = next(drawn)
        changes = mixed(tensor(rows.proposals[own]), network(tensor(rows.x[own])))
        errors = (changes - tensor(rows.changes[own])).nan_to_num()
        move = torch.complex(errors[:, ALONG], errors[:, ACROSS]) + errors[:, RAY] * rays[own]
        return (
            robust_size(move, 1.0)
            + 0.3 * robust_size(torch.complex(errors[:, SPEED], errors[:, DRIFT]), 2.0)
            + 0.5 * robust_size(errors[:, Z], 0.5)
            + robust_size(errors[:, YAW], 0.3)
            + robust_size(errors[:, SIZES:].abs().sum(1), 0.5)
        ).mean()

    return trained(network, loss, steps, rate=3e-3, decay=1.0)


def _scored(clip: DueClip, mixing: Layers) -> ScoredRows:
    order = np.argsort(clip.boxes.ids, kind="stable")
    rows, boxes = clip.rows[order], clip.boxes[order]
    gains = perceptron(mixing, rows.x.astype(np.float32))
    geometry, _ = placed(rows.places, mixed(rows.proposals.astype(np.float32), gains))
    spans = Spans(np.unique(boxes.ids, return_counts=True)[1])
    return scored_rows(clip.clip, rows.x, boxes.with_(geometry=geometry), spans, clip.merge_classes)
