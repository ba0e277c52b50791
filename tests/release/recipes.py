"""How the stored outputs were made. The release ran these once, and the tests run them again with today's build.

The files of earlier releases stay, so a recipe must not change.
"""

import contextlib
import warnings

import distributed
import photonflow.distributed

# Each writes into the folder `out`, and may read what those above it wrote there.
LINES = {
    "pedestal": "pedestal dark.npy -o out/pedestal.npz --write-mask out/pedestal_mask.npy",
    "pedestal of lit frames": "pedestal data.npy --pedestal-window 200 -o out/lit_pedestal.npz",
    "find": "find data.npy --dark dark.npy -o out/run.clust --spectrum out/spectrum.csv --spectrum-bins 256"
    " --spectrum-range 700:1300 --hitmap out/hitmap.npy --write-mask out/mask.npy"
    " --hist out/find_hist.npy --hist-bins 16 --hist-range -100:1100",
    "find with the default axes": "find data.npy --dark dark.npy --spectrum out/default_spectrum.csv"
    " --hist out/default_hist.npy --hist-bins 8",
    "find in a raw run": "find raw_master_0.json --dark dark.npy --mask mask.npy --size 5 --dtype float64"
    " --n-sigma 4 --epoch 8 --pedestal-window 100 --track-noise -o out/raw.clust --write-mask out/raw_mask.npy",
    "find with dark frames": "find data.npy --dark-frames 50 --frames 60:130 --dtype int16 --epoch 0"
    " -o out/int16.clust",
    "hist": "hist data.npy --dark dark.npy --mask mask.npy -o out/hist.npy --bins 16 --range -100:1100",
    "hist of raw values": "hist raw_master_0.json -o out/raw_hist.npy --bins 16 --count-type uint16",
    "merge": "merge -o out/merged.npy out/hist.npy out/find_hist.npy",
}

DASK_RUNS = ["data.npy", "raw_master_0.json"]
# The function of photonflow.distributed that fills each folder, and its settings.
_DASK = {
    "dask_find": ("find", {"n_sigma": 4.5, "spectrum_bins": 64, "spectrum_range": (700, 1300), "hist_bins": 8}),
    "dask_hist": ("hist", {"bins": 8, "range": (-100, 1100), "count_type": "uint16"}),
}
DASK_FOLDERS = list(_DASK)


@contextlib.contextmanager
def dask_client():
    """One worker in this process, which starts far sooner than a process of its own."""
    loopback = {"protocol": "tcp://", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=1, threads_per_worker=1, processes=False, **loopback) as cluster,
        distributed.Client(cluster) as client,
    ):
        yield client


def run_dask(client, root, folder):
    name, settings = _DASK[folder]
    function = getattr(photonflow.distributed, name)
    runs = [root / run for run in DASK_RUNS]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # of the bad pixels, and the chosen range
        return function(client, runs, root / folder, dark=root / "dark.npy", mask=root / "mask.npy", **settings)
