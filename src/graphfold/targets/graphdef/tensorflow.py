"""TensorFlow on a CPU."""

from graphfold.targets.target import Target, Traits

TARGET = Target("tensorflow", probed="2.22", traits=Traits(transpose_ns_per_byte=0.4, most_broadcast_axes=5))
