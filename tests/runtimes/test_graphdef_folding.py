import numpy as np

import graphfold
from graphfold.extend import Op, custom_op
from graphfold.ops.graphdef.signatures import ATTR_KINDS
from graphfold.ops.graphdef.table import TABLE
from graphfold.ops.graphdef.types import ShapeAttr
from support.graphdef import build, check, counts, raw, tf, weights
from support.op_registry import definitions


def test_ops_without_a_kernel_fold_in_tensorflow():
    def model():
        values, positions = tf.math.top_k(tf.math.lgamma(weights(2, 5)), 2)
        return values, positions, tf.strings.join(["a", "b\0"])

    assert set(counts(check(model))) <= {"Identity"}


def test_a_node_that_fails_does_not_hold_up_the_others():
    graph = build(lambda: (raw.MatrixInverse(input=np.zeros((2, 2))), tf.math.lgamma(weights(3))))
    left = counts(graphfold.optimize(graph, outputs=["y", "y1"]))
    assert (left["MatrixInverse"], left["Lgamma"]) == (1, 0)


def test_a_huge_result_is_not_stored():
    graph = build(lambda: raw.Bincount(arr=[1], size=2**22, weights=np.zeros(0, np.float32)))
    (reason,) = (item.reason for item in graphfold.inspect(graph, outputs=["y"]).declined)
    assert "would take 16,777,216 bytes" in reason


def test_no_extension_gets_a_file_read(tmp_path):
    @custom_op("ReadFile")
    class ReadFile(Op):
        pass

    (tmp_path / "secret").write_text("hidden")
    result = graphfold.optimize(
        build(lambda: raw.ReadFile(filename=str(tmp_path / "secret"))), outputs=["y"], extensions=[ReadFile]
    )
    assert counts(result)["ReadFile"] == 1


def test_each_attribute_that_is_checked_has_one_kind():
    kinds = {"bool": bool, "int": int, "float": float, "string": str, "list(int)": list, "shape": ShapeAttr}
    for op_type in TABLE.keys() & definitions().keys():
        for attr in definitions()[op_type].attr:
            assert attr.name not in ATTR_KINDS or kinds.get(attr.type) in ATTR_KINDS[attr.name], (op_type, attr.name)


def test_subnormals_are_flushed_as_tensorflow_does():
    def model():
        tiny = tf.constant(np.full(16, 1e-40, np.float32))
        made = [tf.exp(tf.fill([16], -95.0)), tiny * 1e30, tf.cast(tiny, tf.float64), tf.reduce_sum(tiny) * 1e30]
        return *(each > 0 for each in (tiny, *made)), tf.bitcast(-tiny, tf.int32), tf.bitcast(abs(tiny), tf.int32)

    assert set(counts(check(model))) <= {"Identity"}
