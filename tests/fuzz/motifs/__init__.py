"""The pieces that graphs are made of: single ops, and the patterns that rules look for, with near misses."""

from fuzz.motifs import arithmetic, control, idioms, layers, movement, sizes, tensorflow, variants

__all__ = ["arithmetic", "control", "idioms", "layers", "movement", "sizes", "tensorflow", "variants"]
