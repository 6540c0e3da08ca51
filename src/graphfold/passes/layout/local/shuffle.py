"""What Reshapes and Transposes do to the order of a tensor's elements, in a form that composes."""

from functools import lru_cache
from typing import NamedTuple

from graphfold.ir import dims
from graphfold.ir.dims import Dim, Shape
from graphfold.ops.axes import Order, inverse, permute


class Shuffle(NamedTuple):
    """Reshape to `factors`, then transpose by `perm`. No factor is 1 and no two could be merged."""

    factors: Shape = ()
    perm: Order = ()

    @classmethod
    @lru_cache(maxsize=256)
    def of(cls, shape: Shape, perm: Order) -> Shuffle:
        long = [axis for axis, size in enumerate(shape) if size != 1]
        rank_of = {axis: rank for rank, axis in enumerate(long)}
        blocks: list[list[int]] = []
        for axis in perm:
            if axis in rank_of:
                if blocks and rank_of[blocks[-1][-1]] + 1 == rank_of[axis]:
                    blocks[-1].append(axis)
                else:
                    blocks.append([axis])
        if len(blocks) < 2:
            return cls()
        in_order = sorted(blocks)
        return cls(tuple(dims.product(permute(shape, block)) for block in in_order), tuple(map(in_order.index, blocks)))

    @property
    def moves(self) -> bool:
        return bool(self.perm)

    @property
    def result(self) -> Shape:
        return permute(self.factors, self.perm)

    def inverted(self) -> Shuffle:
        return Shuffle(self.result, inverse(self.perm))

    @lru_cache(maxsize=256)  # noqa: B019 (a Shuffle is a plain tuple)
    def then(self, other: Shuffle) -> Shuffle | None:
        """None if the two cut the elements at places that no one shape has."""
        if not self.moves or not other.moves:
            return self if self.moves else other
        pieces = _common_factors(self.result, other.factors)
        if pieces is None:
            return None
        stored = sorted(range(len(pieces)), key=lambda piece: self.perm[pieces[piece].left])
        wanted = sorted(range(len(pieces)), key=lambda piece: other.perm.index(pieces[piece].right))
        return Shuffle.of(tuple(pieces[piece].size for piece in stored), tuple(map(stored.index, wanted)))


class _Piece(NamedTuple):
    size: Dim
    left: int
    right: int


def _common_factors(left: Shape, right: Shape) -> list[_Piece] | None:
    """A shape that splits both, with the axis of each that a piece is part of."""
    a, b, pieces = list(left), list(right), []
    while a and b:
        fits_left = dims.exact_quotient(a[-1], b[-1]) is not None
        pieces.append(_Piece(b[-1] if fits_left else a[-1], len(a) - 1, len(b) - 1))
        for sizes in (a, b):
            rest = dims.exact_quotient(sizes.pop(), pieces[-1].size)
            if rest is None:
                return None
            sizes += [] if rest == 1 else [rest]
    return None if a or b else pieces[::-1]


def depth_to_space(deep: Shape, block: int, *, channels_last: bool, blocks_first: bool) -> Shuffle | None:
    """For an image of this shape. Its inverse is SpaceToDepth's."""
    batch, height, width, channels = deep if channels_last else permute(deep, (0, 2, 3, 1))
    depth = dims.exact_quotient(channels, block * block)
    if depth is None:
        return None
    sizes = {"n": batch, "h": height, "w": width, "c": depth, "y": block, "x": block}
    stacked = "yxc" if blocks_first else "cyx"
    source, result = (f"nhw{stacked}", "nhywxc") if channels_last else (f"n{stacked}hw", "nchywx")
    return Shuffle.of(tuple(sizes[name] for name in source), tuple(map(source.index, result)))
