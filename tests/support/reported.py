"""A model on which one rule fuses many nodes, and another then changes what it made."""

from support.onnx import parse, weights

NORM = ["mean", "centred", "again", "square", "variance", "padded", "deviation", "normal", "scaled", "shifted"]


def norm():
    text = """g (float[n, 3, 8] given) => (float[n, 3, 8] y) {
        x = Transpose <perm = [1, 0, 2]> (given)
        mean = ReduceMean(x, last) centred = Sub(x, mean) again = Sub(x, mean) square = Pow(centred, two)
        variance = ReduceMean(square, last) padded = Add(variance, epsilon) deviation = Sqrt(padded)
        normal = Div(again, deviation) scaled = Mul(normal, gain) shifted = Add(scaled, bias)
        y = Transpose <perm = [1, 0, 2]> (shifted)
    }"""
    return parse(text, last=[-1], two=2.0, epsilon=1e-5, gain=weights(8), bias=weights(8, seed=1))
