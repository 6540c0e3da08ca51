from pathlib import Path

import pytest

from graphfold import passes, pipeline
from graphfold.passes.table import OTHER_NAMES

FILES = passes.files(*pipeline.DIALECTS)


@pytest.mark.parametrize("listed", [listed for listed in FILES if listed.needs], ids=lambda listed: listed.module)
def test_a_file_is_loaded_wherever_one_of_its_rules_could_fire(listed):
    def is_covered(families):
        return all({kind.__name__ for kind in family.__mro__} & {*listed.needs.split()} for family in families)

    for rule in listed.rules():
        assert is_covered(rule.families) or (rule.reading and is_covered(rule.reading)), rule.name


def test_every_file_of_rules_is_listed():
    root = Path(passes.__file__).parent
    holding = [path for path in root.rglob("*.py") if "\nRULES = " in path.read_text()]
    assert {".".join(path.relative_to(root).with_suffix("").parts) for path in holding} == {f.module for f in FILES}


def test_released_names_are_still_known():
    known = {name for rule in passes.rules(*pipeline.DIALECTS) for name in (rule.name, rule.group)} | {*OTHER_NAMES}
    assert set(Path(__file__).with_name("released_names.txt").read_text().split()) - known == set()
