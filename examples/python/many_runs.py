"""Search several runs on a local Dask cluster, and add up their spectra. A second call finds nothing to do."""

import tempfile
from pathlib import Path

import numpy as np
import photonflow
import photonflow.distributed
from distributed import Client, LocalCluster


def main(folder: Path) -> None:
    dark, data = photonflow.simulate(darks=500, frames=400, rows=100, cols=100, drift=0)
    np.save(folder / "dark.npy", dark)
    runs = [folder / f"run{i}.npy" for i in range(4)]
    for run, frames in zip(runs, np.split(data, len(runs)), strict=True):
        np.save(run, frames)

    with (
        LocalCluster(n_workers=2, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster,
        Client(cluster) as client,
    ):
        for _ in range(2):
            merged = photonflow.distributed.find(client, runs, folder / "out", dark=folder / "dark.npy")
            skipped = sum(run.skipped for run in merged.runs)
            clusters = sum(run.stats["clusters"] for run in merged.runs)
            print(f"{clusters} clusters in {len(merged.runs)} runs, of which {skipped} were done already")


if __name__ == "__main__":  # the workers import this file
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
