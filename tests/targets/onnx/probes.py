"""Tiny models, as support/formulas.py writes them: each form that a rule can write, and each that a table names."""

X, IMAGE, LAST, LINE = "x[1, 3, 4]", "x[1, 4, 7, 8]", "x[1, 7, 8, 4]", "x[1, 4, 9]"
ODD = "Div(Sqrt(x[1, 3, 4]), Round(y[1, 3, 4]))"
"""Has NaN and infinities."""
FLAGS, OTHERS = f"Less({X}, 0.0)", "Less(y[1, 9, 3, 4], 0.0)"
CENTRED = f"Sub({X}, ReduceMean({X}, axes=[-1]))"
STANDARDIZED = f"Div(d := {CENTRED}, Sqrt(Add(ReduceMean(Pow(d, 2.0), axes=[-1]), 1e-3)))"
HEADS = "x[1, 2, 3, 4], y[1, 2, 5, 4], z[1, 2, 5, 4]"
QUANTIZED = f"QuantizeLinear({X}, 0.05, np.uint8(128))"
TRUTH, POOL = "Where({}, 2.0, 3.0)".format, "kernel_shape=[3, 3], strides=[2, 2]"
LINEAR = "mode='linear', coordinate_transformation_mode"
NEAREST = "mode='nearest', nearest_mode='floor', coordinate_transformation_mode"

ELEMENTWISE = [
    *(f"{op}({X})" for op in "Abs Erf Exp Neg Relu Sigmoid Tanh Softplus Softsign Mish HardSwish".split()),
    *(f"{op}(Exp({X}))" for op in "Log Reciprocal Sqrt".split()),
    *(f"{op}({X}, {other})" for op in "Add Mul Max Min".split() for other in ("0.5", "w[4]", "w[3, 1]", "y[1, 1, 4]")),
    *(f"{op}({constant}, Exp({X}))" for op in ("Sub", "Div", "Mul") for constant in ("0.5", "w[4]", "w[3, 1]")),
    *(f"Mul({IMAGE}, w[{shape}])" for shape in ("4, 1, 1", "1, 4, 1, 1", "8", "7, 1", "4, 1, 8", "1, 1, 1, 1")),
    f"Add({X}, w[1, 2, 3, 4])",
    f"Pow({X}, 2.0)",
    f"Identity(Relu({X}))",
    f"Clip({X}, 0.0, 0.5)",
    f"10: Clip({X}, min=-0.5, max=0.5)",
    f"LeakyRelu({X}, alpha=0.3)",
    f"LeakyRelu({X}, alpha=-2.0)",
    f"HardSigmoid({X}, alpha=0.7, beta=0.1)",
    f"HardSigmoid({X}, alpha=0.7, beta=0.0)",
    f"HardSigmoid({X}, alpha=-0.7, beta=0.5)",
    *(f"Mul({first}, Mul(Add(Erf(Div({X}, 2**0.5)), 1.0), {last}))" for first, last in ((X, 0.5), (0.5, X))),
    f"20: Gelu({X})",
    f"20: Gelu({X}, approximate='tanh')",
    f"24: Swish({X})",
    f"ThresholdedRelu({X}, alpha=0.3)",
    f"PRelu({IMAGE}, w[4, 1, 1])",
    f"PRelu({LAST}, w[4])",
    f"PRelu({X}, w[3, 1])",
    *(f"{op}({X}, y[1, 3, 4], z[1, 3, 4])" for op in ("Sum", "Mean", "Max")),
    f"Mod({X}, 0.7, fmod=1)",
]

LOGIC = [
    *(TRUTH(f"{op}(Floor({X}), 0.0)") for op in "Equal Less LessOrEqual Greater GreaterOrEqual".split()),
    *(TRUTH(f"{op}({FLAGS}, {OTHERS})") for op in "And Or Xor Equal".split()),
    *(TRUTH(f"{op}({ODD})") for op in ("IsNaN", "IsInf")),
    TRUTH(f"Equal(v := {ODD}, v)"),
    TRUTH(f"Not({OTHERS})"),
    f"Where(flags[3, 4], {X}, 0.0)",
    f"Where({FLAGS}, {X}, w[3, 1])",
    f"Where({FLAGS}, w[4], {X})",
    f"Cast({FLAGS}, to=FLOAT)",
    f"Cast(Cast(Mul({X}, 3.0), to=BOOL), to=FLOAT)",
    f"Cast(Cast(Mul({X}, 3.0), to=INT32), to=FLOAT)",
    f"Add(CastLike(i[1, 3, 4], {X}), {X})",
    "Cast(Div(Add(i[1, 99], 3), 2), to=FLOAT)",
    "Cast(BitwiseAnd(i[1, 99], 1), to=FLOAT)",
]

MOVEMENT = [
    *(f"Reshape({IMAGE}, {target})" for target in ([0, 0, -1], [1, -1], [-1, 8], [0, 2, 2, 7, 8], [1, 28, 2, 4])),
    f"Reshape({IMAGE}, [1, 28, 8], allowzero=1)",
    *(f"Flatten({IMAGE}, axis={axis})" for axis in (1, 2, 3)),
    *(f"Transpose({IMAGE}, perm={perm})" for perm in ([0, 2, 3, 1], [0, 3, 2, 1], [2, 0, 1, 3])),
    f"Reshape(Transpose(Reshape({IMAGE}, [1, 2, 2, 7, 2, 4]), perm=[0, 4, 3, 2, 1, 5]), [1, 14, 16])",
    *(f"Unsqueeze({X}, {axes})" for axes in ([1], [3], [0], [1, 4])),
    *(f"Squeeze(x[1, 3, 1, 1], {axes})" for axes in ([2], [2, 3], [0])),
    f"Slice({IMAGE}, [1, 2], [3, 2**63 - 1], [1, 3])",
    f"Slice({IMAGE}, [-1], [2**63 - 1], [2])",
    f"9: Slice({IMAGE}, starts=[1], ends=[-1], axes=[2])",
    f"Slice({X}, [0, 1], [1, 3])",
    f"Slice({IMAGE}, [1], [8], [3], [2])",
    f"Slice({IMAGE}, [-1], [-99], [3], [-1])",
    *(f"Concat({X}, {other}, axis={axis})" for other, axis in (("y[1, 2, 4]", 1), ("w[1, 3, 2]", -1), (X, 0))),
    f"Split({IMAGE}, [1, 3], axis=1, outputs=2)",
    f"Split({IMAGE}, [5, 3], axis=-1, outputs=2)",
    f"11: Split({IMAGE}, split=[3, 4], axis=2, outputs=2)",
    f"Split({IMAGE}, axis=2, num_outputs=2, outputs=2)",
    "13: Split(x[4, 3], outputs=2)",
    *(f"Gather({IMAGE}, {index}, axis=2)" for index in ("3", "-1", "[3]", "[4, 0, 1]")),
    *(f"Gather(Transpose({IMAGE}, perm=[1, 0, 2, 3]), 1{axis})" for axis in ("", ", axis=0")),
    f"[r := Reshape({IMAGE}, [2, 1, 2, 7, 8]), Mul(Gather(r, 0, axis=0), Gather(r, 1, axis=0))][1]",
    "Gather(w[3, 4], i[1, 5])",
    "Expand(x[1, 3, 1], [1, 3, 4])",
    "Expand(x[1, 3, 1], [1, 1, 4])",
    f"Tile({X}, [1, 2, 1])",
    f"Pad({IMAGE}, [0, 0, 1, 2, 0, 0, 0, 1], mode='constant')",
    f"Pad({IMAGE}, [0, 1, 0, 0, 0, 2, 0, 0], 0.5, mode='constant')",
    f"Pad({X}, [0, 0, 1, 0, 0, 2], mode='constant')",
    f"Pad({IMAGE}, [0, 0, 1, 1] * 2)",
    f"Pad({IMAGE}, [1, 2], None, [3], mode='constant')",
    f"Pad({IMAGE}, [0, 0, -1, 0, 0, 0, 0, 0], mode='constant')",
    f"Pad({IMAGE}, [0, 0, -1, 1] * 2, mode='constant')",
    f"MaxPool(Pad({IMAGE}, [0, 0, 0, 0, 0, 0, 1, 1], -np.inf, mode='constant'), {POOL})",
    *(f"19: Pad({IMAGE}, [0, 0, 1, 2] * 2, mode='{mode}')" for mode in ("reflect", "edge", "wrap")),
    f"Pad({LAST}, [0, 1, 2, 0] * 2, mode='reflect')",
    *(f"DepthToSpace(x[1, 8, 3, 5], blocksize=2, mode='{mode}')" for mode in ("DCR", "CRD")),
    "SpaceToDepth(x[1, 3, 4, 6], blocksize=2)",
    "SpaceToDepth(x[1, 1, N, N], blocksize=2)",
    *(f"Resize({IMAGE}, None, [1.0, 1.0, 2.0, 2.0], {NEAREST}='{way}')" for way in ("asymmetric", "half_pixel")),
    *(f"Resize({IMAGE}, None, None, [1, 4, 9, 11], {LINEAR}='{way}')" for way in ("asymmetric", "half_pixel")),
    f"Resize({LAST}, None, [1.0, 2.0, 2.0, 1.0], {LINEAR}='half_pixel')",
    f"Resize({IMAGE}, None, [2.0, 2.0], axes=[2, 3], {LINEAR}='half_pixel')",
    f"Resize({IMAGE}, None, [1.0, 1.0, 2.0, 2.0], mode='cubic', coordinate_transformation_mode='half_pixel')",
    f"Resize({IMAGE}, None, [1.0, 1.0, 2.0, 2.0])",
]

SIZES = [
    f"[y[1, 3, 4], Relu({X})][1]",
    "Reshape(x[B, 3, 4], Concat(Gather(Shape(x[B, 3, 4]), [0]), [-1], axis=0))",
    "Add(x[1, 2, 2], Cast(Shape(x[1, 2, 2], start=1), to=FLOAT))",
    "Reshape(Reshape(x[1, 1, N, N], [1, -1]), Shape(x[1, 1, N, N]))",
    "Flatten(x[B, N, 3], axis=2)",
    "Add(ConstantOfShape(Shape(x[B, 3]), value=np.float32([2])), x[B, 3])",
    "Mul(x[B, 3], Cast(Size(x[B, 3]), to=FLOAT))",
]

REDUCING = [
    *(
        f"{opset}: {op}({IMAGE}, {spelt}{axes}, keepdims={keeps})"
        for op in ("ReduceMean", "ReduceMax", "ReduceL2")
        for opset, spelt in ((17, "axes="), (18, ""))
        for axes, keeps in (([-1], 1), ([1], 0), ([2, 3], 1), ([1, 2], 0))
    ),
    *(f"13: ReduceSum({IMAGE}, {axes})" for axes in ([1], [2, 3])),
    *(f"17: {op}({IMAGE}, axes=[1])" for op in ("ReduceL1", "ReduceSumSquare", "ReduceMin", "ReduceProd")),
    *(f"{op}({IMAGE}, axis={axis})" for op in ("Softmax", "LogSoftmax") for axis in (1, 2, -1)),
    f"11: Softmax({IMAGE}, axis=1)",
    f"11: Softmax({IMAGE}, axis=-1)",
    f"LogSoftmax({X})",
    f"Softmax({IMAGE})",
    f"11: Softmax({IMAGE})",
    f"17: LayerNormalization({X}, w[4], w[4], epsilon=0.3)",
    f"17: LayerNormalization({X}, w[4])",
    f"17: LayerNormalization({X}, w[1], w[1])",
    f"17: LayerNormalization({X}, w[3, 4], w[3, 4], axis=-2)",
    f"17: LayerNormalization({IMAGE}, w[4, 7, 8], w[4, 7, 8], axis=-3)",
    f"23: RMSNormalization({X}, w[4], epsilon=0.3)",
    f"InstanceNormalization({IMAGE}, w[4], w[4], epsilon=0.3)",
    f"InstanceNormalization({X}, w[3], w[3], epsilon=0.3)",
    f"InstanceNormalization(Mul({IMAGE}, 0.003), w[4], w[4])",
    f"13: HardSigmoid({STANDARDIZED})",
    *(f"13: Add(Mul({STANDARDIZED}, w[{shape}]), w[{shape}])" for shape in ("4", "1", "1, 1, 4")),
    f"21: GroupNormalization({IMAGE}, w[4], w[4], num_groups=2)",
    f"BatchNormalization({X}, w[3], w[3], w[3], p[3], epsilon=0.3)",
]

LAYERS = [
    f"MatMul({X}, w[4, 5])",
    f"MatMul(w[5, 3], {X})",
    f"MatMul({IMAGE}, y[1, 4, 8, 3])",
    f"MatMul({IMAGE}, y[1, 1, 8, 3])",
    "MatMul(x[2, 4, 3, 8], w[4, 8, 5])",
    "Add(MatMul(h := Transpose(x[1, N, 4, 8], perm=[0, 2, 1, 3]), w[1, 4, 8, 8]), h)",
    f"MatMul({X}, w[4])",
    *(f"Add(MatMul({X}, w[4, 5]), w[{shape}])" for shape in ("5", "1, 1, 5", "1, 3, 5")),
    f"Add(MatMul(Add({X}, k := Constant(value=w[4])), w[4, 4]), k)",
    "Gemm(x[1, 4], w[4, 5])",
    "Gemm(x[1, 4], w[4, 5], w[5])",
    *(f"Gemm(x[1, 4], w[5, 4], {bias}, transB=1)" for bias in ("w[5]", "w[1, 5]", "0.5", "y[1, 5]")),
    "Gemm(x[1, 4], w[4, 5], w[5], alpha=0.5, beta=2.0)",
    "Gemm(x[4, 3], w[4, 5], transA=1)",
    "Gemm(x[1, 4], y[1, 4], transB=1)",
    "Gemm(w[5, 4], x[1, 4], transB=1)",
    f"Einsum({X}, y[1, 5, 4], equation='bid,bjd->bij')",
    f"Einsum({X}, w[4, 5], equation='...d,dk->...k')",
    f"23: Attention({HEADS})",
    "23: RotaryEmbedding(x[1, 2, 3, 4], w[1, 3, 2], w[1, 3, 2])",
    f"Conv({IMAGE}, w[2, 4, 1, 1])",
    f"Conv({IMAGE}, w[2, 4, 3, 3], w[2], {POOL}, pads=[0, 1, 2, 0])",
    f"Conv({IMAGE}, w[4, 2, 3, 3], kernel_shape=[3, 3], group=2, dilations=[2, 2], pads=[2, 2, 2, 2])",
    f"Conv({IMAGE}, w[4, 1, 3, 3], kernel_shape=[3, 3], group=4, pads=[0, 0, 2, 2])",
    f"Conv({IMAGE}, w[2, 4, 3, 3], {POOL}, auto_pad='SAME_LOWER')",
    f"Conv({LINE}, w[2, 4, 3], kernel_shape=[3], pads=[2, 0])",
    f"Conv({LINE}, w[2, 4, 1], kernel_shape=[1])",
    f"ConvTranspose({IMAGE}, w[4, 2, 3, 3], w[2], {POOL}, pads=[1, 1, 1, 1])",
    f"ConvTranspose({IMAGE}, w[4, 2, 3, 3], {POOL}, pads=[0, 0, 1, 1])",
    "ConvTranspose(x[1, 8, 3, 4, 4], w[8, 4, 3, 3, 3], w[4], kernel_shape=[3, 3, 3], strides=[2, 2, 2])",
    *(
        f"{op}({IMAGE}, {POOL}, pads={pads}{counted})"
        for op, counted in (("MaxPool", ""), ("AveragePool", ""), ("AveragePool", ", count_include_pad=1"))
        for pads in ([1, 1, 1, 1], [0, 0, 1, 1])
    ),
    f"MaxPool({IMAGE}, kernel_shape=[2, 2])",
    f"MaxPool({IMAGE}, {POOL}, dilations=[2, 2])",
    *(f"GlobalAveragePool({x})" for x in (X, IMAGE, "x[1, 2, 3, 4, 5]")),
    f"DequantizeLinear({QUANTIZED}, 0.05, np.uint8(128))",
    f"DequantizeLinear(QuantizeLinear({X}, k := p[3] / 9, n := np.uint8([128] * 3)), k, n)",
]

LONG_TAIL = [
    *(f"Cast({op}({X}, axis=1), to=FLOAT)" for op in ("ArgMax", "ArgMin")),
    f"Compress({X}, np.array([True, False, True]), axis=1)",
    f"CumSum({X}, 1)",
    "Det(x[1, 3, 3])",
    f"Cast(DynamicQuantizeLinear({X}, outputs=3)[0], to=FLOAT)",
    "Cast(MatMulInteger(Cast(i[1, 3], to=2), np.uint8([[1], [2], [3]])), to=FLOAT)",
    "Add(EyeLike(x[3, 3]), x[3, 3])",
    f"GatherElements({X}, [[[2, 0, 1, 1]]], axis=1)",
    f"GatherND({X}, [[[0, 2], [0, 1]]])",
    f"GridSample({IMAGE}, y[1, 3, 3, 2])",
    f"Hardmax({X})",
    f"LpNormalization({X})",
    f"LpPool({IMAGE}, {POOL})",
    f"Unsqueeze(Cast(NonZero(Relu({X})), to=FLOAT), [0])",
    "OneHot(i[1, 5], 3, [0.0, 1.0], axis=-1)",
    "ReverseSequence(x[1, 3, 4], [2], batch_axis=0, time_axis=1)",
    f"ScatterElements({X}, [[[2, 0, 1, 1]]], y[1, 1, 4], axis=1)",
    f"ScatterND({X}, [[[0, 2]]], y[1, 1, 4])",
    f"SequenceAt(SequenceConstruct({X}, Relu({X})), 1)",
    f"SequenceAt(SplitToSequence({X}, axis=1), 1)",
    f"TopK({X}, [2], outputs=2)[0]",
    f"Trilu({X})",
]

CONTROL = [
    """g (float[1, 3, 4] x) => (float[1, 3, 4] y) {
        total = ReduceSum <keepdims = 0> (x)  zero = Constant <value = float {0}> ()  test = Less(total, zero)
        y = If (test) <then_branch = a () => (float[1, 3, 4] p) { p = Relu(x) },
                       else_branch = b () => (float[1, 3, 4] q) { q = Neg(x) }>
    }""",
    """g (float[1, 3, 4] x) => (float[1, 3, 4] y) <int64 trips = {40}, bool ever = {1}> {
        y = Loop (trips, ever, x) <body = a (int64 n, bool go, float[1, 3, 4] p) => (bool on, float[1, 3, 4] q) {
            on = Identity(go)  t = Tanh(p)  q = Add(t, p)
        }>
    }""",
    """g (float[1, 1, 4] x) => (float[1, 4] y) <float[1, 1, 1] k = {2}, float limit = {99}> {
        total = ReduceSum <keepdims = 0> (x)  test = Less(total, limit)
        z = If (test) <then_branch = a () => (float[1, 1, 4] p) { p = Conv <kernel_shape = [1]> (x, k) },
                       else_branch = b () => (float[1, 1, 4] q) { q = Neg(x) }>
        y = Flatten(z)
    }""",
]

PROBES = [*CONTROL, *ELEMENTWISE, *LOGIC, *MOVEMENT, *SIZES, *REDUCING, *LAYERS, *LONG_TAIL]
