"""Which TensorFlow ops may be run: none that can reach files, the network or Python.

To reach outside, an op needs state or a text that says where to go. So one that the runtime's own registry
gives neither may run, and of the others only those named here. An op that nobody thought of is refused.
ONNX Runtime needs no such rule: none of its CPU kernels reaches outside, and no library of others is loaded.
"""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import Any

from tensorflow.core.framework.types_pb2 import DT_STRING
from tensorflow.python.framework import op_def_registry

from graphfold.runtimes.sessions import UnavailableError

type Message = Any
type Texts = Mapping[str, bytes]
"""The string that a node or an argument is known to give, by its name."""

_CONTAINED = """
    (Stateless)?(If|Case|While) For (Stateful)?PartitionedCall (Ref)?Enter
    Assert CheckNumerics(V2)? PreventGradient GuaranteeConst Print Empty DeepCopy Timestamp
    Variable(V2|Shape)? (Destroy)?TemporaryVariable VarHandleOp VarIsInitializedOp (Read|Assign(Add|Sub)?)VariableOp
    DisableCopyOnRead DestroyResourceOp Resource(Gather|Scatter|Apply|SparseApply|StridedSlice|CountUpTo).*
    TensorArray.* Stack(Push|Pop|Close)?(V2)?
    (Anonymous)?(Mutable(Dense)?)?HashTable(OfTensors)?(V2)? LookupTable.* InitializeTable(V2)?
    Random(Uniform(Int)?|StandardNormal|Gamma|Poisson(V2)?|Shuffle|Crop) (Parameterized)?TruncatedNormal Multinomial
    Stateful(Uniform.*|StandardNormal.*|TruncatedNormal|RandomBinomial) Rng(ReadAnd)?Skip StatelessRandomGetAlg
    SampleDistortedBoundingBox(V2)?
    String(Format|Join|Length|Lower|NGrams|Split(V2)?|Strip|ToHashBucket(Fast|Strong)?|ToNumber|Upper) AsString Substr
    (Static)?Regex(FullMatch|Replace) (Reduce|UnsortedSegment)Join Unicode(Decode(WithOffsets)?|Transcode) Fingerprint
    Decode(AndCropJpeg|Base64|Bmp|CSV|Compressed|Gif|Image|JSONExample|Jpeg|PaddedRaw|Png|Raw|Wav|WebP)
    Encode(Base64|Jpeg) ExtractJpegShape Parse((Single)?(Sequence)?Example(V2)?|Tensor) DeserializeManySparse
    (Audio|Histogram|Image|Merge|Scalar|Tensor)Summary(V2)?
    Einsum (Gather|Scatter)Nd TensorScatter.* DataFormat(DimMap|VecPermute) ExtractGlimpse(V2)? ScaleAndTranslate
    ImageProjectiveTransformV[23] RaggedTensorToTensor (Ragged|Sparse)Cross(V2)?
    (Dense|Sparse)To(Dense|Sparse)SetOperation
    UniformQuantizedConvolution(Hybrid)? _Fused(Conv[23]D|DepthwiseConv2dNative|MatMul|BatchNormEx)
"""
"""Ops whose state stays in the session's memory and whose strings are only data. Their functions are checked too."""
_READERS = {"ReadFile": 0, "RestoreV2": 0, "InitializeTableFromTextFile": 1, "InitializeTableFromTextFileV2": 1}
"""Ops that do nothing outside but read the file that this input names."""
_CALLS = ("PartitionedCall", "StatefulPartitionedCall")


def require_contained(
    graph: Message, fetched: Iterable[str], fed: Mapping[str, Any], readable: Collection[Path] = ()
) -> None:
    """Refuse a run of a GraphDef that needs an op which reaches outside, unless to read one of these files.

    A file's name must be a constant or be fed, and reach the op through nothing but copies and calls.
    A checkpoint is named by its prefix.
    """
    allowed = {os.fsencode(path) for path in readable}
    functions = {function.signature.name: function for function in graph.library.function}
    given = {_node_name(name): _only_string(content) for name, content in fed.items()}
    pending: list[tuple[list[Message], Texts]] = [(_needed(graph, fetched, fed), given)]
    seen = set()
    for nodes, arguments in pending:
        texts = _texts(nodes, arguments)
        for node in nodes:
            passed = tuple(texts.get(_node_name(name), b"") for name in node.input if not name.startswith("^"))
            own = [] if _only_logs(node) or _reads_one_of(allowed, node.op, passed) else [node.op]
            for op_type in filter(_reaches_outside, [*own, *_mentioned(node.attr)]):
                raise UnavailableError(
                    f"op {op_type} (node {node.name!r}) may reach files, the network or Python, so it is not run"
                )
            is_call = node.op in _CALLS or node.op in functions
            known = tuple(text if text in allowed else b"" for text in passed) if is_call else ()
            for name in _callees(node, functions):
                if (name, known) not in seen:
                    seen.add((name, known))
                    names = (argument.name for argument in functions[name].signature.input_arg)
                    pending.append((functions[name].node_def, dict(zip(names, known, strict=False))))


@cache
def _reaches_outside(op_type: str) -> bool:
    definition = op_def_registry.get(op_type)
    if definition is None or re.fullmatch("|".join(_CONTAINED.split()), op_type):
        return False
    return (
        definition.is_stateful
        or "Dataset" in op_type  # A pipeline's handle may stand for files, and its ops need not say so.
        or any(argument.type == DT_STRING for argument in definition.input_arg)
        or any(re.search("string|func", attr.type) and not attr.HasField("allowed_values") for attr in definition.attr)
    )


def _only_logs(node: Message) -> bool:
    stream = node.attr["output_stream"].s if "output_stream" in node.attr else b"stderr"
    return node.op == "PrintV2" and stream in (b"stderr", b"stdout", b"log(info)", b"log(warning)", b"log(error)")


def _reads_one_of(allowed: set[bytes], op_type: str, passed: tuple[bytes, ...]) -> bool:
    return op_type in _READERS and not allowed.isdisjoint(passed[_READERS[op_type] :][:1])


def _needed(graph: Message, fetched: Iterable[str], fed: Iterable[str]) -> list[Message]:
    """A session runs nothing else, such as a frozen graph's ops for saving, or those behind a fed tensor."""
    unseen = {node.name: node for node in graph.node}
    names, nodes = list(fetched), []
    cuts = {name.removesuffix(":0") for name in fed}
    for name in names:
        if name.removesuffix(":0") not in cuts and (node := unseen.pop(_node_name(name), None)) is not None:
            nodes.append(node)
            names += node.input
    return nodes


def _texts(nodes: list[Message], arguments: Texts) -> Texts:
    texts = {node.name: _only_string(node.attr["value"].tensor.string_val) for node in nodes if node.op == "Const"}
    texts |= arguments
    copies: dict[str, list[str]] = {}
    for node in nodes:
        if node.op == "Identity" and node.name not in texts:
            copies.setdefault(_node_name(node.input[0]), []).append(node.name)
    names = list(texts)
    for name in names:
        for copy in copies.pop(name, ()):
            texts[copy] = texts[name]
            names.append(copy)
    return texts


def _callees(node: Message, functions: Mapping[str, Message]) -> Iterator[str]:
    """The runtime may swap a function for another that says that it implements the same."""
    for name in filter(functions.__contains__, (node.op, *_mentioned(node.attr))):
        yield name
        if "api_implements" in functions[name].attr:
            yield from (other for other, function in functions.items() if "api_implements" in function.attr)


def _mentioned(attrs: Mapping[str, Message]) -> Iterator[str]:
    for setting in attrs.values():
        for function in [setting.func] if setting.HasField("func") else setting.list.func:
            yield function.name
            yield from _mentioned(function.attr)


def _only_string(content: Any) -> bytes:
    items = content.flat if hasattr(content, "flat") else [content] if isinstance(content, (str, bytes)) else content
    return os.fsencode(items[0]) if len(items) == 1 and isinstance(items[0], (str, bytes)) else b""


def _node_name(tensor: str) -> str:
    return tensor.removeprefix("^").partition(":")[0]
