"""Changes that the user asks for, made before a model is optimized. Every option speaks of the original's names.

Each has a module, which is loaded only if one of its options is given. It has `change(document, context, options)`
and, if verification must allow for it, an `Adapter` called `Adapted`, made from the original and the options.
"""

from importlib import import_module
from types import ModuleType
from typing import TYPE_CHECKING

from graphfold.formats.document import Document
from graphfold.interface.names import with_names
from graphfold.options import Options
from graphfold.rewrite.context import Context

if TYPE_CHECKING:
    from graphfold.runtimes.adapter import Adapter

_MODULES = {
    "cutting": ["inputs"],
    "shapes": ["input_shape", "dim"],
    "binding": ["bind", "freeze_defaults"],
    "keeping": ["keep"],
    "slicing": ["output_slice"],
    "batch": ["free_batch"],
    "types": ["input_type"],
    "layouts": ["input_layout", "output_layout"],
    "renaming": ["rename"],
}
"""With their options, in order. Those that change what is computed come before those that change only its form."""


def change(document: Document, context: Context, options: Options) -> None:
    options = with_names(document, options)
    for module in _modules(options):
        module.change(document, context, options)


def adapters(original: Document, options: Options) -> list[Adapter]:
    return [module.Adapted(original, options) for module in _modules(options) if hasattr(module, "Adapted")]


def _modules(options: Options) -> list[ModuleType]:
    given = [name for name, keywords in _MODULES.items() if any(getattr(options, word) for word in keywords)]
    return [import_module(f"{__package__}.{name}") for name in given]
