"""photonflow.find against the command."""

import io
import json
import os
import signal
import subprocess
import sys
import time

import h5py
import numpy as np
import photonflow as pf
import pytest

pytestmark = pytest.mark.filterwarnings("ignore::photonflow.DataWarning")


@pytest.fixture(scope="module")
def arrays(small):
    return np.load(small / "dark.npy"), np.load(small / "data.npy")


def clust_bytes(result):
    ends, records = np.cumsum(result.counts), np.asarray(result.clusters)
    return b"".join(
        np.array([number, count], "<u4").tobytes() + records[end - count : end].view(np.uint8).tobytes()
        for number, count, end in zip(result.frame_numbers, result.counts, ends, strict=True)
    )


def same_as_command(result, photonflow, folder, *args):
    out = ("-o", folder / "c.clust", "--spectrum", folder / "c.csv", "--hitmap", folder / "c.npy", "--force")
    summary = photonflow("find", *args, *out)
    table = np.loadtxt(folder / "c.csv", delimiter=",", skiprows=1)
    assert summary["clusters"] == len(result.clusters) > 0
    assert clust_bytes(result) == (folder / "c.clust").read_bytes()
    assert np.array_equal(result.hitmap, np.load(folder / "c.npy"))
    assert np.array_equal(result.spectrum, table[:, 2])
    assert np.allclose(result.spectrum.edges[:-1], table[:, 0], rtol=1e-14)
    assert (result.spectrum.below, result.spectrum.above) == (table[0, 3], table[-1, 4])
    assert result.stats["settings"] == summary["settings"]
    assert result.stats["stats"] == summary["stats"]
    assert [w.code for w in result.warnings] == [w["code"] for w in summary["warnings"]]


@pytest.mark.parametrize("form", ["path", "array", "fortran", "big_endian", "float", "memmap", "h5py"])
def test_every_input_equals_the_command(form, photonflow, small, device, tmp_path, monkeypatch):
    monkeypatch.setattr(pf._frames, "_CHUNK_BYTES", 20_000)
    with h5py.File(tmp_path / "run.h5", "w") as file:
        make = {
            "path": lambda p: p,
            "array": np.load,
            "fortran": lambda p: np.asfortranarray(np.load(p)),
            "big_endian": lambda p: np.load(p).astype(">u2"),
            "float": lambda p: np.load(p).astype(float),
            "memmap": lambda p: np.load(p, mmap_mode="r"),
            "h5py": lambda p: file.create_dataset(p.stem, data=np.load(p), chunks=(7, 8, 8), compression="gzip"),
        }[form]
        result = pf.find(make(small / "data.npy"), dark=make(small / "dark.npy"), device=device, output=tmp_path / "o")
    same_as_command(result, photonflow, tmp_path, small / "data.npy", "--dark", small / "dark.npy")
    assert (tmp_path / "o").read_bytes() == (tmp_path / "c.clust").read_bytes()


@pytest.mark.parametrize(
    ("settings", "flags"),
    [
        ({"size": 5, "dtype": np.float64, "n_sigma": 4.5}, "--size 5 --dtype float64 --n-sigma 4.5"),
        ({"epoch": 0, "frames": slice(20, 90), "batch": 9}, "--epoch 0 --frames 20:90"),
        ({"track_noise": True, "pedestal_window": 64, "frames": 77}, "--track-noise --pedestal-window 64 --frames 77"),
        ({"spectrum_bins": 30, "spectrum_range": (-5, 1250.5)}, "--spectrum-bins 30 --spectrum-range -5:1250.5"),
    ],
)
def test_settings_are_the_flags(settings, flags, photonflow, small, arrays, tmp_path):
    result = pf.find(arrays[1], dark=arrays[0], **settings)
    same_as_command(result, photonflow, tmp_path, small / "data.npy", "--dark", small / "dark.npy", *flags.split())


def test_dark_frames_padding_and_mask(photonflow, arrays, tmp_path):
    run, mask = np.concatenate(arrays), np.zeros((23, 37))
    run[[3, 200], :20] = 0xFFFF
    mask[5:9, 10:30] = 0.5
    np.save(tmp_path / "run.npy", run)
    np.save(tmp_path / "mask.npy", mask)
    with pytest.warns(pf.DataWarning, match="padded|lost"):
        result = pf.find(run, dark_frames=100, frames=(160, None), mask=mask)
    flags = ("--dark-frames", 100, "--frames", "160:", "--mask", tmp_path / "mask.npy")
    same_as_command(result, photonflow, tmp_path, tmp_path / "run.npy", *flags)


@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_arrays_on_the_gpu(library, gpu, photonflow, small, arrays, tmp_path):
    module = pytest.importorskip(library)
    dark, data = (module.from_numpy(a).cuda() if library == "torch" else module.asarray(a) for a in arrays)
    for device in ("auto", "cpu"):
        result = pf.find(data, dark=dark, frames=(5, 130), batch=32, device=device)
        flags = ("--dark", small / "dark.npy", "--frames", "5:130")
        same_as_command(result, photonflow, tmp_path, small / "data.npy", *flags)
        assert result.stats["device"] == ("cpu" if device == "cpu" else "cuda:0")


def test_simulate_equals_the_command(arrays):
    dark, data = pf.simulate(rows=23, cols=37, darks=150, frames=140, drift=400)
    assert np.array_equal(dark, arrays[0])
    assert np.array_equal(data, arrays[1])


def test_no_clusters_and_one_frame(arrays):
    result = pf.find(arrays[1][0], dark=arrays[0], n_sigma=1000)
    assert (len(result.clusters), list(result.counts), result.hitmap.values().sum()) == (0, [0], 0)


def test_bad_input(arrays, tmp_path):
    dark, data = arrays
    (tmp_path / "there").write_text("mine")
    for error, words, given, settings in [
        (ValueError, "one of dark, dark_frames and pedestal", data, {"dark": None}),
        (ValueError, '"n_sigma".*above 0', data, {"n_sigma": 0}),
        (ValueError, "3, 5, 7, 9", data, {"size": 4}),
        (ValueError, "data: .* do not fit uint16", data + 0.5, {}),
        (ValueError, "data has the shape", data[:0], {}),
        (ValueError, "step", data, {"frames": slice(0, 9, 2)}),
        (TypeError, "masked array", np.ma.masked_greater(data, 5000), {}),
        (TypeError, "must be a path, an array", object(), {}),
        (pf.Error, "<dark> has 23×37 pixels, and <data> has 23×30", data[:, :, :30], {}),
        (TypeError, "masked array", data, {"mask": np.ma.masked_all(data.shape[1:])}),
        (pf.Error, "<mask> has 2×2", data, {"mask": np.eye(2)}),
        (pf.Error, "none from position 140", data, {"frames": (140, None)}),
        (FileNotFoundError, "absent.npy", tmp_path / "absent.npy", {}),
        (FileExistsError, "force=True", data, {"output": tmp_path / "there"}),
    ]:
        with pytest.raises(error, match=words):
            pf.find(given, **{"dark": dark, **settings})
    assert (tmp_path / "there").read_text() == "mine"


class Failing:
    def __init__(self, data, fail):
        self.data, self.shape, self.fail = data, data.shape, fail

    def __getitem__(self, part):
        if part.start > 50:
            self.fail()
        return self.data[part]


def test_a_failure_leaves_partial_files_and_ctrl_c_unfinished_ones(arrays, tmp_path, monkeypatch):
    monkeypatch.setattr(pf._frames, "_CHUNK_BYTES", 20_000)
    with pytest.raises(ZeroDivisionError):
        pf.find(Failing(arrays[1], lambda: 1 / 0), dark=arrays[0], output=tmp_path / "a")
    with pytest.raises(KeyboardInterrupt):
        ctrl_c = Failing(arrays[1], lambda: (os.kill(os.getpid(), signal.SIGINT), time.sleep(5)))
        pf.find(ctrl_c, dark=arrays[0], output=tmp_path / "b")
    assert sorted(p.name for p in tmp_path.iterdir()) == ["a.json.partial", "a.partial", "b", "b.json"]
    sidecar = json.loads((tmp_path / "b.json").read_text())
    assert (sidecar["finished"], sidecar["frames"]) == (False, 55)


ENDLESS = """
import numpy as np, photonflow as pf
dark, data = pf.simulate(rows=100, cols=100, darks=200, frames=1, drift=0)
for frames in (10_000, 60_000):  # 0.2 and 1.2 GB, with 60 and 350 MB of clusters
    result = pf.find(np.broadcast_to(data, (frames, 100, 100)), dark=dark, keep_clusters=False, device="cpu")
    assert result.stats["frames"] == frames
    print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""


def test_memory_does_not_grow_without_clusters(arrays):
    done = subprocess.run([sys.executable, "-c", ENDLESS], capture_output=True, text=True, check=True)
    short, long = map(int, done.stdout.split())
    assert long - short < 150_000
    with pytest.raises(pf.Error, match="keep_clusters"):
        len(pf.find(arrays[1], dark=arrays[0], keep_clusters=False).clusters)


@pytest.mark.parametrize("terminal", [False, True])
def test_the_bar_shows_only_in_a_terminal(terminal, arrays, monkeypatch):
    stream = type("Stream", (io.StringIO,), {"isatty": lambda self: terminal})()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", stream)
    pf.find(arrays[1], dark=arrays[0])
    assert "140/140 frames" in stream.getvalue() if terminal else stream.getvalue() == ""


def test_uhi(arrays):
    plottable = pytest.importorskip("uhi.typing.plottable")
    result = pf.find(arrays[1], dark=arrays[0])
    for h in (result.spectrum, result.hitmap):
        assert isinstance(h, plottable.PlottableHistogram)
        assert h.kind == "COUNT"
        assert all(isinstance(a, plottable.PlottableAxisGeneric) for a in h.axes)
        assert h.values().shape == tuple(len(a) for a in h.axes)
    assert list(result.spectrum.axes[0])[1] == (4, 8)


def test_plot(arrays):
    import matplotlib

    matplotlib.use("agg")
    result = pf.find(arrays[1], dark=arrays[0])
    figure = result.plot()[0].figure
    figure.canvas.draw()
    assert np.array_equal(figure.axes[0].patches[0].get_data().values, result.spectrum)
    assert np.array_equal(figure.axes[1].images[0].get_array(), result.hitmap)
