"""What became of each original node, and which rules are behind each new one.

It is all read from the journal afterwards, so a run without a report pays nothing for it.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice

from graphfold.ir.graph import ABSENT, Constant, Input, Node, Value
from graphfold.rewrite.journal import Change

_MOST_HEIRS = 64
_MOST_SUCCESSORS = 256
"""Without these limits, a long chain that ends in many nodes would take quadratic time and space."""
_LARGEST_PATTERN = 16

type Latest = Callable[[Value], Value]
"""The value that has taken another's place by the end, which is how edges of different ages are compared."""


def successors(changes: Sequence[Change], remaining: Iterable[Node]) -> Mapping[Node, Iterable[Node]]:
    """For each node, those of the result that do its work. One that remains is among its own."""
    found: dict[Node, dict[Node, None]] = {node: {node: None} for node in remaining}
    replacements: dict[Value, Value] = {}
    for change in reversed(changes):
        for node, heirs in _heirs(change, lambda value: replacements.get(value, value)).items():
            reached = dict.fromkeys(each for heir in heirs for each in islice(found.get(heir, ()), _MOST_SUCCESSORS))
            found.setdefault(node, {}).update(islice(reached.items(), len(heirs) + _MOST_SUCCESSORS))
        for old, new in reversed(change.replaced):
            replacements[old] = replacements.get(new, new)
    return found


def stand_ins(changes: Iterable[Change]) -> dict[Node, Node]:
    """For each node that gave way to one that was there already, that one."""
    found: dict[Node, Node] = {}
    for change in changes:
        added = set(change.added)
        found |= {old.producer: new.producer for old, new in change.replaced if new.producer not in added}
    return found


def authors(changes: Iterable[Change]) -> dict[Node, list[str]]:
    """The rules behind each node, in order. A node that is built again as the same op keeps those that it had."""
    found: dict[Node, list[str]] = {}
    for change in changes:
        rebuilt = {new.producer: old.producer for old, new in change.replaced if is_alike(old.producer, new.producer)}
        for node in change.added:
            earlier = [*_models(node), *([rebuilt[node]] if node in rebuilt else [])]
            found[node] = _then(next((found[each] for each in earlier if each in found), []), change.rule)
        if _is_in_place(change):
            found[change.site] = _then(found.get(change.site, []), change.rule)
    return found


def is_alike(node: Node, other: Node) -> bool:
    return node.op_type == other.op_type or (isinstance(node, Constant) and isinstance(other, Constant))


def _then(rules: list[str], rule: str) -> list[str]:
    """The first stays first, and each later one stands where it last came."""
    return rules if rules == [rule] else [*rules[:1], *(other for other in rules[1:] if other != rule), rule]


def _models(node: Node) -> Iterator[Node]:
    """What it is a copy of. A rule may copy twice in one change, and drop the first."""
    if (model := node.copy_of) is not None:
        yield model
        if model.copy_of is not None and not model.alive:
            yield model.copy_of


def _is_local(change: Change) -> bool:
    return change.site is not change.site.graph.sink


def _is_in_place(change: Change) -> bool:
    return _is_local(change) and not change.replaced and change.site not in change.removed


def _heirs(change: Change, latest: Latest) -> dict[Node, list[Node]]:
    """The nodes that took over from each in one change.

    A node passes to its copies and to what replaces it, and to whatever was built for those. One that only lost its
    readers goes where they went, and to the only new node of its op, which is how siblings are merged.
    """
    added, heirs = dict.fromkeys(change.added), defaultdict[Node, list[Node]](list)
    fresh = {latest(value): node for node in added if node.copy_of is None for value in node.outputs}
    counts = Counter(node.op_type for node in added if not isinstance(node, Constant) and _is_local(change))
    only = {node.op_type: [node] for node in added if counts[node.op_type] == 1}
    for node in added:
        for model in _models(node):
            heirs[model] += _with_parts(node, fresh, latest)
    for old, new in change.replaced:
        if new.producer.copy_of and new.producer in added and old.producer.op_type in only:  # It has moved upstream.
            heirs[old.producer] += _with_parts(only[old.producer.op_type][0], fresh, latest)
        elif new.producer in added:
            heirs[old.producer] += _with_parts(new.producer, fresh, latest)
        elif is_alike(old.producer, new.producer) or isinstance(new.producer, Constant):
            heirs[old.producer].append(new.producer)

    # A node may also be absorbed at a distance, as a factor is by the weights of a layer further on.
    placed = {node for nodes in heirs.values() for node in nodes}
    takers = [node for node in added if node not in placed or (_is_local(change) and len(added) <= _LARGEST_PATTERN)]
    takers = [change.site] * _is_in_place(change) + takers[:_MOST_HEIRS]
    inherited = defaultdict[Node, dict[Node, None]](dict)
    for node in change.removed:  # Readers come first.
        if node not in heirs:
            nearest = inherited.get(node) or (takers if node.graph is change.site.graph else ())
            heirs[node] = [*only.get(node.op_type, ()), *islice(nearest, _MOST_HEIRS)] if nearest else []
        for value in node.inputs if heirs[node] else ():
            inherited[value.producer].update(dict.fromkeys(heirs[node][:_MOST_HEIRS]))
    if _is_local(change):
        heirs[change.site] += [node for node in takers if node not in placed]
        heirs |= dict.fromkeys(_shared_steps(change, latest), heirs[change.site])
    return heirs


def _with_parts(node: Node, fresh: dict[Value, Node], latest: Latest) -> list[Node]:
    found = [node]
    for member in found:
        for value in member.inputs[:_MOST_HEIRS]:
            if (part := fresh.get(latest(value))) is not None and len(found) < _MOST_HEIRS and part not in found:
                found.append(part)
    return found


def _shared_steps(change: Change, latest: Latest) -> list[Node]:
    """The nodes of a fused pattern that stayed for other readers: those between what it reads and what was removed."""
    if len(change.added) > _LARGEST_PATTERN or any(new.producer not in change.added for _, new in change.replaced):
        return []
    read = {latest(value) for node in change.added for value in node.inputs}
    members, steps = set(change.removed), list[Node]()
    pending = [value for node in change.removed for value in node.inputs] if read else []
    for value in pending:
        node, is_data = value.producer, value is not ABSENT and value.tensor is None and value.entries is None
        if is_data and node not in members and latest(value) not in read:
            if isinstance(node, Input) or len(steps) == _LARGEST_PATTERN:
                return []
            members.add(node)
            steps.append(node)
            pending += node.inputs
    return steps
