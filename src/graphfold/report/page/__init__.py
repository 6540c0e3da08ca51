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
from graphfold.report.text import size


def render(report: Report) -> str:
    markup, style, script = (files(__name__).joinpath(f"page.{kind}").read_text() for kind in ("html", "css", "js"))
    data = report.to_dict() | {
        "totals": report.totals,
        "sketches": sketches.by_rule(report.context.journal.changes),
        "transposeSizes": [size(nbytes) for _, nbytes, _ in report.transposes],
    }
    return Template(markup).substitute(
        style=style,
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        data=json.dumps(data, separators=(",", ":")).replace("<", "\\u003c"),
    )
