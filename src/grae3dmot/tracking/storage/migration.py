"""Weights of formats 1 to 4 in today's format."""

from typing import Any

import numpy as np

from grae3dmot.core.terms import strictest, terms_of_scene
from grae3dmot.models.grae.inputs import PAPER_GRAPHS
from grae3dmot.models.settings import Features
from grae3dmot.tracking.settings import PLAIN

# Formats 1 and 2 list no features. These are the columns that they read.
_CONTEXT = "confidence_logit confidence stream_offset stream_velocity_error"
_PAST = """fast_score slow_score presence mean_score best_score mean_offset mean_turn mean_resize
mean_velocity_error mean_score_logit last_score_logit log_hits seen_once log_age log_misses
log_unseen log_variance velocity_along velocity_across"""
_OBJECT_GRAPHS = {
    "node": """log_length log_width log_height score score_logit has_velocity
    detected_velocity_along detected_velocity_across has_ego ego_range ego_nearness""",
    "edge": """offset_along offset_across overlap closeness ground_rise length_ratio width_ratio
    height_ratio axis_cos axis_sin other_score score_lead same_class is_self""",
    "pair": f"""miss_along miss_across moved_along moved_across miss_in_spreads moved_sideways rise
    length_change width_change height_change turn_cos axis_cos axis_sin score same_class
    has_velocity velocity_miss_along velocity_miss_across behind_tracks_nearest
    behind_detections_nearest {_CONTEXT} {_PAST}""",
}
_UPDATE = """position_gain velocity_gain innovation_along innovation_across surprise_along
surprise_across z_jump yaw_jump z_lag yaw_lag log_length log_width log_height aspect_cos
aspect_sin"""
_RECORD = f"""{_PAST} detected is_new affinity has_velocity innovation speed log_step length_change
has_ego ego_range ego_nearness own_class_rival other_class_rival"""
_POSITION = "gained_along gained_across coasted_along coasted_across"
_VELOCITY = "accelerated_along accelerated_across braked_along braked_across"


def migrated(
    version: int, card: Any, tensors: dict[str, np.ndarray]
) -> tuple[Any, dict[str, np.ndarray]]:
    """Bring a card's values and its tensors up to date, so that they give the same tracks."""
    if version < 3:
        card, tensors = _with_features(version, card, tensors)
    if version < 4:
        # Nobody was asked whose tables these were, so they are not known to be free.
        keys = card["trained_on"]
        card = card | {"terms": strictest(terms_of_scene(str(key), "unknown") for key in keys)}
    if version < 5:
        card = card | {"tracker": untangled(card["tracker"])}
    return card, tensors


def untangled(rules: dict[str, Any]) -> dict[str, Any]:
    """State the rules that `rank_scores` used to switch as well. The floor goes with them."""
    if rules.get("rank_scores", True):
        return rules | {"birth_score": 0.0}
    return rules | {"faint_share": 0.0, "reacquire_s": 0.0, "floor_score": 0.0}


def _with_features(
    version: int, card: Any, tensors: dict[str, np.ndarray]
) -> tuple[Any, dict[str, np.ndarray]]:
    """What formats 1 and 2 lack is switched off."""
    model, rules = card["model"], card["tracker"] | PLAIN
    record, position, position_rows = _RECORD, _POSITION, [2, 3, 4, 5]
    if version == 1:
        rules |= {"check_velocities": False, "duplicate_share": 0.0}
    else:
        record += " own_class_close other_class_close own_class_around"
        position += " unseen_along unseen_across"
        position_rows += [14, 15]
    features = Features.of(
        **(PAPER_GRAPHS if model["geometry"] == "map" else _OBJECT_GRAPHS),
        track=f"{_CONTEXT} {_UPDATE} {record}",
        record=record,
        position_terms=position,
        velocity_terms=_VELOCITY,
    )
    outputs = {"hint": [0], "size_weight": [1], "position_gains": position_rows}
    outputs |= {"velocity_gains": [6, 7, 8, 9], "velocity_trust": [10, 11], "smoothing": [12, 13]}
    for part in ("weight", "bias") if model["track_head"] else ():
        layer = tensors.pop(f"track_head.output.{part}")
        tensors |= {f"track_head.{name}.{part}": layer[rows] for name, rows in outputs.items()}
    model = model | dict.fromkeys(("pair_width", "head_width"), model["width"])
    model |= {"confidence_width": 32}
    return card | {"model": model, "tracker": rules, "features": features.model_dump()}, tensors
