"""Inferred types against those that ONNX Runtime gives, and kernels against its values."""

import numpy as np
import pytest

from graphfold import formats
from graphfold.formats.document import Request
from graphfold.ops.inference import Inference
from support.compare import assert_same
from support.onnx import make_feed, parse, session, weights

CONSTANTS = {
    "one": 1,
    "four": 4,
    "ten": 10,
    "pair": [2, 2],
    "sides": [3, 4],
    "size": [2, 1, 3, 4],
    "off_on": [0.5, 2.0],
    "mask": [True, False, True],
    "labels": [0, 2],
    "boxes": [[0.0, 0.0, 2.0, 2.0], [1.0, 1.0, 3.0, 2.0]],
    "zeros": [0, 0],
    "w": weights(2, 8, 3),
    "r": weights(2, 8, 2),
    "grid": weights(2, 5, 6, 2),
    "cache": weights(2, 2, 5, 4),
}


def model(inputs, node):
    outputs = node.partition(" = ")[0]
    return parse(
        f"g ({inputs}) => ({outputs}) {{ {node} }}", opset=23 if "Attention" in node else 21, ir_version=11, **CONSTANTS
    )


def inferred(source):
    document = formats.from_message(source, Request())
    Inference(document.model.space).infer_graph(document.model.graph)
    return document.model.graph.outputs


@pytest.mark.parametrize(
    ("inputs", "node", "unknown"),
    [
        ("float[5,4,3] x", 'y, h, c = LSTM <hidden_size = 2, direction = "bidirectional"> (x, w, r)', 0),
        (
            "float[2,3,16] x, float[2,1,8] k",
            'y, a, b, c = Attention <q_num_heads = 4, kv_num_heads = 2> (x, k, k, "", cache, cache)',
            0,
        ),
        ("float[2,2,3,4] x", "y = Attention (x, cache, cache)", 0),
        ("float[2,7,1] x", "y = DFT <onesided = 1> (x, ten, one)", 0),
        ("float[2,21,1] x", 'y = STFT (x, four, "", ten)', 0),
        ("", "y = HannWindow (ten)", 0),
        ("float[2,3,4,4] x", "y = GridSample (x, grid)", 0),
        ("float[2,2,3] x", "y = AffineGrid (x, size)", 0),
        ("float[1,3,4,4] x", "y = RoiAlign <output_height = 2> (x, boxes, zeros)", 0),
        ("float[1,5,4] x, float[1,2,5] s", "y = NonMaxSuppression (x, s, four)", 1),
        ("float[1,8,6] x", "y = Col2Im (x, sides, pair)", 0),
        ("float[5,2,2] x", "y = CenterCropPad <axes = [0, -1]> (x, sides)", 0),
        ("int64[2,3] x", "y = OneHot <axis = 1> (x, four, off_on)", 0),
        ("float[2,3] x", "y = NonZero (x)", 1),
        ("float[2,3] x", "y = Compress <axis = -1> (x, mask)", 0),
        ("float[2,3] x, bool[4] c", "y = Compress (x, c)", 1),
        ("float[2,3] x", "y, a, b, c = Unique <axis = 1> (x)", 3),
        ("float[4,3,3] x", "y = Det (x)", 0),
        ("float[2,3] x", 'y, p = SoftmaxCrossEntropyLoss <reduction = "none"> (x, labels)', 0),
        ("float[2,3] x", "y = NegativeLogLikelihoodLoss (x, labels)", 0),
        ("float[2,3] x", "y = Multinomial <sample_size = 4> (x)", 0),
        ("", "y = RandomNormal <shape = [2, 3], dtype = 11> ()", 0),
    ],
)
def test_types(inputs, node, unknown):
    source = model(inputs, node)
    values, arrays = inferred(source), session(source).run(None, make_feed(source, {}, {}, 1))
    assert [(value.dtype.numpy, value.rank) for value in values] == [(array.dtype, array.ndim) for array in arrays]
    sizes = [
        pair for value, array in zip(values, arrays, strict=True) for pair in zip(value.shape, array.shape, strict=True)
    ]
    assert sum(size != found for size, found in sizes) == sum(not isinstance(size, int) for size, _ in sizes) == unknown


@pytest.mark.parametrize(
    "node",
    [
        "y = Trilu (w, one)",
        "y = Trilu <upper = 0> (w)",
        "y = EyeLike <k = 1, dtype = 7> (boxes)",
        "y = OneHot <axis = 0> (labels, four, off_on)",
        "y = NonZero (boxes)",
        "y = Compress <axis = 2> (w, mask)",
    ],
)
def test_kernels(node):
    source = model("", node)
    op = inferred(source)[0].producer
    assert_same(session(source).run(None, {})[0], np.asarray(op.evaluate(*(value.array for value in op.data))))


def test_shapes_pass_through_vendor_ops():
    header = '<ir_version: 10, opset_import: ["": 18, "com.microsoft": 1, "ai.onnx.ml": 3]>'
    nodes = "a = com.microsoft.FastGelu (x) y = ai.onnx.ml.Binarizer (a)"
    assert inferred(parse(f"{header} g (float[2,3] x) => (y) {{ {nodes} }}"))[0].shape == (2, 3)
