"""Damaged files. Each must give a result or a clear refusal: never a hang, a traceback or a huge allocation."""

import os
import random
import resource
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path

from google.protobuf.message import Message

import graphfold
from fuzz.properties import Fault, crashes_as_faults
from graphfold.errors import ModelError, OptionError

MEMORY_CAP = 3 << 30
"""Of address space, most of which libraries only reserve."""
GRAPHDEF_TEXT = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "w" op: "Const" attr { key: "dtype" value { type: DT_FLOAT } }
       attr { key: "value" value { tensor { dtype: DT_FLOAT tensor_shape { } float_val: 2 } } } }
node { name: "read" op: "Identity" input: "w" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "n" op: "Neg" input: "read" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "y" op: "Mul" input: "x" input: "n" attr { key: "T" value { type: DT_FLOAT } } }
"""
_EDGES = [0, 1, -1, 2, 3, 7, 65, -65, 2**20, 2**31 - 1, -(2**31), 2**40, 2**63 - 1, -(2**63)]


def capped(code, folder, **environment):
    """Run Python code in a process with little memory and time."""
    limits = f"import resource; resource.setrlimit(resource.RLIMIT_AS, ({MEMORY_CAP},) * 2)\n"
    paths = os.pathsep.join(str(Path(file).parents[1]) for file in (graphfold.__file__, __file__))
    environment = {**os.environ, "PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1", **environment}
    command = [sys.executable, "-B", "-c", limits + textwrap.dedent(code)]
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=240)


def with_damaged_bytes(data, dice):
    data = bytearray(data)
    for _ in range(dice.choice([1, 1, 2, 4])):
        at, other, count = dice.randrange(len(data)), dice.randrange(len(data)), dice.choice([1, 2, 8, 64])
        way = dice.randrange(8)
        if way < 4:
            data[at] = data[at] ^ 1 << dice.randrange(8) if way else dice.choice([0, 1, 0x7F, 0x80, 0xFF])
        elif way == 4:
            data[at : at + count] = data[other : other + count]
        elif way == 5:
            data[at:at] = dice.choice([b"\xff" * count, dice.randbytes(count), b"9" * count])
        else:
            del data[at + 1 : at + count if way == 6 else None]
    return bytes(data)


def with_damaged_fields(message, dice):
    """Still a message, so that it gets past the parser and into the readers and rules."""
    message = type(message).FromString(message.SerializeToString())
    for _ in range(dice.choice([1, 1, 2, 3])):
        places = list(_places(message))
        owner, field, content = dice.choice(places)
        others = [found for _, other, found in places if other is field]
        if dice.random() < 0.15 or isinstance(content, Message) or hasattr(content, "keys"):
            owner.ClearField(field.name)
        elif isinstance(content, int | float | str | bytes):
            _try(setattr, owner, field.name, _stranger(content, others, dice))
        else:
            at, pool = dice.randrange(len(content)), [item for found in others for item in found]
            if dice.random() < 0.25:
                del content[at]
            elif dice.random() < 0.25 or isinstance(content[at], Message):
                content.append(dice.choice(pool))
            else:
                _try(content.__setitem__, at, _stranger(content[at], pool, dice))
    return message.SerializeToString()


def _places(message):
    for field, content in message.ListFields():
        yield message, field, content
        if field.message_type is not None:
            is_map = hasattr(content, "keys")
            for inner in [content] if isinstance(content, Message) else content.values() if is_map else content:
                yield from _places(inner) if isinstance(inner, Message) else ()


def _stranger(content, others, dice):
    if isinstance(content, bytes) and len(content) >= 4 and dice.random() < 0.8:
        width = 4 if len(content) % 8 else dice.choice([4, 8])
        at = dice.randrange(len(content) // width) * width
        return content[:at] + (dice.choice(_EDGES) % 256**width).to_bytes(width, "little") + content[at + width :]
    if isinstance(content, str | bytes):
        return dice.choice(others) if dice.random() < 0.9 else content[:0]
    return type(content)(dice.choice(_EDGES if dice.random() < 0.6 else others))


def _try(setter, *arguments):
    try:
        setter(*arguments)
    except ValueError, TypeError:  # Out of the field's range.
        return


def variants(sketch, count):
    """Damaged files, each with its suffix, from one generated graph."""
    message, dice = sketch.message(sketch.outputs), random.Random(sketch.dice.random())
    for _ in range(count if sketch.outputs else 0):
        way = dice.random()
        if way < 0.6:
            yield ".pb", with_damaged_fields(message, dice)
        elif way < 0.9:
            yield ".pb", with_damaged_bytes(message.SerializeToString(), dice)
        else:
            yield sketch.suffix, with_damaged_bytes(sketch.text(message).encode(), dice)


def fault_of(suffix, data):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, f"in{suffix}")
        source.write_bytes(data)
        return fault_of_run(source, Path(folder, "out.pb"))


def fault_of_run(source, target):
    """Optimize the model with at most 1 GB more memory than the process has now."""
    limits = resource.getrlimit(resource.RLIMIT_AS)
    in_use = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (in_use + (1 << 30), limits[1]))
    try:
        with crashes_as_faults(ModelError, OptionError):
            graphfold.optimize_file(source, target, skip=["fold-in-runtime"])
    except Fault as fault:
        return Fault(fault.kind, fault.detail, fault.rule)
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    return None
