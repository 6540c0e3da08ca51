"""Moves as few bytes through Transposes as possible."""

from graphfold.passes.layout import local, merged, relayout, rows, runs

RULES = [
    local.identity_transpose,
    local.identity_resize,
    local.transpose_chain,
    local.sibling_transposes,
    runs.shortest_run,
    runs.block_shuffle,
    merged.ops_between_reshapes,
    rows.transposes_around_rows,
    local.transpose_of_unit_axes,
    local.measure_of_transpose,
    relayout.solve_layout,
]
