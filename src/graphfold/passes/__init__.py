"""The rules. `table` lists those of every dialect, and a package named after a dialect has that dialect's own."""

from importlib import import_module
from types import ModuleType

from graphfold.passes.table import TABLE, Listed
from graphfold.rewrite.rule import Rule


def files(*dialects: str) -> list[Listed]:
    return [*(listed for dialect in dialects for listed in of_dialect(dialect).TABLE), *TABLE]


def rules(*dialects: str) -> list[Rule]:
    """Every rule that applies to these dialects."""
    return [rule for listed in files(*dialects) for rule in listed.rules()]


def of_dialect(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")
