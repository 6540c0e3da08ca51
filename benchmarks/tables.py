"""The measurements as Markdown."""

from statistics import geometric_mean

ORIGINAL = "original"


def markdown(title, rows):
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---", *["--:"] * (len(columns) - 1)], *([row.get(key, "") for key in columns] for row in rows)]
    return f"#### {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def _number(figure):
    return f"{figure:,.0f}" if figure >= 99.95 or isinstance(figure, int) else f"{figure:#.3g}"


def figures(title, by_model, tools):
    """A figure for each model and tool, and its mean ratio to the first column. A missing one is a failure."""
    tools = [ORIGINAL, *tools] if any(ORIGINAL in row for row in by_model.values()) else tools
    base = tools[0]
    rows = [
        {"model": model} | {tool: _number(row[tool]) if tool in row else "fails" for tool in tools}
        for model, row in by_model.items()
    ]
    means = {"model": f"mean over {base}"}
    for tool in tools:
        if ratios := [row[tool] / row[base] for row in by_model.values() if row.get(tool) and row.get(base)]:
            means[tool] = f"**{geometric_mean(ratios):.2f}**"
    return markdown(title, [*rows, means])


def consumers(title, cells, tools):
    """`cells` says, by model and consumer, whether each tool's result works."""
    columns = {tool: {key for key, works in cells.items() if works.get(tool)} for tool in (ORIGINAL, *tools)}
    aimed = columns["graphfold"] | {key for key, works in cells.items() if works.get("aimed")}
    columns = {tool: columns[tool] for tool in (ORIGINAL, "graphfold")} | {"with `--target`": aimed} | columns
    broken = {column: columns[ORIGINAL] - working for column, working in columns.items()}

    def cell(column, consumer):
        count = sum(name == consumer for _, name in columns[column])
        lost = sorted(model for model, name in broken[column] if name == consumer)
        return f"{count} (breaks {', '.join(lost)})" if lost else str(count)

    names = dict.fromkeys(consumer for _, consumer in cells)
    rows = [{"consumer": name} | {column: cell(column, name) for column in columns} for name in names]
    rows.append({"consumer": f"working, of {len(cells)}"} | {key: f"**{len(each)}**" for key, each in columns.items()})
    rows.append({"consumer": "broken"} | {key: f"**{len(each)}**" for key, each in broken.items()})
    return markdown(title, rows)
