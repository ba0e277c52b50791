"""Runs the tutorials, and remakes their notebooks, their printed outputs and their pictures.

    python scripts/tutorials.py [NAME ...]

The page docs/tutorials/NAME.md is the one source. Each of its `python` blocks is a cell. A `text`
block right after a cell holds what the cell prints, and an image after that is the cell's figure.
"""

import contextlib
import io
import json
import re
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

FOLDER = Path(__file__).resolve().parent.parent / "docs" / "tutorials"
CELL = re.compile(
    r"^```python\n(?P<code>.*?)^```\n"
    r"(?:\n```text\n(?P<printed>.*?)^```\n)?"
    r"(?P<figure>\n!\[[^\]]*\]\((?P<picture>[^)]*)\)\n)?",
    re.MULTILINE | re.DOTALL,
)


def notebook(page: str) -> str:
    """Return the page as a notebook with no outputs."""
    cells: list[dict[str, Any]] = []

    def add(kind: str, text: str, **more: Any) -> None:
        if lines := text.strip().splitlines(keepends=True):
            cells.append({"cell_type": kind, "id": f"c{len(cells)}", "metadata": {}, "source": lines, **more})

    end = 0
    for cell in CELL.finditer(page):
        add("markdown", page[end : cell.start()])
        add("code", cell["code"], execution_count=None, outputs=[])
        end = cell.end()
    add("markdown", page[end:])
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    whole = {"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5}
    return json.dumps(whole, indent=1, ensure_ascii=False) + "\n"


def run(page: str, pictures: Path) -> tuple[str, dict[str, Any]]:
    """Run the cells in the working folder. Return the page with their outputs, and their variables."""
    import matplotlib

    matplotlib.use("Agg")
    import matplotlib.pyplot as plt

    variables: dict[str, Any] = {}
    warnings.filterwarnings("ignore", "FigureCanvasAgg is non-interactive")  # from plt.show()

    def execute(cell: re.Match[str]) -> str:
        with contextlib.redirect_stdout(io.StringIO()) as printed:
            exec(cell["code"], variables)
        if len(plt.get_fignums()) != bool(cell["picture"]):
            raise ValueError(f"a cell needs one image for its one figure:\n{cell['code']}")
        if cell["picture"]:
            save(plt.gcf(), pictures / cell["picture"])
            plt.close()
        output = f"\n```text\n{printed.getvalue()}```\n" if printed.getvalue() else ""
        return f"```python\n{cell['code']}```\n{output}{cell['figure'] or ''}"

    return CELL.sub(execute, page), variables


def save(figure: Any, path: Path) -> None:
    """Write a small PNG: a palette takes a third of the bytes."""
    from PIL import Image  # which matplotlib needs too

    full = io.BytesIO()
    figure.savefig(full, format="png", dpi=72)
    Image.open(full).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(path, optimize=True)


def main(names: list[str]) -> None:
    for path in [FOLDER / f"{name}.md" for name in names] or sorted(FOLDER.glob("*.md")):
        with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
            page, _ = run(path.read_text(encoding="utf-8"), FOLDER)
        path.write_text(page, encoding="utf-8")
        path.with_suffix(".ipynb").write_text(notebook(page), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
