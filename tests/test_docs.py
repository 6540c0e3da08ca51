"""The manual's examples work, and its tables are current."""

import re
import shlex

import pytest

from graphfold import cli, passes, pipeline
from graphfold.options import OPTIONS, Options
from support.command import EXAMPLE, ROOT, saved
from support.onnx import parse

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", ["README.md", "docs/usage.md", "docs/reports.md", "docs/extending.md"])
def test_python_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    saved(parse(EXAMPLE.read_text()), tmp_path / "model.onnx")
    examples = blocks(ROOT / page, "python")
    assert examples
    exec(compile("\n".join(examples), page, "exec"), {"__name__": "example"})


def test_commands_have_real_options():
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.replace("\\\n", "").splitlines()]
    commands = [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("graphfold ")]
    assert commands
    for arguments in commands:
        given = vars(cli._parse(arguments))
        pipeline.chosen_rules("onnx", Options(**{keyword: given.get(keyword) for keyword in OPTIONS}))


def test_links_lead_somewhere():
    links = [(page, link) for page in PAGES for link in re.findall(r"]\(([\w./-]+)(?:#[\w-]+)?\)", page.read_text())]
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_the_table_of_passes_is_current():
    listed = re.findall(r"^\| `([\w-]+)` \|", (ROOT / "docs" / "rules.md").read_text(), re.MULTILINE)
    assert set(listed) == {rule.group for rule in passes.rules(*pipeline.DIALECTS)}


def test_rules_named_for_those_who_move_exist():
    ours = [line.split("|")[-2] for line in (ROOT / "docs" / "migrating.md").read_text().splitlines() if "|" in line]
    named = {name for cell in ours for name in re.findall(r"(?<![\w-])[a-z]+(?:-[a-z]+)+(?=[`,])", cell)}
    assert named
    assert named <= {name for rule in passes.rules(*pipeline.DIALECTS) for name in (rule.name, rule.group)}
