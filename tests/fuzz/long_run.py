"""The long run: `python -m fuzz.long_run`, in `tests`. It goes on after a fault, and exits with 1 if it met any."""

import argparse
import re
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from multiprocessing import get_context
from pathlib import Path

from fuzz.properties import Fault, Subject
from fuzz.recipes import Recipe, drawn, shrunk
from graphfold import passes

BATCH = 250
SAVED_PER_FAULT = 2


def examine(recipe):
    """The rules that fire, a Fault, or why the graph itself does not run."""
    try:
        subject = Subject(recipe.sketch())
        return subject.check() if subject.runs else subject.refusal
    except Fault as fault:
        return Fault(fault.kind, fault.detail, fault.rule)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"the generator fails at {Path(place.filename).name}:{place.lineno} with {error!r:.60}"


def runs_as_it_is(recipe):
    return bool(Subject(recipe.sketch()).runs)


def describe(recipe, fault):
    """The shrunk graph as text that graphfold reads, with the fault and the result in comments."""
    recipe, subject, fault = (
        (recipe, Subject(recipe.sketch()), fault) if fault.kind == "hang" else shrunk(recipe, fault)
    )
    sketch = subject.sketch
    notes = f"{fault}\nrecipe: {recipe}\noutputs: {','.join(subject.names)}"
    stages = {"in the end": None} if fault.kind == "unsettled" else {}
    if fault.change:
        stages = {"before the wrong change": fault.change - 1, "after it": fault.change}
    after = "".join(f"{title}:\n{sketch.text(subject.optimized(n)[1])}\n" for title, n in stages.items() if n != 0)
    above, below = ("".join(f"# {line}\n" for line in text.splitlines()) for text in (notes, after))
    return f"{fault.kind}-{fault.rule}-{recipe.start}{sketch.suffix}", f"{above}{sketch.text(subject.message)}\n{below}"


class Worker:
    """Another process, since a runtime may abort on a graph."""

    def __init__(self):
        self.pool = None

    def call(self, function, *arguments):
        self.pool = self.pool or ProcessPoolExecutor(1, get_context("spawn"))
        try:
            return self.pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            self.pool = None
            return None


def run(format, count, seed, folder):
    fired, faults, refusals, worker, start = Counter(), Counter(), Counter(), Worker(), time.monotonic()
    for first in range(0, count, BATCH):
        for recipe in drawn(format, min(BATCH, count - first), seed << 32 | first):
            outcome = worker.call(examine, recipe)
            if outcome is None:
                is_ours = worker.call(runs_as_it_is, recipe)
                outcome = Fault("aborts", f"recipe: {recipe}") if is_ours else "the runtime aborts"
            if isinstance(outcome, str):
                refusals[re.sub(r"v\d+", "v", outcome)[-130:]] += 1
            elif isinstance(outcome, Fault):
                faults[outcome.kind, outcome.rule] += 1
                if faults[outcome.kind, outcome.rule] <= SAVED_PER_FAULT:
                    name, text = worker.call(describe, recipe, outcome) or (str(recipe), str(outcome))
                    folder.mkdir(parents=True, exist_ok=True)
                    (folder / name).write_text(text)
                    print(folder / name, flush=True)
            else:
                fired.update(outcome)
    print(f"{format}: {count:,} graphs in {time.monotonic() - start:.0f} s, of which {refusals.total():,} do not run")
    for reason, times in refusals.most_common(12):
        print(f"  {times:7,}  {reason}")
    for (kind, rule), times in faults.most_common():
        print(f"  {times:7,}  FAULT {kind} {rule}")
    return fired, faults.total()


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz.long_run", description=__doc__)
    parser.add_argument("--onnx", type=int, default=0, metavar="COUNT")
    parser.add_argument("--graphdef", type=int, default=0, metavar="COUNT")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("faults"), help="the folder for graphs that fail")
    parser.add_argument("--brief", action="store_true", help="leave out how often each rule fired")
    parser.add_argument("--replay", type=Recipe.parse, metavar="RECIPE", help="check one recipe from a saved graph")
    arguments = parser.parse_args()
    if arguments.replay:
        outcome = examine(arguments.replay)
        print(describe(arguments.replay, outcome)[1] if isinstance(outcome, Fault) else outcome)
        return isinstance(outcome, Fault)
    counts = {format: count for format in ("onnx", "graphdef") if (count := getattr(arguments, format))}
    results = [run(format, count, arguments.seed, arguments.out) for format, count in counts.items()]
    names = list(dict.fromkeys(rule.name for rule in passes.rules(*counts)))
    if not arguments.brief:
        print(f"{'':32}" + "".join(f"{format:>10}" for format in counts))
        for name in names:
            print(f"{name:32}" + "".join(f"{fired[name]:10,}" for fired, _ in results))
    print("never fired:", ", ".join(n for n in names if not any(fired[n] for fired, _ in results)) or "none")
    return any(faults for _, faults in results)


if __name__ == "__main__":
    sys.exit(main())
