"""The programs that take a model next. A package for each dialect has a file for each, and names them in `NAMES`."""

from collections.abc import Iterable, Sequence
from importlib import import_module

from graphfold.errors import unknown_name
from graphfold.targets.target import Audience, Target

PORTABLE = "portable"


def names(dialect: str) -> Sequence[str]:
    """The format's own runtime comes first."""
    return import_module(f"{__name__}.{dialect}").NAMES  # type: ignore[no-any-return]


def built_in(dialect: str, name: str) -> Target:
    return import_module(f"{__name__}.{dialect}.{name}").TARGET  # type: ignore[no-any-return]


def audience(dialect: str, chosen: Sequence[str] = (), own: Iterable[Target] = ()) -> Audience:
    """The format's runtime is always part of it, so that any result can be verified."""
    custom = {target.name: target for target in own}
    named = [name for name in chosen if name != PORTABLE]
    targets = [_resolved(dialect, name, custom) for name in chosen or [PORTABLE]]
    runtime = _resolved(dialect, names(dialect)[0], custom)
    runs = built_in(dialect, runtime.name).runs
    targets.append(Target(runtime.name, runtime.limits, runs=runs, traits=runtime.traits))
    return Audience(targets, named, next(target.traits for target in targets if target.traits))


def _resolved(dialect: str, name: str, custom: dict[str, Target], within: Sequence[str] = ()) -> Target:
    """The target with all that it takes over from others. A user's target that is like itself adjusts ours."""
    if name in custom and name not in within:
        target, within = custom[name], [*within, name]
    elif name in names(dialect):
        target = built_in(dialect, name)
    else:
        raise unknown_name("target", name, [*names(dialect), *custom])
    bases = [_resolved(dialect, base, custom, within) for base in target.like]
    inherited = [limit for base in bases for limit in base.limits]
    for lifted in target.lifts - {limit.name for limit in inherited}:
        raise unknown_name(f"limit that {name} could lift called", lifted, (limit.name for limit in inherited))
    kept = [limit if name == PORTABLE else limit._replace(consumer=name) for limit in inherited]
    return Target(
        name,
        [*(limit for limit in kept if limit.name not in target.lifts), *target.limits],
        fuses=target.fuses.union(*(base.fuses for base in bases)),
        patterns=[*(pattern for base in bases for pattern in base.patterns), *target.patterns],
        traits=next((each.traits for each in (target, *bases) if each.traits), None),
    )
