"""The JSON report, whose layout `docs/reports.md` describes."""

import math
from typing import Any

from graphfold import __version__
from graphfold.ir.graph import Node
from graphfold.report import lineage
from graphfold.report.account import Report, op_name

LAYOUT_VERSION = 1
"""It rises when a field goes or changes its meaning, and not when one is added."""


def build(report: Report) -> dict[str, Any]:
    ids = {node: index for index, node in enumerate(report.original)}

    def id_of(node: Node) -> int:
        return ids.setdefault(node, len(ids))

    changes = [
        {"rule": change.rule, "removed": list(map(id_of, change.removed)), "added": list(map(id_of, change.added))}
        | ({} if change.site is change.site.graph.sink else {"at": id_of(change.site)})
        for change in report.context.journal.changes
    ]
    declined = [{"node": id_of(node), "rule": rule, "reason": reason} for node, rule, reason in report.declined]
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
    origins = lineage.origins(report.context.journal.changes)
    remaining = dict.fromkeys(report.remaining)
    originals = len(report.original)
    entries = []
    for index, node in enumerate(ids | remaining):
        entry: dict[str, Any] = {"name": str(node.label), "op": op_name(node)}
        if names := [str(value.name) for value in node.outputs if value.name and value.name != node.label]:
            entry["outputs"] = names
        if index < originals:
            entry["fate"] = "kept" if node in remaining else "removed"
        elif node in remaining:
            entry["fate"] = "new"
            entry["origins"] = [ids[origin] for origin in origins.get(node, ()) if ids.get(origin, index) < originals]
        else:
            entry["fate"] = "interim"
        entries.append(entry)
    return entries
