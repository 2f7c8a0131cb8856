"""The README's chart."""

from collections.abc import Sequence
from pathlib import Path

import matplotlib.pyplot as plt

from bench.lab import Row


def draw(rows: Sequence[Row], machine: str, path: Path) -> None:
    """Each pair of bars is scaled to llama.cpp's speed, and labelled in tokens a second."""
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "swarm", "font.size": 10}
    figure, axes = plt.subplots(figsize=(9, 1 + 0.55 * len(rows)), layout="constrained")
    places = range(len(rows))
    ours = axes.barh([p - 0.19 for p in places], [row.ratio or 0 for row in rows], 0.36, color="#d9730d", label="swarm")
    theirs = axes.barh([p + 0.19 for p in places], 1, 0.36, color="#9aa4ad", label="llama.cpp")
    axes.bar_label(ours, [f"{row.ours:.0f}  ({row.ratio:.1f}x)" for row in rows], padding=4, fontweight="bold")
    axes.bar_label(theirs, [f"{row.theirs:.0f}" for row in rows], padding=4)
    axes.set_yticks(places, [row.work for row in rows])
    axes.set_xticks([])
    axes.tick_params(length=0)
    axes.margins(x=0.18, y=0.02)
    axes.invert_yaxis()
    axes.spines[:].set_visible(False)
    figure.suptitle(f"Tokens a second, Q4_0, on {machine}")
    figure.legend(loc="outside lower center", ncols=2, frameon=False)
    figure.savefig(path, metadata={"Date": None})
