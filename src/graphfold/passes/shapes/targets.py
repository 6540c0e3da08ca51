"""Reshape targets: the ways in which one result can be asked for."""

from collections.abc import Collection, Iterator

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.graph import Value
from graphfold.ops.builder import Builder
from graphfold.ops.families.reshaping import Flatten, Reshape, Squeeze, Unsqueeze, copies_safely
from graphfold.rewrite.phases import Phase
from graphfold.rewrite.rewriter import Rewriter
from graphfold.rewrite.rule import Replacement, rule


@rule(Reshape, phase=Phase.PRUNE)
def constant_target(node: Reshape, rw: Rewriter) -> Replacement:
    """A computed target becomes a constant, with 0 and -1 where they are right at every size."""
    shape = node.output.shape
    if node.inputs[1].tensor is not None or shape is None:
        return None
    return reshape_by_constants(rw, node.x, shape, list(node.nonzero_sizes()))


def reshape_by_constants(build: Builder, x: Value, shape: Shape, nonzero: Collection[Dim] = ()) -> Value | None:
    """`x` in another shape, by at most one node that needs no sizes at run time."""
    if x.shape == shape:
        return x
    target = build.native(Reshape).constant_target(x.shape, shape, nonzero)
    if target is not None:
        return build.make(Reshape, x, target=target)
    if x.shape is None:
        return None
    if (added := _extra_units(shape, x.shape)) and build.supports(Unsqueeze, x.dtype):
        return build.unsqueeze(x, added) if len(added) == 1 or build.native(Unsqueeze).takes_many else None
    if (dropped := _extra_units(x.shape, shape)) and build.supports(Squeeze, x.dtype):
        return build.squeeze(x, dropped)
    if len(shape) == 2 and build.supports(Flatten, x.dtype):
        for axis in range(len(x.shape)):
            if shape == (dims.product(x.shape[:axis]), dims.product(x.shape[axis:])):
                return build.make(Flatten, x, axis=axis)
    return None


def _extra_units(long: Shape, short: Shape) -> list[int] | None:
    """The axes of size 1 without which `long` is `short`."""
    extra: list[int] = []
    for axis, size in enumerate(long):
        if short[axis - len(extra) :][:1] != (size,):
            if size != 1:
                return None
            extra.append(axis)
    return extra if len(long) - len(extra) == len(short) else None


def equal_targets(
    source: Shape | None, result: Shape, *, zero_copies: bool, nonzero: Collection[Dim] = ()
) -> Iterator[Shape]:
    """Targets that reshape `source` to `result` at every size."""
    copied = [
        zero_copies and source is not None and source[axis : axis + 1] == (size,) for axis, size in enumerate(result)
    ]
    shortened = tuple(
        0 if copies and not isinstance(size, int) else size for size, copies in zip(result, copied, strict=True)
    )
    unsure = [axis for axis, size in enumerate(result) if not dims.at_least(size, 1) and size not in nonzero]
    for target in dict.fromkeys([result, shortened]):
        if not zero_copies or not unsure or (source is not None and copies_safely(target, source, result, nonzero)):
            yield target
        for axis in range(len(result)) if not unsure else unsure if len(unsure) == 1 else ():
            yield (*target[:axis], -1, *target[axis + 1 :])


RULES = [constant_target]
