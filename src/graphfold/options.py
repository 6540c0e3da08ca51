"""The options of an optimization."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple


class Options(NamedTuple):
    outputs: Sequence[str] = ()
    bind: Mapping[str, Any] = {}
    keep: Sequence[str] = ()
    skip: Sequence[str] = ()
    only: Sequence[str] | None = None
    opset: int | None = None
    layout: str = "NHWC"
    input_layout: Mapping[str, Sequence[int]] = {}
    output_layout: Mapping[str, Sequence[int]] = {}
