"""Cuts, positions, images and gains as docs/positions.md defines them, in NumPy. It shares no code with the product."""

from dataclasses import dataclass

import clust
import numpy as np

F = np.float32


@dataclass(frozen=True)
class Stored:
    """The clusters of a .clust file, with the frame of each."""

    frame: np.ndarray
    records: np.ndarray

    @classmethod
    def read(cls, path, size=3, dtype="int32"):
        numbers, parts = zip(*clust.read(path, size, dtype), strict=True)
        return cls(np.repeat(numbers, [len(part) for part in parts]), np.concatenate(parts))

    @property
    def x(self):
        return self.records["x"].astype(int)

    @property
    def y(self):
        return self.records["y"].astype(int)

    def scaled(self, factor):
        """Returns the values times their pixels' factors, or as they are if `factor` is None."""
        values = self.records["data"].astype(F)
        if factor is None:
            return values
        size = values.shape[1]
        squares = np.lib.stride_tricks.sliding_window_view(np.pad(factor.astype(F), size // 2), (size, size))
        return values * squares[self.y, self.x]

    def overlapping(self):
        size, found = self.records["data"].shape[1], []
        for centres in np.split(np.c_[self.x, self.y], np.flatnonzero(np.diff(self.frame)) + 1):
            distance = np.abs(centres[:, None] - centres).max(2)
            found.append((distance < size).sum(1) > 1)
        return np.concatenate(found)


def in_order(values):
    """Sums the last axis from its start, which np.sum does not promise."""
    return np.add.accumulate(values, -1)[..., -1]


def energies(values):
    return in_order(in_order(values))


def core(values):
    first = values.shape[1] // 2 - 1
    return values[:, first : first + 3, first : first + 3]


def _shares(v):
    weighted = np.maximum(in_order(v), 0)[:, :, None] * v
    before, middle, after = in_order(weighted.swapaxes(1, 2)).T
    with np.errstate(all="ignore"):
        return [np.where(middle > 0, (side / middle).clip(-0.25, 2), F(0)) for side in (before, after)]


def _raw(low, high, other):
    near, far = np.where(high > low, [high, low], [low, high])
    pull = (near - far) + far * (4 * (near - far)).clip(max=1)
    k = (1 - near).clip(min=0)
    spread = 1 + 16 * (other + 2 * far).clip(0, 1 / 8) * ((k * k) * (k * k))
    steps = np.trunc(pull / ((1 + near) * spread) * 65536).astype(int)
    return np.where(high > low, 32768 + steps, 32767 - steps)


def raw_offsets(v):
    along_x, along_y = _shares(v), _shares(v.swapaxes(1, 2))
    return _raw(*along_x, along_y[0] + along_y[1]), _raw(*along_y, along_x[0] + along_x[1])


def _bin(raw):
    return raw % 65536 // 128


def _edges(counts):
    return np.r_[0, np.cumsum(counts)] * 65535 // counts.sum()


def tables(counts):
    """Returns the table of x, the slice of each bin of x, and each slice's table of y."""
    counts = counts.astype(int)
    x = _edges(counts.sum(1))
    slices = (x[1:] + x[:-1]) // 4096
    by_slice = np.zeros((32, 512), int)
    np.add.at(by_slice, slices, counts)
    by_slice[by_slice.sum(1) == 0] = counts.sum(0)
    return x, slices, np.array([_edges(row) for row in by_slice])


def _place(raw, start, end):
    return raw // 65536 * 65536 + start + (end - start) * (raw % 128 * 2 + 1) // 256


class Photons:
    """What the cuts leave of some clusters. `eta` has the counts of a flat field for each window."""

    def __init__(self, stored, shape, gain=None, windows=(), roi=None, isolated=False, mask=None, eta=None):
        self.shape, self.planes = shape, max(len(windows), 1)
        bad = np.zeros(shape, bool) if mask is None else mask != 0
        if gain is not None:
            bad |= ~(gain > 0)
        factor = np.where(bad, 0, 1 / np.where(bad, 1, 1 if gain is None else gain))
        values = stored.scaled(factor)
        energy, x, y = energies(values), stored.x, stored.y
        window = np.full(len(x), -1 if windows else 0)
        for i, (lo, hi) in enumerate(windows):
            window[(F(lo) <= energy) & (energy < F(hi))] = i

        x0, x1, y0, y1 = roi or (0, shape[1], 0, shape[0])
        removes = {
            "masked": bad[y, x],
            "roi": (x < x0) | (x >= x1) | (y < y0) | (y >= y1),
            "isolated": stored.overlapping() if isolated else np.zeros(len(x), bool),
            "energy": window < 0,
        }
        self.cuts, left = {"found": len(x)}, np.ones(len(x), bool)
        for name, removed in removes.items():
            self.in_spectrum = energy[left]  # that before the last cut stays
            self.cuts[name] = int((left & removed).sum())
            left &= ~removed
        self.cuts["kept"] = int(left.sum())

        self.kept = Stored(stored.frame[left], stored.records[left])
        self.energy, self.window = energy[left], window[left]
        self.raw = raw_offsets(core(values[left]))
        within = np.full((2, left.sum()), 32768)
        for i, counts in enumerate(() if eta is None else eta):
            own = self.window == i
            raw_x, raw_y = self.raw[0][own], self.raw[1][own]
            table_x, slices, tables_y = tables(counts)
            bin_x, bin_y = _bin(raw_x), _bin(raw_y)
            within[0, own] = _place(raw_x, table_x[bin_x], table_x[bin_x + 1])
            within[1, own] = _place(raw_y, tables_y[slices[bin_x], bin_y], tables_y[slices[bin_x], bin_y + 1])
        self.x, self.y = self.kept.x + within[0] / 65536, self.kept.y + within[1] / 65536

    def eta(self):
        return _count((self.planes, 512, 512), self.window, _bin(self.raw[0]), _bin(self.raw[1]))

    def hitmap(self):
        return _count(self.shape, self.kept.y, self.kept.x)

    def image(self, zoom):
        planes = bin_photons(self.x, self.y, self.window, (self.planes, *self.shape), zoom)
        return planes if self.planes > 1 else planes[0]

    def spectrum(self, hi, bins=2048):
        return np.histogram(self.in_spectrum[self.in_spectrum < hi].astype(float), bins, (0, hi))[0]


def _count(shape, *indices):
    counts = np.zeros(shape, int)
    np.add.at(counts, indices, 1)
    return counts


def bin_photons(x, y, window, shape, zoom):
    """Returns an image for each window. `shape` is that of the windows and the sensor."""
    planes, rows, cols = shape
    on = (x >= 0) & (x < cols) & (y >= 0) & (y < rows)
    return _count(
        (planes, rows * zoom, cols * zoom), window[on], (y[on] * zoom).astype(int), (x[on] * zoom).astype(int)
    )


def _peak(totals):
    counts = np.histogram(totals[totals < 8192].astype(float), 2048, (0, 8192))[0]
    centres = 2 + 4 * np.arange(2048.0)
    peak = centres[np.argmax(counts * centres)]
    for _ in range(200):
        weights = counts * (1 - ((centres - peak) / (0.06 * peak)) ** 2).clip(min=0)
        peak = np.average(centres, weights=weights)
    return peak


def _around(image):
    """Returns each pixel's 3×3 neighbours, which are 0 outside."""
    return np.lib.stride_tricks.sliding_window_view(np.pad(image, 1), (3, 3))


def calibrate(stored, shape, kev):
    """Returns the gains, and each pixel's photons in the line."""

    def totals():
        return energies(core(stored.scaled(factor)))

    factor = np.ones(shape)
    peak = _peak(totals())
    for _ in range(2):
        in_line = (F(0.75 * peak) <= totals()) & (totals() < F(1.25 * peak))
        centre = stored.y[in_line], stored.x[in_line]
        photons, sums = _count(shape, *centre), np.zeros((*shape, 3, 3))
        np.add.at(sums, centre, np.trunc(256 * core(stored.scaled(None))[in_line]))
        live = photons >= 30
        means = sums[live] / 256 / photons[live, None, None]
        lacking = ~_around(live)[live]
        corners = lacking[:, ::2, ::2].sum((1, 2))
        _, group = np.unique(np.c_[corners, lacking.sum((1, 2))], axis=0, return_inverse=True)
        target = None
        for _ in range(10):
            now = (means * _around(factor)[live]).sum((1, 2))
            if target is None:
                target = (np.bincount(group.ravel(), now) / np.bincount(group.ravel()))[group.ravel()]
            factor[live] *= target / now
    return _peak(totals()) / (kev * factor), photons
