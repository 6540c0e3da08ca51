"""A script that runs graphs without inputs in the runtime that it is given, under limits on time and memory.

It reads pickled requests and writes one reply to each. It is a process of its own because a kernel
may hang or crash on hostile constants.
"""

import ctypes
import faulthandler
import os
import pickle
import sys
from collections.abc import Callable
from typing import Any

SECONDS = 10
"""For one graph."""
IDLE_SECONDS = 60
MEMORY_BYTES = 1 << 30
_TENSORFLOW_BYTES = 2 << 30
"""What the library itself may need on top of that."""
_ONNX_STRING = 8

type Output = tuple[int, list[int], bytes | list[bytes]]
"""The number that its format has for its type, its shape, and its bytes or strings."""
type Reply = list[Output] | str | Exception
"""The outputs, why there are none, or why the runtime does not import."""
type Runner = Callable[[bytes, list[str], int], list[Output]]
"""Takes a graph, the names of its outputs where it declares none, and the most bytes that those may have."""


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not end up among the replies.
    try:
        run = {"onnxruntime": _onnxruntime, "tensorflow": _tensorflow}[sys.argv[1]]()
    except Exception as error:
        pickle.load(sys.stdin.buffer)
        with replies:
            return pickle.dump(error, replies)

    while True:
        faulthandler.dump_traceback_later(IDLE_SECONDS, exit=True)
        request = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        try:
            reply: Reply = run(*request)
        except Exception as error:  # A runtime's errors have no common class.
            cause = error.__context__ if hasattr(error.__context__, "error_code") else error  # TensorFlow wraps them.
            reply = " ".join(str(cause).split())[:200]
        pickle.dump(reply, replies)
        replies.flush()


def _require_at_most(most_bytes: int, size: int) -> None:
    if size > most_bytes:
        raise ValueError(f"its result would take {size:,} bytes")


def _onnxruntime() -> Runner:
    import onnxruntime as ort

    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({"max_mem": MEMORY_BYTES}))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.use_env_allocators", "1")

    def run(model: bytes, names: list[str], most_bytes: int) -> list[Output]:
        session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
        values = list(session.run_with_ort_values(names or None, {}))
        if not all(value.is_tensor() for value in values):
            raise ValueError("its result is not a tensor")
        _require_at_most(most_bytes, sum(value.tensor_size_in_bytes() for value in values))
        return [(value.element_type(), value.shape(), elements(value)) for value in values]

    def elements(value: Any) -> bytes | list[bytes]:
        if value.element_type() == _ONNX_STRING:
            return [text.encode() for text in value.numpy().flat]
        size = value.tensor_size_in_bytes()  # NumPy is offered no small floats or packed integers.
        return ctypes.string_at(value.data_ptr(), size) if size else b""

    return run


def _tensorflow() -> Runner:
    os.environ.update(TF_ENABLE_ONEDNN_OPTS="0", OPENBLAS_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="-1")
    import numpy as np
    import tensorflow

    from graphfold.runtimes.confinement import require_contained

    if sys.platform == "linux":  # Its allocator takes no limit.
        import resource

        limits = [*resource.getrlimit(resource.RLIMIT_DATA), MEMORY_BYTES + _TENSORFLOW_BYTES]
        resource.setrlimit(resource.RLIMIT_DATA, (min(set(limits) - {resource.RLIM_INFINITY}),) * 2)
    tf = tensorflow.compat.v1
    config = tf.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.optimizer_options.opt_level = tf.OptimizerOptions.L0
    config.graph_options.rewrite_options.disable_meta_optimizer = True

    def run(graph: bytes, names: list[str], most_bytes: int) -> list[Output]:
        proto = tf.GraphDef.FromString(graph)
        require_contained(proto, names, {})  # An extension may call any op pure.
        with tf.Graph().as_default():
            tensors = tf.import_graph_def(proto, return_elements=names, name="")
            with tf.Session(config=config) as session:
                arrays = [np.asarray(got, object if type(got) is bytes else None) for got in session.run(tensors)]
        texts = (text for array in arrays if array.dtype == object for text in array.flat)
        _require_at_most(most_bytes, sum(array.nbytes for array in arrays) + sum(map(len, texts)))
        return [
            (tensor.dtype.as_datatype_enum, list(got.shape), list(got.flat) if got.dtype == object else got.tobytes())
            for tensor, got in zip(tensors, arrays, strict=True)
        ]

    return run


if __name__ == "__main__":
    main()
