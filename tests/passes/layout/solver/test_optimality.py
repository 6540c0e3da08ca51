"""The solver against brute force on small random graphs, and its minimum cut against SciPy's maximum flow."""

import itertools
import math
import random

import numpy as np
import onnx
import pytest
from scipy.sparse import csr_array
from scipy.sparse.csgraph import maximum_flow

import graphfold
from graphfold.passes.layout.movers.charges import NODE
from graphfold.passes.layout.solver.mincut import SINK, SOURCE, Network
from support.onnx import check, nodes, parse

LAYOUT_RULES = ["solve-layout", "transpose-chain", "identity-transpose", "sibling-transposes"]
TWO_LAYOUTS = [(0, 1, 2), (2, 0, 1)]
ALL_LAYOUTS = list(itertools.permutations(range(3)))


class RandomGraph:
    """Ops on tensors of three logical axes. Each op stores its tensors in one layout; a fixed op has no choice."""

    def __init__(self, seed, layouts, free):
        rng = random.Random(seed)
        self.layouts = layouts
        self.ops = [("Input", [], (2, 3, 4), rng.choice(layouts))]
        while sum(kind not in ("Input", "Fixed") for kind, *_ in self.ops) < free:
            a = rng.randrange(max(len(self.ops) - 4, 0), len(self.ops))
            shape = self.ops[a][2]
            b = rng.choice([index for index, op in enumerate(self.ops) if op[2] == shape])
            kind, inputs, shape = rng.choice(
                [
                    ("Input", [], shape),
                    ("Fixed", [a], shape),
                    ("Sin", [a], shape),
                    ("Add", [a, b], shape),
                    ("Add", [a, b], shape),
                    ("Concat", [a, b], (2 * shape[0], *shape[1:])),
                    ("Slice", [a], (max(shape[0] // 2, 2), *shape[1:])),
                ]
            )
            self.ops.append((kind, inputs, shape, rng.choice(layouts)))
        read = {index for op in self.ops for index in op[1]}
        self.outputs = [(index, rng.choice(layouts)) for index in range(len(self.ops)) if index not in read]

    def cost(self, chosen):
        needed = [{layout} for layout in chosen]
        for (_, inputs, _, _), layout in zip(self.ops, chosen, strict=True):
            for index in inputs:
                needed[index].add(layout)
        for index, layout in self.outputs:
            needed[index].add(layout)
        return sum((len(own) - 1) * (4 * math.prod(op[2]) + NODE) for own, op in zip(needed, self.ops, strict=True))

    def optimum(self):
        options = [[op[3]] if op[0] in ("Input", "Fixed") else self.layouts for op in self.ops]
        return min(map(self.cost, itertools.product(*options)))

    def model(self):
        lines, inputs, constants = [], ["int64 diagonal"], {"zero": [0]}

        def read(index, layout):
            stored, name = self.ops[index][3], f"t{len(lines)}"
            lines.append(f"{name} = Transpose <perm = {[stored.index(axis) for axis in layout]}> (v{index})")
            return name

        for index, (kind, sources, shape, layout) in enumerate(self.ops):
            operands = ", ".join(read(source, layout) for source in sources)
            if kind == "Input":
                inputs.append(f"float{[shape[axis] for axis in layout]} v{index}")
            elif kind == "Slice":
                constants |= {f"end{index}": [shape[0]], f"axis{index}": [layout.index(0)]}
                lines.append(f"v{index} = Slice ({operands}, zero, end{index}, axis{index})")
            elif kind == "Fixed":  # With a diagonal that is not known, Trilu can't swap its axes.
                lines.append(f"v{index} = Trilu ({operands}, diagonal)")
            else:
                op = f"Concat <axis = {layout.index(0)}>" if kind == "Concat" else kind
                lines.append(f"v{index} = {op} ({operands})")
        outputs = []
        for index, layout in self.outputs:
            lines.append(f"y{index} = Trilu ({read(index, layout)}, diagonal)")
            outputs.append(f"float{[self.ops[index][2][axis] for axis in layout]} y{index}")
        return parse(f"g ({', '.join(inputs)}) => ({', '.join(outputs)}) {{ {' '.join(lines)} }}", **constants)


def cost_of(model):
    graph = onnx.shape_inference.infer_shapes(model).graph
    sizes = {v.name: math.prod(d.dim_value for d in v.type.tensor_type.shape.dim) for v in graph.value_info}
    return sum(4 * sizes[node.output[0]] + NODE for node in nodes(model) if node.op_type == "Transpose")


def test_with_two_layouts_it_finds_the_optimum():
    for seed in range(60):
        graph = RandomGraph(seed, TWO_LAYOUTS, free=8)
        assert cost_of(graphfold.optimize(graph.model(), only=LAYOUT_RULES)) == graph.optimum(), seed


def test_with_six_layouts_it_comes_close_and_never_loses():
    found = best = 0
    for seed in range(30):
        graph = RandomGraph(seed, ALL_LAYOUTS, free=4)
        cost = cost_of(graphfold.optimize(graph.model(), only=LAYOUT_RULES))
        assert graph.optimum() <= cost <= graph.cost([op[3] for op in graph.ops]), seed
        found, best = found + cost, best + graph.optimum()
    assert found <= 1.02 * best


@pytest.mark.parametrize("seed", range(10))
def test_results_are_equal_and_settled(seed):
    check(RandomGraph(seed, ALL_LAYOUTS, free=14).model(), sizes=[{}])


def test_the_cut_is_as_large_as_the_maximum_flow():
    rng = np.random.default_rng(0)
    for _ in range(200):
        count = int(rng.integers(3, 40))
        capacities = rng.integers(1, 50, (count, count)) * (rng.random((count, count)) < 3 / count)
        np.fill_diagonal(capacities, 0)
        network = Network()
        for _ in range(count - 2):
            network.vertex()
        for tail, head in zip(*np.nonzero(capacities), strict=True):
            network.connect(int(tail), int(head), int(capacities[tail, head]))
        with_sink = np.array(network.sink_side())
        flow = maximum_flow(csr_array(capacities.astype(np.int32)), SOURCE, SINK).flow_value
        assert with_sink[SINK] and not with_sink[SOURCE]
        assert capacities[np.ix_(~with_sink, with_sink)].sum() == flow


def test_of_equal_cuts_it_takes_the_one_nearest_the_sink():
    network = Network()
    chain = [SOURCE, *(network.vertex() for _ in range(5)), SINK]
    for (tail, head), capacity in zip(itertools.pairwise(chain), [9, 3, 9, 3, 9, 9], strict=True):
        network.connect(tail, head, capacity)
    with_sink = network.sink_side()
    assert [with_sink[vertex] for vertex in chain] == [False] * 4 + [True] * 3
