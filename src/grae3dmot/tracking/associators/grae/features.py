"""Every feature that a network can read. Each function fills in those that it `declares`.

A weights file lists the features that it reads, so a new one breaks no old file. Never change what
an existing name means.

Features named `map_` are the paper's, in map coordinates. All others are measured in an object's
own frame, so none depends on the map. Offsets go through arcsinh, which keeps centimetres near zero
and is logarithmic far out. Counts and ages are capped, so that an hour-old track looks like one
that training has seen. The other numbers only bring a feature to about ±2.
"""

import math
from collections.abc import Callable

import numpy as np

from grae3dmot.core.compiled import F, step
from grae3dmot.core.scalars import (
    arcsinh,
    clip,
    exp32,
    half_logit,
    is_known,
    log32,
    norm,
    squared,
    wrap,
)
from grae3dmot.tracking.engine.height import rise
from grae3dmot.tracking.engine.state import (
    CLASS_SLOTS,
    HEIGHT,
    LARGE_M,
    LENGTH,
    PERSISTENCE,
    RANK,
    RARITY,
    VALUE,
    WIDTH,
    Row,
)

DECLARED: dict[Callable[..., None], list[str]] = {}


def declares(names: str) -> Callable[[F], F]:
    """Make a function a step that assigns these features to the row `f`."""

    def declared(function: F) -> F:
        DECLARED[function] = names.split()
        return step(function)

    return declared


@declares("""has_ego log_step stream_offset stream_velocity_error drift stream_is_new stream_youth
weakest_worth turnover equal_scores best_stream_score lowest_stream_score trusted_scores
merged_classes top_speed ego_speed""")
def of_stream(
    f: Row, stream: Row, traffic: Row, rules: Row, offset: float, velocity_error: float
) -> None:
    """What holds for the whole frame. The two errors are means over the likely tracks."""
    f.has_ego = is_known(stream.ego)
    f.log_step = log32(clip(stream.step_s, 0.05, 1.0) * 2) / 2
    f.stream_offset = arcsinh(offset * 4)
    f.stream_velocity_error = arcsinh(velocity_error * 4)
    f.drift = arcsinh(traffic.drift_mps / 2)
    f.stream_is_new = stream.age_s == 0
    f.stream_youth = exp32(-stream.age_s / 1.5)
    f.weakest_worth = stream.weakest_persistence * 4 - 2
    # Real objects come and go slowly, so the more tracks start, the fewer of them are real.
    f.turnover = log32(clip((traffic.births + 0.3) / (traffic.steady_s + 1), 0.02, 20.0)) / 1.5
    f.equal_scores = stream.best_score == stream.lowest_score
    f.best_stream_score = stream.best_score * 2 - 1
    f.lowest_stream_score = min(stream.lowest_score, 1.0) * 2 - 1
    f.trusted_scores = rules.trust_scores
    f.merged_classes = rules.merge_classes
    f.top_speed, f.ego_speed = min(traffic.top_mps, 45.0) / 15, min(traffic.ego_mps, 45.0) / 15


@declares("score score_logit rank standing worth rival_strength box_overlap shade echoes")
def of_score(f: Row, box: Row, crowding: Row) -> None:
    """A detection's score; for the track head, that of the track's last detection."""
    f.score = box.readings[VALUE] * 2 - 1
    f.score_logit = half_logit(box.readings[VALUE])
    f.rank = box.readings[RANK] * 4 - 2
    f.standing = box.readings[RARITY] * 4 - 1.5
    f.worth = box.readings[PERSISTENCE] * 4 - 2
    f.rival_strength = box.rival_strength * 2
    f.box_overlap = box.overlap * 10
    f.shade, f.echoes = crowding.by_better * 3, min(crowding.by_worse, 2.0) * 2


@declares("""log_length log_width log_height has_velocity detected_velocity_along
detected_velocity_across ego_range ego_nearness""")
def of_node(f: Row, box: Row, stream: Row) -> None:
    """g_i: a detection."""
    f.log_length, f.log_width, f.log_height = _log_ratios(box.sizes, 1.0, 1.0, 1.0)
    f.has_velocity = is_known(box.velocity)
    velocity = box.velocity * box.heading.conjugate() if f.has_velocity else 0j
    f.detected_velocity_along, f.detected_velocity_across = _squashed(velocity, 1.0)
    f.ego_range, f.ego_nearness = _ranges(box.centre, stream)


@declares("""offset_along offset_across overlap closeness ground_rise length_ratio width_ratio
height_ratio axis_cos axis_sin other_score score_lead other_rank rank_lead same_class is_self""")
def of_edge(f: Row, box: Row, other: Row, is_self: bool) -> None:
    """g_j − g_i: a neighbour as seen from a detection, with the neighbour's own score."""
    unturn = box.heading.conjugate()
    offset = (other.centre - box.centre) * unturn
    f.offset_along, f.offset_across = _squashed(offset, 1.0)
    f.overlap = exp32(-abs(offset.real) / box.sizes[LENGTH] - abs(offset.imag) / box.sizes[WIDTH])
    f.closeness = exp32(-norm(offset))
    f.ground_rise = arcsinh(2 * (other.z - box.z) - other.sizes[HEIGHT] + box.sizes[HEIGHT])
    f.length_ratio, f.width_ratio, f.height_ratio = _log_ratios(
        other.sizes, box.sizes[LENGTH], box.sizes[WIDTH], box.sizes[HEIGHT]
    )
    turn = other.heading * unturn
    f.axis_cos, f.axis_sin = _parts(turn * turn)  # detectors often swap front and back
    f.other_score = other.readings[VALUE] * 2 - 1
    f.score_lead = (other.readings[VALUE] - box.readings[VALUE]) * 2
    f.other_rank = other.readings[RANK] * 4 - 2
    f.rank_lead = (other.readings[RANK] - box.readings[RANK]) * 4
    f.same_class = other.class_id == box.class_id
    f.is_self = is_self


@declares("""map_x map_y map_z map_qw map_qz map_qx map_qy map_length map_width map_height
map_score""")
def of_map(f: Row, box: Row) -> None:
    """The paper's g_i: centre, quaternion, size and score."""
    f.map_x, f.map_y, f.map_z = box.centre.real, box.centre.imag, box.z
    f.map_qw, f.map_qz = _quaternion(box)
    f.map_qx = f.map_qy = 0.0  # boxes are upright
    f.map_length, f.map_width, f.map_height = box.sizes[LENGTH], box.sizes[WIDTH], box.sizes[HEIGHT]
    f.map_score = box.score


@declares("""map_dx map_dy map_dz map_dqw map_dqz map_dqx map_dqy map_dlength map_dwidth map_dheight
map_dscore map_other_score""")
def of_map_difference(f: Row, box: Row, origin: Row, centre: complex) -> None:
    """The paper's edges: `box` minus `origin`, which stands at `centre`."""
    f.map_dx, f.map_dy = _parts(box.centre - centre)
    f.map_dz = box.z - origin.z
    (w, z), (origin_w, origin_z) = _quaternion(box), _quaternion(origin)
    f.map_dqw, f.map_dqz = w - origin_w, z - origin_z
    f.map_dqx = f.map_dqy = 0.0
    f.map_dlength = box.sizes[LENGTH] - origin.sizes[LENGTH]
    f.map_dwidth = box.sizes[WIDTH] - origin.sizes[WIDTH]
    f.map_dheight = box.sizes[HEIGHT] - origin.sizes[HEIGHT]
    f.map_dscore = box.score - origin.score
    f.map_other_score = box.score


@declares("""confidence confidence_logit fast_score slow_score mean_score best_score fast_rank
slow_rank mean_rank fast_standing slow_standing mean_standing best_standing slow_worth mean_worth
mean_score_logit last_score_logit presence endurance mean_offset mean_turn mean_resize
mean_velocity_error mean_overlap mean_shade anchor_spread anchor_gap anchor_share log_hits seen_once
log_age log_misses log_unseen map_dtime log_variance velocity_along velocity_across class_doubt
has_leapt""")
def of_track(f: Row, track: Row, past: Row) -> None:
    """A track's own past."""
    f.confidence = track.confidence * 2 - 1
    f.confidence_logit = half_logit(track.confidence)
    f.fast_score, f.slow_score, f.mean_score, f.best_score = _past(past, VALUE, 2.0, 1.0)
    f.fast_rank, f.slow_rank, f.mean_rank, _ = _past(past, RANK, 4.0, 2.0)
    f.fast_standing, f.slow_standing, f.mean_standing, f.best_standing = _past(
        past, RARITY, 4.0, 1.5
    )
    _, f.slow_worth, f.mean_worth, _ = _past(past, PERSISTENCE, 4.0, 2.0)
    f.mean_score_logit = past.mean_logit
    f.last_score_logit = half_logit(track.last.readings[VALUE])
    f.presence = track.presence * 2 - 1
    f.endurance = track.endurance * 2 - 1
    f.mean_offset = arcsinh(track.mean_offset * 4)
    f.mean_turn = arcsinh(past.mean_turn * 4)
    f.mean_resize = arcsinh(past.mean_resize * 4)
    f.mean_velocity_error = arcsinh(past.mean_velocity_error * 4)
    f.mean_overlap, f.mean_shade = past.mean_overlap * 10, past.mean_crowding * 3
    f.anchor_spread = arcsinh(min(math.sqrt(past.anchor_variance), 8.0) * 4) - 1
    f.anchor_gap = arcsinh(min(norm(track.centre - past.anchor), 8.0) * 4) - 1
    f.anchor_share = log32(max(past.anchor_share, 0.01)) / 2 + 1
    f.log_hits = log32(min(track.hits, 24)) - 1
    f.seen_once = track.hits == 1
    f.log_age = log32(min(track.age_s, 10.0) + 0.25) / 2
    f.log_misses = log32(min(track.misses, 16) + 1.0)
    f.log_unseen = log32(min(track.unseen_s, 8.0) + 0.1) / 2
    f.map_dtime = -track.unseen_s
    f.log_variance = log32(clip(track.position_variance, 0.01, 400.0)) / 3
    velocity = track.velocity * track.last.heading.conjugate()
    f.velocity_along, f.velocity_across = _squashed(velocity, 1.0)
    own, votes = 0.0, 1e-30
    for slot in range(CLASS_SLOTS):
        own += track.class_votes[slot] * (track.class_ids[slot] == track.class_id)
        votes += track.class_votes[slot]
    f.class_doubt, f.has_leapt = 4 * (1 - own / votes), track.has_leapt


@declares("""miss_along miss_across moved_along moved_across moved_speed miss_in_spreads
moved_sideways anchor_miss rise length_change width_change height_change turn_cos axis_cos axis_sin
same_class rank_change has_velocity velocity_miss_along velocity_miss_across behind_tracks_nearest
behind_detections_nearest rise_miss""")
def of_pair(
    f: Row, track: Row, past: Row, box: Row, track_least_m: float, box_least_m: float
) -> None:
    """A detection as seen from a track, given how near each one's nearest partner is."""
    last, unturn = track.last, track.last.heading.conjugate()
    offset, moved = (box.centre - track.centre) * unturn, (box.centre - last.centre) * unturn
    distance, turn = norm(offset), box.heading * unturn
    f.miss_along, f.miss_across = _squashed(offset, 0.25)
    f.moved_along, f.moved_across = _squashed(moved, 0.5)
    f.moved_speed = clip(moved.real / track.unseen_s / 25, -3.0, 3.0)
    f.miss_in_spreads = arcsinh(distance / math.sqrt(track.position_variance + 0.05))
    f.moved_sideways = arcsinh((moved * turn.conjugate()).imag * 2)
    f.anchor_miss = arcsinh(min(norm(box.centre - past.anchor), 20.0) * 2) - 1
    f.rise, f.rise_miss = arcsinh((box.z - last.z) * 4), arcsinh(rise(track, box) * 4)
    length, width, height = _log_ratios(
        box.sizes, track.sizes[LENGTH], track.sizes[WIDTH], track.sizes[HEIGHT]
    )
    f.length_change, f.width_change = arcsinh(length * 5), arcsinh(width * 5)
    f.height_change = arcsinh(height * 5)
    f.turn_cos = turn.real
    f.axis_cos, f.axis_sin = _parts(turn * turn)
    f.same_class = box.class_id == track.class_id
    f.rank_change = (box.readings[RANK] - past.mean[RANK]) * 4
    f.has_velocity = is_known(box.velocity)
    error = moved - box.velocity * unturn * track.unseen_s if f.has_velocity else 0j
    f.velocity_miss_along, f.velocity_miss_across = _squashed(error, 0.25)
    f.behind_tracks_nearest = arcsinh(distance - track_least_m)
    f.behind_detections_nearest = arcsinh(distance - box_least_m)


@declares("""detected is_new affinity position_gain velocity_gain innovation_along innovation_across
innovation has_velocity surprise_along surprise_across speed travel ground_speed z_jump yaw_jump
z_lag yaw_lag log_length log_width log_height length_change scaled_score scaled_mean_score
scaled_slow_score""")
def of_update(f: Row, track: Row, past: Row, stream: Row, traffic: Row) -> None:
    """What this frame did to a track."""
    unturn = track.last.heading.conjugate()
    f.detected, f.is_new, f.affinity = track.detection >= 0, track.age_s == 0, track.affinity
    f.position_gain = clip(track.position_gain, 0.0, 3.0)
    f.velocity_gain = clip(track.velocity_gain, 0.0, 3.0)
    f.innovation_along, f.innovation_across = _squashed(track.innovation * unturn, 0.25)
    f.innovation = arcsinh(norm(track.innovation) * 4)
    f.has_velocity = f.detected and is_known(track.last.velocity)
    f.surprise_along, f.surprise_across = _squashed(_surprise(track) * unturn, 1.0)
    f.speed = arcsinh(norm(track.velocity))
    # What moves is mostly real, but in a moving sensor's frame everything does.
    still = 1.0 if is_known(stream.ego) else exp32(-traffic.drift_mps)
    f.travel = arcsinh(min(norm(track.centre - past.birthplace), 20.0) / 2) * still
    f.ground_speed = f.speed * still
    f.z_jump, f.yaw_jump = (
        arcsinh(abs(track.z_jump) * 20) / 2,
        arcsinh(abs(track.yaw_jump) * 20) / 2,
    )
    # These are negative while a drift goes on.
    f.z_lag = _signed(track.z_lag * 20, track.z_jump)
    f.yaw_lag = _signed(track.yaw_lag * 20, track.yaw_jump)
    f.log_length, f.log_width, f.log_height = _log_ratios(track.sizes, 1.0, 1.0, 1.0)
    f.length_change = arcsinh(log32(track.last.sizes[LENGTH] / track.sizes[LENGTH]) * 5)
    # Scores from 0 for the stream's lowest to 1 for its best, as no shift or stretch changes them.
    lowest, span = stream.lowest_score, stream.best_score - stream.lowest_score + 1e-9
    f.scaled_score = (track.last.score - lowest) / span * 4 - 2
    f.scaled_mean_score = (past.mean[VALUE] - lowest) / span * 4 - 2
    f.scaled_slow_score = (past.slow[VALUE] - lowest * track.presence) / span * 4 - 2


@declares("""aspect_cos aspect_sin ego_range ego_nearness beyond_reach outlying leaving
own_class_rival other_class_rival own_class_rival_rank other_class_rival_rank own_class_close
other_class_close own_class_around""")
def of_place(f: Row, track: Row, stream: Row, around: Row) -> None:
    """Where a track is, as the sensor and the other tracks see it."""
    aspect = _ray(track, stream) * track.last.heading.conjugate()
    f.aspect_cos, f.aspect_sin = aspect.real, abs(aspect.imag)
    f.ego_range, f.ego_nearness = _ranges(track.centre, stream)
    distance = norm(track.centre - stream.ego) if is_known(stream.ego) else 0.0
    reach_m = stream.reach_m[int(track.sizes[LENGTH] > LARGE_M)]
    f.beyond_reach = clip((distance - reach_m) / 3, -2.0, 2.0) * is_known(stream.ego)
    outward = (track.centre - stream.middle) * (1 / math.sqrt(stream.spread + 25))
    outward *= not is_known(stream.ego)
    f.outlying = min(norm(outward), 3.0) * 1.5
    f.leaving = arcsinh(clip((outward * track.velocity.conjugate()).real, -40.0, 40.0) / 4)
    f.own_class_rival, f.other_class_rival = around.own_score * 3, around.other_score * 3
    f.own_class_rival_rank, f.other_class_rival_rank = around.own_rank * 3, around.other_rank * 3
    f.own_class_close = log32(1 + around.own_close)
    f.other_class_close = log32(1 + around.other_close)
    f.own_class_around = log32(1 + around.own_around)


@declares("""gained_along gained_across coasted_along coasted_across accelerated_along
accelerated_across braked_along braked_across anchored_along anchored_across velocity_surprise_along
velocity_surprise_across jump_in_z jump_in_yaw""")
def of_corrections(f: Row, track: Row, past: Row, stream: Row) -> None:
    """Vectors, along and across the heading, that the track head may scale and add.

    Scaling measured vectors, instead of predicting offsets, keeps one detector's biases out of
    the weights and keeps the filter stable at any frame rate.
    """
    unturn, gain = track.last.heading.conjugate(), track.position_gain
    step_s = min(stream.step_s, 0.5) * (track.age_s > 0)
    innovation, motion = track.innovation * unturn, track.motion * unturn
    velocity = track.velocity * unturn
    f.gained_along, f.gained_across = _parts(innovation * gain)
    f.coasted_along, f.coasted_across = _parts(velocity * step_s * (1 - gain))
    f.accelerated_along, f.accelerated_across = _parts(motion * track.velocity_gain)
    f.braked_along, f.braked_across = _parts(velocity * math.sqrt(step_s))
    pull = (past.anchor - track.centre) * unturn
    f.anchored_along, f.anchored_across = _parts(pull * exp32(-squared(pull) / 18))
    f.velocity_surprise_along, f.velocity_surprise_across = _parts(_surprise(track) * unturn)
    f.jump_in_z, f.jump_in_yaw = track.z_jump, track.yaw_jump


@declares("flow_weight flow_along flow_across flow_miss joined_along joined_across")
def of_flow(f: Row, track: Row, past: Row, box: Row) -> None:
    """How a track, and its way to a box, compare with the traffic around it."""
    unturn = track.last.heading.conjugate()
    f.flow_weight = log32(past.flow_weight + 1e-4) / 4 + 1
    f.flow_along, f.flow_across = _squashed(past.flow * unturn, 1.0)
    f.flow_miss = arcsinh(norm(box.centre - track.last.centre - past.flow * track.unseen_s) * 2) - 1
    youth = max(1.6 - 0.6 * track.hits, 0.0)  # from its third detection, a track knows best
    f.joined_along, f.joined_across = _parts((past.flow * unturn - track.velocity * unturn) * youth)


@declares("""deepened_along deepened_across receded_along receded_across unseen_along
unseen_across""")
def of_ray(f: Row, track: Row, stream: Row) -> None:
    """Further vectors for the track head to scale, which follow from where the sensor is."""
    unturn, gain = track.last.heading.conjugate(), track.position_gain
    innovation, motion = track.innovation * unturn, track.motion * unturn
    ray = _ray(track, stream) * unturn
    # A camera errs in depth far more than in bearing.
    f.deepened_along, f.deepened_across = _parts(ray * (innovation * ray.conjugate()).real * gain)
    f.receded_along, f.receded_across = _parts(
        ray * (motion * ray.conjugate()).real * track.velocity_gain
    )
    # A sensor sees a box's near faces, so a box that is detected too short has its centre too near.
    seen = 0.5 * (track.detection >= 0)
    lacking = track.sizes[LENGTH] - track.last.sizes[LENGTH]
    f.unseen_along = seen * lacking * math.tanh(3 * ray.real)
    lacking = track.sizes[WIDTH] - track.last.sizes[WIDTH]
    f.unseen_across = seen * lacking * math.tanh(3 * ray.imag)


@step
def _parts(vector: complex) -> tuple[float, float]:
    return vector.real, vector.imag


@step
def _squashed(vector: complex, scale: float) -> tuple[float, float]:
    return arcsinh(vector.real / scale) / 2, arcsinh(vector.imag / scale) / 2


@step
def _signed(lag: float, jump: float) -> float:
    """tanh(lag), with the sign turned for a negative jump; 0 without a jump."""
    return (1 - 2 / (1 + exp32(min(2 * lag, 30.0)))) * (int(jump > 0) - int(jump < 0))


@step
def _log_ratios(
    sizes: np.ndarray, length: float, width: float, height: float
) -> tuple[float, float, float]:
    return (
        log32(sizes[LENGTH] / length),
        log32(sizes[WIDTH] / width),
        log32(sizes[HEIGHT] / height),
    )


@step
def _past(past: Row, reading: int, scale: float, shift: float) -> tuple[float, ...]:
    return (
        past.fast[reading] * scale - shift,
        past.slow[reading] * scale - shift,
        past.mean[reading] * scale - shift,
        past.best[reading] * scale - shift,
    )


@step
def _quaternion(box: Row) -> tuple[float, float]:
    half = wrap(box.yaw, 2 * np.pi) / 2
    return math.cos(half), math.sin(half)


@step
def _ranges(centre: complex, stream: Row) -> tuple[float, float]:
    if not is_known(stream.ego):
        return 0.0, 0.0
    distance = norm(centre - stream.ego)
    return min(distance, 70.0) / 15 - 2, exp32(-distance / 8)


@step
def _ray(track: Row, stream: Row) -> complex:
    """The unit vector from the ego; zero without one."""
    ray = track.centre - stream.ego if is_known(stream.ego) else 0j
    return ray * (1 / (norm(ray) + 1e-3))


@step
def _surprise(track: Row) -> complex:
    """How far this frame's detected velocity is from the filter's."""
    known = track.detection >= 0 and is_known(track.last.velocity)
    return track.last.velocity - track.velocity if known else 0j


def _of(*functions: Callable[..., None]) -> list[str]:
    return sorted({name for function in functions for name in DECLARED[function]})


_UPDATED = _of(of_stream, of_score, of_track, of_update, of_place, of_flow)
_TERMS = _of(of_corrections, of_flow, of_ray)
# The features that each of a network's inputs may list.
AVAILABLE = {
    "node": _of(of_stream, of_score, of_node, of_map),
    "edge": _of(of_edge, of_map_difference),
    "pair": _of(of_stream, of_score, of_track, of_pair, of_flow, of_map_difference),
    "track": _UPDATED,
    "record": _UPDATED,
    "position_terms": _TERMS,
    "velocity_terms": _TERMS,
}
NAMES = _of(*DECLARED)
FEATURES = np.dtype([(name, np.float32) for name in NAMES])
