"""A tracker's whole state as plain arrays and a header, and back again."""

from collections.abc import Mapping
from contextlib import suppress
from types import NoneType
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.settings import Natural, Settings, parse
from grae3dmot.core.shipped import SHIPPED
from grae3dmot.tracking.associators.interface import Associator
from grae3dmot.tracking.engine.engine import TABLES
from grae3dmot.tracking.result import Latest
from grae3dmot.tracking.sensors.rig import Checkpoint, Rig
from grae3dmot.tracking.sequence import TrackedSequence
from grae3dmot.tracking.storage.named_columns import columns_of, joined, split
from grae3dmot.tracking.storage.state_file import OWN, SavedState
from grae3dmot.tracking.storage.weights import Weights

_UNKNOWABLE = {"detections.velocity", "tracks.last.velocity", "stream.ego", "stream.lowest_score"}
# Shipped weights of earlier releases, whose states go on with today's weights of the same name.
_RETRAINED = {"the weights f365bb17a5228338": "default", "the weights 6619ac274632d391": "open"}
_FUSION = "sensors", "class_reach_m", "class_turns", "claims", "counts"
# What makes a class's or a sensor's name of each type from its text.
_TYPES: dict[str, Any] = {
    "NoneType": lambda text: None,
    "bool": lambda text: text == "True",
    "int": int,
    "float": float,
    "str": str,
}
_TYPES |= {
    t.name: t.type for t in map(np.dtype, np.typecodes["AllInteger"] + np.typecodes["AllFloat"])
}


class _Progress(Settings):
    timestamp: Annotated[float, Field(allow_inf_nan=False)] | None
    steps: Natural
    steps_with_boxes: Natural


class _Header(_Progress):
    """Its own progress is the first sensor's."""

    model: str
    rules: dict[str, Any]
    class_map: list[tuple[str, str, str]]
    classes: list[tuple[str, str]]  # each name's type and text
    sensors: list[tuple[str, str]] = []  # likewise
    others: list[_Progress] = []  # of the sensors after the first
    next_id: Natural = 0  # of the fusion


def model_name(model: Weights | Associator) -> str:
    """Weights are known by what they compute, wherever their file is and whatever else it says."""
    if isinstance(model, Associator):
        return f"the associator {type(model).__qualname__}"
    card = model.card.model_dump(include={"model", "features", "classes"}, exclude_defaults=True)
    return f"the weights {SavedState(card, model.tensors).checksum()[:16]}"


def state_of(rig: Rig, model: str) -> SavedState:
    """Copy the whole state, which later frames then leave alone."""
    arrays, progress, fusion = dict[str, np.ndarray](), [], rig.fusion
    for index, sequence in enumerate(rig.sequences):
        arrays |= {_prefix(index) + name: array for name, array in _arrays(sequence).items()}
        steps = {"steps": sequence.steps, "steps_with_boxes": sequence.steps_with_boxes}
        progress.append(_Progress(timestamp=sequence.latest.timestamp, **steps))
    for name, rows in _fusion_tables(rig).items() if fusion.names else ():
        arrays |= split(name, rows)
    header = _Header(
        **progress[0].model_dump(),
        model=model,
        rules=rig.method.model_dump(),
        class_map=[(*_spelled(name), str(ours)) for name, ours in rig.first.class_map.items()],
        classes=[_spelled(name) for name in rig.first.class_names],
        sensors=[_spelled(name) for name in fusion.names],
        others=progress[1:],
        next_id=fusion.next_id,
    )
    return SavedState(header.model_dump(), arrays)


def restore(rig: Rig, model: str, state: SavedState, place: str) -> None:
    """Put a saved state into the rig, whole or not at all. `place` is for messages."""
    before, header = Checkpoint(rig), parse(_Header, state.header, f"{place}: corrupt")
    try:
        _check_same_tracker(header, rig.first, model)
        rig.reset()
        rig.first.set_classes([_name(*spelled) for spelled in header.classes], [])
        for spelled in header.sensors:
            rig.index_of(_name(*spelled))
        if len(rig.sequences) != 1 + len(header.others):
            raise GraeError("corrupt: its sensors don't match their names")
        for index, progress in enumerate([header, *header.others]):
            start = _prefix(index)
            own = {k.removeprefix(start): v for k, v in state.arrays.items() if k.startswith(start)}
            _restore_sequence(rig.sequences[index], progress, own)
        rig.latest = rig.first.latest
        if header.sensors:
            _restore_fusion(rig, header.next_id, state.arrays)
    except BaseException as error:
        before.restore(rig)
        if isinstance(error, GraeError):
            raise GraeError(f"{place}: {error}") from None
        raise


def _prefix(index: int) -> str:
    return f"sensor_{index}." if index else ""


def _arrays(sequence: TrackedSequence) -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for name, rows in _tables(sequence).items():
        arrays |= split(name, rows)
    for name, values in sequence.associator.get_state().items():
        own = arrays[f"{OWN}{name}"] = np.array(values)
        if own.dtype.kind not in "biuf":
            raise GraeError(f"the associator's state {name!r} is {own.dtype}, not real numbers")
    return arrays


def _restore_sequence(
    sequence: TrackedSequence, progress: _Progress, arrays: Mapping[str, np.ndarray]
) -> None:
    tables = {name: joined(name, t.dtype, arrays) for name, t in _tables(sequence).items()}
    if len(tables["stream"]) != 1:
        raise GraeError("corrupt: its stream is not one row")
    _check_values(tables, sequence)
    own = {k.removeprefix(OWN): v.copy() for k, v in arrays.items() if k.startswith(OWN)}
    sequence.associator.set_state(own, tables["tracks"])
    vars(sequence.engine).update({name: tables[name] for name in TABLES})
    sequence.steps, sequence.steps_with_boxes = progress.steps, progress.steps_with_boxes
    sequence.latest = Latest(progress.timestamp, tables["reports"], sequence.class_names)


def _restore_fusion(rig: Rig, next_id: int, arrays: Mapping[str, np.ndarray]) -> None:
    fusion, names = rig.fusion, rig.first.class_names
    tables = {name: joined(name, t.dtype, arrays) for name, t in _fusion_tables(rig).items()}
    _check_values(tables, rig.first)
    sizes = {"sensors": len(fusion.names), "counts": len(fusion.counts), "class_turns": len(names)}
    sizes["class_reach_m"] = len(fusion.names) * len(names)
    if any(len(tables[f"fusion.{name}"]) != size for name, size in sizes.items()):
        raise GraeError("corrupt: its fusion doesn't match its sensors and classes")
    vars(fusion).update({name: tables[f"fusion.{name}"] for name in _FUSION}, next_id=next_id)
    fusion.class_reach_m = fusion.class_reach_m.reshape(len(fusion.names), len(names))
    rig.latest = Latest(rig.newest_s, tables["fused"], names, np.array(fusion.names, object))


def _fusion_tables(rig: Rig) -> dict[str, np.ndarray]:
    tables = {f"fusion.{name}": getattr(rig.fusion, name).ravel() for name in _FUSION}
    return tables | {"fused": rig.latest.reports}


def _tables(sequence: TrackedSequence) -> dict[str, np.ndarray]:
    tables = {name: getattr(sequence.engine, name) for name in TABLES}
    return tables | {"reports": sequence.latest.reports}


def _check_same_tracker(header: _Header, sequence: TrackedSequence, model: str) -> None:
    if header.model != model and _successor(header.model) != model:
        raise GraeError(f"was saved with another model: {header.model}, and not {model}")
    rules = sequence.method.model_dump()
    if other := [
        f"{k}={v} (here {rules.get(k)})" for k, v in header.rules.items() if rules.get(k) != v
    ]:
        raise GraeError(f"was saved under other rules: {listing(other)}")
    class_map = {_name(kind, text): ours for kind, text, ours in header.class_map}
    if class_map != {name: str(ours) for name, ours in sequence.class_map.items()}:
        raise GraeError(f"was saved with another class_map: {class_map}")


def _successor(model: str) -> str | None:
    path = SHIPPED.get(_RETRAINED.get(model, ""))
    return model_name(Weights.load(path)) if path else None


def _check_values(tables: Mapping[str, np.ndarray], sequence: TrackedSequence) -> None:
    """Kernels don't check their indices. Those not listed here are set anew in each frame."""
    classes, kinds = len(sequence.classes), len(sequence.associator.classes)
    bounds = {
        "class_id": (0, classes),
        "class_ids": (0, classes),
        "class_kinds": (-1, max(kinds, 1)),
        "rival_class": (-1, classes),
        "kind": (-1, kinds),
        "rival_kind": (-1, max(kinds, 1)),  # 0 while there is no rival
    }
    for table, rows in tables.items():
        for name, column in columns_of(table, rows):
            sound = np.isfinite(column) | (name in _UNKNOWABLE)
            if bound := bounds.get(name.rpartition(".")[2]):
                sound = (column >= bound[0]) & (column < bound[1])
            if not sound.all():
                raise GraeError(f"corrupt: {name} holds {column[~sound][0]}")


def _spelled(name: Any) -> tuple[str, str]:
    """A name's type and text, since JSON has neither numpy's types nor numbers as keys."""
    plain = (kind.__name__ for kind in (NoneType, bool, int, float) if isinstance(name, kind))
    kind = name.dtype.name if isinstance(name, np.number) else next(plain, "str")
    with suppress(GraeError):
        if _name(kind, str(name)) == name:
            return kind, str(name)
    raise GraeError(f"the class {name!r} cannot be saved; use plain text or numbers as classes")


def _name(kind: str, text: str) -> Any:
    try:
        return _TYPES[kind](text)
    except (KeyError, ValueError, OverflowError):
        raise GraeError(f"corrupt: {text!r} is no class name of type {kind!r}") from None
