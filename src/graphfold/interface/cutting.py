"""--inputs: starts the model at inner tensors."""

from graphfold import passes, targets
from graphfold.errors import OptionError, unknown_name
from graphfold.formats.document import Document
from graphfold.interface.editing import editor
from graphfold.ir import order
from graphfold.ir.dims import Dim
from graphfold.ir.graph import Input, Value
from graphfold.ops.inference import Inference
from graphfold.options import Options
from graphfold.rewrite.context import Context
from graphfold.rewrite.rewriter import Rewriter
from graphfold.runtimes.adapter import Adapter


def change(document: Document, context: Context, options: Options) -> None:
    """The old inputs stay only if the outputs still need them."""
    if document.format.has_signatures:
        raise OptionError(f"--inputs can't cut a signature; write {document.format.noun} as a .pb file, and cut that")
    graph, spelt = document.model.graph, document.dialect.tensor_name
    # What is inferred across the cut need not hold of what is fed there, so it is inferred on a copy.
    copy = document.afresh()
    Inference(copy.model.space).infer_graph(copy.model.graph)
    tensors, inferred = _tensors(document), _tensors(copy)
    stated = {spelt(name): dtype for name, dtype in options.input_type.items()}
    rw, starts = editor(context), dict[str, Value]()
    for name in dict.fromkeys(map(spelt, options.inputs)):
        if (value := tensors.get(name)) is None:
            raise unknown_name("tensor", name, tensors)
        if not rw.gates.reaches(value, graph.sink):
            raise OptionError(f"{name!r} is inside a branch or a loop, so the model can't start there")
        if document.dialect.names_nodes and (twins := [x for x in graph.output_names if str(x).startswith(f"{name}:")]):
            raise OptionError(f"{name!r} can't be an input while {twins[0]!r} is an output of the same node")
        inferred[name].dtype = inferred[name].dtype or stated.get(name)
        starts[name] = value
    with rw.gates.suspended():
        for name, value in starts.items():
            if not isinstance(value.producer, Input):
                starts[name] = _input_like(rw, inferred[name], name)
                rw.replace(value, starts[name])
        needed = order.needed([graph.sink])
        for name, value in starts.items():
            if value.producer not in needed and value not in graph.inputs:
                raise OptionError(f"with these --inputs, no output depends on {name!r}")
        inputs = dict.fromkeys([*starts.values(), *(value for value in graph.inputs if value.producer in needed)])
        needed.update(value.producer for value in inputs)
        rw.assign(graph, inputs=list(inputs))
        rw.remove([node for node in reversed(graph.nodes) if node not in needed])
        rw.commit()


class Adapted(Adapter):
    """The original is fed at the same tensors."""

    def __init__(self, original: Document, options: Options) -> None:
        context = Context(original.model, original.dialect, targets.audience(original.dialect.name, (), []))
        context.gates = passes.of_dialect(original.dialect.name).GATES
        change(original, context, options)
        # Where a model declares no ends, its runtime feeds any tensor, and so runs the original as it was read.
        original.model.is_edited = original.format.declares_outputs


def _tensors(document: Document) -> dict[str, Value]:
    return {value.name: value for node in document.model.graph.nodes for value in node.outputs if value.name}


def _input_like(rw: Rewriter, model: Value, name: str) -> Value:
    if model.dtype is None:
        raise OptionError(f"the type of {name!r} is not known; state it with --input-type")
    if model.dtype.kind == "handle":
        raise OptionError(f"{name!r} is not a plain tensor, so it can't be fed")
    node, space = Input(rw.dialect.input_op, [], 1, {"dtype": model.dtype}), rw.context.model.space
    node.name, node.edited, value = name, True, node.output
    value.name, value.dtype = name, model.dtype
    value.shape = model.shape and tuple(n if isinstance(n, int) else space.dim(_label(n)) for n in model.shape)
    rw.insert(node)
    return value


def _label(size: Dim) -> str:
    """The file's name for a size, which outlasts broadcasting against others of that name."""
    if isinstance(size, int):
        return ""
    labels = {_label(part) for part in size.args} - {""} if size.function == "broadcast" else {size.label}
    return labels.pop() if len(labels) == 1 else ""
