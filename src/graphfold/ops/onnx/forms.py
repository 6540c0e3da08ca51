"""The types and attributes that each op takes in each opset, from a table, since importing `onnx` is slow.

A line that starts with a number is a set of types. Any other is an op, followed by each version in which it
changed, as `opset;fewest inputs;sets of the inputs;sets of the outputs;attributes`. The last set repeats.
"""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from graphfold.ir.graph import ABSENT, Node
from graphfold.ir.memo import Memo


class Form(NamedTuple):
    fewest_inputs: int
    inputs: list[set[str]]
    outputs: list[set[str]]
    attributes: set[str]

    def misfit(self, node: Node) -> str | None:
        """A type that the node has and may not. One that is not known could be any, as could a sequence."""
        for values, slots in (node.inputs, self.inputs), (node.outputs, self.outputs):
            for place, value in enumerate(values if slots else ()):
                if value.dtype is None:
                    if values is node.inputs and value is not ABSENT:
                        return "values of an unknown type"
                elif value.dtype.name not in slots[min(place, len(slots) - 1)]:
                    return value.dtype.name
        return None


class Forms(Memo[tuple[str, int], Form | None]):
    """By op type and opset."""

    def __init__(self, path: Path) -> None:
        super().__init__(self._find)
        self.path = path

    @cached_property
    def _lines(self) -> dict[str, str]:
        return dict(line.split(" ", 1) for line in self.path.read_text().splitlines())

    def _find(self, key: tuple[str, int]) -> Form | None:
        op_type, opset = key
        for version in reversed(self._lines.get(op_type, "").split()):
            since, fewest, inputs, outputs, attributes = version.split(";")
            if int(since) <= opset:
                return Form(int(fewest), self._sets(inputs), self._sets(outputs), set(attributes.split(",")))
        return None

    def _sets(self, numbers: str) -> list[set[str]]:
        return [set(self._lines[number].split()) for number in numbers.split(",") if number]
