"""The receiver's stream against libzmq: `replay` to a SUB socket, and PUB sockets to `live`."""

import contextlib
import json
import os
import re
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import zmq

BINARY = os.environ.get("PHOTONFLOW", Path(__file__).parent.parent / "build" / "photonflow")


@pytest.fixture
def context():
    context = zmq.Context()
    context.setsockopt(zmq.RCVTIMEO, 30_000)
    yield context
    context.destroy(linger=0)


@contextlib.contextmanager
def running(*args):
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([BINARY, *map(str, args), "--json"], **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def summary(process, status=0):
    out, err = process.communicate(timeout=60)
    assert process.returncode == status, err
    return json.loads(out)


def subscribe(context, replay, ports=1):
    base = int(re.search(r"tcp://127.0.0.1:(\d+)", replay.stderr.readline())[1])
    sockets = [context.socket(zmq.SUB) for _ in range(ports)]
    for port, socket in enumerate(sockets):
        socket.subscribe(b"")
        socket.connect(f"tcp://127.0.0.1:{base + port}")
    return sockets


def test_replay_gives_libzmq_every_port(context, photonflow, tmp_path):
    shape = ("--detector", "jungfrau", "--rows", 1024, "--cols", 1024)
    photonflow("simulate", tmp_path, *shape, "--darks", 2, "--frames", 12)
    master = tmp_path / "data_master_0.json"
    photonflow("convert", master, tmp_path / "all.npy")
    with running("replay", master, "--listen", "127.0.0.1:0") as replay:
        sockets = subscribe(context, replay, 2)
        for number, frame in enumerate(np.load(tmp_path / "all.npy")):
            for port, socket in enumerate(sockets):
                text, image = socket.recv_multipart()
                header = json.loads(text)
                want = {"jsonversion": 5, "data": 1, "completeImage": 1, "packetNumber": 128, "detType": 3}
                want |= {"frameNumber": number, "shape": [1024, 512], "detshape": [1, 2], "row": port, "size": 2**20}
                assert {key: header[key] for key in want} == want
                assert image == frame[512 * port : 512 * (port + 1)].tobytes()
        for socket in sockets:
            (text,) = socket.recv_multipart()
            assert json.loads(text)["data"] == 0
            assert json.loads(text).keys() == header.keys()
        report = summary(replay)
    assert (report["sent"], report["dropped"], report["unheard"]) == (12, 0, 0)


def test_replay_loops_at_its_rate_until_interrupted(context, small):
    frames = np.load(small / "data.npy")
    with running("replay", small / "data.npy", "--listen", "127.0.0.1:0", "--rate", 1000, "--wait", "--loop") as replay:
        (socket,) = subscribe(context, replay)
        for number in range(300):
            text, image = socket.recv_multipart()
            assert json.loads(text)["frameNumber"] == number
            assert json.loads(text)["timestamp"] >= number * 10_000 - 1, "sent before its turn"
            assert image == frames[number % len(frames)].tobytes()
        replay.send_signal(signal.SIGINT)
        while len(parts := socket.recv_multipart()) == 2:
            pass
        assert json.loads(parts[0])["data"] == 0
        assert summary(replay, 130)["sent"] >= 300


def bind_pair(context):
    """Two XPUB sockets on neighbouring ports. Unlike PUB, they show when a subscriber has come."""
    while True:
        sockets = [context.socket(zmq.XPUB) for _ in range(2)]
        for socket in sockets:
            socket.heartbeat_ivl, socket.heartbeat_timeout = 20, 30_000
        base = sockets[0].bind_to_random_port("tcp://127.0.0.1")
        with contextlib.suppress(zmq.ZMQError):
            sockets[1].bind(f"tcp://127.0.0.1:{base + 1}")
            return base, sockets


@pytest.mark.parametrize("version", [4, 5])
def test_live_from_libzmq_equals_find(context, photonflow, tmp_path, version):
    photonflow("simulate", tmp_path, "--format", "npy", "--rows", 40, "--cols", 50, "--darks", 150, "--frames", 100)
    dark, out = ("--dark", tmp_path / "dark.npy"), tmp_path / "out"
    want = photonflow("find", tmp_path / "data.npy", *dark, "-o", tmp_path / "find.clust")
    out.mkdir()
    base, sockets = bind_pair(context)
    device = ("--device", os.environ.get("PHOTONFLOW_DEVICE", "auto"))
    options = ("--udp-ports", 2, "--acquisitions", 1, "--listen", "127.0.0.1:0", "-o", out)
    with running("live", f"tcp://127.0.0.1:{base}", *dark, *device, *options) as live:
        end = json.dumps({"jsonversion": version, "data": 0}).encode()
        for socket in sockets:
            assert socket.recv() == b"\x01"
            socket.send(end)
        time.sleep(0.1)  # for some heartbeats
        for number, frame in enumerate(np.load(tmp_path / "data.npy")):
            for port, socket in enumerate(sockets):
                header = {"jsonversion": version, "bitmode": 16, "fileIndex": 2, "detshape": [1, 2], "shape": [50, 20]}
                header |= {"size": 2000, "frameIndex": number, "fname": "NAME", "data": 1, "completeImage": 1}
                header |= {"frameNumber": number, "packetNumber": 1, "detType": 5, "addJsonHeader": {"data": "x"}}
                text = json.dumps(header).replace("NAME", '/data/a\\b "c"') + "\n"
                socket.send_multipart([text.encode(), frame[20 * port : 20 * (port + 1)].tobytes()])
        for socket in 2 * sockets:
            socket.send(end)
        assert summary(live)["clusters"] == want["clusters"] > 0
    (written,) = out.glob("*.clust")
    assert written.read_bytes() == (tmp_path / "find.clust").read_bytes()
