"""A sequence's whole state as plain arrays and a header, and back again."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from grae3dmot.core.errors import GraeError, listing
from grae3dmot.core.settings import Natural, Settings, parse
from grae3dmot.core.shipped import SHIPPED
from grae3dmot.tracking.associators.interface import Associator
from grae3dmot.tracking.engine.engine import TABLES
from grae3dmot.tracking.result import Latest
from grae3dmot.tracking.sequence import Checkpoint, TrackedSequence
from grae3dmot.tracking.storage.named_columns import columns_of, joined, split
from grae3dmot.tracking.storage.state_file import OWN, SavedState
from grae3dmot.tracking.storage.weights import Weights

_UNKNOWABLE = {"detections.velocity", "tracks.last.velocity", "stream.ego", "stream.lowest_score"}
# Shipped weights of earlier releases, whose states go on with today's weights of the same name.
_RETRAINED = {"the weights f365bb17a5228338": "default", "the weights 6619ac274632d391": "open"}
# What makes a class name of each type from its text.
_TYPES: dict[str, Any] = {
    "bool": lambda text: text == "True",
    "int": int,
    "float": float,
    "str": str,
}
_TYPES |= {
    t.name: t.type for t in map(np.dtype, np.typecodes["AllInteger"] + np.typecodes["AllFloat"])
}


class _Header(Settings):
    model: str
    rules: dict[str, Any]
    class_map: list[tuple[str, str, str]]
    classes: list[tuple[str, str]]  # each name's type and text
    timestamp: Annotated[float, Field(allow_inf_nan=False)] | None
    steps: Natural
    steps_with_boxes: Natural


def model_name(model: Weights | Associator) -> str:
    """Weights are known by what they compute, wherever their file is and whatever else it says."""
    if isinstance(model, Associator):
        return f"the associator {type(model).__qualname__}"
    card = model.card.model_dump(include={"model", "features", "classes"}, exclude_defaults=True)
    return f"the weights {SavedState(card, model.tensors).checksum()[:16]}"


def state_of(sequence: TrackedSequence, model: str) -> SavedState:
    """Copy the whole state, which later frames then leave alone."""
    arrays: dict[str, np.ndarray] = {}
    for name, rows in _tables(sequence).items():
        arrays |= split(name, rows)
    for name, values in sequence.associator.get_state().items():
        own = arrays[f"{OWN}{name}"] = np.array(values)
        if own.dtype.kind not in "biuf":
            raise GraeError(f"the associator's state {name!r} is {own.dtype}, not real numbers")
    header = _Header(
        model=model,
        rules=sequence.method.model_dump(),
        class_map=[(*_spelled(name), str(ours)) for name, ours in sequence.class_map.items()],
        classes=[_spelled(name) for name in sequence.class_names],
        timestamp=sequence.latest.timestamp,
        steps=sequence.steps,
        steps_with_boxes=sequence.steps_with_boxes,
    )
    return SavedState(header.model_dump(), arrays)


def restore(sequence: TrackedSequence, model: str, state: SavedState, place: str) -> None:
    """Put a saved state into the sequence, whole or not at all. `place` is for messages."""
    before = Checkpoint(sequence)
    header, arrays = parse(_Header, state.header, f"{place}: corrupt"), state.arrays
    try:
        _check_same_tracker(header, sequence, model)
        classes = [_name(*spelled) for spelled in header.classes]
        tables = {name: joined(name, t.dtype, arrays) for name, t in _tables(sequence).items()}
        _check_values(tables, len(set(classes)), len(sequence.associator.classes))
        own = {k.removeprefix(OWN): v.copy() for k, v in arrays.items() if k.startswith(OWN)}
        sequence.associator.set_state(own, tables["tracks"])
        vars(sequence.engine).update({name: tables[name] for name in TABLES})
        sequence.set_classes(classes, [])
        sequence.steps, sequence.steps_with_boxes = header.steps, header.steps_with_boxes
        sequence.before_leap = None
        sequence.latest = Latest(header.timestamp, tables["reports"], sequence.class_names)
    except BaseException as error:
        before.restore(sequence)
        if isinstance(error, GraeError):
            raise GraeError(f"{place}: {error}") from None
        raise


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


def _check_values(tables: Mapping[str, np.ndarray], classes: int, kinds: int) -> None:
    """Kernels don't check their indices. Those not listed here are set anew in each frame."""
    if len(tables["stream"]) != 1:
        raise GraeError("corrupt: its stream is not one row")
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
    """A class name's type and text, since JSON has neither numpy's types nor numbers as keys."""
    plain = (kind.__name__ for kind in (bool, int, float) if isinstance(name, kind))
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
