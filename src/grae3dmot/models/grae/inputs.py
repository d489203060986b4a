"""The features that a new network reads."""

from grae3dmot.models.settings import Features

_MAP_DIFFERENCE = """map_dx map_dy map_dz map_dqw map_dqx map_dqy map_dqz
map_dlength map_dwidth map_dheight"""
PAPER_GRAPHS = {
    "node": """map_x map_y map_z map_qw map_qx map_qy map_qz map_length map_width map_height
    map_score""",
    "edge": f"{_MAP_DIFFERENCE} map_other_score",
    "pair": f"{_MAP_DIFFERENCE} map_dscore map_dtime",
}

_STREAM = """log_step has_ego drift stream_is_new stream_youth weakest_worth turnover equal_scores
best_stream_score lowest_stream_score trusted_scores merged_classes"""
_SCORE = "score score_logit rank standing worth rival_strength box_overlap shade echoes"
_PAST = """slow_score mean_score slow_rank slow_standing mean_standing presence endurance
mean_offset mean_turn mean_resize mean_velocity_error log_hits seen_once log_age log_misses
log_unseen log_variance velocity_along velocity_across class_doubt mean_overlap mean_shade
anchor_spread anchor_gap has_leapt"""
# Given exact sizes or bearings, the confidence learns the training drives' own objects by heart.
_RECORD = f"""{_STREAM} {_SCORE} {_PAST} fast_score best_score mean_score_logit fast_rank mean_rank
fast_standing best_standing slow_worth mean_worth detected is_new affinity has_velocity innovation
ground_speed travel length_change ego_range ego_nearness beyond_reach own_class_rival_rank
other_class_rival_rank own_class_close other_class_close outlying leaving scaled_score
scaled_mean_score scaled_slow_score ego_speed"""
_CONTEXT = """confidence_logit confidence stream_offset stream_velocity_error"""

_OBJECT_GRAPHS = {
    "node": f"""log_length log_width log_height {_SCORE} has_velocity detected_velocity_along
    detected_velocity_across has_ego ego_range ego_nearness""",
    "edge": """offset_along offset_across overlap closeness ground_rise length_ratio width_ratio
    height_ratio axis_cos axis_sin other_rank rank_lead same_class is_self""",
    "pair": f"""miss_along miss_across moved_along moved_across moved_speed miss_in_spreads
    moved_sideways anchor_miss rise_miss length_change width_change height_change turn_cos
    axis_cos axis_sin rank standing shade rank_change same_class has_velocity velocity_miss_along
    velocity_miss_across behind_tracks_nearest behind_detections_nearest {_CONTEXT} {_PAST} has_ego
    drift stream_youth weakest_worth top_speed ego_speed""",
}
_HEAD = {
    "track": f"""{_CONTEXT} position_gain velocity_gain innovation_along innovation_across
    surprise_along surprise_across z_jump yaw_jump z_lag yaw_lag log_length log_width log_height
    aspect_cos aspect_sin anchor_share log_step has_ego drift stream_youth weakest_worth
    trusted_scores rank standing mean_rank shade mean_standing presence mean_offset mean_turn
    mean_resize mean_velocity_error log_hits seen_once log_misses log_unseen log_variance
    velocity_along velocity_across anchor_spread anchor_gap detected is_new affinity has_velocity
    innovation speed travel length_change ego_range ego_nearness""",
    "record": _RECORD,
    "position_terms": """gained_along gained_across coasted_along coasted_across
    anchored_along anchored_across""",
    "velocity_terms": """accelerated_along accelerated_across braked_along braked_across""",
}


def features_for(geometry: str) -> Features:
    """List the paper's features for the `map` geometry, and else those in the object's frame."""
    return Features.of(**(PAPER_GRAPHS if geometry == "map" else _OBJECT_GRAPHS), **_HEAD)
