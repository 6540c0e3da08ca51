"""The inputs and outputs of every op that TensorFlow ships, without TensorFlow.

A GraphDef says neither how many outputs a node has nor what they are called. `signatures.txt` does,
with a line for each signature: `inputs -> outputs | ops`. An argument is `[name:]type[*count][&]`.
Its type is a dtype, or an attribute as in `$T` and `$out_type=int32`; `*N` repeats it as often as
attribute N says, a bare `*` marks an attribute that lists types, and `&` a reference to a variable.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from graphfold.ir import dtypes
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node, Value
from graphfold.ops.graphdef.types import ShapeAttr

type Attrs = Mapping[str, Any]

ATTR_KINDS: dict[str, tuple[type, ...]] = {
    name: kinds
    for kinds, names in {
        (int,): """
            axis batch_dim batch_dims begin_mask block_size ellipsis_mask end_mask k new_axis_mask num_elements seq_dim
            shrink_axis_mask
        """,
        (bool,): "adj_x adj_y exclusive is_training keep_dims reverse transpose_a transpose_b",
        (float,): "alpha epsilon variance_epsilon",
        (str,): "data_format equation mode padding",
        (list,): "dilations explicit_paddings ksize squeeze_dims strides",
        (ShapeAttr, type(None)): "element_shape shape",
    }.items()
    for name in names.split()
}
"""A name is of one kind in every op of the table. `list` stands for integers."""


class Argument(NamedTuple):
    name: str
    type_attr: str
    dtype_name: str
    """Its fixed type, or the default of `type_attr`."""
    is_list: bool
    count_attr: str
    is_reference: bool

    def dtypes(self, attrs: Attrs) -> Sequence[DType | None] | None:
        """One for each of its tensors. None if their number is not known."""
        if self.is_list and not self.count_attr:
            listed = attrs.get(self.type_attr)
            return listed if isinstance(listed, tuple) else None
        dtype = attrs.get(self.type_attr) or dtypes.BY_NAME.get(self.dtype_name)
        count = attrs.get(self.count_attr) if self.is_list else 1
        return [dtype if isinstance(dtype, DType) else None] * count if isinstance(count, int) else None


class Signature(NamedTuple):
    inputs: Sequence[Argument]
    outputs: Sequence[Argument]


@cache
def _lines() -> dict[str, str]:
    rows = (line.split("|") for line in Path(__file__).with_suffix(".txt").read_text().splitlines())
    return {op_type: arguments for arguments, op_types in rows for op_type in op_types.split()}


def _parse(word: str) -> Argument:
    name, _, rest = word.removesuffix("&").rpartition(":")
    kind, star, count_attr = rest.partition("*")
    type_attr, _, dtype_name = kind[1:].partition("=") if kind.startswith("$") else ("", "", kind)
    return Argument(name, type_attr, dtype_name, bool(star), count_attr, word.endswith("&"))


@cache
def signature(op_type: str) -> Signature | None:
    line = _lines().get(op_type)
    return None if line is None else Signature(*([_parse(word) for word in side.split()] for side in line.split("->")))


def _flat_dtypes(arguments: Sequence[Argument], attrs: Attrs) -> list[DType | None] | None:
    flat: list[DType | None] = []
    for argument in arguments:
        if (own := argument.dtypes(attrs)) is None:
            return None
        flat += own
    return flat


def input_dtypes(op_type: str, attrs: Attrs) -> list[DType | None] | None:
    known = signature(op_type)
    return known and _flat_dtypes(known.inputs, attrs)


def output_dtypes(op_type: str, attrs: Attrs) -> list[DType | None] | None:
    """A reference has the type of its variable."""
    known = signature(op_type)
    return known and _flat_dtypes(known.outputs, attrs)


def output_count(op_type: str, attrs: Attrs) -> int | None:
    flat = output_dtypes(op_type, attrs)
    return None if flat is None else len(flat)


def _flat_outputs(op_type: str, attrs: Attrs) -> Iterator[tuple[Argument, int]]:
    known = signature(op_type)
    for argument in known.outputs if known else ():
        if (own := argument.dtypes(attrs)) is None:
            return
        yield from ((argument, index) for index in range(len(own)))


def flat_output(op_type: str, attrs: Attrs, arg_name: str, index: int) -> int | None:
    """The position among all outputs of what a function body calls `node:arg_name:index`."""
    outputs = enumerate(_flat_outputs(op_type, attrs))
    return next((flat for flat, (argument, own) in outputs if (argument.name, own) == (arg_name, index)), None)


def named_output(op_type: str, attrs: Attrs, flat: int) -> tuple[str, int] | None:
    outputs = enumerate(_flat_outputs(op_type, attrs))
    return next(((argument.name, own) for position, (argument, own) in outputs if position == flat), None)


def is_reference(value: Value) -> bool:
    """Whether it is a variable itself, which may change between two reads, and not a copy of its value."""
    node = value.producer
    known = signature(node.op_type)
    if known is None or not any(argument.is_reference for argument in known.outputs):
        return False
    return [argument.is_reference for argument, _ in _flat_outputs(node.op_type, node.attrs)][value.index]


def is_well_formed(node: Node) -> bool:
    """Whether its inputs and attributes fit its op. If not, it must be left opaque."""
    return has_its_inputs(node) and (node.op_type not in _lines() or _has_sound_attrs(node))


def _has_sound_attrs(node: Node) -> bool:
    for name, setting in node.attrs.items():
        if (kinds := ATTR_KINDS.get(name)) is not None:
            is_list = type(setting) is tuple and all(type(item) is int for item in setting)
            if (list if is_list else type(setting)) not in kinds:
                return False
    return True


def has_its_inputs(node: Node) -> bool:
    known = signature(node.op_type)
    if known is None:
        return True
    flat = _flat_dtypes(known.inputs, node.attrs)
    return flat is not None and len(flat) == len(node.inputs) and bool(flat or not known.inputs)


def assign_dtypes(node: Node) -> None:
    """Give the node's inputs and outputs the types that its attributes state, where they have none."""
    known = signature(node.op_type)
    for values, arguments in zip((node.inputs, node.outputs), known or (), strict=False):
        if any(value.dtype is None for value in values):
            for value, dtype in zip(values, _flat_dtypes(arguments, node.attrs) or (), strict=False):
                value.dtype = value.dtype or dtype


def implied_attrs(node: Node) -> dict[str, Any]:
    """The type and count attributes that follow from the node's inputs and outputs."""
    attrs: dict[str, Any] = {}
    for values, arguments in zip((node.inputs, node.outputs), signature(node.op_type) or (), strict=False):
        if sum(argument.is_list for argument in arguments) > 1:
            continue
        start = 0
        for argument in arguments:
            count = len(values) - len(arguments) + 1 if argument.is_list else 1
            found = tuple(value.dtype for value in values[start : start + count])
            start += count
            if argument.count_attr:
                attrs[argument.count_attr] = count
            if argument.is_list and not argument.count_attr:
                if None not in found:
                    attrs.setdefault(argument.type_attr, found)
            elif argument.type_attr and (dtype := next(filter(None, found), None)):
                attrs.setdefault(argument.type_attr, dtype)
    return attrs
