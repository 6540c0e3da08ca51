"""TensorFlow's other pure ops: they can be shared, and TensorFlow itself folds them.

The list is explicit, because the registry calls some ops stateless that read files or write to their inputs.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from graphfold.ir.dtypes import Array
from graphfold.ir.graph import Node
from graphfold.ops.axes import AxisMap, same_axes
from graphfold.ops.families import quantizing
from graphfold.ops.graphdef import signatures
from graphfold.ops.graphdef.base import stated_size
from graphfold.ops.op import Op, PartialShape, TensorType


class Pure(Op):
    """An op whose types follow from its signature."""

    def infer(self) -> Sequence[TensorType]:
        stated = signatures.output_dtypes(self.op_type, self.attrs) or ()
        return list(itertools.zip_longest(stated, self.infer_shapes()))

    def infer_shapes(self) -> Sequence[PartialShape]:
        """Those of the first outputs."""
        return ()


class SameShape(Pure):
    def infer_shapes(self) -> Sequence[PartialShape]:
        return [self.x.shape]


class Checked(SameShape):
    """Hands its input on, and has an effect besides."""

    pure = False


class Assert(Pure):
    """One that is proved to hold has no effect, so nothing needs to wait for it."""

    @property
    def pure(self) -> bool:  # type: ignore[override]
        return self.x.shape == () and self.x.ints == (1,)

    @property
    def foldable(self) -> bool:
        return False


class GlobalBatchNorm(SameShape):
    """The batch norm of the first frozen models. Its inputs are x, mean, variance, offset and scale."""


class FakeQuant(SameShape):
    """Converters read the range of a tensor from it, so it stays on constant weights too."""

    @property
    def foldable(self) -> bool:
        return False


class UniformFakeQuant(FakeQuant):
    def axis_map(self) -> AxisMap | None:
        return None if self.x.rank is None or self.attrs.get("axis", -1) != -1 else same_axes(self.x.rank)


class Quantize(SameShape, quantizing.Quantize):
    pass


class Dequantize(SameShape, quantizing.Dequantize):
    pass


class NonZero(Pure):
    def infer_shapes(self) -> Sequence[PartialShape]:
        mask = self.x.tensor
        return [(None if mask is None else int(np.count_nonzero(mask.array())), self.x.rank)]

    def evaluate(self, *data: Array) -> Array:
        return np.argwhere(data[0])


class Unique(Pure):
    def infer_shapes(self) -> Sequence[PartialShape]:
        return [(None,), self.x.shape]


class NonMaxSuppression(Pure):
    def infer_shapes(self) -> Sequence[PartialShape]:
        return [(None,)]


class LinSpace(Pure):
    def infer_shapes(self) -> Sequence[PartialShape]:
        return [(stated_size(self.inputs[2]),)]


_SAME_SHAPE = """
    AdjustContrastv2 AdjustHue AdjustSaturation AsString Bucketize Cholesky Cross FFT FFT2D FFT3D HSVToRGB IFFT IFFT2D
    IFFT3D LRN MatrixBandPart MatrixInverse MatrixSetDiag MatrixSetDiagV2 MatrixSetDiagV3 PopulationCount RGBToHSV
    RegexFullMatch RegexReplace Roll StaticRegexFullMatch StaticRegexReplace StringLength StringLower StringStrip
    StringToHashBucket StringToHashBucketFast StringToHashBucketStrong StringToNumber StringUpper TensorScatterAdd
    TensorScatterMax TensorScatterMin TensorScatterSub TensorStridedSliceUpdate
    EluGrad LeakyReluGrad ReciprocalGrad Relu6Grad ReluGrad RsqrtGrad SeluGrad
    SigmoidGrad SoftplusGrad SqrtGrad TanhGrad
"""
_OTHERS = """
    ApproximateEqual AudioSpectrogram BatchToSpace Betainc BiasAddGrad Bincount BlockLSTM BlockLSTMV2
    BroadcastGradientArgs CTCBeamSearchDecoder CTCGreedyDecoder CombinedNonMaxSuppression ConcatOffset
    Conv2DBackpropFilter DataFormatDimMap DataFormatVecPermute DecodeBase64 DecodeBmp DecodeGif DecodeImage DecodeJpeg
    DecodePng DecodeRaw DecodeWav DenseBincount DepthwiseConv2dNativeBackpropInput Diag DiagPart Dilation2D
    DynamicPartition DynamicStitch EditDistance EncodeBase64 ExtractImagePatches ExtractVolumePatches
    FusedPadConv2D FusedResizeAndPadConv2D GRUBlockCell HistogramFixedWidth IRFFT IRFFT2D IRFFT3D
    ImageProjectiveTransformV2 ImageProjectiveTransformV3 InTopK InTopKV2 L2Loss LSTMBlockCell LogMatrixDeterminant
    LowerBound MatrixDeterminant MatrixDiag MatrixDiagPart MatrixDiagPartV2 MatrixDiagPartV3 MatrixDiagV2 MatrixDiagV3
    MatrixSolve MatrixTriangularSolve MaxPoolV2 MaxPoolWithArgmax Mfcc NthElement ParseExample ParseExampleV2
    ParseSingleExample Qr RFFT RFFT2D RFFT3D RaggedGather RaggedRange RaggedTensorToSparse RaggedTensorToTensor
    ReduceJoin Reverse ScaleAndTranslate SegmentMax SegmentMean SegmentMin SegmentProd SegmentSum SelfAdjointEigV2
    SoftmaxCrossEntropyWithLogits SpaceToBatch SparseConcat SparseFillEmptyRows SparseReorder SparseReshape
    SparseSegmentMean SparseSegmentSqrtN SparseSegmentSum SparseSlice SparseSoftmaxCrossEntropyWithLogits
    SparseTensorDenseMatMul SparseToDense StatelessRandomGetKeyCounter StridedSliceGrad StringJoin StringSplit
    StringSplitV2 Substr Svd ToBool UniqueV2 UniqueWithCountsV2 UnravelIndex UnsortedSegmentMax UnsortedSegmentMin
    UnsortedSegmentProd UnsortedSegmentSum UpperBound
"""

TABLE: dict[str, type[Node]] = {
    **dict.fromkeys(_OTHERS.split(), Pure),
    **dict.fromkeys(_SAME_SHAPE.split(), SameShape),
    **dict.fromkeys(["CheckNumerics", "CheckNumericsV2", "Print"], Checked),
    **dict.fromkeys(["FakeQuantWithMinMaxArgs", "FakeQuantWithMinMaxVars"], UniformFakeQuant),
    **{f"QuantizeAndDequantize{version}": UniformFakeQuant for version in ("", "V2", "V3", "V4")},
    "FakeQuantWithMinMaxVarsPerChannel": FakeQuant,
    "Assert": Assert,
    "BatchNormWithGlobalNormalization": GlobalBatchNorm,
    "QuantizeV2": Quantize,
    "Dequantize": Dequantize,
    "Where": NonZero,
    **dict.fromkeys(["Unique", "UniqueWithCounts"], Unique),
    **{f"NonMaxSuppression{version}": NonMaxSuppression for version in ("", "V2", "V3", "V4", "V5")},
    "LinSpace": LinSpace,
}
