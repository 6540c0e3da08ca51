"""The pieces that graphs are made of: single ops, and the patterns that rules look for, with near misses.

Every file in this folder registers its motifs.
"""

import pkgutil
from importlib import import_module

for module in pkgutil.iter_modules(__path__):
    import_module(f"{__name__}.{module.name}")
