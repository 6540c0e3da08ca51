"""A script that runs models without inputs in ONNX Runtime, under limits on time and memory.

It reads pickled requests and writes one reply to each. It is a process of its own because a kernel
may hang or crash on hostile constants, and it imports nothing of graphfold.
"""

import ctypes
import faulthandler
import os
import pickle
import sys
from typing import Any

SECONDS = 10
"""For one model, and also how long the script waits for the next."""
MEMORY_BYTES = 1 << 30
_STRING = 8

type Output = tuple[int, list[int], bytes | list[str]]
"""The number of its type, its shape, and its bytes or strings."""
type Reply = list[Output] | str | Exception
"""The outputs, why the model does not run, or why the runtime does not import."""


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # What a library prints must not end up among the replies.
    try:
        import onnxruntime as ort
    except Exception as error:
        pickle.load(sys.stdin.buffer)
        with replies:
            return pickle.dump(error, replies)

    memory = ort.OrtMemoryInfo("Cpu", ort.OrtAllocatorType.ORT_ARENA_ALLOCATOR, 0, ort.OrtMemType.DEFAULT)
    ort.create_and_register_allocator(memory, ort.OrtArenaCfg({"max_mem": MEMORY_BYTES}))
    options = ort.SessionOptions()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.add_session_config_entry("session.use_env_allocators", "1")
    while True:
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        model, most_bytes = pickle.load(sys.stdin.buffer)
        faulthandler.dump_traceback_later(SECONDS, exit=True)
        try:
            session = ort.InferenceSession(model, options, providers=["CPUExecutionProvider"])
            reply = _exported(list(session.run_with_ort_values(None, {})), most_bytes)
        except Exception as error:  # Its errors have no common class.
            reply = f"ONNX Runtime can't run it: {' '.join(str(error).split())[:200]}"
        pickle.dump(reply, replies)
        replies.flush()


def _exported(values: list[Any], most_bytes: int) -> list[Output] | str:
    if not all(value.is_tensor() for value in values):
        return "its result is not a tensor"
    if (size := sum(value.tensor_size_in_bytes() for value in values)) > most_bytes:
        return f"its result would take {size:,} bytes"
    return [(value.element_type(), value.shape(), _elements(value)) for value in values]


def _elements(value: Any) -> bytes | list[str]:
    if value.element_type() == _STRING:
        return list(value.numpy().flat)
    size = value.tensor_size_in_bytes()  # NumPy is offered no small floats or packed integers.
    return ctypes.string_at(value.data_ptr(), size) if size else b""


if __name__ == "__main__":
    main()
