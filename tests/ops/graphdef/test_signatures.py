"""What graphfold records of TensorFlow's op definitions is what TensorFlow has."""

from pathlib import Path

import pytest
from tensorflow.python.framework import kernels

from graphfold.ir import dtypes
from graphfold.ir.graph import ABSENT, Node
from graphfold.ops.graphdef import signatures
from graphfold.ops.graphdef.table import TABLE
from graphfold.ops.graphdef.types import CODES, DTYPES
from graphfold.ops.params import Attr
from graphfold.targets.graphdef.tensorflow import runs
from support import op_registry

DEFINITIONS = op_registry.definitions()


def test_signatures_are_those_of_tensorflow():
    recorded = Path(signatures.__file__).with_suffix(".txt").read_text()
    assert by_op(recorded).items() <= by_op(op_registry.table_text()).items()


def by_op(text):
    rows = (line.split("|") for line in text.splitlines())
    return {name: arguments for arguments, names in rows for name in names.split()}


def test_pure_ops_are_stateless_and_take_no_variable():
    for name, kind in TABLE.items():
        definition = DEFINITIONS[name]
        touches_variable = any(arg.is_ref or arg.type == 20 for arg in (*definition.input_arg, *definition.output_arg))
        assert not (kind.pure is True and (definition.is_stateful or touches_variable)), name


def test_attribute_defaults_are_those_of_tensorflow():
    for name, kind in TABLE.items():
        defaults = {attr.name: attr.default_value for attr in DEFINITIONS[name].attr}
        for param in (getattr(kind, member) for member in dir(kind)):
            if isinstance(param, Attr) and (field := defaults[param.name].WhichOneof("value")):
                default = getattr(defaults[param.name], field)
                default = DTYPES[default] if field == "type" else tuple(default.i) if field == "list" else default
                assert param.default == default, (name, param.name)


def test_ops_that_may_be_built_have_cpu_kernels():
    for name in TABLE:
        on_cpu = [
            kernel for kernel in kernels.get_registered_kernels_for_op(name).kernel if kernel.device_type == "CPU"
        ]
        for dtype in (dtype for dtype in CODES if runs(name, dtype) and not (name == "RealDiv" and dtype.is_integer)):
            assert any(takes(kernel, dtype) for kernel in on_cpu), (name, dtype)


def takes(kernel, dtype):
    limits = [limit for limit in kernel.constraint if limit.name in ("T", "Tparams")]
    return all(CODES[dtype] in limit.allowed_values.list.type for limit in limits)


@pytest.mark.parametrize(
    ("op_type", "attrs", "names"),
    [
        ("NoOp", {}, []),
        ("TopKV2", {}, [("values", 0), ("indices", 0)]),
        ("Split", {"num_split": 3}, [("output", 0), ("output", 1), ("output", 2)]),
        ("IdentityN", {"T": (dtypes.BOOL, dtypes.INT32)}, [("output", 0), ("output", 1)]),
        (
            "CTCBeamSearchDecoder",
            {"top_paths": 1},
            [("decoded_indices", 0), ("decoded_values", 0), ("decoded_shape", 0), ("log_probability", 0)],
        ),
    ],
)
def test_outputs_by_name_and_by_position(op_type, attrs, names):
    assert signatures.output_count(op_type, attrs) == len(names)
    assert [signatures.named_output(op_type, attrs, flat) for flat in range(len(names) + 1)] == [*names, None]
    assert [signatures.flat_output(op_type, attrs, *name) for name in names] == list(range(len(names)))


@pytest.mark.parametrize(
    ("op_type", "attrs", "counts"),
    [
        ("Add", {}, [2]),
        ("ConcatV2", {"N": 2}, [3]),
        ("Pack", {}, []),
        ("Pack", {"N": 0}, []),
        ("Mine", {}, [0, 1, 2, 3]),
    ],
)
def test_input_counts(op_type, attrs, counts):
    assert [
        count for count in range(4) if signatures.has_its_inputs(Node(op_type, [ABSENT] * count, 1, attrs))
    ] == counts


def test_outputs_are_unknown_without_a_definition_or_a_count():
    assert signatures.output_count("MyOwnOp", {}) is None
    assert signatures.output_count("Split", {}) is None
    assert signatures.flat_output("TopKV2", {}, "values", 1) is None
