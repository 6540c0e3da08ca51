import math

import numpy as np
import pytest

from graphfold import formats, pipeline
from graphfold.options import Options
from graphfold.passes.analysis.ranges import Interval, Ranges
from support.onnx import parse, session

NUMBERS = {"zero": 0.0, "one": 1.0, "six": 6.0, "big": 3e38, "ten": np.int32(10), "huge": np.int32(2**30)}
FEED = np.array([np.nan, np.inf, -np.inf, 3e38, -3e38, 1e-45, -0.0, 1, -1, 5.5, 200], np.float32)


def range_of(model):
    options = Options(only=["same-operands"])
    document = formats.from_message(model, options.request)
    pipeline.run(document, options)
    return Ranges().of(document.model.graph.outputs[0])


@pytest.mark.parametrize(
    ("body", "result", "low", "high"),
    [
        ("y = Relu(x)", "float", 0, math.inf),
        ("c = Clip(x, zero, six)  y = Sub(one, c)", "float", -5, 1),
        ("s = Mul(x, x)  t = Add(s, one)  y = Reciprocal(t)", "float", 0, 1),
        ("t = Tanh(x)  y = Exp(t)", "float", 1 / math.e, math.e),
        ("m = Max(x, one)  y = Min(m, six)", "float", 1, 6),
        ("c = Clip(x, one, six)  y = Mul(c, big)", "float", 3e38, math.inf),
        ("t = Tanh(x)  y = Div(one, t)", "float", -math.inf, math.inf),
        ("s = Sigmoid(x)  y = Concat<axis=0>(s, x)", "float", -math.inf, math.inf),
        ("t = Less(x, one)  i = Cast<to=6>(t)  y = Mul(i, ten)", "int32", 0, 10),
        ("t = Less(x, one)  i = Cast<to=6>(t)  m = Mul(i, ten)  y = Mul(m, huge)", "int32", -(2**31), 2**31 - 1),
    ],
)
def test_a_range_is_tight_and_holds_what_the_runtime_computes(body, result, low, high):
    model = parse(f"g (float[N] x) => ({result}[?] y) {{ {body} }}", **NUMBERS)
    found, (computed,) = range_of(model), session(model).run(None, {"x": FEED})
    assert tuple(found) == pytest.approx((low, high), rel=0.01)
    computed = computed[~np.isnan(computed)]
    assert Interval(computed.min().item(), computed.max().item()).lies_in(found)


def test_a_deep_graph_needs_no_recursion():
    links = "  ".join(f"v{i + 1} = Neg(v{i})" for i in range(2000))
    assert range_of(parse(f"g (float[N] x) => (float[N] v2000) {{ v0 = Abs(x)  {links} }}")) == (0, math.inf)
