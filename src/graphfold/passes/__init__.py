"""The rules. `table` lists those of every dialect, and a package named after a dialect has that dialect's own."""

from importlib import import_module
from types import ModuleType

from graphfold.passes.table import TABLE
from graphfold.rewrite.gates import Gates
from graphfold.rewrite.rule import Rule


def rules(*dialects: str) -> list[Rule]:
    """Every rule that applies to these dialects."""
    table = [*(listed for dialect in dialects for listed in of_dialect(dialect).TABLE), *TABLE]
    return [rule for listed in table for rule in listed.rules()]


def gates(dialect: str) -> type[Gates]:
    """What keeps a rewritten value under its old conditions."""
    return of_dialect(dialect).GATES  # type: ignore[no-any-return]


def of_dialect(name: str) -> ModuleType:
    return import_module(f"{__name__}.{name}")
