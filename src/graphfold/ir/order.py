"""Puts nodes after the nodes that they depend on, without recursing on the graph's depth."""

from collections.abc import Iterable

from graphfold.errors import ModelError
from graphfold.ir.graph import Graph, Node, Value


def captures(node: Node) -> list[Value]:
    """The outer values that the node's bodies read."""
    inner = {graph: None for body in node.bodies for graph in body.nested()}
    read = (value for graph in inner for reader in (*graph.nodes, graph.sink) for value in reader.inputs)
    return list({value: None for value in read if value.producer.alive and value.producer.graph not in inner})


def predecessors(node: Node) -> list[Node]:
    found = [value.producer for value in node.inputs]
    if node.bodies:
        found += [value.producer for value in captures(node)]
    if node.controls:
        found += node.controls
    return found


def sort(graph: Graph) -> None:
    """Reorder `graph.nodes`, moving a node only where a reader needs it earlier."""
    placed: dict[Node, None] = {}
    for root in graph.nodes:
        if root in placed:
            continue
        if not (root.bodies or root.controls):
            for value in root.inputs:
                if value.producer not in placed:
                    break
            else:  # Most nodes are in their place already.
                placed[root] = None
                continue
        path = {root: iter(predecessors(root))}
        node = root
        while True:
            for before in path[node]:
                if before not in placed and before.graph is graph and not before.feeds_back:
                    if before in path:
                        raise ModelError(f"the graph has a cycle through node {before.label!r}")
                    node = before
                    path[node] = iter(predecessors(node))
                    break
            else:
                placed[path.popitem()[0]] = None
                if not path:
                    break
                node = next(reversed(path))
    graph.nodes = placed


def number(graph: Graph, nodes: list[Node]) -> None:
    """Sort the graph and its bodies, append their nodes and sinks to `nodes`, and set `order`."""
    sort(graph)
    for node in (*graph.nodes, graph.sink):
        for body in node.bodies:
            number(body, nodes)
        nodes.append(node)
        node.order = len(nodes)


def needed(roots: Iterable[Node], *, up_to: type[Node] | tuple[()] = ()) -> set[Node]:
    """The roots and everything that they depend on, through back edges and into bodies, but not past `up_to`."""
    found = set(roots)
    pending = list(found)
    while pending:
        node = pending.pop()
        for value in () if isinstance(node, up_to) else node.inputs:
            if value.producer not in found:
                found.add(value.producer)
                pending.append(value.producer)
        if node.controls or node.bodies:
            more = {*node.controls, *(body.sink for body in node.bodies)} - found
            found |= more
            pending += more
    return found
