"""Times graphfold and its peers on generated models, and prints Markdown tables. It needs the `dev` extra."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measuring import best_of

ROOT = Path(__file__).parent.parent
GRAPHFOLD = [sys.executable, "-m", "graphfold"]
ORDINARY = ["tiny", "convnet", "transformer"]
EXTREME = ["nodes_100k", "weights_1gb"]
"""These go through fewer interfaces, which keeps a whole run short."""
PEERS = {".onnx": ["onnxruntime", "onnxsim", "onnxslim"], ".pb": ["grappler"]}
INSTALLED_APART = ["onnxsim", "onnxslim"]
COUNT_NODES = "import graphfold, sys; print(graphfold.inspect(sys.argv[1], only=[]).before.nodes)"
VERSIONS = "import importlib.metadata as m, sys; print(', '.join(f'{n} {m.version(n)}' for n in sys.argv[1:]))"


class Bench:
    """Each method gives one row of a table."""

    def __init__(self, settings, folder):
        self.settings = settings
        self.folder = folder

    def commands(self, model):
        row = {"nodes": printed(sys.executable, "-c", COUNT_NODES, model)}
        for tool in ["graphfold", *self._peers(model)]:
            target = self.folder / f"result{model.suffix}"
            if tool == "graphfold":
                cost = self._time([*GRAPHFOLD, "optimize", model, target])
            elif tool in INSTALLED_APART:
                cost = self._time([self.settings.peers / "bin" / tool, model, target])
            else:
                cost = self._call("cold", tool, model, target)
            nodes = "" if cost.failure else f", {printed(sys.executable, '-c', COUNT_NODES, target)} nodes"
            row[tool] = f"{cost}{nodes}"
            target.unlink(missing_ok=True)
        return row

    def calls(self, model):
        peers = self._peers(model) if model.stem in ORDINARY else []
        tools = [] if model.stem == "nodes_100k" else ["optimize_file", "optimize", *peers]
        return {tool: self._call("warm", tool, model, self.folder / f"result{model.suffix}") for tool in tools}

    def other_commands(self, model):
        optimize = ["optimize", model, target := self.folder / f"result{model.suffix}"]
        commands = {
            "--report .html": [*optimize, "--report", self.folder / "report.html"],
            "--report .json": [*optimize, "--report", self.folder / "report.json"],
            "inspect": ["inspect", model],
            "verify": ["verify", model, target],
        }
        chosen = list(commands.items())[: None if model.stem in ORDINARY else 1]
        return {name: self._time([*GRAPHFOLD, *arguments]) for name, arguments in chosen}

    def _peers(self, model):
        return [] if self.settings.no_peers else PEERS[model.suffix]

    def _call(self, mode, tool, model, target):
        python = self.settings.peers / "bin" / "python" if tool in INSTALLED_APART else sys.executable
        return self._time([python, ROOT / "benchmarks" / "calls.py", mode, tool, model, target], mode == "warm")

    def _time(self, command, is_warm=False):
        limit = self.settings.limit * (2 if is_warm else 1)  # A warm process makes the call twice.
        return best_of(self.settings.repeat, command, limit, prints_seconds=is_warm)


TABLES = {
    "The command, from a cold start": Bench.commands,
    "A second call in one process": Bench.calls,
    "Reports and the other commands": Bench.other_commands,
}


def printed(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, cwd=ROOT).stdout.strip()


def provide_peers(environment):
    """They get an environment of their own, so that their pins can't change graphfold's."""
    if not all((environment / "bin" / tool).exists() for tool in INSTALLED_APART):
        print(f"Installing {' and '.join(INSTALLED_APART)} in {environment}", file=sys.stderr)
        printed(sys.executable, "-m", "venv", environment)
        printed(environment / "bin" / "python", "-m", "pip", "install", "-q", "onnxruntime", *INSTALLED_APART)
    return printed(environment / "bin" / "python", "-c", VERSIONS, *INSTALLED_APART)


def markdown(rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([str(row.get(column, "")) for column in columns] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=ORDINARY + EXTREME, default=ORDINARY + EXTREME)
    parser.add_argument("--formats", nargs="+", choices=["onnx", "pb"], default=["onnx", "pb"])
    parser.add_argument("--repeat", type=int, default=3, help="take the best of this many short runs (3)")
    parser.add_argument("--limit", type=float, default=20, help="stop a run after this many seconds (20)")
    parser.add_argument("--no-peers", action="store_true", help="time graphfold alone")
    parser.add_argument(
        "--peers",
        type=lambda path: Path(path).absolute(),
        default=ROOT / "build" / "peers",
        help="the virtual environment of onnxsim and onnxslim, which is made if they are missing (build/peers)",
    )
    settings = parser.parse_args()
    facts = [
        f"{platform.system()} {platform.machine()}",
        f"{os.cpu_count()} cores",
        f"Python {platform.python_version()}",
    ]
    facts.append(printed(*GRAPHFOLD, "--version"))
    if not settings.no_peers:
        facts.append(provide_peers(settings.peers))

    tables = {title: [] for title in TABLES}
    for name in (f"{model}.{suffix}" for suffix in settings.formats for model in settings.models):
        print(f"Timing {name}", file=sys.stderr)
        with tempfile.TemporaryDirectory() as folder:
            printed(sys.executable, "-m", "benchmarks.models", model := Path(folder, name))
            label = f"{name}, {model.stat().st_size / 1e6:.3g} MB"
            for title, measure in TABLES.items():
                if row := measure(Bench(settings, Path(folder)), model):
                    tables[title].append({"model": label} | row)
    print(f"{', '.join(facts)}. Each cell has the time and the process's peak memory.")
    for title, rows in tables.items():
        print(f"\n### {title}\n\n{markdown(rows)}")


if __name__ == "__main__":
    main()
