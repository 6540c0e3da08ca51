"""The arithmetic of a model: the multiply-adds of its products and convolutions, if each runs once."""

from collections import Counter
from collections.abc import Iterable, Sequence

from graphfold.ir.dims import Expr
from graphfold.ir.graph import Input, Model, Node
from graphfold.ops.families.control import Control
from graphfold.ops.op import Op
from graphfold.passes.analysis.sizes import Sizes
from graphfold.rewrite.journal import Change


def multiply_adds(model: Model, nodes: Iterable[Node]) -> Counter[Node]:
    sizes = Sizes(model)
    terms = ((node, node.multiply_adds()) for node in nodes if isinstance(node, Op) and not _is_in_function(node))
    return Counter({node: sum(map(sizes.count, own)) for node, own in terms if own})


def _is_in_function(node: Node) -> bool:
    """Its sizes come to light only as calls are inlined, so the original would seem to do less."""
    return isinstance(owner := node.graph.parent, Control) and owner.is_closed


def as_run(original: Sequence[Node], changes: Iterable[Change]) -> list[Node]:
    """Where a function was inlined or a loop unrolled, the copies tell how often its nodes ran, and at what sizes."""
    copies = [node for change in changes for node in change.added if node.source is not None and not node.edited]
    copied = {id(node.source) for node in copies}
    return [node for node in original if id(node.source) not in copied] + copies


def assumed_sizes(model: Model) -> dict[str, int]:
    """The number that stands for each dynamic dim of the inputs. One without a name is called as in `x[0]`."""
    sizes = Sizes(model)
    return {
        size.label or f"{node.output.name}[{axis}]": sizes.count((size,))
        for node in model.graph.nodes
        if isinstance(node, Input)
        for axis, size in enumerate(node.output.shape or ())
        if isinstance(size, Expr)
    }
