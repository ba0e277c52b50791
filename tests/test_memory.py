"""Under a real limit on memory, work either succeeds or is refused with the size that it needs."""

import json
import os
import re
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import numpy as np
import pytest

BINARY = os.environ.get("PHOTONFLOW", Path(__file__).parent.parent / "build" / "photonflow")

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the limits are Linux's")


def limited(flag, mib, *command):
    # The threads of a large machine would take the room that is left.
    script = f'ulimit {flag} {mib << 10}; GOMAXPROCS=2 exec "$@"'
    return ["sh", "-c", script, "sh", *map(str, command)]


def run(flag, mib, *arguments):
    command = limited(flag, mib, BINARY, *arguments, "--device", "cpu", "--force")
    return subprocess.run(command, capture_output=True, text=True)


def sparse(path, *shape):
    """Writes a run of zeros that takes no room on the disk."""
    np.lib.format.open_memmap(path, "w+", np.uint16, shape)
    return path


# Go's runtime alone reserves about 1.6 GiB of address space.
LIMITS = [("-v", 2300), ("-d", 700)]


@pytest.mark.parametrize(("flag", "mib"), LIMITS)
def test_large_jobs_are_refused(flag, mib, tmp_path):
    large = sparse(tmp_path / "l.npy", 2, 4096, 4096)
    small = sparse(tmp_path / "s.npy", 2, 256, 256)
    counts_gib = 256 * 256 * 8192 * 4 / 2**30
    for arguments, least_gib in (
        (("find", large, "--dark", large), 3),
        (("hist", small, "--bins", 8192, "--range", "0:9", "-o", tmp_path / "h.npy"), counts_gib),
    ):
        done = run(flag, mib, *arguments)
        needed = re.search(rf"need ([\d.]+) GiB more, and ulimit {flag}", done.stderr)
        assert done.returncode == 1 and needed, done.stderr
        assert least_gib <= float(needed[1]) < 1.5 * least_gib


@pytest.mark.parametrize("job", ["find --hitmap", "hist --bins 64 -o", "correct --gain g.npy -o"])
def test_no_limit_crashes_a_job(job, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    job = job.split()
    np.save("g.npy", np.ones((1024, 1024), np.float32))
    data = tmp_path / "data.npy"
    np.save(data, np.random.default_rng(1).normal(1000, 10, (6, 1024, 1024)).astype(np.uint16))
    statuses = []
    for mib in range(300, 1500, 60):
        done = run("-d", mib, job[0], data, "--dark", data, *job[1:], tmp_path / "out.npy")
        assert done.returncode == 0 or "error: " in done.stderr and " more, and " in done.stderr
        statuses.append(done.returncode)
        if done.returncode == 0:
            break
    assert (statuses[0], statuses[-1]) == (1, 0)


@pytest.mark.parametrize("flag", ["--mask", "--gain", "--pedestal"])
def test_a_run_is_not_read_as_an_image(flag, small, tmp_path):
    image = sparse(tmp_path / "run.npy", 4_000_000, 23, 37)
    dark = () if flag == "--pedestal" else ("--dark", small / "dark.npy")
    done = run("-d", 700, "find", small / "data.npy", *dark, flag, image)
    assert re.search(r"has the shape .*\[4000000 23 37\]", done.stderr)


def post(url, inputs):
    body = json.dumps({"inputs": inputs}).encode()
    request = urllib.request.Request(url + "/apply", body, {"Content-Type": "application/json"})
    try:
        with urllib.request.urlopen(request) as reply:
            return reply.status, reply.read().decode()
    except urllib.error.HTTPError as error:
        return error.code, error.read().decode()


@pytest.mark.parametrize(("flag", "mib"), LIMITS)
def test_a_server_outlives_a_call_that_is_too_large(flag, mib):
    flags = ("--listen", "127.0.0.1:0", "--device", "cpu")
    command = limited(flag, mib, BINARY, "serve", "find", *flags)
    image = [[1] * 4] * 4
    inputs = {"frames": [image], "mean": image, "variance": image}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().split()[-1]
            for _ in range(3):
                status, text = post(url, inputs | {"max_clusters": 59_000_000})
                assert status == 500 and f"ulimit {flag}" in text
                assert post(url, inputs)[0] == 200
        finally:
            server.kill()


def test_python_gets_an_exception():
    program = """
import photonflow as pf
try:
    pf.PixelHistogram_u32(256, 256, 8192, 0, 1, device="cpu")
except MemoryError as error:
    print(error)
"""
    command = limited("-d", 1500, sys.executable, "-c", program)
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert "ulimit -d" in done.stdout, done.stderr
