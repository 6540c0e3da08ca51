"""The report as one page that needs no other file.

What comes from the model reaches the page only as JSON, and its script makes only text of it.
"""

import base64
import hashlib
import json
from importlib.resources import files
from string import Template

from graphfold.report.account import Report
from graphfold.report.page import sketches
from graphfold.report.text import amount, size


def render(report: Report) -> str:
    markup, style, script = (files(__name__).joinpath(f"page.{kind}").read_text() for kind in ("html", "css", "js"))
    products = report.before.multiply_adds_by_op, report.after.multiply_adds_by_op
    data = report.to_dict() | {
        "formatTitle": report.format.title,
        "totals": report.totals,
        "amounts": {count: amount(count) for by_op in products for count in by_op.values()},
        "refusedBefore": len(dict(report.refused_before)),
        "sketches": sketches.by_rule(report.context.journal.changes),
        "transposeSizes": [
            "about " * (nbytes is not None and node.output.static_shape is None) + size(nbytes)
            for node, nbytes, _ in report.transposes
        ],
    }
    return Template(markup).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
