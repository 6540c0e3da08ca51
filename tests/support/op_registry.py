"""TensorFlow's own op definitions. Run this file to write `signatures.txt` anew from them."""

from collections import defaultdict
from functools import cache
from pathlib import Path

import tensorflow as tf
from tensorflow.python.framework import op_def_registry

from graphfold.ops.graphdef import signatures

_INTERNAL = "_Arg _Retval _SwitchN _FusedBatchNormEx _FusedConv2D _FusedDepthwiseConv2dNative _FusedMatMul".split()


@cache
def definitions():
    names = [name for name in dir(tf.raw_ops) if name[0].isupper()]
    return {name: op_def_registry.get(name) for name in sorted([*names, *_INTERNAL])}


def _spell(argument, op, *, named):
    attr_name = argument.type_attr or argument.type_list_attr
    word = f"${attr_name}" if attr_name else tf.as_dtype(argument.type).name
    if default := next((attr.default_value.type for attr in op.attr if attr.name == attr_name), 0):
        word += f"={tf.as_dtype(default).name}"
    if argument.number_attr or argument.type_list_attr:
        word += f"*{argument.number_attr}"
    return f"{argument.name + ':' if named else ''}{word}{'&' if argument.is_ref else ''}"


def table_text():
    groups = defaultdict(list)
    for name, op in definitions().items():
        inputs = [_spell(argument, op, named=False) for argument in op.input_arg]
        outputs = [_spell(argument, op, named=True) for argument in op.output_arg]
        groups[" ".join([*inputs, "->", *outputs])].append(name)
    return "".join(f"{arguments} | {' '.join(names)}\n" for arguments, names in groups.items())


if __name__ == "__main__":
    Path(signatures.__file__).with_suffix(".txt").write_text(table_text())
