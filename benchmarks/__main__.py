"""Runs graphfold and its peers on real models, and prints Markdown tables of what comes of it."""

import argparse
import os
import platform
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

from benchmarks import tables
from benchmarks.measuring import cost_of
from benchmarks.models import RECIPES
from benchmarks.tables import ORIGINAL

HERE = Path(__file__).parent
TITLES = {".onnx": "ONNX", ".pb": "TensorFlow"}
TOOLS = {".onnx": ["graphfold", "onnxruntime", "onnxsim", "onnxslim"], ".pb": ["graphfold", "grappler"]}
ENVIRONMENTS = {
    "exporters": ["torch==2.16.0", "transformers==5.27.1", "onnxscript==0.7.2"],
    "peers": ["onnxsim==0.8.1", "onnxslim==0.1.101", "onnxruntime==1.32.0"],
}
"""These are installed apart, so that their pins can't change graphfold's, nor their imports slow each other."""


def say(text):
    print(text, file=sys.stderr)


def environment(name, cache):
    """The folder of its programs."""
    programs, stamp, pins = cache / name / "bin", cache / name / "installed", ENVIRONMENTS[name]
    if not stamp.exists() or stamp.read_text().split() != pins:
        say(f"Installing {', '.join(pins)} in {cache / name}")
        subprocess.run([sys.executable, "-m", "venv", cache / name], check=True)
        subprocess.run([programs / "python", "-m", "pip", "install", "-q", *pins], check=True, stdout=sys.stderr)
        stamp.write_text(" ".join(pins))
    return programs


def obtained(name, cache):
    if name not in RECIPES:
        return Path(name)
    model = cache / name
    if not model.with_suffix(".npz").exists():  # It is written last.
        python = environment("exporters", cache) / "python" if model.suffix == ".onnx" else sys.executable
        say(f"Obtaining {name}")
        subprocess.run([python, HERE / "models.py", model], check=True, stdout=sys.stderr)
    return model


def command(tool, cache):
    if tool == "graphfold":
        return [sys.executable, "-m", "graphfold", "optimize"]
    if tool in ("onnxsim", "onnxslim"):
        return [environment("peers", cache) / tool]
    return [sys.executable, HERE / "peers.py", tool]


def optimized(model, tools, folder, cache):
    """The files and the costs, by tool."""
    say(f"Optimizing {model.name}")
    folder.mkdir()
    files, costs = {ORIGINAL: model}, {}
    for tool in tools:
        result = folder / f"{tool}{model.suffix}"
        if cost := cost_of([*command(tool, cache), model, result]):
            files[tool], costs[tool] = result, cost
    return files, costs


def measured(trial, costs):
    """Each table's row."""
    say(f"Running {trial.model.name}")
    return {
        "Inference in ms, with the runtime's optimizations off": trial.milliseconds(is_tuned=False),
        "Inference in ms, with them on": trial.milliseconds(is_tuned=True),
        "Nodes": trial.nodes(),
        "File size in MB": {tool: path.stat().st_size / 1e6 for tool, path in trial.files.items()},
        "Seconds to optimize": {tool: cost.seconds for tool, cost in costs.items()},
        "Peak memory to optimize, in MB": {tool: cost.peak_mb for tool, cost in costs.items()},
    }


def show(rows, cells, tools):
    if cells:
        print(tables.consumers("Models that work in each consumer", cells, tools))
    for title in next(iter(rows.values())):
        print(tables.figures(title, {model: row[title] for model, row in rows.items()}, tools))


def conditions(tools):
    versions = [f"{name} {version(name)}" for name in ("graphfold", "onnxruntime")]
    versions += [pin.replace("==", " ") for pin in ENVIRONMENTS["peers"] if pin.partition("==")[0] in tools]
    versions += [f"TensorFlow {sys.modules['tensorflow'].__version__}"] if "tensorflow" in sys.modules else []
    machine = f"{platform.system()} {platform.machine()} with {os.process_cpu_count()} cores"
    return f"Measured on {machine}, with Python {platform.python_version()}, {', '.join(dict.fromkeys(versions))}.\n"


def settings():
    parser = argparse.ArgumentParser(prog="scripts/benchmark", description=__doc__)
    add, tools = parser.add_argument, sorted({tool for some in TOOLS.values() for tool in some} - {"graphfold"})
    own = "or the path of your own, with its inputs in an .npz file of the same stem"
    add("--models", nargs="+", default=list(RECIPES), metavar="MODEL", help=f"any of {', '.join(RECIPES)}; {own}")
    add("--peers", nargs="*", default=tools, choices=tools, help="only these")
    add("--consumers", nargs="*", metavar="TARGET", help="only these, as `graphfold targets` names them")
    add("--cache", type=Path, default="~/.cache/graphfold/benchmarks", help="for models and tools (%(default)s)")
    given = parser.parse_args()
    for path in (Path(name) for name in given.models if name not in RECIPES):
        if path.suffix not in TOOLS or not (path.is_file() and path.with_suffix(".npz").is_file()):
            parser.error(f"{path} is neither a known model, nor an .onnx or .pb file with an .npz file beside it")
    return given


def main():
    given = settings()
    cache = given.cache.expanduser().absolute()
    cache.mkdir(parents=True, exist_ok=True)
    models = [obtained(name, cache) for name in given.models]
    tools = {suffix: [tool for tool in some if tool in ("graphfold", *given.peers)] for suffix, some in TOOLS.items()}
    with tempfile.TemporaryDirectory() as folder:
        results = [optimized(m, tools[m.suffix], Path(folder, str(index)), cache) for index, m in enumerate(models)]

        from benchmarks import running  # Only now may this process grow.

        trials = {running.Trial(files): costs for files, costs in results}
        rows = {trial: measured(trial, costs) for trial, costs in trials.items()}
        cells = running.try_consumers(list(trials), given.consumers)
    print(conditions(given.peers))
    for suffix in dict.fromkeys(model.suffix for model in models):
        print(f"### {TITLES[suffix]}\n")
        own = {trial: trial.model.stem for trial in trials if trial.model.suffix == suffix}
        own_cells = {(own[trial], name): works for (trial, name), works in cells.items() if trial in own}
        show({name: rows[trial] for trial, name in own.items()}, own_cells, tools[suffix])


if __name__ == "__main__":
    main()
