"""Each phase is where it is for a reason, which shows when its rules join with the others."""

from graphfold import formats, passes, targets
from graphfold.extend import Limit, Target, custom_op
from graphfold.formats.document import Request
from graphfold.ops.families.elementwise import Abs, Maximum, Neg
from graphfold.rewrite import driver
from graphfold.rewrite.context import Context
from graphfold.rewrite.index import Shelf
from graphfold.rewrite.phases import Phase
from support.onnx import parse


@custom_op("Abs")
class DecomposedAbs(Abs):
    def decompositions(self, build):
        yield [build.make(Maximum, self.x, build.make(Neg, self.x))]


def run(model, *, without=None):
    """The ops that are left, and how many changes that took."""
    document = formats.from_message(model, Request(custom_ops={("", "Abs"): DecomposedAbs}))
    chip = Target("chip", [Limit("abs", "Abs", "has no such op")])
    context = Context(document.model, document.dialect, targets.audience("onnx", ["chip"], [chip]))
    rules = [rule._replace(phase=Phase.SIMPLIFY) if rule.phase is without else rule for rule in passes.rules("onnx")]
    driver.run(context, [Shelf(lambda: rules)])
    left = sorted(node.op_type for node in document.model.graph.walk() if node.inputs)
    return " ".join(left), len(context.journal.changes)


def test_pruning_first_spares_the_work_on_a_dead_branch():
    model = parse(
        """g (float[2] x) => (float[2] y) {
            y = If <then_branch = a () => (float[2] p) { p = Sin(x) },
                    else_branch = b () => (float[2] q) { m = Neg(x) n = Neg(m) q = Cos(n) }> (flag)
        }""",
        flag=True,
    )
    assert (run(model), run(model, without=Phase.PRUNE)) == (("Sin", 1), ("Sin", 2))


def test_finishing_later_lets_transposes_cancel_before_they_turn_into_reshapes():
    model = parse(
        """g (float[1, 4, 3] x) => (float[1, 4, 3] y) {
            t = Transpose<perm=[1,0,2]>(x)  s = Softmax<axis=0>(t)  y = Transpose<perm=[1,0,2]>(s)
        }"""
    )
    assert (run(model)[0], run(model, without=Phase.FINISH)[0]) == ("Softmax", "Reshape Reshape Softmax")


def test_legalizing_last_decomposes_nothing_that_could_have_gone():
    model = parse("g (float[2] x) => (float[2] y) { a = Abs(x) y = Abs(a) }")
    assert (run(model)[0], run(model, without=Phase.LEGALIZE)[0]) == ("Max Neg", "Max Max Neg Neg")
