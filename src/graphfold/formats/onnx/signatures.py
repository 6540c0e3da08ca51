"""How many inputs and outputs each standard op has, and which attributes, in any opset from the oldest on.

A node that does not fit is invalid or of a later opset, and is left opaque. The table spares the
import of `onnx`, whose schemas it is made from.
"""

import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

UNBOUNDED = sys.maxsize


class Signature(NamedTuple):
    least_inputs: int
    most_inputs: int
    most_outputs: int
    attributes: frozenset[tuple[str, int]]
    """Names with their kinds."""


@cache
def _rows() -> dict[str, str]:
    lines = Path(__file__).with_suffix(".txt").read_text().splitlines()
    return dict(line.split(" ", 1) for line in lines[1:])


@cache
def signature(op_type: str) -> Signature | None:
    if op_type not in _rows():
        return None
    fields = _rows()[op_type].split()
    least, most, outputs = (UNBOUNDED if field == "*" else int(field) for field in fields[:3])
    pairs = (field.split(":") for field in fields[3:])
    return Signature(least, most, outputs, frozenset((name, int(kind)) for name, kind in pairs))
