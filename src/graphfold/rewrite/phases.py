"""The steps of a run. A rule joins in its phase, and stays in until the end."""

from enum import IntFlag, auto


class Phase(IntFlag):
    PRUNE = auto()
    """Decides sizes and branches. It sweeps from the outputs back, so that what it makes dead is never looked at."""
    SIMPLIFY = auto()
    """Most rules. Each brings the graph nearer to the one form that the others look for."""
    FINISH = auto()
    """Rules whose results hide that form, as a Gemm hides a product from the scale behind it."""
    LEGALIZE = auto()
    """Decomposes what a named target lacks, once no other rule can remove it."""
