"""A network's input tables: the features that it lists, in its order, then the class."""

import math

import numpy as np

from grae3dmot.core.compiled import kernel, step
from grae3dmot.core.scalars import norm, squared
from grae3dmot.core.spatial.sweep import find_nearest, shortlist_of, sweep_of
from grae3dmot.tracking.associators.grae.features import (
    FEATURES,
    of_corrections,
    of_edge,
    of_flow,
    of_map,
    of_map_difference,
    of_node,
    of_pair,
    of_place,
    of_ray,
    of_score,
    of_stream,
    of_track,
    of_update,
)
from grae3dmot.tracking.associators.grae.surroundings import surroundings_of
from grae3dmot.tracking.engine.state import Row

# The detections, the stream, the rules, the detections' CROWDING and the TRAFFIC.
FrameFacts = tuple[np.ndarray, Row, Row, np.ndarray, Row]


@step
def graph_tables(
    facts: FrameFacts,
    node_columns: np.ndarray,
    edge_columns: np.ndarray,
    class_count: int,
    degree: int,
    radius_m: float,
    on_map: bool,
) -> tuple[np.ndarray, ...]:
    """Nodes, edges, neighbours, the roots of their distances, and a mask of the real ones.

    A detection's neighbours are itself and the nearest others, or all for a `degree` of 0.
    """
    boxes, stream, rules, crowding, traffic = facts
    count, nearest = len(boxes), shortlist_of(degree)
    width = degree if degree else max(count, 1)
    nodes = np.zeros((count, len(node_columns) + class_count), np.float32)
    edges = np.zeros((count, width, len(edge_columns) + class_count), np.float32)
    roots, mask = np.zeros((count, width, 1), np.float32), np.zeros((count, width, 1), np.float32)
    table, sweep = np.full((count, width), 0), sweep_of(boxes)
    named, scratch = _scratch(stream, traffic, rules, (0.0, 0.0))
    f = named[0]
    for row, box in enumerate(boxes):
        of_score(f, box, crowding[row])
        if on_map:
            of_map(f, box)
        else:
            of_node(f, box, stream)
        _gather(nodes[row], scratch, node_columns, box.kind)
        if degree:
            find_nearest(sweep, box.centre, nearest)
            _put_first(nearest.rows, row)
        for place in range(width):
            found = nearest.rows[place] if degree else place
            table[row, place] = found if found >= 0 else row
            other = boxes[table[row, place]]
            distance = math.sqrt(squared(other.centre - box.centre) + (other.z - box.z) ** 2)
            roots[row, place, 0] = math.sqrt(distance)
            mask[row, place, 0] = found >= 0 and distance <= radius_m
            if on_map:
                of_map_difference(f, other, box, box.centre)
            else:
                of_edge(f, box, other, table[row, place] == row)
            _gather(edges[row, place], scratch, edge_columns, other.kind)
            if box.kind >= 0:
                edges[row, place, len(edge_columns) + box.kind] -= 1
    return nodes, edges, table, roots, mask


@step
def _put_first(rows: np.ndarray, own: int) -> None:
    """Boxes of different classes often share one centre, and must not crowd a box itself out."""
    carried = own
    for place in range(len(rows)):
        rows[place], carried = carried, rows[place]
        if carried == own:
            return


@step
def pair_tables(
    facts: FrameFacts,
    tracks: np.ndarray,
    history: np.ndarray,
    track_rows: np.ndarray,
    box_rows: np.ndarray,
    columns: np.ndarray,
    on_map: bool,
    reads_flow: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """The features of pairs that are sorted by track, and the roots of their distances."""
    (boxes, stream, rules, crowding, traffic), count = facts, len(track_rows)
    pairs, roots = np.zeros((count, len(columns)), np.float32), np.zeros((count, 1), np.float32)
    track_least, box_least = np.full(len(tracks), 20.0), np.full(len(boxes), 20.0)
    for pair in range(count):
        j, i = track_rows[pair], box_rows[pair]
        distance = norm(boxes[i].centre - tracks[j].centre)
        roots[pair, 0] = math.sqrt(distance)
        if rules.merge_classes or boxes[i].class_id == tracks[j].class_id:
            track_least[j], box_least[i] = (
                min(track_least[j], distance),
                min(box_least[i], distance),
            )
    named, scratch = _scratch(stream, traffic, rules, _mean_errors(tracks, history))
    f = named[0]
    for pair in range(count):
        j, i = track_rows[pair], box_rows[pair]
        if not pair or j != track_rows[pair - 1]:
            of_track(f, tracks[j], history[j])
        of_score(f, boxes[i], crowding[i])
        if reads_flow:
            of_flow(f, tracks[j], history[j], boxes[i])
        if on_map:
            of_map_difference(f, boxes[i], tracks[j].last, tracks[j].centre)
        else:
            of_pair(f, tracks[j], history[j], boxes[i], track_least[j], box_least[i])
        _gather(pairs[pair], scratch, columns, -1)
    return pairs, roots


@kernel
def track_tables(
    tracks: np.ndarray,
    history: np.ndarray,
    traffic: np.ndarray,
    streams: np.ndarray,
    rules: np.ndarray,
    track_columns: np.ndarray,
    record_columns: np.ndarray,
    position_columns: np.ndarray,
    velocity_columns: np.ndarray,
    class_count: int,
    reads_flow: bool,
    reads_ray: bool,
) -> tuple[np.ndarray, ...]:
    """The track head's inputs, for tracks that this frame has updated."""
    count, stream = len(tracks), streams[0]
    described = np.zeros((count, len(track_columns) + class_count), np.float32)
    records = np.zeros((count, len(record_columns) + class_count), np.float32)
    position_terms = np.zeros((count, len(position_columns)), np.float32)
    velocity_terms = np.zeros((count, len(velocity_columns)), np.float32)
    surprises, jumps = np.zeros((count, 2), np.float32), np.zeros((count, 2), np.float32)
    named, scratch = _scratch(stream, traffic[0], rules[0], _mean_errors(tracks, history))
    f, surroundings = named[0], surroundings_of(tracks, history, rules[0])
    for row, track in enumerate(tracks):
        past = history[row]
        of_score(f, track.last, past.crowding)
        of_track(f, track, past)
        of_update(f, track, past, stream, traffic[0])
        of_place(f, track, stream, surroundings[row])
        of_corrections(f, track, past, stream)
        if reads_flow:
            of_flow(f, track, past, track.last)
        if reads_ray:
            of_ray(f, track, stream)
        _gather(described[row], scratch, track_columns, track.kind)
        _gather(records[row], scratch, record_columns, track.kind)
        _gather(position_terms[row], scratch, position_columns, -1)
        _gather(velocity_terms[row], scratch, velocity_columns, -1)
        surprises[row, 0], surprises[row, 1] = f.velocity_surprise_along, f.velocity_surprise_across
        jumps[row, 0], jumps[row, 1] = f.jump_in_z, f.jump_in_yaw
    return described, records, position_terms, velocity_terms, surprises, jumps


@step
def _scratch(
    stream: Row, traffic: Row, rules: Row, errors: tuple[float, float]
) -> tuple[np.ndarray, np.ndarray]:
    """One row of all features, by name and by number."""
    named = np.zeros(1, FEATURES)
    of_stream(named[0], stream, traffic, rules, errors[0], errors[1])
    return named, np.frombuffer(named, np.float32)


@step
def _gather(out: np.ndarray, scratch: np.ndarray, columns: np.ndarray, kind: int) -> None:
    """A class that the network doesn't know leaves its one-hot columns at zero."""
    for place in range(len(columns)):
        out[place] = scratch[columns[place]]
    if kind >= 0:
        out[len(columns) + kind] = 1


@step
def _mean_errors(tracks: np.ndarray, history: np.ndarray) -> tuple[float, float]:
    """How well the filter and the detector's velocities predict the stream's moving tracks."""
    total, offset, velocity_error = 0.1, 0.0, 0.0
    for row, track in enumerate(tracks):
        weight = track.confidence * (track.hits > 1) * min(norm(track.velocity) + 0.1, 3.0)
        total += weight
        offset += weight * track.mean_offset
        velocity_error += weight * history[row].mean_velocity_error
    return offset / total, velocity_error / total
