"""The forms in which options are written. Each reader takes Python values or a command line's text.

Tensor names may hold colons and slashes. A reader raises ValueError with what it expected.
"""

import math
import operator
import os
import re
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from types import EllipsisType
from typing import TYPE_CHECKING, Any, NamedTuple

if TYPE_CHECKING:
    from graphfold.ir.dtypes import DType

type WishedShape = tuple[int | str | None, ...]
"""For each axis a size, a name, or None to leave it as it is."""
type Subscripts = tuple[slice | int | EllipsisType, ...]
UNNAMED = ""
"""In place of a tensor's name, where the user has left it to the model."""

_FARTHEST = 2**31 - 1
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "ki": 2**10, "mi": 2**20, "gi": 2**30}
_TYPE_NAMES = {"float": "float32", "half": "float16", "double": "float64", "long": "int64"}
_TYPE_NAMES |= {"f*": "float", "fp*": "float", "bf*": "bfloat", "i*": "int", "u*": "uint"}
"""A star stands for the bits, as in fp16."""
_TIMES = r"(?<=[\d?])[xX]|[xX](?=[\d?-])|(?<=[A-Z])x(?=[A-Z])"
"""An x between dims, as in 1x3xHxW, and not one inside a name such as max_length."""


class Growth(NamedTuple):
    nbytes: float = 0
    share: float = 0
    """Of the size of the model's files."""


def switch(setting: Any) -> bool:
    if setting not in (True, False):
        raise ValueError(f"expected True or False, not {setting!r}")
    return bool(setting)


def names(setting: Any) -> tuple[str, ...]:
    items = _items(setting)
    if not all(isinstance(item, str) for item in items):
        raise ValueError(f"expected names, not {setting!r}")
    found = [name.strip() for item in items for name in re.split(r"(?<!\\),", item) if name.strip()]
    if items and not found:
        raise ValueError("expected a name")
    return tuple(dict.fromkeys(name.replace("\\,", ",") for name in found))


def targets(setting: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name.lower() for name in names(setting)))


def paths(setting: Any) -> tuple[Path, ...]:
    return tuple(Path(item).expanduser() for item in _items(setting))


def reports(setting: Any) -> tuple[Path, ...]:
    files = paths(setting)
    for file in files:
        if file.suffix.lower() not in (".json", ".html", ".htm"):
            raise ValueError(f"expected a file that ends in .json or .html, not {str(file)!r}")
    return files


def opset(setting: Any) -> int:
    if not re.fullmatch(r"[1-9][0-9]*", str(setting)):
        raise ValueError(f"expected a version such as 17, not {setting!r}")
    return int(setting)


def layout(setting: Any) -> str:
    if str(setting).upper() not in ("NHWC", "NCHW"):
        raise ValueError(f"expected NHWC or NCHW, not {setting!r}")
    return str(setting).upper()


def tolerance(setting: Any) -> float | None:
    if not 0 <= float(setting) < math.inf:
        raise ValueError(f"expected a finite number that is not negative, not {setting!r}")
    return float(setting)


def growth(setting: Any) -> Growth | None:
    text = str(setting).strip().lower()
    if text in ("inf", "unlimited"):
        return Growth(nbytes=2**63)
    match = re.fullmatch(r"(\d+\.?\d*|\.\d+) *(?:(%)|([kmg]i?|)b?)", text)
    if match is None or (not match[2] and not match[3] and float(match[1]) % 1):
        raise ValueError(f"expected a size such as 500kB or 2MiB, a share such as 10%, or 'unlimited', not {setting!r}")
    return Growth(share=float(match[1]) / 100) if match[2] else Growth(nbytes=float(match[1]) * _UNITS[match[3]])


def bindings(setting: Any) -> Mapping[str, Any]:
    def split(item: str) -> tuple[str, Any]:
        name, _, text = item.partition("=")
        if not name or not text:
            raise ValueError(f"expected NAME=VALUE, not {item!r}")
        return name, _literal(text.strip())

    return _by_name(setting, split, lambda content: content)


def _literal(text: str) -> Any:
    """JSON, or Python's spelling of it, with or without a list's brackets. Any other text stands for itself."""
    import json

    if text.lower().endswith(".npy"):
        return Path(text).expanduser()
    spellings = {"True": "true", "False": "false", "inf": "Infinity", "nan": "NaN", "(": "[", ")": "]", ".": "0."}
    as_json = re.sub(r"True|False|\binf\b|nan|[()]|(?<!\d)\.", lambda word: spellings[word[0]], text)
    as_json = re.sub(r"(?<=\d)\.(?!\d)", ".0", as_json)
    for candidate in (text, as_json, f"[{as_json}]"):
        try:
            return json.loads(candidate)
        except ValueError, RecursionError:
            continue
    return text


def shapes(setting: Any) -> Mapping[str, WishedShape]:
    def split(item: str) -> tuple[str, str]:
        name, _, text = item.rpartition("=" if "=" in item else ":")
        return name, text

    return _by_name(setting, split, _shape)


def _shape(setting: Any) -> WishedShape:
    if not isinstance(setting, str):
        return tuple(map(_dim, setting))
    text = setting.strip().strip("[]()").strip()
    if not setting.strip():
        raise ValueError("expected dims such as 1,3,H,W, or [] for a scalar")
    parts = text.removesuffix(",").split(",") if "," in text else re.split(_TIMES, text)
    return tuple(map(_dim, parts)) if text else ()


def _dim(setting: Any) -> int | str | None:
    text = str(setting).strip()
    if text in ("?", "-1", "None"):
        return None
    if re.fullmatch(r"[0-9]+", text) and int(text) < 2**31:
        return int(text)
    if not re.fullmatch(r"[^\W\d][\w.]*", text):
        raise ValueError(f"a dim is a size below 2**31, a name, or ? to leave it as it is; {text!r} is none of these")
    return text


def sizes(setting: Any) -> Mapping[str, int]:
    def size(content: Any) -> int:
        if not re.fullmatch(r"[0-9]+", text := str(content).strip()) or int(text) >= 2**31:
            raise ValueError(f"expected NAME=SIZE with a size below 2**31, and {content!r} is no such size")
        return int(text)

    return _pairs(setting, size, ":", "NAME=SIZE")


def types(setting: Any) -> Mapping[str, DType]:
    from graphfold.ir import dtypes

    def dtype(content: Any) -> DType:
        name = str(getattr(content, "__name__", None) or getattr(content, "name", content)).strip().lower()
        name = re.sub(r"^([a-z]+)(?=[0-9]+$)", lambda kind: _TYPE_NAMES.get(f"{kind[0]}*", kind[0]), name)
        found = dtypes.BY_NAME.get(_TYPE_NAMES.get(name, name))
        if found is None or found.kind == "complex" or not (found.native or found is dtypes.BFLOAT16):
            raise ValueError(f"expected a type such as int32, uint8 or float16, not {content!r}")
        return found

    return _pairs(setting, dtype, ":")


def renamings(setting: Any) -> Mapping[str, str]:
    def name(content: Any) -> str:
        if not isinstance(content, str) or not content.strip():
            raise ValueError(f"expected a new name, not {content!r}")
        return content.strip()

    return _pairs(setting, name, "", "OLD=NEW")


def layouts(setting: Any) -> Mapping[str, tuple[int, ...]]:
    def split(item: str) -> tuple[str, str]:
        name, _, text = item.rpartition("=")
        return name, text

    return _by_name(setting, split, _permutation)


def _permutation(setting: Any) -> tuple[int, ...]:
    """For each new axis, the old one that it is."""
    if not isinstance(setting, str):
        perm = [operator.index(axis) for axis in setting]
    elif letters := re.fullmatch(r"([A-Z]+) *(?::|->) *([A-Z]+)", setting.strip().upper()):
        old, new = letters.groups()
        perm = [old.find(letter) for letter in new] if len(old) == len(new) else []
    else:
        perm = [int(axis) if axis.strip().isdecimal() else -1 for axis in setting.strip("[]() ").split(",")]
    if not perm or sorted(perm) != list(range(len(perm))):
        raise ValueError(f"expected old and new axes such as NHWC:NCHW, or a permutation like 0,3,1,2, not {setting!r}")
    return tuple(perm)


def slices(setting: Any) -> Mapping[str, Subscripts]:
    def split(item: str) -> tuple[str, str]:
        name, mark, text = item.rpartition("=" if "=" in item else "[")
        return name, mark.strip("=") + text

    return _by_name(setting, split, _subscripts)


def _subscripts(setting: Any) -> Subscripts:
    """As NumPy reads them, in text or from `np.s_`."""
    if isinstance(setting, str):
        text = setting.strip()
        setting = tuple((text[1:-1] if text[:1] + text[-1:] == "[]" else text).strip().removesuffix(",").split(","))
    subscripts = tuple(map(_subscript, setting if isinstance(setting, tuple) else [setting]))
    if subscripts.count(...) > 1:
        raise ValueError("... can stand only once")
    return subscripts


def _subscript(setting: Any) -> slice | int | EllipsisType:
    if setting is ... or str(setting).strip() == "...":
        return ...
    parts = (setting.start, setting.stop, setting.step) if isinstance(setting, slice) else str(setting).split(":")
    texts = ["" if part is None else str(part).strip() for part in parts]
    if len(texts) > 3 or texts == [""] or not all(re.fullmatch(r"([-+]?[0-9]+)?", text) for text in texts):
        raise ValueError(f"expected numbers and slices as in [:, -1:] or [..., 0], and {setting!r} is neither")
    # No axis is longer, and TensorFlow keeps bounds in 32 bits.
    numbers = [max(-_FARTHEST, min(int(text), _FARTHEST)) if text else None for text in texts]
    if len(numbers) == 1:
        return numbers[0] or 0
    start, stop, step = (*numbers, None)[:3]
    if step is not None and step < 1:
        raise ValueError(f"a step must be positive, not {step}")
    if stop is not None and (stop == 0 or (stop <= (start or 0) and (stop < 0) == ((start or 0) < 0))):
        raise ValueError(f"{':'.join(texts)} takes nothing")
    return slice(start or None, stop, None if step == 1 else step)


def extensions(setting: Any) -> tuple[Any, ...]:
    from graphfold.extend import Rule, collect

    return collect([setting] if isinstance(setting, Rule) else _items(setting))


def _items(setting: Any) -> list[Any]:
    is_one = isinstance(setting, (str, os.PathLike, type)) or not isinstance(setting, Iterable)
    return [setting] if is_one else list(setting)


def _pairs[T](setting: Any, read: Callable[[Any], T], other_mark: str, form: str = "") -> dict[str, T]:
    """Settings that hold no comma, so that a text can list several. With a `form`, each must have its name."""

    def split(item: str) -> tuple[str, str]:
        name, _, text = item.rpartition("=" if "=" in item else other_mark or "=")
        if form and not name.strip():
            raise ValueError(f"expected {form}, not {item!r}")
        return name, text

    return _by_name(setting if isinstance(setting, Mapping) else names(setting), split, read)


def _by_name[T](setting: Any, split: Callable[[str], tuple[str, Any]], read: Callable[[Any], T]) -> dict[str, T]:
    """From a mapping, or from texts that `split` takes apart."""
    found: dict[str, T] = {}
    for item in setting.items() if isinstance(setting, Mapping) else _items(setting):
        if not isinstance(item[0] if isinstance(setting, Mapping) else item, str):
            raise ValueError(f"expected a mapping from names, not {setting!r}")
        name, content = split(item) if isinstance(item, str) else item
        if name.strip() in found:
            raise ValueError(f"{name!r} is given twice")
        found[name.strip()] = read(content)
    return found
