import pytest

import graphfold
from graphfold import formats, pipeline
from graphfold.errors import OptionError
from graphfold.formats.document import Request
from graphfold.options import Options
from graphfold.passes.layout.solver import audit
from support.compare import assert_same
from support.onnx import ops, parse, session, weights

MODEL = parse(
    """g (float[N,6,5,3] image) => (float[N,4,3,2] y) {
        s = Sin (image)  t = Transpose <perm=[0,3,1,2]> (s)  c = Conv (t, w)  y = Transpose <perm=[0,2,3,1]> (c) }""",
    w=weights(2, 3, 3, 3),
)
FIRST = (0, 3, 1, 2)


def optimized(model):
    return pipeline.run(formats.from_message(model, Request()), Options(target="onnxruntime"))


def test_other_layouts_for_the_interface_remove_the_last_transposes():
    result = graphfold.optimize(MODEL, input_layout={"image": FIRST}, output_layout={"y": FIRST})
    assert ops(result) == "Conv Sin"
    assert [dim.dim_value or dim.dim_param for dim in result.graph.input[0].type.tensor_type.shape.dim] == [
        "N",
        3,
        6,
        5,
    ]
    image = weights(2, 6, 5, 3)
    (expected,) = session(MODEL).run(["y"], {"image": image})
    (found,) = session(result).run(["y"], {"image": image.transpose(FIRST)})
    assert_same(expected.transpose(FIRST), found, "y")


def test_a_dynamic_dim_keeps_its_name_when_it_moves():
    model = parse("g (float[N,T] x) => (float[N,T] y) { y = Sin (x) }")
    graph = graphfold.optimize(model, input_layout={"x": (1, 0)}, output_layout={"y": (1, 0)}).graph
    assert [dim.dim_param for info in (*graph.input, *graph.output) for dim in info.type.tensor_type.shape.dim] == [
        *"TNTN"
    ]


@pytest.mark.parametrize("layout", [{"image": (0, 1, 1, 2)}, {"image": (1, 0)}, {"picture": FIRST}])
def test_a_layout_that_does_not_fit_is_refused(layout):
    with pytest.raises(OptionError):
        graphfold.optimize(MODEL, input_layout=layout)


def test_each_remaining_transpose_has_its_bytes_and_a_reason():
    context = optimized(MODEL)
    first, second = audit.remaining_transposes(context)
    assert (first.nbytes, second.nbytes, audit.transposed_bytes(context.model)) == (360, 96, 456)
    assert first.reason == "before it, input 'image' has a fixed layout; after it, Conv 'c' has a fixed layout"
    assert "output 'y'" in second.reason


def test_hints_name_the_layouts_that_save():
    assert audit.layout_hints(optimized(MODEL)) == [
        ("input_layout", "image", FIRST, 360),
        ("output_layout", "y", FIRST, 96),
    ]
