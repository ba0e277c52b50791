"""The .clust layout of docs/outputs.md, in NumPy."""

import struct

import numpy as np


def record(size=3, dtype="int32"):
    values = np.dtype(dtype)
    return np.dtype([("x", "<u2"), ("y", "<u2"), ("data", values, (size, size))], align=True)


def read(path, size=3, dtype="int32"):
    """Returns the number and the records of each frame."""
    data, frames, at = path.read_bytes(), [], 0
    while at < len(data):
        number, count = struct.unpack_from("<II", data, at)
        frames.append((number, np.frombuffer(data, record(size, dtype), count, at + 8)))
        at += 8 + frames[-1][1].nbytes
    return frames
