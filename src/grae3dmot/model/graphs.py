"""Which boxes are related: a neighbour table over detections, and pairs of track and detection."""

import numpy as np

from grae3dmot.core.geometry import as_xy
from grae3dmot.core.search import all_pairs, nearest, neighbour_table
from grae3dmot.core.settings import ModelSettings
from grae3dmot.core.state import Frame, Pairs, Tracks


def spatial_graph(frame: Frame, settings: ModelSettings) -> tuple[np.ndarray, ...]:
    """(N, K) neighbours, their distances in metres, and a mask of the real ones within d_S."""
    boxes, count = frame.detections, settings.neighbours
    if not count:
        sizes = np.bincount(boxes.frames)[boxes.frames, None]
        columns = np.arange(sizes.max(initial=1))
        first = np.searchsorted(boxes.frames, boxes.frames)[:, None]
        table = np.where(columns < sizes, first + columns, -1)
    elif frame.neighbours is not None and frame.neighbours.shape[1] >= count:
        table = frame.neighbours[:, :count]
    else:
        table = neighbour_table(boxes.xy, boxes.frames, count)
    real = table >= 0
    table = np.where(real, table, np.arange(len(table))[:, None])
    centres = boxes.geometry[:, :3]
    distance = np.linalg.norm(centres[table] - centres[:, None], axis=2)
    return table, distance, real & (distance <= settings.spatial_radius)


def candidate_pairs(frame: Frame, tracks: Tracks, settings: ModelSettings) -> Pairs:
    boxes = frame.detections
    if not settings.candidates or not len(boxes):
        return Pairs(*all_pairs(tracks.streams, boxes.frames))
    places, classes = as_xy(tracks.centres), max(boxes.classes.max(), tracks.classes.max(initial=0))
    table = nearest(
        places,
        tracks.streams * (classes + 1) + tracks.classes,
        boxes.xy,
        boxes.frames * (classes + 1) + boxes.classes,
        settings.candidates,
        within=40.0,
    )
    # An ellipse along the heading, which grows with the filter's uncertainty.
    offset = (frame.centres[table] - tracks.centres[:, None]) * np.exp(-1j * tracks.geometry[:, 6:])
    spread, length = np.sqrt(tracks.covariance[:, :1]), tracks.sizes[:, :1]
    along, across = 1.5 + 0.3 * length + 3.5 * spread, 2.0 + np.minimum(3.5 * spread, 1 + spread)
    table[(offset.real / along) ** 2 + (offset.imag / across) ** 2 > 1] = -1
    if settings.other_class_candidates:
        count = settings.other_class_candidates + 1  # the nearest is often of the track's class
        others = nearest(places, tracks.streams, boxes.xy, boxes.frames, count, within=6.0)
        far = abs(frame.centres[others] - tracks.centres[:, None]) > 1.0 + 0.4 * length
        others[far | (boxes.classes[others] == tracks.classes[:, None])] = -1
        table = np.hstack([table, others])
    track, column = np.nonzero(table >= 0)
    return Pairs(track, table[track, column])
