"""A progress bar in plain text, for a terminal or a notebook."""

import os
import sys
import time

_WIDTH = 24


def _in_notebook() -> bool:
    return type(sys.stdout).__module__.startswith("ipykernel")


class Bar:
    """Draws one line over itself. With `show=None` it does so only where someone is watching."""

    def __init__(self, show: bool | None, unit: str = "frames") -> None:
        notebook = _in_notebook()
        self._stream = sys.stdout if notebook else sys.stderr  # a notebook paints standard error red
        if show is None:
            terminal = self._stream is not None and self._stream.isatty() and os.environ.get("TERM") != "dumb"
            show = notebook or terminal
        self._show, self._unit = show, unit
        self._step, self._begun, self._first = "", 0.0, 0
        self._drawn, self._done, self._length = 0.0, 0, 0

    def update(self, step: str, done: int, total: int) -> None:
        if not (self._show and step):
            return
        now = time.monotonic()
        if step != self._step:
            self._step, self._begun, self._first = step, now, done
        elif done == self._done or (now - self._drawn < 0.1 and done != total):
            return
        line = f"{step} {done} {self._unit}"
        if total > 0:
            filled = _WIDTH * min(done, total) // total
            line = f"{step} [{'=' * filled:<{_WIDTH}}] {done}/{total} {self._unit}"
        if done > self._first and now > self._begun:
            rate = (done - self._first) / (now - self._begun)
            line += f", {rate:.{0 if rate >= 10 else 2}f}/s"
            if done < total:
                line += f", {(total - done) / rate:.0f} s left"
        self._write("\r" + line.ljust(self._length))
        self._drawn, self._done, self._length = now, done, len(line)

    def close(self) -> None:
        if self._length:
            self._write("\n")
            self._length = 0

    def _write(self, text: str) -> None:
        self._stream.write(text)
        self._stream.flush()
