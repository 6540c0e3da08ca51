"""Makes the benchmark's models: `python -m benchmarks.models FILE...`, each named MODEL.onnx or MODEL.pb."""

import sys
from pathlib import Path

from benchmarks.builders import GraphDefBuilder, OnnxBuilder


def convnet(build, blocks=24, channels=256):
    x = build.input("batch", *(channels if axis == build.channel_axis else 14 for axis in (1, 2, 3)))
    for _ in range(blocks):
        y = build.transpose(build.conv(build.transpose(x, build.to_native), channels), build.from_native)
        y = build.transpose(build.batch_norm(build.transpose(y, build.to_native), channels), build.from_native)
        x = build.op("Relu", build.op("Add", x, y))
    return x


def tiny(build):
    return convnet(build, blocks=1, channels=4)


def transformer(build, layers=12, width=384, heads=6):
    def linear(x, inputs=width, outputs=width):
        weight = build.transpose(build.weight(outputs, inputs), [1, 0])
        return build.op("Add", build.matmul(x, weight), build.weight(outputs))

    def normalized(x):
        centred = build.op("Sub", x, build.mean(x))
        variance = build.op("Add", build.mean(build.op("Mul", centred, centred)), build.positive(1))
        return build.op("Mul", build.op("Div", centred, build.op("Sqrt", variance)), build.positive(width))

    def by_head(x):
        return build.transpose(build.reshape_like(linear(x), x, [heads, width // heads]), [0, 2, 1, 3])

    x = build.input("batch", "tokens", width)
    for _ in range(layers):
        query, key, value = (by_head(x) for _ in range(3))
        scores = build.op("Softmax", build.matmul(query, build.transpose(key, [0, 1, 3, 2])))
        mixed = build.reshape_like(build.transpose(build.matmul(scores, value), [0, 2, 1, 3]), x, [width])
        x = normalized(build.op("Add", x, linear(mixed)))
        hidden = build.op("Relu", linear(x, outputs=4 * width))
        x = normalized(build.op("Add", x, linear(hidden, inputs=4 * width)))
    return x


def nodes_100k(build):
    x = build.input(2, 3, 4)
    for _ in range(20_000):
        y = build.transpose(build.op("Tanh", build.transpose(x, [2, 0, 1])), [1, 2, 0])
        x = build.op("Add", build.op("Identity", y), x)
    return x


def weights_1gb(build, width=4096):
    x = build.input(1, width)
    for layer in range(14):
        weight = build.weight(width, width)
        x = build.op("Tanh", build.matmul(x, weight if layer % 5 else build.transpose(weight, [1, 0])))
    return x


MODELS = {make.__name__: make for make in (tiny, convnet, transformer, nodes_100k, weights_1gb)}
BUILDERS = {kind.suffix: kind for kind in (OnnxBuilder, GraphDefBuilder)}

if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]):
        builder = BUILDERS[path.suffix]()
        path.write_bytes(builder.finish(MODELS[path.stem](builder)).SerializeToString())
