"""ONNX's Resize, Upsample, DepthToSpace and SpaceToDepth."""

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from graphfold.ir import dims, dtypes
from graphfold.ir.dims import Dim, Shape
from graphfold.ir.graph import Node, Value
from graphfold.ops.axes import AxisMap, Order, moved, permute, same_axes, span
from graphfold.ops.families import resizing
from graphfold.ops.families.elementwise import Add
from graphfold.ops.families.selecting import as_size
from graphfold.ops.onnx.images import as_image
from graphfold.ops.op import PartialShape, axes_in
from graphfold.ops.params import Attr, Ints, Param, StatedAttr, real

if TYPE_CHECKING:
    from graphfold.ops.builder import Builder

_SIZES_SLOT = 3


class Resize(resizing.Resize):
    """Upsample too, which is Resize as it was before opset 11."""

    axes = Attr[Ints]("axes", ())
    fixed_scales = Attr[tuple[float, ...]]("scales", ())
    mode = StatedAttr("mode", "nearest")
    coordinates = StatedAttr("coordinate_transformation_mode", "half_pixel")

    @property
    def interpolates(self) -> bool:
        return self.mode != "nearest"

    @property
    def changes_nothing(self) -> bool:
        if self.x.shape is None or self.x.shape != self.output.shape or any(scale != 1 for scale in self._scales or ()):
            return False
        return self._spares_other_axes

    def _rounds_down(self, factors: Sequence[int]) -> bool:
        stated = zip(self._listed(len(factors)), self._scales or (), strict=False)
        stretches = self.attrs.get("keep_aspect_ratio_policy", "stretch") == "stretch"
        if not stretches or any(scale != factors[axis] for axis, scale in stated):
            return False
        rounding = self.attrs.get("nearest_mode", "round_prefer_floor")
        if rounding == "floor":
            return self.coordinates in ("asymmetric", "tf_half_pixel_for_nn")
        if self.coordinates == "asymmetric":
            return rounding == "round_prefer_floor" and max(factors) <= 2
        return self.coordinates in ("half_pixel", "pytorch_half_pixel") and rounding != "ceil"

    def averages_pixels(self, channel_axis: int) -> bool:
        worked = self.worked_axes
        is_plain = self.mode in ("nearest", "linear") and not self.attrs.get("antialias", 0)
        return is_plain and self._spares_other_axes and worked is not None and not {0, channel_axis} & {*worked}

    def on_channels(self, build: Builder, x: Value, channel_axis: int, added: int) -> Value:
        inputs = [x, *self.inputs[1:]]
        if added and self.takes_sizes:
            more = [added * (axis == channel_axis) for axis in self._listed(x.rank or 0)]
            inputs[_SIZES_SLOT] = build.make(Add, inputs[_SIZES_SLOT], build.ints(more))
        return build.clone(self, inputs).output

    @property
    def _spares_other_axes(self) -> bool:
        """Whether an axis that keeps its size keeps its elements too."""
        if self.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
            return False
        return self.coordinates not in ("tf_crop_and_resize", "tf_half_pixel_for_nn")

    @property
    def _crops(self) -> bool:
        return self.coordinates == "tf_crop_and_resize"

    @property
    def _target_slot(self) -> int:
        """Which input has the scales or the sizes. The other may be there, but empty."""
        if self.version < 11:
            return 1
        sizes = self.operand(_SIZES_SLOT)
        return 2 if sizes is None or sizes.shape == (0,) else _SIZES_SLOT

    @property
    def takes_sizes(self) -> bool:
        return self._target_slot == _SIZES_SLOT

    @property
    def target(self) -> Value | None:
        """Its scales or its sizes, unless they are an attribute."""
        return self.operand(self._target_slot)

    @property
    def listed_sizes(self) -> Shape | None:
        """Those of its input, on the axes that the target has an entry for."""
        return self.x.shape and permute(self.x.shape, self._listed(len(self.x.shape)))

    def with_scales(self, build: Builder, scales: Sequence[float]) -> Value | None:
        if self._crops or self.attrs.get("keep_aspect_ratio_policy", "stretch") != "stretch":
            return None
        kept = self.inputs[: 1 if self.version < 11 else 2]
        return build.clone(self, [*kept, build.constant(np.array(scales, np.float32))]).output

    @property
    def _scales(self) -> Sequence[float] | None:
        if self.fixed_scales or self.takes_sizes:
            return self.fixed_scales or None
        array = real(self.inputs[self._target_slot]).array
        return None if array is None else array.ravel().tolist()

    def _listed(self, rank: int) -> Sequence[int]:
        return axes_in(self.axes, rank) if self.axes else span(rank)

    def infer_shape(self) -> PartialShape:
        shape = self.x.shape
        if shape is None:
            return None
        listed = self._listed(len(shape))
        result: list[Dim | None] = list(shape)
        for axis, size in zip(listed, self._resized(permute(shape, listed)), strict=True):
            result[axis] = size
        return result

    def _resized(self, sizes: Shape) -> Sequence[Dim | None]:
        scales = self._scales
        if scales is not None and not self._crops:  # Runtimes differ on whether a crop shrinks the result.
            return [_scaled(size, scale) for size, scale in zip(sizes, scales, strict=True)]
        targets = self.inputs[_SIZES_SLOT].entries if self.takes_sizes else None
        if targets is None:
            return [None] * len(sizes)
        policy = self.attrs.get("keep_aspect_ratio_policy", "stretch")
        if policy == "stretch":
            return [as_size(target) for target in targets]
        return _in_proportion(sizes, targets, larger=policy == "not_smaller")

    @property
    def worked_axes(self) -> list[int] | None:
        shape, result, scales = self.x.shape, self.output.shape, self._scales
        if shape is None or result is None:
            return None
        listed = self._listed(len(shape))
        if scales is not None:
            return [axis for axis, scale in zip(listed, scales, strict=True) if scale != 1]
        return [axis for axis in listed if not self.takes_sizes or shape[axis] != result[axis]]

    def axis_map(self) -> AxisMap | None:
        rank, worked = self.x.rank, self.worked_axes
        if rank is None or worked is None or self._crops or self.attrs.get("antialias", 0):
            return None
        if not self.interpolates:
            return same_axes(rank, worked=worked)
        if self.x.dtype is not dtypes.FLOAT32:  # On integers, the kernels for the two layouts round differently.
            return None

        def has_kernel(order: Order) -> bool:
            """Runtimes interpolate the last axes of an image, and linearly also with its channels last."""
            places = set(moved(worked, order))
            is_linear_image = rank == 4 and self.attrs["mode"] == "linear" and self.version >= 11
            return rank == 2 or places <= set(range(2, rank)) or (is_linear_image and places <= {1, 2})

        return same_axes(rank, worked=worked)._replace(accepts=has_kernel)

    def permuted(self, build: Builder, order: Order, inputs: list[Value]) -> Sequence[Value]:
        if self.axes:
            return build.clone(self, inputs, axes=moved(self.axes, order)).outputs
        if self.fixed_scales:
            return build.clone(self, inputs, fixed_scales=permute(self.fixed_scales, order)).outputs
        inputs[self._target_slot] = build.pick(inputs[self._target_slot], order)
        return build.clone(self, inputs).outputs

    def decompositions(self, build: Builder) -> Iterator[Sequence[Value]]:
        """With its modes stated, and with a scale or a size for every axis."""
        if self.version < 11:
            return
        modes = {"mode": self.mode, "coordinates": self.coordinates}
        yield build.clone(self, **modes).outputs
        rank, worked, scales, sizes = self.x.rank, self.worked_axes, self._scales, self.output.static_shape
        if rank is None or worked is None or not self._spares_other_axes or (scales is None and sizes is None):
            return

        def resize(x: Value, axes: Sequence[int | None]) -> Value:
            targets = dict(enumerate(sizes or ()) if scales is None else zip(self._listed(rank), scales, strict=True))
            inputs = [x, *self.inputs[1:]]
            entries = np.array([targets.get(axis, 1) for axis in axes], np.int64 if scales is None else np.float32)  # type: ignore[arg-type]
            inputs[self._target_slot] = build.constant(entries)
            return build.clone(self, inputs, axes=(), **modes).output

        yield [resize(self.x, span(rank))]
        yield from as_image(build, self.x, worked, resize)


def _scaled(size: Dim, scale: float) -> Dim | None:
    """floor(size * scale), where that does not depend on the precision of the product."""
    if isinstance(size, int):
        exact = math.floor(size * scale)
        return exact if exact == int(np.float32(size) * np.float32(scale)) else None
    numerator, denominator = scale.as_integer_ratio()
    return dims.floor_div(size * numerator, denominator) if max(numerator, denominator) <= 256 else None


def _in_proportion(sizes: Shape, targets: Shape, *, larger: bool) -> Sequence[int | None]:
    known = [(a, b) for a, b in zip(sizes, targets, strict=True) if isinstance(a, int) and isinstance(b, int) and a]
    if len(known) < len(sizes):
        return [None] * len(sizes)
    scale = (max if larger else min)(target / size for size, target in known)
    exact = [size * scale for size, _ in known]
    return [round(size) if abs(size - round(size)) < 0.49 else None for size in exact]


class _BlocksFirst(Param[bool]):
    def read(self, node: Node) -> bool:
        return bool(node.attrs.get("mode", "DCR") == "DCR")

    def write(self, build: Builder, node: Node, setting: bool) -> None:
        Attr("mode", "DCR").write(build, node, "DCR" if setting else "CRD")


class _BlockShuffle(resizing.BlockShuffle):
    block = Attr("blocksize", 0)
    blocks_first = _BlocksFirst()

    @classmethod
    def build(cls, build: Builder, x: Value, block: int, *, channels_last: bool, blocks_first: bool) -> Value | None:
        has_mode = issubclass(cls, resizing.DepthToSpace) and build.dialect.version >= 11
        if channels_last or x.dtype is not dtypes.FLOAT32 or not (blocks_first or has_mode):
            return None
        return build.make(cls, x, block=block, blocks_first=blocks_first)


class DepthToSpace(_BlockShuffle, resizing.DepthToSpace):
    pass


class SpaceToDepth(_BlockShuffle, resizing.SpaceToDepth):
    pass


TABLE: dict[str, type[Node]] = {
    "Resize": Resize,
    "Upsample": Resize,
    "DepthToSpace": DepthToSpace,
    "SpaceToDepth": SpaceToDepth,
}
