"""Running the built command, and talking to the servers that it starts on loopback."""

import contextlib
import json
import os
import re
import signal
import subprocess
import threading
import time
import urllib.error
import urllib.request
import uuid
from dataclasses import dataclass
from email.message import Message
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BINARY = Path(os.environ.get("PHOTONFLOW", ROOT / "build" / "photonflow")).absolute()
ANY_PORT = "127.0.0.1:0"
TIMEOUT_SECONDS = 30

# With the GPUs hidden, every machine gives the same keys, `fallback` and `no_gpu` among them.
_ENVIRONMENT = {"CUDA_VISIBLE_DEVICES": "", "PHOTONFLOW_TOKEN": ""}
_without_proxy = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@contextlib.contextmanager
def running(folder, line):
    """Starts a command line in `folder`, and ends it with the block."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([BINARY, *line.split()], cwd=folder, env=os.environ | _ENVIRONMENT, **pipes) as process:
        # Without this, a test that waits for a line of output could wait for ever.
        watchdog = threading.Timer(2 * TIMEOUT_SECONDS, process.kill)
        watchdog.start()
        try:
            yield process
        finally:
            process.terminate()  # unlike a kill, this lets a writer remove its ring
            process.wait()
            watchdog.cancel()


def finish(process, status=0):
    """Waits for the end of a process, and returns its standard output."""
    out, err = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == status, f"{process.args[1:]} exited with {process.returncode}: {err}"
    return out


def interrupt(process, status=130):
    """Sends Ctrl-C, and returns the standard output."""
    process.send_signal(signal.SIGINT)
    return finish(process, status)


def run(folder, line):
    """Runs a command line that must succeed, and returns its standard output."""
    with running(folder, line) as process:
        return finish(process)


def summary(folder, line):
    return json.loads(run(folder, f"{line} --json"))


def address(process, scheme):
    """Returns the first address of that scheme in the notes of a process."""
    notes = ""
    for line in process.stderr:
        notes += line
        if match := re.search(rf"{scheme}://127\.0\.0\.1:\d+", line):
            return match[0]
    raise AssertionError(f"{process.args[1:]} gave no address: {notes}")


def new_ring_name():
    """Rings are shared by the whole machine, on which other tests may be running."""
    return f"release-{uuid.uuid4().hex[:12]}"


def wait_for(what, condition):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.02)


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message
    body: bytes

    def traits(self):
        """Returns the status and the media type, as traits of the route."""
        traits = {f"status {self.status}"}
        if "Content-Type" in self.headers:
            traits.add(self.headers.get_content_type())
        return traits


def request(url, route, document=None):
    """Asks for a route such as "GET /status". A status of failure is a reply like any other."""
    method, path = route.split()
    asked = urllib.request.Request(url + path, method=method)
    if document is not None:
        asked.data = json.dumps(document).encode()
        asked.add_header("Content-Type", "application/json")
    try:
        response = _without_proxy.open(asked, timeout=TIMEOUT_SECONDS)
    except urllib.error.HTTPError as failure:
        response = failure
    with response:
        return Reply(response.status, response.headers, response.read())
