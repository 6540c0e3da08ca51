"""Sketches as TensorFlow graphs, with control flow as Switch and Merge or as functions."""

from contextlib import contextmanager

import numpy as np
from google.protobuf import text_format

from fuzz.sketch import F32, I32, Sketch, UnfitError, need
from graphfold.runtimes.graphdef_session import GraphDefSession
from support.graphdef import raw, tf

_RENAMED = {
    "Min": "Minimum",
    "Max": "Maximum",
    "LessOrEqual": "LessEqual",
    "GreaterOrEqual": "GreaterEqual",
    "Not": "LogicalNot",
    "And": "LogicalAnd",
    "Or": "LogicalOr",
    "Xor": "NotEqual",
    "Mod": "FloorMod",
    "ReduceSum": "Sum",
    "ReduceMean": "Mean",
    "ReduceMax": "Max",
    "ReduceMin": "Min",
    "ReduceProd": "Prod",
    "Where": "SelectV2",
    "Expand": "BroadcastTo",
    "Add": "AddV2",
}
_SYNONYMS = {"AddV2": ["Add"], "Identity": ["StopGradient", "Snapshot"], "Reciprocal": ["Inv"]}


class GraphDefSketch(Sketch):
    format, suffix, runtime = "graphdef", ".pbtxt", "tensorflow"
    channel_axis, index = 3, I32

    def __init__(self, seed):
        super().__init__(seed)
        self.graph, self.is_functional = tf.Graph(), self.chance(0.3)
        self.old_norms = {}

    @contextmanager
    def building(self):
        (tf.enable_control_flow_v2 if self.is_functional else tf.disable_control_flow_v2)()
        try:
            with self.graph.as_default():
                yield
        finally:
            tf.enable_control_flow_v2()

    # Nodes

    def _input(self, name, x):
        shape = [size.fixed for size in x.shape]
        if None not in shape and self.chance(0.05):
            return tf.placeholder_with_default(self.array(x.dtype, shape), shape, name)
        return tf.placeholder(x.dtype, shape if self.chance(0.97) else None, name)

    def _constant(self, array):
        constant = tf.constant(array)
        return tf.identity(constant) if self.chance(0.1) else constant

    def filters(self, weights, group):
        """From ONNX's order of axes."""
        weights = weights.transpose(2, 3, 1, 0)
        return self.constant(weights if group == 1 else weights.reshape(*weights.shape[:2], group, -1))

    def _node(self, name, inputs, results, attrs):
        refs = [x.ref for x in inputs if x is not None]
        try:
            if spell := getattr(self, f"_spell_{name.lower()}", None):
                made = spell(results[0], *refs, **attrs)
            elif name.startswith("Reduce"):
                made = self._call(name, *refs, attrs["axes"], keep_dims=bool(attrs["keepdims"]))
            else:
                made = self._call(name, *refs)
        except (ValueError, TypeError) as error:  # TensorFlow's own inference refuses it.
            raise UnfitError from error
        return list(made) if isinstance(made, list | tuple) else [made]

    def _call(self, name, *operands, **attrs):
        name = _RENAMED.get(name, name)
        name = self.one_of(name, name, *_SYNONYMS.get(name, []))
        need(hasattr(raw, name))
        return getattr(raw, name).__wrapped__(*operands, **attrs)

    # Each of these builds the ops that compute the result y.

    def _spell_div(self, y, a, b):
        return self._call("RealDiv" if y.dtype.kind == "f" else self.one_of("Div", "TruncateDiv"), a, b)

    def _spell_mul(self, y, a, b):
        return raw.Square(x=a) if a is b and self.chance(0.5) else raw.Mul(x=a, y=b)

    def _spell_reciprocal(self, y, x):
        is_root = x.op.type == "Sqrt" and self.chance(0.5)
        return raw.Rsqrt(x=x.op.inputs[0]) if is_root else self._call("Reciprocal", x)

    def _spell_max(self, y, *operands):
        need(len(operands) == 2)
        return self._call("Max", *operands)

    def _spell_sum(self, y, *operands):
        return raw.AddN(inputs=operands)

    def _spell_mean(self, y, *operands):
        raise UnfitError

    def _spell_cast(self, y, x):
        return raw.Cast(x=x, DstT=y.dtype)

    def _spell_clip(self, y, x, low, high):
        if (low, high) == (0, 6) and self.chance(0.7):
            return raw.Relu6(features=x)
        low, high = -np.inf if low is None else low, np.inf if high is None else high
        need(low <= high)
        return raw.ClipByValue(t=x, clip_value_min=F32.type(low), clip_value_max=F32.type(high))

    def _spell_transpose(self, y, x, perm):
        return raw.Transpose(x=x, perm=np.array(perm, self.one_of(np.int32, np.int64)))

    def _spell_unsqueeze(self, y, x, axes):
        for axis in axes if len(axes) == 1 else sorted(axis % y.rank for axis in axes):
            x = raw.ExpandDims(input=x, axis=axis)
        return x

    def _spell_squeeze(self, y, x, axes):
        return raw.Squeeze(input=x, axis=axes)

    def _spell_concat(self, y, *parts, axis):
        return raw.ConcatV2(values=parts, axis=axis) if len(parts) > 1 else raw.Identity(input=parts[0])

    def _spell_stack(self, y, *parts, axis):
        return raw.Pack(values=parts, axis=axis)

    def _spell_unstack(self, y, x, axis):
        return tf.unstack(x, axis=axis)

    def _spell_split(self, y, x, axis, split):
        if len(set(split)) == 1 and self.chance(0.6):
            return raw.Split(axis=axis, value=x, num_split=len(split))
        return raw.SplitV(value=x, size_splits=split, axis=axis, num_split=len(split))

    def _spell_slice(self, y, x, cuts):
        starts = {axis: start for axis, start, _, step in cuts if start >= 0 and step == 1 and min(y.shape[axis])}
        if len(starts) == len(cuts) and all(y.shape[axis].fixed for axis in starts) and self.chance(0.5):
            sizes = [y.shape[axis].fixed if axis in starts else -1 for axis in range(y.rank)]
            return raw.Slice(input=x, begin=[starts.get(axis, 0) for axis in range(y.rank)], size=sizes)
        items = {axis: slice(start, None if abs(stop) == 2**31 - 1 else stop, step) for axis, start, stop, step in cuts}
        return x[tuple(items.get(axis, slice(None)) for axis in range(y.rank))]

    def _spell_sliceto(self, y, x, stop, axis):
        return x[(*[slice(None)] * axis, slice(stop[0]))]

    def _spell_stridedslice(self, y, x, items):
        return x[items]

    def _spell_gather(self, y, x, indices, axis):
        index = tf.get_static_value(indices)
        if index is not None and not index.ndim and self.chance(0.5):
            return x[(*[slice(None)] * axis, int(index))]
        return raw.GatherV2(params=x, indices=indices, axis=axis)

    def _spell_pad(self, y, x, pads, mode, fill):
        if mode == "reflect":
            return raw.MirrorPad(input=x, paddings=pads, mode="REFLECT")
        return self._call("PadV2", x, pads, F32.type(fill)) if fill or self.chance(0.3) else self._call("Pad", x, pads)

    def _spell_constantofshape(self, y, sizes, fill):
        if sizes.op.type == "Shape" and fill < 2 and sizes.op.inputs[0].dtype == y.dtype and self.chance(0.5):
            return self._call("OnesLike" if fill else "ZerosLike", sizes.op.inputs[0])
        return raw.Fill(dims=sizes, value=y.dtype.type(fill))

    def _spell_softmax(self, y, x, axis):
        return tf.nn.softmax(x, axis=axis)

    def _spell_logsoftmax(self, y, x, axis):
        return tf.nn.log_softmax(x, axis=axis)

    def _spell_cumsum(self, y, x, axis):
        return raw.Cumsum(x=x, axis=axis, reverse=self.chance(0.5))

    def _spell_argmax(self, y, x, axis, keepdims):
        return raw.ArgMax(input=x, dimension=axis)

    def _spell_matmul(self, y, a, b):
        return self._call("MatMul" if a.shape.rank == b.shape.rank == 2 else "BatchMatMulV2", a, b)

    def _spell_gemm(self, y, a, b, *bias, transB, **factors):  # noqa: N803
        result = raw.MatMul(a=a, b=b, transpose_b=bool(transB))
        return self._call("BiasAdd" if bias[0].shape.rank == 1 else "Add", result, *bias) if bias else result

    def _spell_einsum(self, y, *operands, equation):
        return raw.Einsum(inputs=operands, equation=equation)

    def _spell_conv(self, y, x, weights, group, kernel, stride, dilation, padding, pads):
        need(dilation == 1 or group == 1)
        explicit = [0, 0, *pads[0], *pads[1], 0, 0] if padding == "EXPLICIT" else []
        attrs = {"explicit_paddings": explicit, "dilations": [1, dilation, dilation, 1]}
        name = "Conv2D" if group == 1 else "DepthwiseConv2dNative"
        return self._call(name, x, weights, [1, stride, stride, 1], padding, **attrs)

    def _spell_convtranspose(self, y, x, weights, sizes, stride):
        return self._call("Conv2DBackpropInput", sizes, weights, x, [1, stride, stride, 1], "VALID")

    def _spell_maxpool(self, y, x, *, name="MaxPool", **window):
        need(window["padding"] != "EXPLICIT")
        return self._call(name, x, [1, *window["kernel"], 1], [1, *[window["stride"]] * 2, 1], window["padding"])

    def _spell_averagepool(self, y, x, **window):
        return self._spell_maxpool(y, x, name="AvgPool", **window)

    def _spell_resize(self, y, x, sizes, factor, mode):
        name = "ResizeBilinear" if mode == "linear" else "ResizeNearestNeighbor"
        return self._call(name, x, sizes, half_pixel_centers=self.chance(0.5))

    def _spell_batchnormalization(self, y, x, scale, shift, mean, variance, epsilon):
        if y.rank != 4 or self.chance(0.3):
            return tf.nn.batch_normalization(x, mean, variance, shift, scale, epsilon)
        name = self.one_of("FusedBatchNorm", "FusedBatchNormV3")
        return self._call(name, x, scale, shift, mean, variance, epsilon=epsilon, is_training=False)[0]

    def _spell_biasadd(self, y, x, bias, **attrs):
        return raw.BiasAdd(value=x, bias=bias, **attrs)

    def _spell_globalbatchnorm(self, y, x, mean, variance, shift, scale):
        """TensorFlow runs this op in an old graph but does not build it, so `message` puts it in."""
        stand_in = raw.FusedBatchNorm(x=x, scale=scale, offset=shift, mean=mean, variance=variance, is_training=False)
        self.old_norms[stand_in[0].op.name] = self.chance(0.5)
        return stand_in[0]

    def _spell_asserted(self, y, x, test):
        with tf.control_dependencies([raw.Assert(condition=test, data=[x])]):
            return raw.Identity(input=x)

    def _spell_bitcast(self, y, x):
        return raw.Bitcast(input=x, type=y.dtype)

    def _spell_atrousconv(self, y, x, weights, padding):
        if weights.shape[3] == 2:  # As many filters as channels: one for each.
            return tf.nn.depthwise_conv2d(x, weights[..., :1], [1] * 4, padding, [2, 2])
        return tf.nn.atrous_conv2d(x, weights, 2, padding)

    def _spell_identityn(self, y, *operands):
        return raw.IdentityN(input=operands)

    def _spell_ensureshape(self, y, x):
        return raw.EnsureShape(input=x, shape=[size.fixed for size in y.shape])

    def _spell_keepall(self, y, x):
        draws = tf.random.uniform(tf.shape(x))
        return x * (tf.floor(1.0 + draws) if self.chance(0.5) else tf.cast(draws >= 0.0, x.dtype))

    def _spell_array(self, y, x, reading, index):
        array = tf.TensorArray(x.dtype, tf.shape(x)[0], clear_after_read=False).unstack(x)
        if reading == "size":
            return (
                array.size() if self.is_functional else raw.TensorArraySizeV3(handle=array.handle, flow_in=array.flow)
            )
        return array.read(index) if reading == "item" else array.stack()

    def _spell_list(self, y, x, reading, index):
        item = {"element_shape": tf.shape(x)[1:]}
        handle, typed = raw.TensorListFromTensor(tensor=x, **item), {"element_dtype": x.dtype, **item}
        if reading == "size":
            return raw.TensorListLength(input_handle=handle)
        if reading == "stack":
            return raw.TensorListStack(input_handle=handle, **typed)
        return raw.TensorListGetItem(input_handle=handle, index=index, **typed)

    def _spell_written(self, y, *items, order):
        array = tf.TensorArray(items[0].dtype, len(items))
        for index in order:
            array = array.write(index, items[index])
        return array.stack()

    def _spell_scan(self, y, x):
        return tf.scan(lambda total, row: tf.tanh(total + row), x, tf.zeros_like(x[0]))

    # Control flow

    def conditional(self, test, then, otherwise):
        branches = [lambda: _refs(otherwise()), lambda: _refs(then())]
        if self.is_functional and self.chance(0.3):
            return tf.nest.flatten(tf.switch_case(tf.cast(test.ref, tf.int32), branches))
        return tf.cond(test.ref, *branches[::-1], strict=True)

    def loop(self, trips, firsts, body, stop):
        """With a second counter, which mostly keeps step with the first."""
        state, step = [tf.constant(0), tf.constant(0), *_refs(firsts)], self.one_of(1, 1, 1, 2)
        shapes = [tf.TensorShape([]), tf.TensorShape([]), *(tf.TensorShape(None) for _ in firsts)]

        def trip(counter, twin, *refs):
            for ref, first in zip(refs, firsts, strict=True):
                ref.set_shape(first.ref.shape)
            return [counter + 1, twin + step, *_refs(body(twin, *refs))]

        return tf.while_loop(lambda counter, *_: counter < trips.ref, trip, state, shapes, maximum_iterations=stop)[2:]

    def function(self, models, body):
        need(self.is_functional)
        specs = [tf.TensorSpec([size.fixed for size in x.shape], x.dtype) for x in models]
        traced = tf.function(lambda *refs: _refs(body(*refs)), specs, autograph=False)
        return lambda *arguments: traced(*_refs(arguments))

    def switch(self, x, test, side):
        return raw.Merge(inputs=[side(ref).ref for ref in raw.Switch(data=x.ref, pred=test.ref)])

    @contextmanager
    def after(self, values):
        ops = [x.ref.op for x in values if x.ref.graph is tf.get_default_graph()]
        with tf.control_dependencies([tf.group(ops)] if self.chance(0.3) else ops):
            yield

    # The finished graph

    def name_of(self, x):
        return x.ref.name.removesuffix(":0")

    def message(self, outputs):
        whole = self.graph.as_graph_def()
        nodes, needed = {node.name: node for node in whole.node}, set()
        for name, scales in self.old_norms.items():
            _make_old_norm(nodes[name], scales)
            whole.versions.producer = 8
        for name, x in self.inputs.items():
            if not nodes[name].op.startswith("Placeholder"):
                shape = tf.TensorShape([size.fixed for size in x.shape]).as_proto()
                attrs = {"dtype": {"type": x.ref.dtype.as_datatype_enum}, "shape": {"shape": shape}}
                nodes[name].CopyFrom(tf.NodeDef(name=name, op="Placeholder", attr=attrs))
        pending = [x.ref.op.name for x in outputs]
        while pending:
            if (name := pending.pop().lstrip("^").partition(":")[0]) not in needed:
                needed.add(name)
                pending += nodes[name].input
        kept = [node for node in whole.node if node.name in needed]
        return tf.GraphDef(node=kept, library=whole.library, versions=whole.versions)

    def can_cut(self, x, message):
        return len(x.ref.op.outputs) == 1 and any(node.name == x.ref.op.name for node in message.node)

    @staticmethod
    def input_names(message):
        return [node.name for node in message.node if node.op.startswith("Placeholder")]

    def options(self, outputs):
        return {"outputs": [self.name_of(x) for x in outputs]}

    @staticmethod
    def session(message):
        return GraphDefSession(message.SerializeToString())

    @staticmethod
    def interface(message):
        """A GraphDef declares none: it is enough that the same names can be fed and fetched."""
        return []

    @staticmethod
    def validate(message):
        """Importing it into a session does that."""

    @staticmethod
    def text(message):
        lines = [f"node {{ {text_format.MessageToString(node, as_one_line=True)} }}" for node in message.node]
        rest = tf.GraphDef(library=message.library, versions=message.versions)
        return "\n".join([*lines, text_format.MessageToString(rest, as_one_line=True)])


def _make_old_norm(node, scales):
    x, scale, shift, mean, variance, *controls = node.input
    attrs = {"T": node.attr["T"], "variance_epsilon": {"f": 0.01}, "scale_after_normalization": {"b": scales}}
    inputs = [x, mean, variance, shift, scale, *controls]
    node.CopyFrom(tf.NodeDef(name=node.name, op="BatchNormWithGlobalNormalization", input=inputs, attr=attrs))


def _refs(values):
    return [x.ref for x in values]
