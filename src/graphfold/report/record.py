"""The JSON report, whose layout `docs/reports.md` describes."""

import math
from collections import defaultdict
from typing import Any

from graphfold import __version__
from graphfold.ir.graph import Constant, Node
from graphfold.report import lineage
from graphfold.report.account import Report, op_name

LAYOUT_VERSION = 1
"""It rises when a field goes or changes its meaning, and not when one is added."""
MOST_ORIGINS = 64


def build(report: Report) -> dict[str, Any]:
    ids = {node: index for index, node in enumerate(report.original)}

    def id_of(node: Node) -> int:
        return ids.setdefault(node, len(ids))

    changes = [
        {"rule": change.rule, "removed": list(map(id_of, change.removed)), "added": list(map(id_of, change.added))}
        | ({} if change.site is change.site.graph.sink else {"at": id_of(change.site)})
        for change in report.context.journal.changes
    ]
    causes = report.context.journal.causes
    declined = [
        {"node": id_of(node), "rule": rule, "reason": reason, "cause": causes.get((node, rule), "rule")}
        for node, rule, reason in report.declined
    ]
    transposes = [{"node": id_of(node), "bytes": size, "reason": reason} for node, size, reason in report.transposes]
    refused = [
        {
            "node": id_of(node),
            "target": limit.consumer,
            "limit": limit.name,
            "reason": str(limit),
            "option": limit.option,
        }
        for node, limit in report.refused
    ]
    return {
        "version": LAYOUT_VERSION,
        "graphfold": __version__,
        "format": report.format.name,
        "source": report.source and str(report.source),
        "target": report.target and str(report.target),
        "before": report.before._asdict(),
        "after": report.after._asdict(),
        "assumed_sizes": report.assumed_sizes,
        **_ports(report),
        "signatures": {key: _ports(part) for key, part in report.signatures.items()},
        "notes": list(report.notes),
        "verification": report.verdict and _verification(report.verdict._asdict()),
        "hints": [hint._asdict() for hint in report.hints],
        "rules": [_rule(report, name, count) for name, count in report.rules.items()],
        "changes": changes,
        "declined": declined,
        "targets": report.context.audience.named,
        "refused": refused,
        "transposes": transposes,
        "nodes": _nodes(report, ids),
    }


def _ports(report: Report) -> dict[str, Any]:
    return {
        "inputs": [port._asdict() for port in report.inputs],
        "outputs": [port._asdict() for port in report.outputs],
    }


def _verification(verdict: dict[str, Any]) -> dict[str, Any]:
    return verdict | {"error": verdict["error"] if math.isfinite(verdict["error"]) else None}  # JSON has no infinity.


def _rule(report: Report, name: str, changes: int) -> dict[str, Any]:
    """Not every change is a rule's: dead code goes by itself, and options make changes too."""
    rule = report.known_rules().get(name)
    return {"name": name, "pass": rule and rule.group, "identity": rule and rule.identity, "changes": changes}


def _nodes(report: Report, ids: dict[Node, int]) -> list[dict[str, Any]]:
    changes, remaining, originals = report.context.journal.changes, set(report.remaining), len(report.original)
    for node in report.remaining:
        ids.setdefault(node, len(ids))
    successors, stand_ins = lineage.successors(changes, report.remaining), lineage.stand_ins(changes)
    authors, written = lineage.authors(changes), report.written_names()
    origins, heirs = defaultdict(list), {}
    for node in sorted(report.original, key=lambda node: isinstance(node, Constant)):
        others = [each for each in successors.get(node, ()) if each is not node]
        ops = [] if isinstance(node, Constant) else [each for each in others if not isinstance(each, Constant)]
        heirs[node] = ops or others  # What became of an op is plainer without the weights of its successor.
        for heir in heirs[node]:
            origins[heir].append(ids[node])

    entries = []
    for node, index in ids.items():
        name, *outputs = str(node.label), *(str(value.name) for value in node.outputs if value.name)
        rules, in_file = authors.get(node, []), list(dict.fromkeys(written.get(node, ())))
        facts: dict[str, Any]
        if index < originals:
            facts = {"fate": "kept" if node in remaining else "removed"}
            facts["successors"] = [ids[heir] for heir in heirs[node]]
            facts["changed_by"] = rules if node in remaining else None
            facts["written_as"] = in_file if set(in_file) - {name, *outputs} else None
        elif node in remaining:
            name, *outputs = in_file or [name, *outputs]
            facts = {"fate": "new", "made_by": next(iter(rules), None), "changed_by": rules[1:]}
        else:
            facts = {"fate": "interim"}
        facts["constant"] = isinstance(node, Constant)
        facts["outputs"] = [output for output in outputs if output != name]
        entry = {"name": name, "op": op_name(node)} | {field: fact for field, fact in facts.items() if fact}
        if entry["fate"] == "new":
            entry["origins"] = origins[node][:MOST_ORIGINS]
        elif node not in remaining and (other := stand_ins.get(node)) in ids:
            entry["merged_into" if lineage.is_alike(node, other) else "replaced_by"] = ids[other]
        entries.append(entry)
    return entries
