import itertools
from collections import defaultdict

import numpy as np
import onnx
import pytest

import graphfold
from graphfold.errors import OptionError
from graphfold.ops.onnx.dialect import NEWEST_OPSET, OLDEST_OPSET
from graphfold.passes.onnx.raising import CONVERSIONS
from support.onnx import check, nodes, ops, parse, weights


def is_superset(old, new):
    """Whether every node that fits the old schema fits the new one, with the same defaults."""
    required = onnx.defs.OpSchema.FormalParameterOption.Single
    for before, after in ((old.inputs, new.inputs), (old.outputs, new.outputs)):
        if len(after) < len(before) or any(added.option == required for added in after[len(before) :]):
            return False
    for name, attribute in old.attributes.items():
        if name not in new.attributes or new.attributes[name].default_value != attribute.default_value:
            return False
    has_types = all(set(a.types) <= set(b.types) for a, b in zip(old.inputs, new.inputs, strict=False))
    return (
        has_types
        and not new.deprecated
        and not any(a.required for n, a in new.attributes.items() if n not in old.attributes)
    )


def test_every_version_that_changes_a_signature_is_converted():
    history = defaultdict(list)
    for schema in sorted(onnx.defs.get_all_schemas_with_history(), key=lambda schema: schema.since_version):
        if not schema.domain and schema.since_version <= NEWEST_OPSET:
            history[schema.name].append(schema)
    steps = {
        (new.name, new.since_version): (old, new)
        for chain in history.values()
        for old, new in itertools.pairwise(chain)
    }
    breaking = {key for key, pair in steps.items() if key[1] > OLDEST_OPSET and not is_superset(*pair)}
    assert breaking <= CONVERSIONS.keys() <= steps.keys()


def model(body, opset, rank=4):
    text = f"g (float[N,4,3,5] x) => (float[{','.join('?' * rank)}] y) {{ {body} }}"
    constants = {
        "up": [1.0, 1.0, 1.7, 2.0], "down": [1.0, 1.0, 0.7, 0.6], "mixed": [1.0, 1.0, 0.7, 2.0],
        "none": np.zeros(0, np.float32),
        "sizes": [1, 4, 6, 7], "v": weights(4) ** 2, "pair": weights(2), "at": np.ones((1, 1, 1, 1), np.int64),
        "cell": weights(1, 1, 1, 1), "boxes": [[0.0, 0.5, 3.0, 2.0]], "first": [0], "grid": weights(1, 2, 2, 2),
    }  # fmt: skip
    return parse(text, opset=opset, **{name: array for name, array in constants.items() if name in body})


@pytest.mark.parametrize(
    ("opset", "body", "rank"),
    [
        (7, "y = BatchNormalization <spatial = 1> (x, v, v, v, v)", 4),
        (7, 'y = Upsample <scales = [1.0, 1.0, 1.5, 2.0], mode = "linear"> (x)', 4),
        (9, "y = Upsample(x, up)", 4),
        (10, "y = Resize(x, down)", 4),
        (10, 'y = Resize <mode = "linear"> (x, mixed)', 4),
        (11, "y = Resize(x, none, none, sizes)", 4),
        (9, "y = Clip <max = 0.5> (x)", 4),
        (9, "y, mask = Dropout <ratio = 0.3> (x)", 4),
        (9, "y = Pad <pads = [0,0,1,0,0,0,0,2], value = 1.5> (x)", 4),
        (9, "y = Slice <starts = [1], ends = [3], axes = [3]> (x)", 4),
        (9, "y, i = TopK <k = 2> (x)", 4),
        (9, "y = Scatter <axis = 2> (x, at, cell)", 4),
        (9, "a, y = Split <axis = 1> (x)", 4),
        (9, "a, y = Split <axis = 1, split = [1,3]> (x)", 4),
        (11, "y = Softmax(x)", 4),
        (11, "y = LogSoftmax <axis = 3> (x)", 4),
        (11, "y = Hardmax <axis = 2> (x)", 4),
        (11, "u = Unsqueeze <axes = [0, 2]> (x)  y = Squeeze <axes = [2]> (u)", 5),
        (11, "s = ReduceSum <axes = [1]> (x)  y = ReduceMax <axes = [2], keepdims = 0> (s)", 3),
        (11, "y = RoiAlign <output_height = 2, output_width = 2> (x, boxes, first)", 4),
        (16, 'y = GridSample <mode = "bicubic"> (x, grid)', 4),
        (17, "s = ReduceMean <axes = [3]> (x)  y = DFT(s)", 4),
        (18, "y = GroupNormalization <num_groups = 2> (x, pair, pair)", 4),
    ],
)
def test_a_node_means_the_same_in_the_new_opset(opset, body, rank):
    for version in {opset + 1, 13, 21} - set(range(opset + 1)):
        if "GroupNormalization" not in body or version == 21:
            result = check(model(body, opset, rank), sizes=[{"N": 1}], opset=version, only=[])
            onnx.checker.check_model(result, full_check=True)
            assert result.opset_import[0].version == version


def test_subgraphs_and_functions_are_converted():
    result = check(
        """<ir_version: 8, opset_import: ["": 11, "local": 1]>
        g (float[N,3,2] x, bool c) => (float[N,1,2] y) {
            y = If(c) <then_branch = a () => (float[N,1,2] p) { p = ReduceSum <axes = [1]> (x) },
                       else_branch = b () => (float[N,1,2] q) { q = local.F(x) }> }
        <domain: "local", opset_import: ["": 11]>
        F (u) => (w) { s = Softmax(u)  w = ReduceMax <axes = [1]> (s) }""",
        feeds=[{"c": True}, {"c": False}],
        opset=21,
        only=[],
    )
    assert (result.ir_version, result.functions[0].opset_import[0].version) == (10, 21)
    assert not any(attribute.name == "axes" for node in nodes(result) for attribute in node.attribute)


def test_a_raised_opset_lets_more_fuse():
    assert ops(check(model("s = HardSigmoid <alpha = 0.16666667> (x)  y = Mul(x, s)", 11), opset=14)) == "HardSwish"


@pytest.mark.parametrize(
    ("opset", "body", "version", "message"),
    [
        (13, "y = Relu(x)", 6, "from 7 to"),
        (13, "y = Relu(x)", 99, "not set to 99"),
        (10, "y = Resize(x, mixed)", 11, "Resize node 'y'"),
        (9, "a, y = Dropout(x)", 11, "its mask"),
        (11, 'y = Resize <coordinate_transformation_mode = "tf_half_pixel_for_nn"> (x, none, up)', 13, "is gone"),
    ],
)
def test_what_is_not_certain_is_refused(opset, body, version, message):
    with pytest.raises(OptionError, match=message):
        graphfold.optimize(model(body, opset), opset=version)


def test_the_hint_names_the_oldest_opset_that_fuses_the_most():
    text = """g (float[N] x) => (float[N] y) {
        a = Div(x, root)  e = Erf(a)  s = Add(e, one)  m = Mul(x, s)  y = Mul(m, half) }"""
    (hint,) = graphfold.inspect(parse(text, opset=13, root=2**0.5, one=1.0, half=0.5)).hints
    assert (hint.option, hint.effect.split()[-2]) == ("--opset 20", "4")
