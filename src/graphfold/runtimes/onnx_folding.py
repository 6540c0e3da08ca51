"""One node on constants as a model for ONNX Runtime."""

import copy

from graphfold.formats.document import Document
from graphfold.formats.onnx.reader import FIRST_IR_WITH_DEFAULTS
from graphfold.formats.onnx.schema import pb
from graphfold.ir.graph import Constant, Graph, Model, Node, Value
from graphfold.ops.copying import Copier
from graphfold.ops.onnx.types import DTYPES
from graphfold.runtimes.availability import ONNX_RUNTIME
from graphfold.runtimes.folding import Folder, constants_of


def _extract(document: Document, node: Node, used: list[Value]) -> tuple[bytes, list[str]]:
    alone = copy.copy(document)
    alone.model = _model_of(node, used, document.model)
    return alone.to_bytes(), []


def _model_of(node: Node, used: list[Value], whole: Model) -> Model:
    graph, copier = Graph("folding"), Copier()
    for value, tensor in constants_of(node).items():
        constant = Constant("Constant", [], 1, {})
        constant.tensor, copier.values[value] = tensor, constant.output
        graph.add(constant)
    graph.add(copier.copy(node))
    graph.sink.set_inputs(copier.mapped(used))
    graph.output_names = [None] * len(used)
    model = Model(graph, whole.space)
    ir_version = max(whole.source.ir_version, FIRST_IR_WITH_DEFAULTS)
    model.source = pb.ModelProto(ir_version=ir_version, opset_import=whole.source.opset_import)
    model.functions, model.is_edited = whole.functions if node.bodies else {}, True
    return model


evaluate = Folder(ONNX_RUNTIME, DTYPES, _extract).evaluate
