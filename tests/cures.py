"""The section "Cures" of docs/algorithm.md, in NumPy."""

import dataclasses

import numpy as np


def moments(frames):
    words = frames.astype(np.int64)
    n, a, q = len(words), words.sum(0), (words * words).sum(0)
    return a / n, (n * q - a * a) / (n * n)


def level_of(mean):
    return np.floor(mean * 256 + 0.5).astype(np.int64)


def gate_of(var):
    return np.minimum(4 * np.sqrt(var) + 1, 4095).astype(np.int64)


@dataclasses.dataclass
class Cures:
    mask: np.ndarray
    block: tuple[int, int] | None = None
    negative: bool = False
    relock: bool = False
    lit_darks: bool = False
    top: int = 65534
    blind_blocks: int = 0
    relocks: int = 0

    def mirror(self, x):
        return np.where(x <= self.top, self.top - x, x) if self.negative else x

    def blocks(self):
        """Yields the slices of each block, and the flat indices of its unmasked pixels."""
        (rows, cols), (h, w) = self.mask.shape, self.block
        index = np.arange(rows * cols).reshape(rows, cols)
        for y in range(0, rows, h):
            for x in range(0, cols, w):
                area = np.s_[y : y + h, x : x + w]
                yield area, index[area][~self.mask[area]]

    def dark(self, words, e, gate):
        hot = ((e > 256 * gate) | (words > self.top)) & ~self.mask
        wide, (rows, cols) = np.pad(hot, [(0, 0), (1, 1), (1, 1)]), self.mask.shape
        near_hot = np.any([wide[:, y : y + rows, x : x + cols] for y in range(3) for x in range(3)], axis=0)
        return (e >= -256 * gate) & ~near_hot & ~self.mask

    def subtract(self, words, level, gate):
        """Returns a stack less its common mode, and the offset that each sample had."""
        offsets = np.zeros_like(words)
        if not self.block:
            return words, offsets
        v = words * 256 - level
        rough = np.zeros_like(words)
        for area, pixels in self.blocks():
            if m := len(pixels):
                n = min(m, 31)
                i = np.arange(n)
                a, b = i * m // n, (i + 1) * m // n
                samples = v.reshape(len(v), -1)[:, pixels[a + ((i * 2654435769 % 2**32) * (b - a) >> 32)]]
                rough[:, *area] = np.sort(samples)[:, n // 2, None, None]
        e = v - rough
        dark = self.dark(words, e, gate)
        for area, pixels in self.blocks():
            k, total = dark[:, *area].sum((1, 2)), (e * dark)[:, *area].sum((1, 2))
            seen = (k >= 8) & (8 * k >= len(pixels))
            offset = rough[:, *area][:, 0, 0] + (2 * total + k) // np.maximum(2 * k, 1)
            offsets[:, *area] = (offset * seen)[:, None, None]
            self.blind_blocks += int((~seen).sum()) if len(pixels) else 0
        y, x = np.indices(self.mask.shape)
        less = (words - ((offsets + (193 * x + 146 * y) % 256) >> 8)).clip(0, self.top)
        return np.where(words > self.top, words, less), offsets

    def end_epoch(self, mean, gate, words, offsets, window):
        """Returns the mirrored mean, after the steps that follow the usual one."""
        if not (self.block or self.relock or self.negative):
            return mean
        new = self._relock(mean, gate, words[-32:]) if self.relock else mean
        new = (new + offsets.sum(0) / (256 * window)).clip(0, 65535)
        return np.where(self.mask, mean, self.mirror(self.mirror(new)))

    def _relock(self, mean, gate, x):
        def off(word):
            return 2 * abs(word - np.floor(mean + 0.5)) > gate

        median = np.sort(x, axis=0)[len(x) // 2]
        near = (4 * abs(x - median) <= 3 * gate) & (x <= self.top)
        spread = x.max(0, where=near, initial=0) - median
        jumped = off(x[-1]) & off(x[-2]) & off(median) & (8 * near.sum(0) >= 7 * len(x))
        jumped &= (4 * (median - x) <= 5 * gate).all(0) & (spread >= gate // 8) & ~self.mask
        changes = np.pad(abs(np.diff(x, axis=0)) * ~self.mask, ((0, 0), (1, 1), (1, 1)))
        rows, cols = mean.shape
        for row, col in np.ndindex(3, 3):
            flickers = 2 * changes[:, row : row + rows, col : col + cols] > 3 * gate
            jumped &= 8 * flickers.sum(0) < 3 * len(x)
        self.relocks += int(jumped.sum())
        return np.where(jumped, (x * near).sum(0) / np.maximum(near.sum(0), 1), mean)


class Cleaner:
    """Cleans dark frames by a guess of the pedestal."""

    def __init__(self, cures, first):
        self.cures, first = dataclasses.replace(cures), first.astype(np.int64)
        if not cures.lit_darks:
            self.guess(*moments(first))
        else:
            self.guess_from_the_dark_side(cures.mirror(first))
            if cures.block:
                self.guess_from_the_dark_side(self.cures.subtract(cures.mirror(first), self.level, self.gate)[0])
        self.forget()
        self.refine(*moments(self.clean(first)))
        self.forget()

    def guess(self, mean, var):
        self.mean, self.var = mean, var
        self.level, self.gate = level_of(self.cures.mirror(mean)), gate_of(var)
        if self.cures.lit_darks:
            gates = np.sort(self.gate[~self.cures.mask])
            self.gate = np.maximum(self.gate, gates[len(gates) // 2])

    def guess_from_the_dark_side(self, mirrored):
        rising, n = np.sort(mirrored, axis=0).astype(float), len(mirrored)
        mean = rising[(n - 1) // 2]
        self.guess(self.cures.mirror(mean), (mean - rising[5 * n // 32]) ** 2)

    def forget(self):
        self.last, self.frames, self.dark_frames = (self.level + 128) // 256, 0, 0

    def refine(self, mean, var):
        keep = self.cures.lit_darks & (4 * self.dark_frames < self.frames) & ~self.cures.mask
        self.guess(np.where(keep, self.mean, mean), np.where(keep, self.var, var))

    def clean(self, frames):
        words, _ = self.cures.subtract(self.cures.mirror(frames.astype(np.int64)), self.level, self.gate)
        if self.cures.lit_darks:
            dark = self.cures.dark(words, words * 256 - self.level, self.gate)
            for i in range(len(words)):
                words[i] = self.last = np.where(dark[i] | self.cures.mask, words[i], self.last)
            self.frames, self.dark_frames = self.frames + len(words), self.dark_frames + dark.sum(0)
        return self.cures.mirror(words)
