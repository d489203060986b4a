"""Stand-ins for torch's tensors and OpenMMLab's classes in a pickle. Neither is imported."""

import io
import math
import pickle
from typing import Any

import numpy as np

_STORAGES = {"Float": "f4", "Double": "f8", "Half": "f2", "Long": "i8", "Int": "i4"}
_STORAGES |= {"Short": "i2", "Char": "i1", "Byte": "u1", "Bool": "b1"}


class _Inert(dict[str, Any]):
    """An object's attributes, without any of its class's code."""

    def __init__(self, *_: object) -> None:
        super().__init__()

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.update(state)


class _StorageHeader(pickle.Unpickler):
    """Reads the pickles before a storage's numbers. The storage itself loads as their type."""

    def find_class(self, module: str, name: str) -> str:
        if module != "torch" or name.removesuffix("Storage") not in _STORAGES:
            raise pickle.UnpicklingError(f"refused {module}.{name} in a tensor")
        return "<" + _STORAGES[name.removesuffix("Storage")]

    def persistent_load(self, pid: Any) -> Any:
        return pid[1]


def _storage(data: bytes) -> np.ndarray:
    """A magic number, a version, the machine, the storage, its key; then a count and numbers."""
    file = io.BytesIO(data)
    _, _, _, kind, _ = (_StorageHeader(file).load() for _ in range(5))
    if kind not in [f"<{code}" for code in _STORAGES.values()]:
        raise pickle.UnpicklingError("a tensor has no proper type")
    return np.frombuffer(data, kind, offset=file.tell() + 8)


def _tensor(storage: np.ndarray, offset: int, shape: Any, strides: Any, *_: object) -> np.ndarray:
    """By plain indexing, which checks its bounds."""
    if 0 in shape:
        return np.zeros(shape)
    if not isinstance(storage, np.ndarray) or math.prod(shape) > storage.size:
        raise pickle.UnpicklingError("a tensor is larger than its storage")
    steps = zip(np.indices(shape, sparse=True), strides, strict=True)
    return storage[offset + sum(index * stride for index, stride in steps)]


def stand_in(module: str, name: str) -> Any:
    """Return what takes the place of this class or function, or None to refuse it."""
    if module.partition(".")[0] in ("mmdet3d", "mmdet", "mmengine"):
        return type(name, (_Inert,), {})
    return {
        "torch._utils._rebuild_tensor_v2": _tensor,
        "torch.storage._load_from_bytes": _storage,
        "builtins.getattr": lambda *_: None,  # how some Pythons pickle a member of an enum
    }.get(f"{module}.{name}")
