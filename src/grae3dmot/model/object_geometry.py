"""The default's inputs. Each is measured in an object's own frame, so none depends on the map.

Offsets go through arcsinh, which keeps centimetres near zero and is logarithmic far out. Counts
and ages are capped, so that an hour-old track looks like one that training has seen.
"""

import numpy as np

from grae3dmot.core import state
from grae3dmot.core.geometry import as_complex, as_xy
from grae3dmot.core.search import close_pairs
from grae3dmot.core.state import Frame, Pairs, Tracks, Update, score_logit

NODE_WIDTH = 11  # plus the classes
EDGE_WIDTH = 14  # plus the classes
PAIR_WIDTH = 43
TRACK_WIDTH = 54  # plus the classes
CONTEXT_WIDTH = 19
_AROUND_M = 10.0


def one_hot(kinds: np.ndarray, class_count: int) -> np.ndarray:
    """All zeros for a class that the network doesn't know."""
    return kinds[:, None] == np.arange(class_count)


def nodes(frame: Frame, class_count: int) -> np.ndarray:
    """g_i: size, score, velocity, range from the ego, and class."""
    boxes = frame.detections
    unturn = np.exp(-1j * boxes.geometry[:, 6])
    known = ~np.isnan(frame.velocities)
    columns = _stack(
        *np.log(boxes.geometry[:, 3:6].T),
        boxes.scores * 2 - 1,
        score_logit(boxes.scores),
        known,
        *_squash(np.where(known, frame.velocities, 0) * unturn, 1.0),
        *_from_ego(frame.centres, frame.ego[boxes.frames])[1:],
    )
    return np.hstack([columns, one_hot(frame.kinds, class_count)])


def edges(frame: Frame, table: np.ndarray, class_count: int) -> np.ndarray:
    """g_j − g_i in i's frame, with j's own score."""
    boxes = frame.detections
    geometry, heading = boxes.geometry, np.exp(1j * boxes.geometry[:, 6])
    unturn = heading.conj()[:, None]
    offset = (frame.centres[table] - frame.centres[:, None]) * unturn
    turn = (heading[table] * unturn) ** 2  # detectors often swap front and back
    own = np.vstack([np.log(geometry[:, 3:6].T), geometry[:, 2] - geometry[:, 5] / 2, boxes.scores])
    *resize, rise, lead = own[:, table] - own[..., None]
    columns = _stack(
        *_squash(offset, 1.0),
        np.exp(-abs(offset.real) / geometry[:, 3:4] - abs(offset.imag) / geometry[:, 4:5]),
        np.exp(-abs(offset)),
        np.arcsinh(rise * 2),
        *resize,
        turn.real,
        turn.imag,
        boxes.scores[table] * 2 - 1,
        lead * 2,
        boxes.classes[table] == boxes.classes[:, None],
        table == np.arange(len(table))[:, None],
    )
    classes = one_hot(frame.kinds, class_count).astype(np.float32)
    return np.concatenate([columns, classes[table] - classes[:, None]], axis=-1)


def pairs(frame: Frame, tracks: Tracks, candidates: Pairs) -> np.ndarray:
    """The detection as seen from the track, and the track's own record."""
    j, i, boxes = candidates.tracks, candidates.detections, frame.detections
    detected, last = boxes.geometry[i], tracks.geometry[j]
    unturn = np.exp(-1j * tracks.geometry[:, 6])
    record = _stack(*_context(tracks), *_record(tracks, unturn))[j]
    unturn, unseen = unturn[j], tracks.unseen_s[j]
    offset = (frame.centres[i] - tracks.centres[j]) * unturn
    moved = (frame.centres[i] - as_complex(last)) * unturn
    turn = np.exp(1j * detected[:, 6]) * unturn
    velocity = frame.velocities[i] * unturn
    known = ~np.isnan(velocity)
    distance = abs(offset)
    same = boxes.classes[i] == tracks.classes[j]
    columns = _stack(
        *_squash(offset, 0.25),
        *_squash(moved, 0.5),
        np.arcsinh(distance / np.sqrt(tracks.covariance[j, 0] + 0.05)),
        np.arcsinh((moved * turn.conj()).imag * 2),
        np.arcsinh((detected[:, 2] - last[:, 2]) * 4),
        *np.arcsinh(np.log(detected[:, 3:6] / tracks.sizes[j]).T * 5),
        turn.real,
        (turn**2).real,
        (turn**2).imag,
        boxes.scores[i] * 2 - 1,
        same,
        known,
        *_squash(np.where(known, moved - velocity * unseen, 0), 0.25),
        _behind_nearest(distance, same, j, len(tracks)),
        _behind_nearest(distance, same, i, len(boxes)),
    )
    return np.hstack([columns, record])


def tracks_after(
    frame: Frame, tracks: Tracks, update: Update, class_count: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The track head's input, how far each detected velocity is from the filter's, and the unit
    ray from the ego in each track's frame.

    The confidence may read only the columns from CONTEXT_WIDTH on. Given exact sizes, bearings or
    figures of the whole stream, it learns the training drives' own objects by heart.
    """
    unturn = np.exp(-1j * tracks.geometry[:, 6])
    surprise = np.append(frame.velocities, np.nan)[update.detections] - tracks.velocities
    known = ~np.isnan(surprise)
    surprise[~known] = 0
    sizes = np.log(tracks.sizes.T)
    ray, *ranges = _from_ego(tracks.centres, frame.ego[tracks.streams])
    aspect = ray * unturn
    columns = _stack(
        *_context(tracks),
        *update.gains.T.clip(0, 3),
        *_squash(update.innovation * unturn, 0.25),
        *_squash(surprise * unturn, 1.0),
        *np.arcsinh(abs(update.jump.T) * 20) / 2,
        *np.tanh(tracks.lag.T * np.sign(update.jump.T) * 20),  # negative while a drift goes on
        *sizes,
        aspect.real,
        abs(aspect.imag),
        # CONTEXT_WIDTH ends here.
        *_record(tracks, unturn),
        update.detections >= 0,
        tracks.age_s == 0,
        update.affinity,
        known,
        np.arcsinh(abs(update.innovation) * 4),
        np.arcsinh(abs(tracks.velocities)),
        np.log(frame.steps_s[tracks.streams].clip(0.05, 1) * 2) / 2,
        np.arcsinh((np.log(tracks.geometry[:, 3]) - sizes[0]) * 5),
        *ranges,
        *_rivals(tracks),
    )
    return np.hstack([columns, one_hot(tracks.kinds, class_count)]), surprise, aspect


def _context(tracks: Tracks) -> tuple[np.ndarray, ...]:
    """The last confidence, and how well the filter and the detector predict the whole stream."""
    history, streams = tracks.history, tracks.streams
    weight = tracks.confidence * (tracks.hits > 1) * np.minimum(abs(tracks.velocities) + 0.1, 3)
    total = np.bincount(streams, weight) + 0.1
    return (
        score_logit(tracks.confidence),
        tracks.confidence * 2 - 1,
        *(
            np.arcsinh(np.bincount(streams, weight * history[:, column]) / total * 4)[streams]
            for column in (state.OFFSET, state.VELOCITY_ERROR)
        ),
    )


def _record(tracks: Tracks, unturn: np.ndarray) -> tuple[np.ndarray, ...]:
    """A track's own past."""
    return (
        *(tracks.history[:, : state.OFFSET].T * 2 - 1),
        *np.arcsinh(tracks.history[:, state.OFFSET : state.MEAN_LOGIT].T * 4),
        tracks.history[:, state.MEAN_LOGIT],
        score_logit(tracks.scores),
        np.log(np.minimum(tracks.hits, 24)) - 1,
        tracks.hits == 1,
        np.log(np.minimum(tracks.age_s, 10) + 0.25) / 2,
        np.log1p(np.minimum(tracks.misses, 16)),
        np.log(np.minimum(tracks.unseen_s, 8) + 0.1) / 2,
        np.log(tracks.covariance[:, 0].clip(0.01, 400)) / 3,
        *_squash(tracks.velocities * unturn, 1.0),
    )


def _rivals(tracks: Tracks) -> tuple[np.ndarray, ...]:
    """Other tracks, of its own class and then of others: the strongest in the same place, and the
    summed confidence close by. Last, that of its own class further around."""
    places, count = as_xy(tracks.centres), len(tracks)
    own, other, distance = close_pairs(places, tracks.streams, _AROUND_M)
    length, foreign = tracks.sizes[own, 0], tracks.classes[own] != tracks.classes[other]
    slot = foreign * count + own
    closeness = np.exp(-((distance / (0.5 + 0.25 * length)) ** 2)) * (distance <= 3)
    strongest = np.zeros(2 * count)
    np.maximum.at(strongest, slot, closeness * tracks.history[other, state.SLOW_SCORE])
    weight = (tracks.confidence * np.where(tracks.misses > 0, 1, 2))[other]
    weight *= 1 - (distance / _AROUND_M) ** 2
    close = np.bincount(slot, weight * np.exp(-((distance / (1 + length)) ** 2)), 2 * count)
    around = np.bincount(own, weight * ~foreign, count)
    return *strongest.reshape(2, -1) * 3, *np.log1p(close).reshape(2, -1), np.log1p(around)


def _from_ego(centres: np.ndarray, ego: np.ndarray) -> tuple[np.ndarray, ...]:
    """The unit ray from the ego, whether there is an ego, and the range in two forms."""
    known = ~np.isnan(ego[:, 0])
    ray = np.where(known, centres - as_complex(ego), 0)
    distance = abs(ray)
    far, near = np.minimum(distance, 70) / 15 - 2, np.exp(-distance / 8)
    return ray / (distance + 1e-3), known, far * known, near * known


def _behind_nearest(
    distance: np.ndarray, same: np.ndarray, owner: np.ndarray, count: int
) -> np.ndarray:
    """How much further a pair is than the nearest same-class pair of its track or detection."""
    nearest = np.full(count, 20.0)
    np.minimum.at(nearest, owner[same], distance[same])
    return np.arcsinh(distance - nearest[owner])


def _squash(vectors: np.ndarray, scale: float) -> tuple[np.ndarray, np.ndarray]:
    squashed = np.arcsinh(as_xy(vectors) / scale) / 2
    return squashed[..., 0], squashed[..., 1]


def _stack(*columns: np.ndarray) -> np.ndarray:
    stacked = np.array(columns, np.float32)
    return stacked.transpose(*range(1, stacked.ndim), 0)
