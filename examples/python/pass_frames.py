"""Pass stacks of frames to another process through a lossless ring: on the GPU if there is one."""

import multiprocessing
import os

import numpy as np
from photonflow import link

FRAMES, STACK = 1000, 64


def write(name: str) -> None:
    cuda: link.GpuAdapter | link.HostAdapter
    try:
        cuda = link.GpuAdapter()
    except link.CudaIpcError:
        cuda = link.HostAdapter()
    spec = link.FrameSpec(name, height=100, width=100, channels=1, dtype="uint16", stack=STACK)
    with link.Exporter.open(spec, link.ExportPolicy(mode="lossless"), cuda) as exporter:
        exporter.wait_for_importers(1, timeout_ms=30_000)
        for first in range(0, FRAMES, STACK):
            values = np.arange(first, min(first + STACK, FRAMES), dtype=np.uint16)
            exporter.export(np.tile(values[:, None, None], (1, 100, 100)))  # or a PyTorch, CuPy or JAX array


def main() -> None:
    name = f"example-{os.getpid()}"
    writer = multiprocessing.get_context("spawn").Process(target=write, args=(name,))
    writer.start()
    means: list[float] = []
    with link.Importer.open(link.ImportSpec(name)) as importer:
        # get_frame() would give a view of the slot instead of a copy on the host.
        while (result := importer.get_frame_numpy(timeout_ms=30_000)).outcome is link.ImportOutcome.NEW_FRAME:
            means.extend(result.frame.mean(axis=(1, 2, 3)))
    writer.join()
    if means != list(range(FRAMES)):
        raise SystemExit(f"got {len(means)} of {FRAMES} frames, and then {result.outcome.name}")
    print(f"{len(means)} frames arrived in order")


if __name__ == "__main__":
    main()
