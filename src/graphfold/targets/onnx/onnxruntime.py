"""ONNX Runtime on a CPU."""

from graphfold.targets.target import Target, Traits

TARGET = Target("onnxruntime", probed="1.32", traits=Traits(transpose_ns_per_byte=0.1))
