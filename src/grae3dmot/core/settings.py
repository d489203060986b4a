"""The base of typed settings. Each package keeps its own beside the code that reads them."""

from collections.abc import Mapping
from typing import Annotated, Any, Self, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from grae3dmot.core.errors import GraeError

Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
Finite = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Count = Annotated[int, Field(ge=1)]
Natural = Annotated[int, Field(ge=0)]


class Settings(BaseModel):
    """Immutable, validated values that refuse unknown keys."""

    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    def changed(self, changes: Mapping[str, Any], place: str = "settings") -> Self:
        """A validated copy. A change to None keeps the present value."""
        return parse(type(self), merge(self.model_dump(), changes), place)


S = TypeVar("S", bound=Settings)


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Lay nested `changes` over a copy of `base`. A change to None keeps the present value."""
    merged = dict(base)
    for key, value in changes.items():
        if isinstance(value, Mapping) and isinstance(merged.get(key), Mapping):
            merged[key] = merge(merged[key], value)
        elif value is not None or key not in merged:
            merged[key] = value
    return merged


def parse(kind: type[S], values: object, place: str) -> S:
    """Validate `values` as a `kind`, or raise one error that names `place` and every bad key."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        faults = []
        for fault in error.errors():
            key = ".".join(map(str, fault["loc"]))
            if fault["type"] == "extra_forbidden":
                faults.append(f"unknown key '{key}'")
            elif fault["type"] in ("missing", "value_error"):
                faults.append(f"{key}: {fault['msg']}".removeprefix(": "))
            else:
                faults.append(f"{key} = {fault['input']!r}: {fault['msg']}")
        raise GraeError(f"{place}: {'; '.join(faults)}") from None
