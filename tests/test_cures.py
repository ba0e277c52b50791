"""The cures of an unsteady detector against docs/algorithm.md, stated again in NumPy."""

import numpy as np
import photonflow as pf
import pytest
from algorithm import fold, search, train_with
from cures import Cures, gate_of, level_of

ROWS, COLS = 37, 53
SHAPES = {"frame": (ROWS, COLS), "rows": (1, COLS), "cols": (ROWS, 1), "10x12": (10, 12), "4x4": (4, 4)}
TOPS = {"moench": 65534, "jungfrau": 16383}


def make_runs(darks=300, frames=200, lit_darks=False, negative=False):
    """Runs with every fault, and with words at both ends of the range."""
    rng, n = np.random.default_rng(14), darks + frames
    signal = rng.normal(0, rng.uniform(20, 60, (ROWS, COLS)), (n, ROWS, COLS))
    signal += rng.normal(0, 15, (n, ROWS, 1)) + rng.normal(0, 15, (n, 1, COLS)) + rng.normal(0, 15, (n, 1, 1))
    lit = signal if lit_darks else signal[darks:]
    lit += rng.poisson(0.01, lit.shape) * rng.uniform(300, 1500, lit.shape)
    lit[:, 20:24, 30:34] += 500 * rng.poisson(2, (len(lit), 4, 4))
    data = signal[darks:]
    data[40:] += 700
    data[70:] += rng.choice([0, 170, 1100, -400], (ROWS, COLS), p=[0.985, 0.005, 0.005, 0.005])
    data[90, :25] += 1000 * rng.poisson(1, (25, COLS))
    words = np.rint(rng.normal(5000, 150, (ROWS, COLS)) + (-signal if negative else signal)).clip(0, 16383)
    words = words.astype(np.uint16)
    data = words[darks:]
    data[rng.random(data.shape) < 0.0005] |= 0x4000
    data[100:, 3, 4], data[100:, 30, 8], data[110, 7, :30] = 16383, 0, 65535
    return words[:darks], data


def make_mask():
    """It hides one block of 10x12, most of another, and single pixels."""
    mask = np.random.default_rng(1).random((ROWS, COLS)) < 0.05
    mask[10:20, 12:24] = mask[:10, 1:12] = mask[:5, 0] = True
    return mask


class Case:
    """The runs of a test in files, the flags of its cures, and the same cures in NumPy."""

    def __init__(self, folder, common_mode=None, masked=False, detector="moench", darks=300, **switches):
        self.darks, self.data = make_runs(darks, 200, switches.get("lit_darks"), switches.get("negative"))
        mask = make_mask() if masked else np.zeros((ROWS, COLS), bool)
        self.cures = Cures(mask, SHAPES.get(common_mode), top=TOPS[detector], **switches)
        for name, array in {"dark": self.darks, "data": self.data, "mask": mask}.items():
            np.save(folder / f"{name}.npy", array)
        self.flags = ["--detector", detector, "--mask", folder / "mask.npy", *as_flags(switches)]
        self.flags += ["--common-mode", common_mode] if common_mode else []
        self.inputs = [folder / "data.npy", "--dark", folder / "dark.npy", *self.flags]


def as_flags(settings):
    return [f"--{name.replace('_', '-')}={value}" for name, value in settings.items()]


ALL = {"common_mode": "10x12", "relock": True, "lit_darks": True, "negative": True, "masked": True}


@pytest.mark.parametrize(
    ("cures", "settings"),
    [
        *(({"common_mode": shape, "masked": masked}, {}) for shape in SHAPES for masked in (False, True)),
        ({"common_mode": "10x12", "detector": "jungfrau"}, {"size": 5, "dtype": "float32"}),
        ({"common_mode": "rows"}, {"epoch": 0}),
        ({"relock": True}, {}),
        ({"relock": True, "masked": True, "detector": "jungfrau"}, {"epoch": 16}),
        ({"relock": True, "common_mode": "frame"}, {"epoch": 23, "pedestal_window": 200, "track_noise": True}),
        ({"negative": True}, {}),
        ({"negative": True, "detector": "jungfrau", "masked": True}, {"epoch": 7}),
        ({"lit_darks": True}, {}),
        (ALL, {}),
        (ALL | {"detector": "jungfrau"}, {"epoch": 40, "track_noise": True}),
    ],
    ids=str,
)
def test_find(photonflow, device, tmp_path, cures, settings):
    case = Case(tmp_path, **cures)
    outputs = ("-o", tmp_path / "a.clust", "--save-pedestal", tmp_path / "p.npz")
    stats = photonflow("find", *case.inputs, *as_flags(settings), *outputs, "--device", device, "--batch", 27)["stats"]

    want, totals, (mean, var) = search(case.darks, case.data, case.cures, **settings)
    assert len(totals) > 2000
    assert (tmp_path / "a.clust").read_bytes() == want
    with np.load(tmp_path / "p.npz") as saved:
        np.testing.assert_array_equal(saved["mean"], mean)
        np.testing.assert_array_equal(saved["variance"], var)
    assert (stats["blind_blocks"], stats["relocks"]) == (case.cures.blind_blocks, case.cures.relocks)
    assert (stats["relocks"] > 10) == case.cures.relock
    assert stats["blind_blocks"] > 0 or cures.get("common_mode") in (None, "frame", "cols")


@pytest.mark.parametrize(
    ("cures", "window"),
    [
        *(({"common_mode": "10x12", "darks": darks}, 1000) for darks in (5, 64, 129, 600)),
        *(({"lit_darks": True, "darks": darks}, 1000) for darks in (5, 64, 129, 600)),
        ({"lit_darks": True, "masked": True, "negative": True}, 1000),
        ({"lit_darks": True, "common_mode": "rows"}, 100),
        ({"common_mode": "cols", "negative": True, "masked": True, "detector": "jungfrau"}, 200),
    ],
    ids=str,
)
def test_pedestal(photonflow, tmp_path, cures, window):
    case = Case(tmp_path, **cures)
    photonflow("pedestal", tmp_path / "dark.npy", *case.flags, "--pedestal-window", window, "-o", tmp_path / "p.npz")

    mean, var = train_with(case.cures, case.darks, window)
    with np.load(tmp_path / "p.npz") as saved:
        np.testing.assert_array_equal(saved["mean"], mean)
        np.testing.assert_array_equal(saved["variance"], var)
        recorded = [int(saved.get(name, 0)) for name in ("corrected_rows", "corrected_cols", "negative")]
        assert recorded == [*(case.cures.block or (0, 0)), case.cures.negative]
        assert saved["format_version"] == (2 if any(recorded) else 1)


@pytest.mark.parametrize(
    ("cures", "epoch"),
    [
        ({"common_mode": "10x12", "masked": True}, 64),
        ({"common_mode": "rows", "lit_darks": True}, 0),
        ({"negative": True}, 64),
        ({"negative": True, "common_mode": "frame", "detector": "jungfrau"}, 9),
    ],
    ids=str,
)
def test_hist(photonflow, device, tmp_path, cures, epoch):
    case = Case(tmp_path, **cures)
    axis = ("--bins", 512, "--range", "-256:1792", "--epoch", epoch)
    photonflow("hist", *case.inputs, *axis, "-o", tmp_path / "h.npy", "--device", device, "--batch", 27)

    cures = case.cures
    mean, var = train_with(cures, case.darks, 1000)
    cures.top = 65534
    mean, cut = cures.mirror(mean), np.floor(3 * np.sqrt(var) * 256)
    cured, _ = cures.subtract(cures.mirror(case.data.astype(np.int64)), level_of(mean), gate_of(var))
    want = np.zeros((ROWS, COLS, 512), np.uint32)
    for raw in np.split(cured, range(epoch, len(cured), epoch) if epoch else 1):
        v = raw * 256 - level_of(mean)
        index = v // 1024 + 64
        inside = (index >= 0) & (index < 512) & ~cures.mask
        np.add.at(want, (*np.nonzero(inside)[1:], index[inside]), 1)
        quiet = np.abs(v) <= cut
        mean, _ = fold(mean, var, quiet.sum(0), (quiet * (raw - np.floor(mean + 0.5))).sum(0), 0, 1000)
    np.testing.assert_array_equal(np.load(tmp_path / "h.npy"), want)


def test_lit_darks_alone_train_on_the_first_frames_and_search_them_too(photonflow, tmp_path):
    case = Case(tmp_path, common_mode="rows", lit_darks=True)
    flags = (*case.flags, "--pedestal-window", 150, "--epoch", 64, "-o", tmp_path / "a.clust")
    photonflow("find", tmp_path / "data.npy", *flags)
    want, _, _ = search(case.data[:150], case.data, case.cures, pedestal_window=150)
    assert (tmp_path / "a.clust").read_bytes() == want


def test_python_takes_every_cure(device, tmp_path):
    case = Case(tmp_path, **ALL)
    cures = {"common_mode": (10, 12), "relock": True, "lit_darks": True, "negative": True}
    output = tmp_path / "a.clust"
    with pytest.warns(pf.DataWarning):
        pf.find(case.data, case.darks, mask=make_mask(), output=output, device=device, **cures)
    assert output.read_bytes() == search(case.darks, case.data, case.cures)[0]
