"""Draws the rows that have peers: `python -m bench.plot RESULTS.json PLOT.svg`, in the peers' environment."""

import json
import sys
import textwrap
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib.figure import Figure

BARS = {"perdure": ("Perdure", "#1f6feb"), "dbos": ("DBOS", "#8b949e"), "absurd": ("Absurd", "#8b949e")}


def draw(results: list[dict[str, Any]], path: str) -> None:
    """One panel a row, each on a linear scale of its own, so that the lengths of the bars show the ratio."""
    lines = (len(results) + 1) // 2
    figure = Figure(figsize=(10, 1.45 * lines), layout="constrained")
    for place, result in enumerate(results, 1):
        values = {"perdure": result["ours"], **result["against"]}
        shown = [(*BARS[engine], values[engine]) for engine in BARS if values.get(engine) is not None]
        names, colours, lengths = zip(*shown, strict=True)
        axes = figure.add_subplot(lines, 2, place)
        bars = axes.barh(names, lengths, color=colours)
        axes.bar_label(bars, fmt=lambda value: f"{value:,.0f}" if value >= 100 else f"{value:.3g}", padding=3)
        unit = "ms, less is better" if result["unit"] == "ms" else result["unit"]
        axes.set_title(textwrap.fill(f"{result['title'].replace('`', '')} ({unit})", 62), loc="left", fontsize=10)
        axes.set(xticks=[], xlim=(0, 1.15 * max(lengths)), ylim=(len(BARS) - 0.5, -0.5))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    # Equal figures give an equal file.
    with matplotlib.rc_context({"svg.hashsalt": "perdure", "svg.fonttype": "none"}):
        figure.savefig(path, metadata={"Date": None})


if __name__ == "__main__":
    rows = json.loads(Path(sys.argv[1]).read_text())["results"]
    if compared := [row for row in rows if row["must"] and row["against"].keys() - {"perdure"}]:
        draw(compared, sys.argv[2])
