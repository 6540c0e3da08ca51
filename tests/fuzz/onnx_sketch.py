"""Sketches as ONNX models, at one of several opsets, and how those are run and checked."""

import itertools
from unittest import mock

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from fuzz.sketch import BOOL, F32, I64, Sketch, need
from graphfold.runtimes.onnx_session import OnnxSession

_AXES_AS_INPUT = {"Squeeze": 13, "Unsqueeze": 13, "ReduceSum": 13}


class OnnxSketch(Sketch):
    format, suffix, runtime = "onnx", ".onnxtxt", "onnxruntime"

    def __init__(self, seed):
        super().__init__(seed)
        self.opset = self.one_of(7, 8, 9, 10, 11, 11, 12, 13, 13, 14, 15, 17, 17, 18, 18, 18, 20, 20, 21, 23, 24)
        self.declared, self.initializers, self.functions = {}, [], []
        self.nodes = []
        self.in_function = False
        self._numbers = itertools.count()

    # Nodes

    def _name(self):
        return f"v{next(self._numbers)}"

    def _input(self, name, x):
        """The names of dims are no evidence: one name may stand for several sizes."""
        dims = [self.one_of("N", "M", None) if size.fixed is None else size.fixed for size in x.shape]
        self.declared[name] = helper.make_tensor_value_info(name, _code(x.dtype), dims)
        if all(isinstance(dim, int) for dim in dims) and self.chance(0.05):
            self.initializers.append(numpy_helper.from_array(self.array(x.dtype, dims), name))
        return name

    def _constant(self, array):
        if self.in_function or (self.chance(0.3) and (self.opset >= 9 or array.dtype.kind == "f")):
            return self.raw("Constant", [], value=numpy_helper.from_array(array))
        self.initializers.append(numpy_helper.from_array(array, self._name()))
        return self.initializers[-1].name

    def raw(self, op_type, inputs, count=None, **attrs):
        outputs = [self._name() for _ in range(count or 1)]
        self.nodes.append(helper.make_node(op_type, inputs, outputs, **attrs))
        return outputs if count else outputs[0]

    def filters(self, weights, group):
        return self.constant(weights)

    def _node(self, name, inputs, results, attrs):
        refs = [x.ref for x in inputs if x is not None]
        name = getattr(self, f"_spell_{name.lower()}", lambda *_: None)(inputs[0], results[0], refs, attrs) or name
        name = name.removeprefix("Raw")  # Its attributes are ONNX's own already.
        need(onnx.defs.has(name, self.opset))
        if "axes" in attrs and self.opset >= _AXES_AS_INPUT.get(name, 18):
            refs.append(self._ints(attrs.pop("axes")))
        need(self.opset >= 11 or min(attrs.get("axes", [attrs.get("axis", 0)])) >= 0)
        if inputs[0].dtype.kind != "f" and name in ("Min", "Max", "ReduceMin", "ReduceMax", "Less", "Greater"):
            need(self.opset >= 12)
        if self.opset < 8 and name in ("Min", "Max", "Sum", "Mean"):
            need(all(x.shape == results[0].shape for x in inputs))
        need(name != "Equal" or self.opset >= 11)
        return self.raw(name, refs, len(results), **attrs)

    def _ints(self, items):
        return self._constant(np.array(items, I64))

    def _float(self, number):
        return "" if number is None else self._constant(np.array(number, F32))

    # Each of these turns the generator's attributes into those of the op at this opset.

    def _spell_cast(self, x, y, refs, attrs):
        attrs["to"] = _code(y.dtype)

    def _spell_transpose(self, x, y, refs, attrs):
        if attrs["perm"] == [*reversed(range(x.rank))] and (not x.rank or self.chance(0.5)):
            del attrs["perm"]

    def _spell_reshape(self, x, y, refs, attrs):
        if attrs.pop("is_literal", False) and self.opset >= 14 and self.chance(0.5):
            attrs["allowzero"] = 1

    def _spell_slice(self, x, y, refs, attrs):
        axes, starts, ends, steps = map(list, zip(*attrs.pop("cuts"), strict=True))
        ends = [{2**31 - 1: 2**63 - 1, 1 - 2**31: -(2**63)}.get(end, end) if self.chance(0.7) else end for end in ends]
        if self.opset < 10:
            need(set(steps) == {1})
            attrs.update(starts=starts, ends=ends, axes=axes)
        else:
            lists = [starts, ends, [self.spelt(axis, x.rank) for axis in axes], steps]
            refs += map(self._ints, lists[: 3 if set(steps) == {1} and self.chance(0.5) else 4])

    def _spell_sliceto(self, x, y, refs, attrs):
        need(self.opset >= 10)
        refs[1:] = self._ints([0]), refs[1], self._ints([attrs.pop("axis")])
        return "Slice"

    def _spell_split(self, x, y, refs, attrs):
        lengths = attrs["split"]
        if len(set(lengths)) == 1 and self.chance(0.5):
            del attrs["split"]
            attrs.update({"num_outputs": len(lengths)} if self.opset >= 18 else {})
        elif self.opset >= 13:
            refs.append(self._ints(attrs.pop("split")))

    def _spell_pad(self, x, y, refs, attrs):
        pads, fill = _starts_then_ends(attrs.pop("pads")), attrs.pop("fill")
        if self.opset < 11:
            attrs.update(pads=pads, value=float(fill))
        else:
            refs += [self._ints(pads), *([self._float(fill)] if fill or self.chance(0.5) else [])]

    def _spell_clip(self, x, y, refs, attrs):
        low, high = attrs.pop("low"), attrs.pop("high")
        if self.opset < 11:
            attrs.update({key: float(bound) for key, bound in (("min", low), ("max", high)) if bound is not None})
        else:
            refs += [self._float(low), self._float(high)]

    def _spell_cumsum(self, x, y, refs, attrs):
        refs.append(self._ints(attrs.pop("axis")))
        attrs["reverse"] = self.one_of(0, 1)

    def _spell_constantofshape(self, x, y, refs, attrs):
        attrs["value"] = numpy_helper.from_array(np.array([attrs.pop("fill")], y.dtype))

    def _spell_conv(self, x, y, refs, attrs):
        pads, padding, dilation = attrs.pop("pads"), attrs.pop("padding"), attrs.pop("dilation")
        attrs.update(kernel_shape=attrs.pop("kernel"), strides=[attrs.pop("stride")] * 2)
        attrs.update({"dilations": [dilation] * 2} if dilation > 1 else {})
        if padding == "EXPLICIT":
            attrs["pads"] = _starts_then_ends(pads)
        elif padding == "SAME" or self.chance(0.5):
            attrs["auto_pad"] = self.one_of("SAME_UPPER", "SAME_LOWER") if padding == "SAME" else padding

    def _spell_maxpool(self, x, y, refs, attrs):
        need(attrs["padding"] != "SAME" or attrs["stride"] <= min(attrs["kernel"]))  # The padding would be negative.
        self._spell_conv(x, y, refs, attrs)

    def _spell_averagepool(self, x, y, refs, attrs):
        self._spell_maxpool(x, y, refs, attrs)
        attrs["count_include_pad"] = self.one_of(0, 1)

    def _spell_convtranspose(self, x, y, refs, attrs):
        attrs["strides"] = [attrs.pop("stride")] * 2

    def _spell_gemm(self, x, y, refs, attrs):
        need(self.opset >= 11 or len(refs) == 3)

    def _spell_resize(self, x, y, refs, attrs):
        need(self.opset >= 13)
        factor = attrs.pop("factor")
        refs[1:] = ["", "", refs[1]] if refs[1:] else ["", self._float([1, 1, factor, factor])]
        attrs["coordinate_transformation_mode"] = self.one_of("half_pixel", "asymmetric")

    def _spell_quantizelinear(self, x, y, refs, attrs):
        need(self.opset >= 13 or not attrs)

    # Bodies

    def _body(self, build, parameters=()):
        """A graph whose outputs are nodes of its own, as the standard demands."""
        outer = self.nodes, self.initializers
        self.nodes, self.initializers = [], []
        try:
            outputs = []
            for x in build():
                is_own = any(x.ref in node.output for node in self.nodes) and all(o.name != x.ref for o in outputs)
                name = x.ref if is_own else self.raw("Identity", [x.ref])
                outputs.append(helper.make_tensor_value_info(name, _code(x.dtype), None))
            return helper.make_graph(self.nodes, "body", parameters, outputs, self.initializers)
        finally:
            self.nodes, self.initializers = outer

    def conditional(self, test, then, otherwise):
        need(self.opset >= 11)
        branches = {"then_branch": self._body(then), "else_branch": self._body(otherwise)}
        return self.raw("If", [test.ref], len(branches["then_branch"].output), **branches)

    def loop(self, trips, firsts, body, stop):
        need(self.opset >= 11)
        types = [(I64, []), (BOOL, []), *((x.dtype, None) for x in firsts)]
        parameters = [helper.make_tensor_value_info(self._name(), _code(dtype), dims) for dtype, dims in types]
        counter, going, *state = (info.name for info in parameters)
        graph = self._body(lambda: body(counter, *state, going=going), parameters)
        if stop is None:
            graph.node.append(helper.make_node("Identity", [going], [self._name()]))
        else:
            last = helper.make_node("Constant", [], [self._name()], value=numpy_helper.from_array(np.array(stop - 1)))
            graph.node.extend([last, helper.make_node("Less", [counter, last.output[0]], [self._name()])])
        graph.output.insert(0, helper.make_tensor_value_info(graph.node[-1].output[0], _code(BOOL), []))
        start = self._constant(np.array(stop != 0)) if stop is not None or self.chance(0.6) else ""
        return self.raw("Loop", [trips.ref, start, *(x.ref for x in firsts)], len(graph.output) - 1, body=graph)

    def function(self, models, body):
        need(self.opset >= 15)
        parameters, was_in_function, self.in_function = [self._name() for _ in models], self.in_function, True
        try:
            graph = self._body(lambda: body(*parameters))
        finally:
            self.in_function = was_in_function
        name, outputs = f"F{len(self.functions)}", [info.name for info in graph.output]
        self.functions.append(helper.make_function("local", name, parameters, outputs, graph.node, self._opsets()))
        return lambda *arguments: self.raw(name, [x.ref for x in arguments], len(outputs), domain="local")

    def _opsets(self):
        return [helper.make_opsetid("", self.opset), *[helper.make_opsetid("local", 1)] * bool(self.functions)]

    # The finished graph

    def name_of(self, x):
        return x.ref

    def message(self, outputs):
        declared = [helper.make_tensor_value_info(x.ref, _code(x.dtype), [None] * x.rank) for x in outputs]
        nodes, needed = [], {x.ref for x in outputs}
        for node in reversed(self.nodes):
            if needed.intersection(node.output) and node.output[0] not in self.inputs:
                nodes.insert(0, node)
                needed.update(_reads(node))
        initializers = [tensor for tensor in self.initializers if tensor.name in needed]
        inputs = [self.declared.get(name) or _info(name, x) for name, x in self.inputs.items() if name in needed]
        graph = helper.make_graph(nodes, "g", inputs, declared, initializers)
        ir_version = max(4, helper.find_min_ir_version_for(self._opsets()[:1]))  # Before 4, a constant is an input.
        versions = {"ir_version": ir_version, "opset_imports": self._opsets()}
        return helper.make_model(graph, functions=self.functions, **versions)

    def may_stray(self, x):
        """A size that happens to be 0 makes a Reshape copy another, as the standard says."""
        return any(node.op_type == "Reshape" and node.output == [x.ref] for node in self.nodes)

    def can_cut(self, x, message):
        return any(node.output == [x.ref] for node in message.graph.node)

    @staticmethod
    def input_names(message):
        return [info.name for info in message.graph.input]

    def options(self, outputs):
        return {}

    def session(self, message):
        """ONNX Runtime shares buffers by the names of dims, which it must not where the inputs belie theirs."""
        dims = (
            zip(info.type.tensor_type.shape.dim, self.inputs[name].shape, strict=True)
            for name, info in self.declared.items()
        )
        named = {(dim.dim_param, size) for pairs in dims for dim, size in pairs if dim.dim_param}
        options = onnxruntime.SessionOptions()
        options.enable_mem_reuse = len(named) == len(dict(named))
        with mock.patch.object(onnxruntime, "SessionOptions", lambda: options):
            return OnnxSession(message.SerializeToString(), threads=1)

    @staticmethod
    def interface(message):
        return [(info.name, info.type.tensor_type.elem_type) for info in (*message.graph.input, *message.graph.output)]

    @staticmethod
    def validate(message):
        onnx.checker.check_model(message, full_check=True)

    @staticmethod
    def text(message):
        return onnx.printer.to_text(message)


def _info(name, x):
    return helper.make_tensor_value_info(name, _code(x.dtype), [size.fixed for size in x.shape])


def _starts_then_ends(pairs):
    return [pair[side] for side in (0, 1) for pair in pairs]


def _reads(node):
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


def _code(dtype):
    return helper.np_dtype_to_tensor_dtype(dtype)
