"""Columns of numbers as text that a page holds. `script/columns.js` reads them."""

import base64
import zlib
from typing import Any

import numpy as np


def packed(values: np.ndarray, step: float = 1) -> dict[str, Any]:
    """Pack (N,) values as whole numbers of `step`. One that is not finite comes out as NaN.

    A value is `(code + offset) * step`, and code 0 is NaN. The codes' first bytes come first, then
    their second ones, and so on: these planes deflate far better than the numbers would.
    """
    steps = np.rint(values / step)
    known = abs(steps) < 2**52
    offset = int(steps[known].min()) - 1 if known.any() else 0
    codes = np.where(known, steps - offset, 0).astype("<u8")
    width = (int(codes.max(initial=1)).bit_length() + 7) // 8
    planes = codes.view(np.uint8).reshape(-1, 8)[:, :width].T.tobytes()
    data = base64.b64encode(zlib.compress(planes, 1)).decode()
    return {"count": len(codes), "step": step, "offset": offset, "data": data}
