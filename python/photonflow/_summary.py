"""The summary of a result for people: the lines that its command prints, as text or as HTML."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from photonflow._native import DataWarning

Lines = Sequence[Sequence[str]]
"""A label and a text each."""


def _printable(text: str) -> str:
    """Keep a name from steering a terminal or faking a line."""
    return "".join(letter if letter.isprintable() else " " for letter in text)


class Summarized:
    """A result that `print` and a notebook show as a table."""

    _lines: Lines

    def _rows(self) -> list[tuple[str, str]]:
        warned: Iterable[DataWarning] = getattr(self, "warnings", ())
        rows = [*self._lines, *(("warning", f"{w} [{w.code}]") for w in warned)]
        return [(_printable(label), _printable(text)) for label, text in rows]

    def __str__(self) -> str:
        rows = self._rows()
        width = max((len(label) for label, _ in rows), default=0)
        return "\n".join(f"{label:{width}}  {text}" for label, text in rows) or repr(self)

    def _repr_html_(self) -> str:
        if not self._rows():
            return f"<pre>{escape(repr(self))}</pre>"
        left = 'style="text-align: left"'
        rows = "".join(
            f"<tr><th {left}>{escape(label)}</th><td {left}>{escape(text)}</td></tr>" for label, text in self._rows()
        )
        # Without these classes, Jupyter would typeset what a name has between dollar signs.
        no_math = 'class="tex2jax_ignore mathjax_ignore"'
        return f"<table {no_math}><caption {left}>{type(self).__name__}</caption>{rows}</table>"


class Summary(Summarized, dict[str, Any]):
    """What a command prints with `--json`, as a dict. `print` and a notebook show it as a table."""

    def __init__(self, keys: dict[str, Any], lines: Lines = (), warnings: tuple[DataWarning, ...] = ()) -> None:
        super().__init__(keys)
        self._lines, self.warnings = lines, warnings
