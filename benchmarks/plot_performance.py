"""Draws docs/performance.png from the tables of docs/performance.md, so that the two cannot disagree."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).resolve().parent.parent / "docs"
COLOURS = {"peer": "#9aa3ad", "photonflow": "#1f6fb5", "ceiling": "#d9e6f2"}


def first_table(heading: str) -> dict[str, list[float]]:
    """Our rate, the ceiling and the peer's rate in the first table under a heading, for the rows that have a peer."""
    section = (DOCS / "performance.md").read_text().split(f"# {heading}\n")[1]
    lines = re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE)[0].splitlines()[2:]
    rows = [[cell.strip() for cell in line.strip("|").split("|")] for line in lines]
    return {row[0]: [float(cell.replace(" ", "")) for cell in row[2:5]] for row in rows if row[4]}


def main() -> None:
    rows = first_table("Finder on the GPU")
    figure = Figure(figsize=(9, 0.55 * len(rows) + 1.2), dpi=110, layout="constrained")
    axes = figure.subplots()
    for i, (ours, ceiling, peer) in enumerate(rows.values()):
        first = i == 0
        axes.barh(i, ceiling, 0.8, color=COLOURS["ceiling"], label="ceiling of the hardware" if first else None)
        axes.barh(i + 0.17, ours, 0.32, color=COLOURS["photonflow"], label="photonflow" if first else None)
        axes.barh(i - 0.17, peer, 0.32, color=COLOURS["peer"], label="aare CUDA" if first else None)
        axes.annotate(f" {ours / peer:.1f}× aare", (max(ours, ceiling), i), va="center", fontsize=9)
    axes.set_yticks(range(len(rows)), list(rows))
    axes.set(xscale="log", xlabel="frames a second, on an H200")
    axes.set_xlim(right=8 * max(max(row) for row in rows.values()))
    axes.invert_yaxis()
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=3, frameon=False)
    figure.savefig(DOCS / "performance.png")


if __name__ == "__main__":
    main()
