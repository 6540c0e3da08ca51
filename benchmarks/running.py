"""Runs a model and the optimizers' results: in the format's own runtime, and in the programs that take it next."""

import inspect
import os
import runpy
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import onnx

import graphfold
from benchmarks.peers import end_nodes

TESTS = Path(__file__).parents[1] / "tests"
sys.path.insert(0, str(TESTS))
from support import consumers  # noqa: E402

_LEAST_ROUNDS = 5
_SECONDS_FOR_EACH = 0.5


def _onnx_session(path, is_tuned):
    import onnxruntime as ort

    settings = ort.SessionOptions()
    settings.intra_op_num_threads, settings.log_severity_level = 1, 3
    if not is_tuned:
        settings.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = ort.InferenceSession(path, settings)
    names = [output.name for output in session.get_outputs()]
    return lambda feed: dict(zip(names, session.run(names, feed), strict=True))


def _graphdef_session(path, is_tuned):
    import tensorflow.compat.v1 as tf

    config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    if not is_tuned:
        config.graph_options.rewrite_options.disable_meta_optimizer = True
        config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    message = tf.GraphDef.FromString(path.read_bytes())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(message, name="")
    session, fetches = tf.Session(graph=graph, config=config), {name: f"{name}:0" for name in end_nodes(message)}
    return lambda feed: session.run(fetches, {f"{name}:0": array for name, array in feed.items()})


SESSIONS = {".onnx": _onnx_session, ".pb": _graphdef_session}
DRIVERS = {".onnx": TESTS / "targets/onnx/drivers.py", ".pb": TESTS / "targets/graphdef/drivers.py"}


class Trial:
    """One model with its input. `files` has the original first, and then each optimizer's result."""

    def __init__(self, files):
        self.model, *_ = files.values()
        self.start = SESSIONS[self.model.suffix]
        self.feed = dict(np.load(self.model.with_suffix(".npz")))
        self.files = files
        for path in list(files.values())[1:]:
            if path.with_name(f"{path.name}.data").exists():  # A consumer is given one file.
                onnx.save(onnx.load(path), path)
        self.expected = None

    def milliseconds(self, *, is_tuned):
        """The median of each file that gives the original's results. They take turns, so that noise falls on all."""
        sessions = {}
        for tool, path in self.files.items():
            try:
                outputs = (session := self.start(path, is_tuned))(self.feed)
                self.expected = self.expected or outputs
                if not any(consumers.difference(name, want, outputs[name]) for name, want in self.expected.items()):
                    sessions[tool] = session
            except Exception as error:
                if path == self.model:
                    raise
                print(f"The result of {tool} does not run: {error}", file=sys.stderr)
        times, end = {tool: [] for tool in sessions}, time.perf_counter() + _SECONDS_FOR_EACH * len(sessions)
        while time.perf_counter() < end or min(map(len, times.values())) < _LEAST_ROUNDS:
            for tool, session in sessions.items():
                start = time.perf_counter()
                session(self.feed)
                times[tool].append(1000 * (time.perf_counter() - start))
        return {tool: statistics.median(each) for tool, each in times.items()}

    def nodes(self):
        return {tool: graphfold.inspect(path, only=[]).before.nodes for tool, path in self.files.items()}

    def works(self, consumer, path):
        return not consumer.fault(f"model{path.suffix}", path.read_bytes(), self.feed, self.expected)


def try_consumers(trials, wanted):
    """By trial and consumer, whether each file works. `aimed` is a second try, with `--target`."""

    def row(suffix, name):
        print(f"Trying {name}", file=sys.stderr)
        consumer, found = consumers.Consumer(DRIVERS[suffix], name), {}
        for trial in (trial for trial in trials if trial.model.suffix == suffix):
            found[trial, name] = works = {tool: trial.works(consumer, path) for tool, path in trial.files.items()}
            if works.get("graphfold") is False:
                aimed = trial.files["graphfold"].with_stem(name)
                command = [sys.executable, "-m", "graphfold", "optimize", trial.model, aimed, "--target", name, "-q"]
                works["aimed"] = subprocess.run(command).returncode == 0 and trial.works(consumer, aimed)
                aimed.unlink(missing_ok=True)
        return found

    suffixes = dict.fromkeys(trial.model.suffix for trial in trials)
    jobs = [(suffix, name) for suffix in suffixes for name in _drivers(suffix) if wanted is None or name in wanted]
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        return {key: works for found in pool.map(lambda job: row(*job), jobs) for key, works in found.items()}


def _drivers(suffix):
    members = runpy.run_path(DRIVERS[suffix]).items()
    return [name for name, member in members if inspect.isfunction(member) and not name.startswith("_")]
