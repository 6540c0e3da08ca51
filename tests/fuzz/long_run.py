"""The long run: `python -m fuzz.long_run`, in `tests`. It goes on after a fault, and exits with 1 if it met any."""

import argparse
import re
import sys
import time
import traceback
from collections import Counter
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from itertools import chain
from multiprocessing import get_context
from pathlib import Path
from pkgutil import resolve_name
from queue import SimpleQueue

from fuzz import damage
from fuzz.properties import Fault, Setting, Subject
from fuzz.recipes import Recipe, drawn, shrunk
from graphfold import passes

BATCH = 250
SAVED_PER_FAULT = 2
DAMAGED_PER_GRAPH = 25
ONLY_INFER = {"loop-shapes", "known-arguments"}
"""Rules that add facts and change no node, so that no firing is recorded."""


def examine(recipe, setting=None):
    """The rules that fire, a Fault, or why the graph itself does not run."""
    try:
        subject = Subject(recipe.sketch(), setting=setting)
        return subject.check() if subject.runs else subject.refusal
    except Fault as fault:
        return Fault(fault.kind, fault.detail, fault.rule)
    except Exception as error:
        place = traceback.extract_tb(error.__traceback__)[-1]
        return f"the generator fails at {Path(place.filename).name}:{place.lineno} with {error!r:.60}"


def runs_as_it_is(recipe, setting):
    return bool(Subject(recipe.sketch(), setting=setting).runs)


def describe(recipe, fault, setting):
    """The shrunk graph as text that graphfold reads, with the fault and the result in comments."""
    if fault.kind == "hang":
        subject = Subject(recipe.sketch(), setting=setting)
    else:
        recipe, subject, fault = shrunk(recipe, fault, setting)
    sketch = subject.sketch
    notes = f"{fault}\nrecipe: {recipe}\noutputs: {','.join(subject.names)}\noptions: {subject.wishes}"
    notes += f"\ntarget: {','.join(subject.options.target)}"
    stages = {"in the end": None} if fault.kind == "unsettled" else {}
    if fault.change:
        stages = {"before the wrong change": fault.change - 1, "after it": fault.change}
    after = "".join(f"{title}:\n{sketch.text(subject.optimized(n)[1])}\n" for title, n in stages.items() if n != 0)
    above, below = ("".join(f"# {line}\n" for line in text.splitlines()) for text in (notes, after))
    text = f"{above}{sketch.text(subject.message)}\n{below}"
    return {f"{fault.kind}-{fault.rule}-{recipe.start}{sketch.suffix}": text}


class Workers:
    """Other processes, each in a pool of its own, since a runtime may abort on a graph."""

    def __init__(self, count):
        self.count, self.idle = count, SimpleQueue()
        for _ in range(count):
            self.idle.put(None)

    def call(self, function, *arguments, if_it_aborts=None):
        pool = self.idle.get() or ProcessPoolExecutor(1, get_context("spawn"))
        try:
            return pool.submit(function, *arguments).result()
        except BrokenProcessPool:
            pool = None
            return if_it_aborts
        finally:
            self.idle.put(pool)


class Tally:
    def __init__(self, folder):
        self.folder, self.faults, self.start = folder, Counter(), time.monotonic()

    def add(self, fault, make_file):
        """The first few of each kind are saved."""
        self.faults[fault.kind, fault.rule] += 1
        if self.faults[fault.kind, fault.rule] <= SAVED_PER_FAULT:
            self.folder.mkdir(parents=True, exist_ok=True)
            for name, content in make_file().items():
                (self.folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
                print(self.folder / name, flush=True)

    def close(self, headline):
        print(f"{headline}, in {time.monotonic() - self.start:.0f} s")
        for (kind, rule), times in self.faults.most_common():
            print(f"  {times:7,}  FAULT {kind} {rule}")
        return self.faults.total()


def batches(format, count, seed):
    return (drawn(format, min(BATCH, count - first), seed << 32 | first) for first in range(0, count, BATCH))


def outcomes(format, count, seed, workers, setting):
    def examined(recipe):
        outcome = workers.call(examine, recipe, setting)
        if outcome is None:
            is_ours = workers.call(runs_as_it_is, recipe, setting)
            outcome = Fault("aborts", f"recipe: {recipe}") if is_ours else "the runtime aborts"
        return recipe, outcome

    with ThreadPoolExecutor(workers.count) as threads:
        for batch in batches(format, count, seed):
            yield from threads.map(examined, batch)


def check_graphs(format, count, seed, folder, workers, setting):
    fired, refusals, tally = Counter(), Counter(), Tally(folder)
    for recipe, outcome in outcomes(format, count, seed, workers, setting):
        if isinstance(outcome, str):
            refusals[re.sub(r"v\d+", "v", outcome)[-130:]] += 1
        elif isinstance(outcome, Fault):
            tally.add(outcome, lambda r=recipe, f=outcome: workers.call(describe, r, f, setting) or {str(r): str(f)})
        else:
            fired.update(outcome)
    faults = tally.close(f"{format}: {count:,} graphs, of which {refusals.total():,} do not run as generated")
    for reason, times in refusals.most_common(8):
        print(f"  {times:7,}  {reason}")
    return fired, faults


def damaged(recipe):
    return list(damage.variants(recipe.sketch(), DAMAGED_PER_GRAPH))


def check_damaged(count, seed, folder, workers):
    tally, done = Tally(folder), 0
    for format in ("onnx", "graphdef"):
        for recipe in chain.from_iterable(batches(format, count // DAMAGED_PER_GRAPH // 2, seed)):
            for suffix, data in workers.call(damaged, recipe):
                done += 1
                if fault := workers.call(damage.fault_of, suffix, data, if_it_aborts=Fault("aborts", "")):
                    name = f"{fault.kind}-{fault.rule}-{done}"
                    tally.add(fault, {f"{name}{suffix}": data, f"{name}.txt": str(fault)}.copy)
    return tally.close(f"{done:,} damaged files")


def main():
    parser = argparse.ArgumentParser(prog="python -m fuzz.long_run", description=__doc__)
    parser.add_argument("--onnx", type=int, default=0, metavar="COUNT")
    parser.add_argument("--graphdef", type=int, default=0, metavar="COUNT")
    parser.add_argument("--damaged", type=int, default=0, metavar="COUNT", help="check damaged files instead")
    parser.add_argument("--jobs", type=int, default=1, help="processes that check graphs")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, default=Path("faults"), help="the folder for graphs that fail")
    parser.add_argument("--brief", action="store_true", help="leave out how often each rule fired")
    parser.add_argument("--replay", type=Recipe.parse, metavar="RECIPE", help="check one recipe from a saved graph")
    parser.add_argument("--target", help="optimize every graph for this target")
    parser.add_argument("--session", type=resolve_name, metavar="MODULE:NAME", help="run results in another consumer")
    parser.add_argument("--careless", action="store_true", help="switch the analysis of rounding off")
    arguments = parser.parse_args()
    setting = Setting(arguments.target, arguments.session, arguments.careless)
    if arguments.replay:
        outcome = examine(arguments.replay, setting)
        print(*describe(arguments.replay, outcome, setting).values() if isinstance(outcome, Fault) else [outcome])
        return isinstance(outcome, Fault)
    common = arguments.seed, arguments.out, Workers(arguments.jobs)
    if arguments.damaged:
        return bool(check_damaged(arguments.damaged, *common))
    counts = {format: count for format in ("onnx", "graphdef") if (count := getattr(arguments, format))}
    results = [check_graphs(format, count, *common, setting) for format, count in counts.items()]
    names = list(dict.fromkeys(rule.name for rule in passes.rules(*counts)))
    if not arguments.brief:
        print(f"{'':32}" + "".join(f"{format:>10}" for format in counts))
        for name in names:
            print(f"{name:32}" + "".join(f"{fired[name]:10,}" for fired, _ in results))
    print(
        "never fired:",
        ", ".join(n for n in names if n not in ONLY_INFER and not any(fired[n] for fired, _ in results)) or "none",
    )
    return any(faults for _, faults in results)


if __name__ == "__main__":
    sys.exit(main())
