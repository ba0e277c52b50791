"""photonflow.distributed on a real local cluster, against the command run serially."""

import os
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import photonflow as pf
import pytest
from photonflow import _spread
from photonflow import distributed as many
from positions import Photons, Stored

distributed = pytest.importorskip("distributed")
pytestmark = pytest.mark.filterwarnings("ignore::photonflow.DataWarning")
LOCAL = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}


@pytest.fixture(scope="module")
def client():
    with distributed.LocalCluster(n_workers=2, threads_per_worker=2, **LOCAL) as c, distributed.Client(c) as client:
        yield client


def make_runs(folder, lengths, rows=23):
    """Runs of one name, in different folders."""
    dark, data = pf.simulate(rows=rows, cols=37, darks=150, frames=sum(lengths), drift=0)
    np.save(folder / "dark.npy", dark)
    runs = [folder / str(i) / "data.npy" for i in range(len(lengths))]
    for run, frames in zip(runs, np.split(data, np.cumsum(lengths)[:-1]), strict=True):
        run.parent.mkdir()
        np.save(run, frames)
    return runs, folder / "dark.npy"


def kill_a_writer(client, folder, call):
    """Kills the worker that has begun to write clusters, and returns what it left."""
    pids = client.run(os.getpid).values()
    while not call.done():
        for partial in folder.glob("*/clusters.clust.partial"):
            for pid in pids:
                os.kill(pid, signal.SIGSTOP)
                fds = [os.path.realpath(f"/proc/{pid}/fd/{fd}") for fd in os.listdir(f"/proc/{pid}/fd")]
                if str(partial) in fds and partial.exists() and partial.stat().st_size > 0:
                    os.kill(pid, signal.SIGKILL)
                    return partial
                os.kill(pid, signal.SIGCONT)
        time.sleep(0.002)
    return None


def test_a_killed_worker_changes_nothing(client, photonflow, tmp_path):
    runs, dark = make_runs(tmp_path, [6000, 5000, 4000, 300], rows=60)
    out, axis = tmp_path / "out", {"hist_bins": 20, "hist_range": (-200, 1400)}
    with ThreadPoolExecutor() as pool:
        call = pool.submit(many.find, client, runs, out, dark=dark, batch=1, **axis)
        assert kill_a_writer(client, out, call), call.result()
        merged = call.result(timeout=120)

    for run, done in zip(runs, merged.runs, strict=True):
        spectrum, hitmap, hist, clusters = (
            run.parent / n for n in ("spectrum.csv", "hitmap.npy", "hist.npy", "clusters.clust")
        )
        flags = ("--spectrum", spectrum, "--hitmap", hitmap, "--hist", hist, "--hist-bins", 20)
        photonflow("find", run, "--dark", dark, "-o", clusters, *flags, "--hist-range", "-200:1400")
        assert (done.folder / "clusters.clust").read_bytes() == clusters.read_bytes()
        assert done.stats["threads"] == 2
    for name in ("spectrum.csv", "hitmap.npy", "hist.npy"):
        photonflow("merge", "-o", tmp_path / name, *(run.parent / name for run in runs))
        assert (out / name).read_bytes() == (tmp_path / name).read_bytes()
    total = sum(run.stats["clusters"] for run in merged.runs)
    binned = merged.spectrum.below + merged.spectrum.values().sum() + merged.spectrum.above
    assert merged.hitmap.values().sum() == binned == total > 0
    assert not list(out.rglob("*.partial"))


def test_a_rerun_does_only_what_has_changed(client, photonflow, tmp_path):
    runs, dark = make_runs(tmp_path, [40, 50, 60])
    photonflow("simulate", tmp_path / "raw", "--rows", 23, "--cols", 37, "--darks", 2, "--frames", 30, "--drift", 0)
    runs += (tmp_path / "raw").glob("data_master*.json")

    def redone(**settings):
        merged = many.find(client, runs, tmp_path / "out", dark=dark, **settings)
        assert merged.hitmap.values().sum() == sum(run.stats["clusters"] for run in merged.runs)
        return [i for i, run in enumerate(merged.runs) if not run.skipped], merged

    assert redone()[0] == [0, 1, 2, 3]
    again, merged = redone(batch=7)
    assert again == []
    np.save(runs[0], np.load(runs[0])[::-1])
    (merged.runs[2].folder / "clusters.clust").unlink()
    next((tmp_path / "raw").glob("data_d0*.raw")).touch()
    assert redone()[0] == [0, 2, 3]
    assert redone(n_sigma=6)[0] == [0, 1, 2, 3]
    dark.touch()
    assert redone(n_sigma=6)[0] == [0, 1, 2, 3]


def test_histograms_take_the_axis_of_the_first_run(client, photonflow, tmp_path):
    runs, _ = make_runs(tmp_path, [40, 50])
    np.save(runs[1], np.load(runs[1]) + 100)
    merged = many.hist(client, runs, tmp_path / "out", bins=50)
    photonflow("hist", runs[0], "-o", tmp_path / "a.npy", "--bins", 50)
    photonflow("hist", runs[1], "-o", tmp_path / "b.npy", "--range-from", tmp_path / "a.npy")
    assert np.array_equal(np.load(merged.histogram), np.load(tmp_path / "a.npy") + np.load(tmp_path / "b.npy"))


def test_a_bad_run_stops_the_merge_and_not_the_others(client, tmp_path):
    runs, dark = make_runs(tmp_path, [40, 50, 60])
    out, whole = tmp_path / "out", runs[1].read_bytes()
    runs[1].write_bytes(b"not frames")
    with pytest.raises(pf.Error, match=r"1 of 3 runs failed.*\n.*1/data.npy"):
        many.find(client, runs, out, dark=dark)
    assert not (out / "spectrum.csv").exists()
    runs[1].write_bytes(whole)
    assert [run.skipped for run in many.find(client, runs, out, dark=[dark] * 3).runs] == [True, False, True]

    with pytest.raises(ValueError, match="twice"):
        many.find(client, [*runs, runs[0]], out, dark=dark)
    (tmp_path / "hitmap.npy").write_text("mine")
    with pytest.raises(FileExistsError, match="force=True"):
        many.find(client, runs, tmp_path, dark=dark)
    assert (tmp_path / "hitmap.npy").read_text() == "mine"


def test_an_adaptive_cluster_starts_with_no_worker(tmp_path):
    runs, dark = make_runs(tmp_path, [40, 50])
    with distributed.LocalCluster(n_workers=0, **LOCAL) as cluster, distributed.Client(cluster) as client:
        cluster.adapt(maximum=1, interval="100ms", wait_count=50)
        merged = many.find(client, runs, tmp_path / "out", dark=dark, write_clusters=False)
    assert [run.stats["frames"] for run in merged.runs] == [40, 50]
    assert not list(tmp_path.rglob("*.clust"))


def test_each_worker_of_a_host_has_its_own_gpu(monkeypatch):
    slots = _spread._renumber({}, ["tcp://a:1", "tcp://a:2", "tcp://b:1"])
    assert slots == {"tcp://a:1": 0, "tcp://a:2": 1, "tcp://b:1": 0}
    assert _spread._renumber(slots, ["tcp://a:2", "tcp://a:3"]) == {"tcp://a:2": 1, "tcp://a:3": 0}
    monkeypatch.setattr(many, "call", lambda _: [{"id": "cpu"}, {"id": "cuda:0"}, {"id": "cuda:1"}])
    assert [many._device(None, slot) for slot in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert many._device("cpu", 1) == "cpu"


def test_images_are_added_and_other_gain_maps_redone(client, lit, tmp_path):
    runs, gain = [lit / "data.npy", lit / "flat.npy"], np.load(lit / "gain.npy")
    settings = {"dark": lit / "dark.npy", "gain": tmp_path / "gain.npy", "energy": [(15, 20), (6, 10)]}
    stored = [Stored.read(run.with_suffix(".clust")) for run in runs]
    for scale in (1, 1.1):
        np.save(tmp_path / "gain.npy", scale * gain)
        merged = many.find(client, runs, tmp_path / "out", write_eta=True, **settings)
        parts = [Photons(run, gain.shape, scale * gain, settings["energy"]) for run in stored]
        assert np.array_equal(merged.image, sum(part.image(1) for part in parts))
        assert np.array_equal(np.load(tmp_path / "out" / "eta.npz")["counts"], sum(part.eta() for part in parts))
    with pytest.raises(TypeError, match="gain must be one path"):
        many.find(client, runs, tmp_path / "out", **settings | {"gain": [lit / "gain.npy", tmp_path / "gain.npy"]})
