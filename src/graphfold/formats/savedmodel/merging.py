"""Joins the graphs of signatures into one, in which they share whatever has come out the same."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping

from graphfold.formats.document import Namespace
from graphfold.formats.graphdef.library import rename_callees
from graphfold.formats.graphdef.schema import Proto
from graphfold.formats.savedmodel import freezing, graphs
from graphfold.formats.savedmodel.graphs import Index, node_name
from graphfold.formats.savedmodel.metagraph import MetaGraph
from graphfold.formats.savedmodel.signatures import Port, ports
from graphfold.ir import dtypes
from graphfold.ops.graphdef.types import CODES

_LIST = CODES[dtypes.BY_NAME["variant"]]


def merged(meta: MetaGraph, parts: Collection[tuple[Proto, Proto]], prepare: Callable[[Proto], None]) -> Proto:
    """`parts` are graphs with their signatures, which are changed to follow the nodes that get other names.

    The initializers and the resources come from the original, so that each exists once.
    """
    whole = meta.index.extract(meta.index.needed([*meta.roots, *meta.resources]))
    freezing.shrink_unread(whole, meta.payloads)
    prepare(whole)
    ends = {node_name(port.tensor) for _, signature in parts for port in _ports(signature)}.difference(meta.resources)
    taken = Namespace(node.name for graph in (whole, *(graph for graph, _ in parts)) for node in graph.node)
    inner = {name: taken.claim(name) for name in sorted(ends)}
    for graph, signature in parts:
        prepare(graph)
        own = {node_name(port.tensor) for port in _ports(signature)}
        # Clients know an input or output by its tensor's name, so no other signature's inner node may take that.
        graphs.rename(graph.node, {name: other for name, other in inner.items() if name not in own})
        _add_functions(whole.library, graph, unshareable(meta, graph))
        names = _add_nodes(whole, graph, meta.resources, taken)
        for port in _ports(signature):
            port.point_at(graphs.renamed(port.tensor, names))
    index = Index(whole)
    used = index.needed([*meta.roots, *(port.tensor for _, signature in parts for port in _ports(signature))])
    return index.extract(used)


def unshareable(meta: MetaGraph, graph: Proto) -> list[str]:
    """TensorFlow Lite converts no list in a function that two signatures run themselves.

    It could not convert a TensorFlow 1 model that has that, which is left to share.
    """
    functions = graph.library.function if meta.proto.HasField("object_graph_def") else ()
    return [item.signature.name for item in functions if any(arg.type == _LIST for arg in item.signature.input_arg)]


def _ports(signature: Proto) -> list[Port]:
    return [*ports(signature.inputs).values(), *ports(signature.outputs).values()]


def _add_nodes(whole: Proto, graph: Proto, resources: Collection[str], taken: Namespace) -> dict[str, str]:
    present = {node.name: node for node in whole.node}
    nodes = {node.name: node for node in graph.node if node.name not in resources}
    clashes = _clashes(nodes, present, lambda name: map(node_name, nodes[name].input))
    names = {name: taken.claim(name) for name in clashes}
    graphs.rename(graph.node, names)
    whole.node.extend(node for node in nodes.values() if node.name not in present)
    return names


def _add_functions(library: Proto, graph: Proto, private: Collection[str]) -> None:
    present, own = {function.signature.name: function for function in library.function}, Index(graph)
    taken = Namespace([*present, *own.functions])
    names = {
        name: taken.claim(name)
        for name in _clashes(own.functions, present | dict.fromkeys(present.keys() & private), own.callees)
    }
    for nodes in graphs.bodies(graph):
        rename_callees(nodes, names)
    for name, function in own.functions.items():
        function.signature.name = names.get(name, name)
    for entry in graph.library.gradient:
        entry.function_name, entry.gradient_func = (names.get(n, n) for n in (entry.function_name, entry.gradient_func))
    library.gradient.extend(entry for entry in graph.library.gradient if entry.function_name not in present)
    library.function.extend(function for function in graph.library.function if function.signature.name not in present)


def _clashes(new: Mapping[str, Proto], old: Mapping[str, Proto], needs: Callable[[str], Iterable[str]]) -> list[str]:
    """The names that stand for different things in the two, by themselves or through what they need."""
    users = defaultdict(list)
    for name in new:
        for needed in needs(name) if name in old else ():
            users[needed].append(name)
    return list(graphs.closure((name for name in new if old.get(name, new[name]) != new[name]), users.__getitem__))
