"""The warning and the cure of each fault, against the clean run of the same seed."""

import functools
import re

import numpy as np
import photonflow as pf
import pytest
from numpy.testing import assert_allclose, assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::photonflow.DataWarning")

SMALL = {"rows": 48, "cols": 50, "darks": 300, "drift": 0}
PEAKS = {3: (900, 1550), 9: (400, 2000)}  # the totals that belong to copper's line, by cluster size


def find(run, **settings):
    return pf.find(run[1], run[0], keep_clusters=False, **settings)


def codes(found):
    return [w.code for w in found.warnings]


def peak(found):
    """The count, the mean and the width of the line."""
    lo, hi = PEAKS[found.stats["settings"]["size"]]
    totals = found.spectrum.edges[:-1] + 2
    counts = found.spectrum.values() * ((totals > lo) & (totals < hi))
    mean = np.average(totals, weights=counts)
    return np.array([counts.sum(), mean, np.average((totals - mean) ** 2, weights=counts) ** 0.5])


def assert_near(got, want, percent):
    off = 100 * (peak(got) / peak(want) - 1)
    assert (abs(off) <= percent).all(), f"count, mean and width are off by {off.round(2)} %"


# Rows, columns and frames. An offset is as good as its block is large, so lines have a MOENCH's
# length. Jumps give false clusters for an epoch or two, so they have a run of a usual length.
BLOCKS, WIDE, TALL, LONG = (200, 50, 640), (24, 400, 640), (400, 25, 640), (48, 50, 4000)
JUNGFRAU = (256, 128, 128)

# The frames, the fault, the warning that it must give, and the flag that cures it.
FAULTS = {
    "frame": (BLOCKS, {"common_mode": 25}, "common_mode", "--common-mode frame"),
    "adc": (BLOCKS, {"common_mode": (25, "adc")}, "common_mode", "--common-mode adc"),
    "column": (TALL, {"common_mode": (25, "cols")}, "common_mode", "--common-mode cols"),
    "row": (WIDE, {"common_mode": (25, "rows")}, "common_mode", "--common-mode rows"),
    "ramp": (BLOCKS, {"ramp": 60}, "shifted_energies", "--common-mode frame"),
    "small step": (BLOCKS, {"step": (40, 100)}, "shifted_energies", "--common-mode frame"),
    "large step": (BLOCKS, {"step": (300, 100)}, "lost_lock", "--common-mode frame"),
    "local step": (
        BLOCKS,
        {"step": (-200, 100), "region": (25, 50, 0, 200)},
        "shifted_energies",
        "--common-mode adc",
    ),
    "jumps": (LONG, {"jumps": (0.002, 1100, 500)}, "always_firing_pixels", "--relock"),
    "lit": (BLOCKS, {"lit_darks": True}, "photons_in_darks", "--lit-darks"),
}


def keywords(flag):
    name, _, value = flag.removeprefix("--").partition(" ")
    return {name.replace("-", "_"): value or True}


def simulate(shape, **fault):
    rows, cols, frames = shape
    return pf.simulate(rows=rows, cols=cols, frames=frames, darks=400, drift=0, **fault)


@functools.cache
def clean(shape, size, **settings):
    return find(simulate(shape), size=size, **settings)


@pytest.mark.parametrize("name", FAULTS)
def test_a_fault_is_warned_of_and_the_flag_that_is_named_cures_it(name):
    shape, fault, code, flag = FAULTS[name]
    run = simulate(shape, **fault)
    for size in PEAKS:
        spoiled = find(run, size=size)
        said = [str(w) for w in spoiled.warnings if w.code == code]
        assert said, codes(spoiled)
        assert all(flag in message for message in said)
        assert "high_flux" not in codes(spoiled)

        cured = find(run, size=size, **keywords(flag))
        assert_near(cured, clean(shape, size), [0.5, 0.5, 1.5])
        assert codes(cured) == []


@pytest.mark.parametrize(
    ("fault", "flag"),
    [
        ({"common_mode": (25, "256x64"), "ramp": 300}, "--common-mode adc"),
        ({"step": (-200, 40), "region": (64, 128, 0, 256)}, "--common-mode adc"),
        ({"lit_darks": True}, "--lit-darks"),
    ],
    ids=str,
)
def test_cures_of_a_jungfrau(fault, flag):
    run = simulate(JUNGFRAU, **fault)
    for size in PEAKS:
        cured = find(run, size=size, detector="jungfrau", **keywords(flag))
        assert_near(cured, clean(JUNGFRAU, size), [0.5, 0.5, 1.5])
        assert codes(cured) == []


@pytest.mark.parametrize("size", PEAKS)
def test_cures_cost_clean_data_next_to_nothing(size):
    cured = clean(BLOCKS, size, common_mode="adc", relock=True, lit_darks=True)
    assert_near(cured, clean(BLOCKS, size), [0.2, 0.2, 1.5])
    assert cured.stats["stats"]["relocks"] == 0


def test_the_warning_says_how_far_the_totals_are_off():
    found = find(pf.simulate(**SMALL, frames=700, step=(20, 100)), epoch=0)
    (warning,) = found.warnings
    assert int(re.search(r"off by (\S+) ADU", str(warning))[1]) == pytest.approx(9 * 20, rel=0.1)


def test_a_hundred_clean_runs_give_no_warning():
    shapes = [(16, 16), (23, 37), (48, 50), (200, 25), (8, 200)]
    for seed in range(100):
        rows, cols = shapes[seed % 5]
        occupancy = [0, 0.001, 0.0156, 0.03][seed % 4]
        frames = [40, 400, 1000][seed % 3]
        run = pf.simulate(rows=rows, cols=cols, frames=frames, occupancy=occupancy, seed=seed + 1)
        assert codes(find(run)) == [], seed


def test_the_pedestal_and_the_offset_stay_together_for_a_million_frames(tmp_path):
    dark, data = pf.simulate(rows=6, cols=6, darks=1000, frames=1_000_000, drift=0, common_mode=25)
    # A low cut makes the tracking and the offset choose different samples, and so disagree.
    find((dark, data), common_mode="frame", n_sigma=3, threads=1, save_pedestal=tmp_path / "p.npz")
    drift = np.load(tmp_path / "p.npz")["mean"] - dark.mean(0)
    assert abs(drift.mean()) < 4
    assert abs(drift).max() < 10


@pytest.mark.parametrize("photons", [0.7, 5, 16])  # the last nearly always saturates
def test_relock_leaves_a_bright_spot_alone(tmp_path, photons):
    dark, data = pf.simulate(**SMALL, frames=2500, spot=(10, 30, 10, 30), spot_occupancy=photons)
    data[100:, 33, 20] += 1100
    data[100:, 20, 6] -= 400
    means = []
    for relock in (False, True):
        found = find((dark, data), relock=relock, save_pedestal=tmp_path / "p.npz", force=True)
        means.append(np.load(tmp_path / "p.npz")["mean"])
    moved = means[1] - means[0]
    assert found.stats["stats"]["relocks"] == 2
    assert np.argwhere(abs(moved) > 30).tolist() == [[20, 6], [33, 20]]
    assert_allclose((means[1] - dark.mean(0))[[20, 33], [6, 20]], [-400, 1100], atol=10)


def test_relocked_pixels_are_not_called_hot():
    run = pf.simulate(**SMALL, frames=600, occupancy=0.002, jumps=(0.005, 1100, 110))
    found = find(run, relock=True)
    assert found.stats["stats"]["relocks"] > 5
    assert codes(found) == []


@pytest.mark.parametrize("size", PEAKS)
@pytest.mark.parametrize(("side", "frames"), [(4, 300), (4, 12000), (10, 12000)])
def test_a_bright_spot_is_high_flux_and_has_no_bad_pixels(size, side, frames):
    spot = {"spot": (8, 8 + side) * 2, "spot_occupancy": 1}
    found = find(pf.simulate(rows=32, cols=32, drift=0, frames=frames, **spot), size=size)
    assert codes(found) == ["high_flux"]
    assert not found.bad_pixels.any()


def test_two_jumps_in_one_window_are_no_spot():
    dark, data = pf.simulate(**SMALL, frames=1500, occupancy=0.004)
    data[510:, [20, 23], [20, 22]] += 1100
    assert "high_flux" not in codes(find((dark, data), size=9))


def test_a_step_that_lights_a_large_window_is_not_blamed_on_the_pixels():
    run = pf.simulate(**SMALL, frames=1500, occupancy=0.004, step=(40, 500))
    assert codes(find(run, size=9)) == ["shifted_energies"]


@pytest.mark.parametrize("occupancy", [0.3, 2])
def test_high_flux_is_called_that(occupancy):
    dark, data = pf.simulate(**SMALL, frames=600, occupancy=occupancy)
    found = find((dark, data))
    assert codes(found) == ["high_flux"]
    assert not found.bad_pixels.any()
    blind = find((dark, data), common_mode="24x25").stats["stats"]["blind_blocks"]
    assert blind == 4 * 600
    assert codes(find((None, data), lit_darks=True)) == ["seldom_dark_pixels"]


@pytest.mark.parametrize("occupancy", [0.0156, 0.0005])
def test_pulses_that_go_down(occupancy):
    up = pf.simulate(**SMALL, frames=1000, occupancy=occupancy)
    down = pf.simulate(**SMALL, frames=1000, occupancy=occupancy, negative=True)
    mistakes = [(down, False, "give --negative"), (up, True, "leave out --negative")]
    for run, negative, advice in mistakes:
        (warning,) = find(run, negative=negative).warnings
        assert warning.code == "wrong_sign"
        assert advice in str(warning)
    cured = find(down, negative=True)
    assert codes(cured) == []
    assert cured.stats["clusters"] == pytest.approx(find(up).stats["clusters"], rel=0.01)


@pytest.mark.parametrize("position", [0, 100, 300])
@pytest.mark.parametrize("cures", [{}, {"common_mode": "frame", "lit_darks": True}], ids=str)
def test_a_blank_dark_frame_is_left_out(position, cures):
    dark, data = pf.simulate(**SMALL, frames=50)
    found = find((np.insert(dark, position, 0, axis=0), data), **cures)
    assert codes(found) == ["blank_darks"]
    assert found.stats["stats"]["pedestal"]["blank_frames"] == 1
    assert_array_equal(found.spectrum.values(), find((dark, data), **cures).spectrum.values())


def test_one_odd_frame_is_not_common_mode():
    dark, data = pf.simulate(**SMALL, frames=600)
    data[8] = 0  # one that is surveyed
    assert "common_mode" not in codes(find((dark, data)))


def test_a_hot_pixel_is_reported():
    dark, data = pf.simulate(**SMALL, frames=1000)
    data[::5, 7, 9] += 900
    found = find((dark, data))
    assert codes(found) == ["hot_pixels"]
    assert np.argwhere(found.bad_pixels).tolist() == [[7, 9]]
    assert codes(find((dark, data), mask=found.bad_pixels)) == []


@pytest.mark.parametrize(("rows", "want"), [(24, []), (25, ["mostly_masked"])])
def test_a_mask_that_hides_most_pixels(rows, want):
    mask = np.zeros((48, 50), bool)
    mask[:rows] = True
    found = find(pf.simulate(**SMALL, frames=50), mask=mask, common_mode="rows")
    assert codes(found) == want
    assert found.stats["stats"]["masked_pixels"] == rows * 50
