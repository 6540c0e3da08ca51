"""Many consumers resize and mirror only the last two of four axes."""

from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

from graphfold.ir.graph import Value
from graphfold.ops.axes import inverse, without

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder


def as_image(
    build: Builder, x: Value, worked: Sequence[int], compute: Callable[[Value, Sequence[int | None]], Value]
) -> Iterator[Sequence[Value]]:
    """An op along one or two axes of `x`, with those as an image's pixels.

    `compute` gets the image, and for each of its axes that of `x`, or None for a new one of size 1.
    """
    rank = x.rank or 0
    if not 0 < len(worked) <= 2 or rank > 4:
        return
    order = (*without(rank, worked), *sorted(worked))
    first = min(rank - len(worked), 2)
    added = range(first, first + 4 - rank)
    image = build.transpose(x, order)
    for axis in added:
        image = build.unsqueeze(image, [axis])
    result = compute(image, [*order[:first], *[None] * len(added), *order[first:]])
    yield [build.transpose(build.squeeze(result, added), inverse(order))]
