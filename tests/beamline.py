"""Drives `photonflow live`, its replayed receiver and a browser's tab, for the tests of the page."""

import contextlib
import os
import re
import socket
import subprocess
from pathlib import Path

import numpy as np
import pytest

try:
    from playwright.sync_api import expect, sync_playwright
except ImportError:
    expect = sync_playwright = None

BINARY = os.environ.get("PHOTONFLOW", Path(__file__).parent.parent / "build" / "photonflow")


class Beamline:
    """A `live` that waits for its receiver, and a browser's tab."""

    def __init__(self, browser, run, **screen):
        self.run, self.process, self.problems, self.requests = run, None, [], []
        self.page = browser.new_page(**(screen or {"viewport": {"width": 1440, "height": 900}}))
        self.page.on("console", lambda m: m.type in ("error", "warning") and self.problems.append(m.text))
        self.page.on("pageerror", lambda e: self.problems.append(e.stack))
        self.page.on("dialog", lambda d: self.problems.append(d.message) or d.dismiss())
        self.page.on("request", lambda r: self.requests.append(r.url))
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.receiver = f"127.0.0.1:{free.getsockname()[1]}"

    def start(self, *flags, token=""):
        command = [BINARY, "live", f"tcp://{self.receiver}"]
        if "--correct" not in flags:
            command += ["--dark", self.run / "dark.npy", "--epoch", "0"]
        command += ["--listen", "127.0.0.1:0", "--device", os.environ.get("PHOTONFLOW_DEVICE", "auto"), *flags]
        env = os.environ | {"PHOTONFLOW_TOKEN": token}
        self.process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, env=env)
        said = ""
        for line in self.process.stderr:
            said += line
            if found := re.search(r"http://127\.0\.0\.1:\d+/", line):
                self.url = found[0]
                return self.url
        pytest.fail(said)

    def restart(self, *flags, token=""):
        """Starts another `live` at the page's address."""
        self.process.kill()
        self.process.communicate()
        self.start(*flags, "--listen", self.url.split("/")[2], token=token)

    def status(self):
        return self.page.request.get(self.url + "status").json()

    @contextlib.contextmanager
    def streaming(self, name):
        command = [BINARY, "replay", self.run / f"{name}.npy", "--listen", self.receiver]
        command += ["--rate", "100", "--wait", "--loop"]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as replay:
            try:
                yield replay
            finally:
                replay.kill()

    def next_statuses(self, n):
        """Waits for the page to ask so often, which lets time pass without a clock."""
        for _ in range(n):
            with self.page.expect_request("**/status"):
                pass

    def close(self):
        self.page.context.close()
        if self.process:
            self.process.kill()
            self.process.communicate()

    def replay(self, name):
        command = [BINARY, "replay", self.run / f"{name}.npy", "--listen", self.receiver]
        subprocess.run(command, check=True, capture_output=True, timeout=60)

    def shows(self, selector, text):
        expect(self.page.locator(selector)).to_have_text(text)

    def press(self, name, within="body"):
        self.page.locator(within).get_by_role("button", name=name, exact=True).click()

    def point(self, panel, across, down, zoom=1):
        """Returns the column, the row and the value that the page gives for a place on a canvas, and its colour."""
        text, colours = self.look(panel, across, down)
        x, y, value = re.fullmatch(r"x ([\d.]+), y ([\d.]+): (\S+) \w+", text).groups()
        return round(float(x) * zoom), round(float(y) * zoom), float(value), colours

    def look(self, panel, across, down):
        """Returns the readout for a place on a canvas, and the colours around it."""
        canvas = self.page.locator(f"#{panel} canvas")
        box = canvas.bounding_box()
        at = [round(box["x"] + box["width"] * across), round(box["y"] + box["height"] * down)]
        self.page.mouse.move(*at)
        text, colours = canvas.evaluate(
            """async (canvas, [x, y]) => {
                await new Promise(requestAnimationFrame);
                const box = canvas.getBoundingClientRect();
                const copy = new OffscreenCanvas(3, 3).getContext("2d");
                copy.drawImage(canvas, Math.round(x - box.x) - 1, Math.round(y - box.y) - 1, 3, 3, 0, 0, 3, 3);
                const readout = canvas.closest("section").querySelector("output");
                return [readout.value, [...copy.getImageData(0, 0, 3, 3).data]];
            }""",
            at,
        )
        return text, np.reshape(colours, (9, 4))

    def assert_clean(self):
        assert self.problems == []
        assert [url for url in self.requests if not url.removeprefix("blob:").startswith(self.url)] == []
