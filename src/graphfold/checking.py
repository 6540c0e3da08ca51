"""Verifies each entry point of one model against the same one of another."""

from collections.abc import Mapping, Sequence
from functools import partial

from graphfold import interface, pipeline
from graphfold.errors import OptionError
from graphfold.formats.document import Document
from graphfold.interface.names import by_entry, divided
from graphfold.options import Options
from graphfold.pipeline import Run
from graphfold.rewrite.context import Context
from graphfold.runtimes import verification
from graphfold.runtimes.verification import Checks, Verdict


def compare(original: Document, candidate: Document, options: Options, runs: Mapping[Document, Run] = {}) -> Verdict:
    """If the candidate is the result of these `runs`, a difference is traced to its rule."""
    shares, theirs = by_entry(original, options), candidate.entries
    data = [verification.read_data(path) for path in options.verify_data]
    columns = [divided(feed, "input", list(shares)) if len(shares) > 1 else [list(feed)] for feed in data]
    verdicts: dict[str, Verdict] = {}
    pairs = set()
    for key, entry in original.entries.items():
        is_alone = original.format is not candidate.format and len(shares) == len(set(theirs.values())) == 1
        if (other := next(iter(theirs.values())) if is_alone else theirs.get(key)) is None:
            return _unpaired(original, candidate, key)
        if (entry, other) not in pairs:
            pairs.add((entry, other))
            own, position = shares[entry], list(shares).index(entry)
            feeds = [{name: feed[name] for name in names[position]} for feed, names in zip(data, columns, strict=True)]
            checks = Checks(
                adapters=interface.adapters(entry, own),
                data=[feed for feed in feeds if feed or len(shares) == 1],
                rtol=own.rtol,
                atol=own.atol,
                is_halved=own.float16,
            )
            redo = partial(_redo, other, runs[other].options) if runs else None
            verdicts[key] = verification.verify(entry, other, checks, redo)
    return _overall(verdicts)


def _redo(
    entry: Document, options: Options, stop_after: int | None, skipped: Sequence[str]
) -> tuple[Document, Context]:
    fresh = entry.afresh()
    return fresh, pipeline.run(fresh, options.replace(skip=[*options.skip, *skipped]), stop_after=stop_after)


def _unpaired(original: Document, candidate: Document, key: str) -> Verdict:
    if original.format is not candidate.format:
        raise OptionError(
            f"{original.format.noun} and {candidate.format.noun} are compared on one --signature, if at all"
        )
    return Verdict("different", f"the second model has no signature {key!r}; if it was cut, give the same --signature")


def _overall(verdicts: Mapping[str, Verdict]) -> Verdict:
    for outcome in ("different", "unchecked"):
        for key, verdict in verdicts.items():
            if verdict.outcome == outcome:
                return verdict._replace(message=f"signature {key!r}: {verdict.message}") if key else verdict
    if len(verdicts) == 1:
        return next(iter(verdicts.values()))
    trials, error = sum(item.trials for item in verdicts.values()), max(item.error for item in verdicts.values())
    message = f"the same on {trials} inputs to {len(verdicts)} signatures, with errors up to {error:.2g}"
    return Verdict("same", message, trials, error)
