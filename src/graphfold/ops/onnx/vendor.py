"""Common ops of other domains: classical machine learning, and what ONNX Runtime's own tools put into models."""

from collections.abc import Sequence

from graphfold.ir import dtypes
from graphfold.ir.dims import Shape
from graphfold.ir.dtypes import DType
from graphfold.ir.graph import Node
from graphfold.ops.families.matmul import PackedMatMul, product_work
from graphfold.ops.onnx.long_tail import Positionwise, SameShape
from graphfold.ops.op import Op, PartialShape, TensorType


class Scaler(SameShape):
    def infer_dtype(self) -> DType:
        return dtypes.FLOAT32


class LabelEncoder(Positionwise):
    def infer_dtype(self) -> DType | None:
        if "values_tensor" in self.attrs:
            return getattr(self.attrs["values_tensor"], "dtype", None)
        listed = {"values_floats": dtypes.FLOAT32, "values_int64s": dtypes.INT64, "values_strings": dtypes.STRING}
        return next((dtype for name, dtype in listed.items() if name in self.attrs), None)


class ArrayFeatureExtractor(Op):
    def infer_shape(self) -> PartialShape:
        shape = self.x.shape
        return (*(shape[:-1] or (1,)), self.inputs[1].size) if shape else None


class TreeEnsemble(Op):
    def infer_shape(self) -> PartialShape:
        return (self.x.shape[0], self.attrs.get("n_targets")) if self.x.shape and self.x.rank == 2 else None


class _Unfolded(SameShape):
    """Only its shapes are known. A runtime may have its kernel on other devices alone."""

    pure = False


class _Activation(_Unfolded, Positionwise):
    pass


class SkipNormalization(_Unfolded):
    """Its last output is the sum that it normalizes."""

    def infer(self) -> Sequence[TensorType]:
        return [(self.x.dtype, self.x.shape), (None, None), (None, None), (self.x.dtype, self.x.shape)]


class MatMulNBits(SameShape, PackedMatMul):
    @property
    def foldable(self) -> bool:
        return False

    def infer_shape(self) -> PartialShape:
        return (*self.x.shape[:-1], self.attrs["N"]) if self.x.shape else None

    def multiply_adds(self) -> Sequence[Shape]:
        return product_work(self.x, self.output)


class PackedAttention(_Unfolded):
    """Its first output has the batch and the length of its queries."""

    def infer_shape(self) -> PartialShape:
        shape, key = self.x.shape, self.operand(1)
        if shape is None or len(shape) != 3:
            return None
        return shape if self.op_type == "GroupQueryAttention" and key is not None else (*shape[:2], None)


_ML = {
    "Binarizer": Positionwise,
    "Imputer": SameShape,
    **dict.fromkeys(["Normalizer", "Scaler"], Scaler),
    "LabelEncoder": LabelEncoder,
    "ArrayFeatureExtractor": ArrayFeatureExtractor,
    "TreeEnsemble": TreeEnsemble,
}
_MICROSOFT = {
    **dict.fromkeys(["FastGelu", "Gelu", "QuickGelu"], _Activation),
    **dict.fromkeys(["BiasGelu", "GroupNorm", "RotaryEmbedding"], _Unfolded),
    **dict.fromkeys(["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"], SkipNormalization),
    **dict.fromkeys(["Attention", "GroupQueryAttention", "MultiHeadAttention"], PackedAttention),
    "MatMulNBits": MatMulNBits,
}
TABLES: dict[str, dict[str, type[Node]]] = {"ai.onnx.ml": {**_ML}, "com.microsoft": {**_MICROSOFT}}
