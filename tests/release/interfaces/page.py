"""`live` during one acquisition: its routes, their JSON and metrics, and then its summary and sidecars."""

import json
import struct

from release import documents, drive, inputs

_FEEDS = ["GET /feed/frame", "GET /feed/hitmap", "GET /feed/noise-map", "GET /feed/spectrum", "GET /pixel?x=1&y=2"]
_CONTROLS = {"POST /n-sigma": {"n_sigma": 4.5}, "POST /reset-sums": None, "POST /retake-pedestal": None}
_RETAKEN_FRAMES = 100

_REPLAY = f"replay raw_master_0.json --listen {drive.ANY_PORT} --rate 1000 --wait --loop --json"
_LIVE = (
    f"--dark dark.npy --mask mask.npy --pedestal-window {_RETAKEN_FRAMES} --listen {drive.ANY_PORT} --acquisitions 1"
    " -o out --spectrum spectrum.csv --hist hist.npy --hist-bins 8 --hist-range -100:1500 --json"
)


def describe(folder):
    inputs.write(folder, raw_photons=0)  # a retake is refused if its frames have photons
    with (
        drive.running(folder, _REPLAY) as replay,
        drive.running(folder, f"live {drive.address(replay, 'tcp')} {_LIVE}") as live,
    ):
        url = drive.address(live, "http")
        # The bad pixels of the dark run give a warning. The page has it once frames have been searched.
        drive.wait_for(".account.processed in /status", lambda: _status(url).get("account", {}).get("processed"))
        drive.wait_for(".warnings in /status", lambda: _status(url).get("warnings"))
        found = _pages(url) | _feeds(url)
        found |= _controls(url)
        found |= documents.json_keys("replay:", json.loads(drive.interrupt(replay)))
        found |= documents.json_keys("live:", json.loads(drive.finish(live)))
    for path in (folder / "out").iterdir():
        found[f"live, file {path.name}"] = set()
        if path.suffix == ".json":
            found |= documents.json_keys(f"live, sidecar {path.name}:", json.loads(path.read_text()))
    return found


def _status(url):
    reply = drive.request(url, "GET /status")
    assert reply.status == 200, f"GET /status answered {reply.status}"
    return json.loads(reply.body)


def _pages(url):
    found = {}
    for route in ("GET /", "GET /status", "GET /history", "GET /spectrum.csv", "GET /metrics"):
        reply = drive.request(url, route)
        found[route] = reply.traits()
        if "application/json" in found[route]:
            found |= documents.json_keys(f"{route}:", json.loads(reply.body))
        if route == "GET /metrics":
            found |= documents.metrics(f"{route}:", reply.body.decode())
    return found


def _feeds(url):
    found = {}
    for route in _FEEDS:
        reply = _first_content(url, route)
        found[route] = reply.traits()
        if "ETag" in reply.headers:
            found[route].add("ETag")
        if reply.status == 200:
            (length,) = struct.unpack_from("<I", reply.body)
            found |= documents.json_keys(f"{route}, header:", json.loads(reply.body[4 : 4 + length]))
    return found


def _first_content(url, route):
    """A feed may be made only once it has been asked for, and answers 204 until then."""
    replies = []

    def has_content():
        replies.append(drive.request(url, route))
        return replies[-1].status != 204

    drive.wait_for(f"content at {route}", has_content)
    return replies[-1]


def _controls(url):
    """Uses each control, which also puts its kind of change in the sidecars."""
    found = {}
    for route, document in _CONTROLS.items():
        found[route] = drive.request(url, route, document).traits()
    if "status 204" in found["POST /retake-pedestal"]:
        drive.wait_for(".account.dark in /status", lambda: _status(url)["account"]["dark"] >= _RETAKEN_FRAMES)
        before = _status(url)["account"]["processed"]
        drive.wait_for("the search to go on", lambda: _status(url)["account"]["processed"] > before)
    return found
