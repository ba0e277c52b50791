"""The live page in headless Chromium, on `photonflow live` fed by `photonflow replay`.

PHOTONFLOW_CHROMIUM names the browser, if it is not `chromium` on the PATH. Without one these tests are skipped, or
fail if PHOTONFLOW_REQUIRE_CHROMIUM is 1.
"""

import contextlib
import os
import re
import shutil
import signal
import subprocess

import clust
import h5py
import hdf5plugin  # noqa: F401  (h5py needs its bitshuffle filter)
import numpy as np
import pytest
from beamline import BINARY, Beamline, expect, sync_playwright

HOSTILE = "<img src=x onerror=alert(1)>&amp;"
ROWS, COLS, DARKS, FRAMES = 23, 37, 150, 140


def lacking(reason):
    (pytest.fail if os.environ.get("PHOTONFLOW_REQUIRE_CHROMIUM") == "1" else pytest.skip)(reason)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which(os.environ.get("PHOTONFLOW_CHROMIUM", "chromium"))
    if not chromium or not sync_playwright:
        lacking("no playwright" if chromium else "no Chromium: scripts/chromium.sh installs it")
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture(scope="module")
def run(photonflow, tmp_path_factory):
    """A folder with dark.npy and data.npy, and the clusters and the spectrum that find gives."""
    folder = tmp_path_factory.mktemp("page")
    photonflow(
        "simulate", folder, "--format", "npy", "--rows", ROWS, "--cols", COLS, "--darks", DARKS, "--frames", FRAMES
    )
    outputs = ("-o", folder / "find.clust", "--spectrum", folder / "find.csv")
    photonflow("find", folder / "data.npy", "--dark", folder / "dark.npy", "--epoch", 0, *outputs)
    shutil.copy(folder / "data.npy", folder / f"{HOSTILE}.npy")
    return folder


@pytest.fixture
def live(browser, run):
    beamline = Beamline(browser, run)
    yield beamline
    beamline.close()


@pytest.fixture
def phone(browser, run):
    screen = {"viewport": {"width": 375, "height": 740}, "has_touch": True, "is_mobile": True}
    beamline = Beamline(browser, run, **screen)
    yield beamline
    beamline.close()


def spaced(n):
    return f"{n:,}".replace(",", "\u202f")


def test_images_show_the_data(live, run):
    dark, data, found = np.load(run / "dark.npy"), np.load(run / "data.npy"), clust.read(run / "find.clust")
    records = np.concatenate([r for _, r in found])
    hits = np.zeros((ROWS, COLS))
    np.add.at(hits, (records["y"], records["x"]), 1)

    live.page.goto(live.start())
    live.shows("#state", "Waiting for the source")
    live.replay(HOSTILE)
    live.shows("#state", "Acquisition ended")
    live.shows("#processed", str(FRAMES))
    live.shows("#clusters", spaced(len(records)))
    live.shows("#dropped", "0")
    expect(live.page.locator("#image")).to_be_hidden()
    live.shows("#frame .note", f"#{found[-1][0]} · {len(found[-1][1])} clusters")
    expect(live.page.locator("#name")).to_contain_text(HOSTILE)
    assert live.page.locator("#name *").count() == 0

    live.page.reload()  # so that no map is from before the last frame
    live.page.uncheck("#frame [name=marks]")
    places = np.random.default_rng(7).uniform([0.15, 0.25], [0.8, 0.68], (12, 2))
    images = {"frame": (data[-1] - dark.mean(0), 0.06), "hitmap": (hits, 0), "noise-map": (dark.std(0), 0.01)}
    for panel, (image, tolerance) in images.items():
        expect(live.page.locator(f"#{panel} .empty")).to_be_hidden()
        # Limits this close leave two colours, which tell whether the picture and the readout mean the same pixel.
        cut = float(np.median(image)) + 0.002
        live.page.fill(f"#{panel} [name=lo]", str(cut))
        live.page.fill(f"#{panel} [name=hi]", str(cut + 0.001))
        for zoomed in (False, True):
            live.press("Zoom in" if zoomed else "Fit", f"#{panel}")
            columns = set()
            for place in places:
                x, y, value, colours = live.point(panel, *place)
                columns.add(x)
                assert value == pytest.approx(image[y, x], abs=tolerance), (panel, x, y)
                assert (image[y, x] > cut) in (colours[:, 1] > 128), (panel, x, y)
            assert (max(columns) - min(columns) <= COLS / 2) == zoomed
    live.assert_clean()


def test_a_conversion(live, photonflow, tmp_path):
    shape = ("--rows", ROWS, "--cols", COLS, "--darks", 100, "--frames", 30)
    files = photonflow("simulate", tmp_path, "--gain-switching", "--format", "npy", *shape)
    words = np.load(files["data"])
    words[-1, :, :12] = 0xC000
    words[-1, :, 25:] = 0x8000
    np.save(files["data"], words)
    flags = ["--dark", *files["dark_runs"], "--gain", *files["gain_files"], "--photon-energy", "12.4"]
    photonflow("correct", files["data"], *flags, "-o", tmp_path / "out.npy")
    frames = np.load(tmp_path / "out.npy")

    page, live.run = live.page, tmp_path
    page.goto(live.start("--correct", *flags, "-o", tmp_path / "live"))
    live.replay("data")
    live.shows("#state", "Acquisition ended")
    with h5py.File(tmp_path / "live" / "acq_000001.h5") as file:
        assert np.array_equal(file["entry/data/data"], frames)
    live.shows("#saturated", str(12 * ROWS))
    live.shows("#bad-readings", str(12 * ROWS))
    live.shows("#sum .note", "30 frames")
    live.shows("#converted .note", "#29")
    expect(page.locator("#warnings")).to_contain_text("saturated_pixels")
    for part in ("cut", "download", "clusters", "frame", "hitmap", "noise-map", "spectrum", "pixel"):
        expect(page.locator(f"#{part}")).to_be_hidden()

    for panel, image in {"converted": frames[-1], "sum": frames.sum(axis=0)}.items():
        live.shows(f"#{panel} .key span", [f"{12 * ROWS} bad or gaps", f"{12 * ROWS} saturated"])
        for down in (0.35, 0.45, 0.55):
            x, y, value, _ = live.point(panel, 0.48, down)
            assert value == image[y, x]
        expect(page.locator(f"#{panel} output")).to_contain_text("photons")
        for across, word, colour in [(0.17, "saturated", (0, 229, 255)), (0.78, "bad, or a gap", (128,) * 3)]:
            text, colours = live.look(panel, across, 0.45)
            assert text.endswith(word)
            assert (colours[:, :3] == colour).all()

    live.press("Reset sums")
    expect(page.locator("#sum .empty")).to_be_visible()
    live.press("Retake pedestal")
    expect(page.locator("#retake .correct-only")).to_be_visible()
    live.assert_clean()


def test_controls(live, run):
    page = live.page
    page.goto(live.start())
    live.replay("data")
    live.shows("#processed", str(FRAMES))
    total = sum(len(r) for _, r in clust.read(run / "find.clust"))
    live.shows("#spectrum .note", f"{spaced(total)} clusters")

    with page.expect_download() as download:
        live.press("Download spectrum")
    assert download.value.path().read_bytes() == (run / "find.csv").read_bytes()

    def bin_at(across):
        box = page.locator("#spectrum .u-over").bounding_box()
        page.mouse.move(box["x"] + box["width"] * across, box["y"] + 20)
        page.evaluate("new Promise(requestAnimationFrame)")
        return tuple(map(float, re.findall(r"[\d.]+", page.text_content("#spectrum output").replace("\u202f", ""))))

    bins = {tuple(row[:3]) for row in np.loadtxt(run / "find.csv", delimiter=",", skiprows=1)}
    page.check("#spectrum [name=log]")
    first = bin_at(0.3)
    page.mouse.down()
    last = bin_at(0.5)
    page.mouse.up()
    zoomed = bin_at(0.9)
    assert {first, last, zoomed} <= bins and first < zoomed < last
    live.press("Fit", "#spectrum")
    assert bin_at(0.5) == last

    x, y, _, _ = live.point("hitmap", 0.4, 0.4)
    page.mouse.down()
    page.mouse.up()
    live.shows("#pixel .note", re.compile(f"x {x}, y {y} · "))
    live.press("Reset sums")
    live.shows("#spectrum .note", "0 clusters")
    live.shows("#pixel .note", f"x {x}, y {y} · 0 frames")

    page.fill("#n-sigma", "60")
    with page.expect_response("**/n-sigma"):
        live.press("Set")
    assert page.request.get(live.url + "status").json()["n_sigma"] == 60
    live.replay("data")
    live.shows("#processed", str(2 * FRAMES))
    live.shows("#pixel .note", f"x {x}, y {y} · {FRAMES} frames")
    assert total <= page.request.get(live.url + "status").json()["clusters"] < 1.5 * total

    live.press("Retake pedestal")
    live.press("Cancel")
    live.press("Retake pedestal")
    with page.expect_response("**/retake-pedestal"):
        live.press("Retake")
    assert live.requests.count(live.url + "retake-pedestal") == 1
    live.replay("dark")
    live.shows("#dark", str(DARKS))
    live.shows("#processed", str(2 * FRAMES))
    live.assert_clean()

    live.process.send_signal(signal.SIGINT)
    live.shows("#state", re.compile("Connection lost"))
    expect(page.locator("#reset-sums")).to_be_disabled()


def test_token_and_narrow_window(live, run):
    page, url = live.page, live.start(token="sesame")
    assert page.request.get(url + "status").status == 401
    page.set_viewport_size({"width": 400, "height": 800})
    page.goto(url.replace("//", "//anyone:sesame@"))
    np.save(run / "shifted.npy", np.load(run / "data.npy") + 500)
    live.replay("shifted")
    live.shows("#processed", str(FRAMES))
    expect(page.locator("#warnings")).to_contain_text("pedestal")
    with page.expect_response("**/reset-sums") as answer:
        live.press("Reset sums")
    assert answer.value.status == 204
    assert page.evaluate("document.documentElement.scrollWidth") == 400
    assert live.problems == []


def test_image_and_a_dragged_window(live, photonflow, run):
    gain = np.random.default_rng(3).uniform(140, 160, (ROWS, COLS))
    np.save(run / "gain.npy", gain)
    search = (run / "data.npy", "--dark", run / "dark.npy", "--epoch", 0, "--gain", run / "gain.npy")
    photonflow("eta", *search, "--energy", "6:10", "-o", run / "eta.npz")
    photonflow("find", *search, "--photons", run / "all.npy")
    line = photonflow("find", *search, "--eta", run / "eta.npz", "--zoom", 2, "--image", run / "image.npy")["line"]
    image, photons, page = np.load(run / "image.npy"), np.load(run / "all.npy"), live.page

    page.goto(live.start("--gain", run / "gain.npy", "--eta", run / "eta.npz", "--zoom", "2"))
    live.replay("data")
    live.shows("#state", "Acquisition ended")
    page.reload()  # so that no image is from before the last frame
    live.shows("#image .note", "zoom 2 · 6 to 10 keV")
    expect(page.locator("#spectrum .outside")).to_contain_text(f"line {line['position']:.4g} keV")
    live.shows("#energy-image .empty", "Drag a window on the spectrum")

    box = page.locator("#spectrum .u-over").bounding_box()
    page.mouse.move(box["x"] + 0.2 * box["width"], box["y"] + 20)
    page.mouse.down()
    page.mouse.move(box["x"] + 0.36 * box["width"], box["y"] + 20)
    page.mouse.up()
    live.shows("#energy-image .note", re.compile("keV"))
    lo, hi = map(float, re.findall(r"[\d.]+", page.text_content("#energy-image .note")))
    picked = photons[(photons["energy"] >= lo) & (photons["energy"] < hi)]
    assert 0.1 * len(photons) < len(picked) < 0.9 * len(photons)
    hits = np.histogram2d(picked["y"], picked["x"], (ROWS, COLS), ((0, ROWS), (0, COLS)))[0]

    for panel, counts, zoom in ("image", image, 2), ("energy-image", hits, 1):
        page.fill(f"#{panel} [name=lo]", "0.5")
        page.fill(f"#{panel} [name=hi]", "0.6")
        for place in np.random.default_rng(7).uniform([0.15, 0.25], [0.8, 0.68], (20, 2)):
            x, y, value, colours = live.point(panel, *place, zoom)
            assert value == counts[y, x], (panel, x, y)
            assert (value > 0) in (colours[:, 1] > 128), (panel, x, y)
    live.press("Reset sums")
    assert not any(page.request.get(f"{live.url}energy-image?lo={lo}&hi={hi}").body()[-4 * ROWS * COLS :])
    live.assert_clean()


def test_a_pending_retake_shows_in_every_tab(live, browser, run):
    live.page.goto(live.start())
    other = Beamline(browser, run)
    with contextlib.closing(other):
        other.page.goto(live.url)
        live.replay("data")
        live.press("Retake pedestal")
        live.press("Retake")
        for tab in live, other:
            tab.shows("#state", "Waiting for darks")
            expect(tab.page.locator("#darks")).to_contain_text(f"next {spaced(1000)} frames")
        other.press("Cancel retake")
        expect(live.page.locator("#darks")).to_be_hidden()
    live.replay("data")
    live.shows("#processed", str(2 * FRAMES))
    live.shows("#dark", "0")

    live.press("Retake pedestal")
    live.press("Retake")
    live.shows("#state", "Waiting for darks")
    live.replay("data")
    live.shows("#warnings code", ["retake_refused"])
    expect(live.page.locator("#darks")).to_be_hidden()
    live.assert_clean()


def test_a_cancel_in_a_stream_loses_no_frame(live):
    live.page.goto(live.start("--pedestal-window", "20000"))
    with live.streaming("dark"):
        live.shows("#state", "Running")
        live.press("Retake pedestal")
        live.press("Retake")
        expect(live.page.locator("#dark")).not_to_have_text("0")
        before, searched_then = live.status(), live.page.text_content("#processed")
        live.press("Cancel retake")
        live.shows("#state", "Running")
        expect(live.page.locator("#processed")).not_to_have_text(searched_then)
        after = live.status()
    assert (after["acquisition"], after["pedestal_retaken"]) == (1, 0)
    for loss in "missing", "dropped", "incomplete":
        assert after["account"][loss] == before["account"][loss]


def test_the_demo_refuses_a_retake(live):
    command = [BINARY, "demo", "--live", "--device", "cpu"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as demo:
        try:
            note = next(line for line in demo.stderr if "http://" in line)
            live.url = re.search(r"http://\S+/", note)[0]
            live.page.goto(live.url)
            live.press("Retake pedestal")
            expect(live.page.locator("#no-retake")).to_contain_text("no shutter")
            expect(live.page.locator("#confirm-retake")).to_be_disabled()
            assert live.page.request.post(live.url + "retake-pedestal").status == 409
        finally:
            demo.send_signal(signal.SIGINT)
            demo.communicate(timeout=60)


def test_the_n_sigma_field(live):
    page, field = live.page, live.page.locator("#n-sigma")

    def enter(text):
        field.select_text()
        page.keyboard.type(text)

    page.goto(live.start())
    expect(field).to_have_value("5")
    enter("4,5")
    live.shows("#in-force", "5 is in force")
    live.press("Set")
    live.shows("#message", "n-sigma is now 4.5")
    assert live.status()["n_sigma"] == 4.5
    for wrong in "0", "-3", "4,5,6", "1e999", "0x10", HOSTILE:
        enter(wrong + "\n")
        live.shows("#message", "n-sigma must be a number above 0, such as 4.5. It stays at 4.5.")
        expect(field).to_have_value("4.5")
    assert live.requests.count(live.url + "n-sigma") == 1

    enter("7")
    page.request.post(live.url + "n-sigma", data={"n_sigma": 6})  # as from another tab
    live.shows("#in-force", "6 is in force")
    page.keyboard.press("Escape")
    expect(field).to_have_value("6")
    live.shows("#in-force", "")
    live.assert_clean()


def test_a_source_that_hangs(live):
    live.page.goto(live.start())
    with live.streaming("data") as replay:
        live.shows("#state", "Running")
        replay.send_signal(signal.SIGSTOP)
        live.shows("#state", re.compile(r"No frames for \d+ s"))
        expect(live.page.locator("body")).to_have_attribute("data-state", "quiet")
        replay.send_signal(signal.SIGCONT)
        live.shows("#state", "Running")


def test_pause_and_a_selected_warning_hold_still(live, run):
    page = live.page
    np.save(run / "raised.npy", np.load(run / "data.npy") + 500)
    page.goto(live.start())
    with live.streaming("raised"):
        expect(page.locator("#frame .note")).to_contain_text("clusters")
        live.press("Pause")
        note = page.text_content("#frame .note")
        warning = page.locator("#warnings li", has_text="dark_mismatch").locator("span")
        warning.select_text()
        selected = warning.text_content()
        for _ in range(300):
            if selected not in [w["message"] for w in live.status()["warnings"]]:
                break
            live.next_statuses(1)
        else:
            pytest.fail("the warning's figures never changed")
        live.next_statuses(3)
        assert page.evaluate("getSelection().toString()") == selected
        assert page.text_content("#frame .note") == note and note.endswith("paused")
        page.click("h1")
        expect(warning).not_to_have_text(selected)
        live.press("Resume")
        expect(page.locator("#frame .note")).not_to_contain_text(note.split(" ")[0] + " ")
    live.assert_clean()


def searched(live, run):
    """Shows one acquisition, and returns the noise of each pixel."""
    live.start()
    live.replay("data")
    live.page.goto(live.url)
    live.shows("#state", "Acquisition ended")
    expect(live.page.locator("#noise-map .empty")).to_be_hidden()
    return np.load(run / "dark.npy").std(0)


def read_noise(live):
    text = live.page.text_content("#noise-map output")
    x, y, value = re.fullmatch(r"x (\d+), y (\d+): (\S+) ADU", text).groups()
    return int(x), int(y), float(value)


def test_keys_and_the_double_click(live, run):
    page, noise = live.page, searched(live, run)

    def columns_in_sight():
        return live.point("noise-map", 0.8, 0.5)[0] - live.point("noise-map", 0.15, 0.5)[0]

    page.focus("#noise-map canvas")
    for key in "ArrowDown", "ArrowLeft", "Shift+ArrowRight", "Shift+ArrowDown", "Shift+ArrowDown":
        page.keyboard.press(key)
    x, y = COLS // 2 + 9, ROWS - 1
    live.shows("#pixel .note", re.compile(f"x {x}, y {y} · "))
    assert read_noise(live) == (x, y, pytest.approx(noise[y, x], abs=0.01))

    whole = columns_in_sight()
    page.keyboard.press("+")
    assert columns_in_sight() == pytest.approx(whole / 2, abs=1.5)
    page.keyboard.press("-")
    assert columns_in_sight() == whole
    page.locator("#frame [name=lo]").press("+")
    assert columns_in_sight() == whole

    live.press("Zoom in", "#noise-map")
    page.dblclick("#noise-map canvas")
    assert columns_in_sight() == whole
    page.mouse.move(0, 0)
    live.shows("#noise-map output", re.compile(f"x {x}, y {y}: "))
    live.assert_clean()


def test_a_tap_reads_a_pixel(phone, run):
    noise = searched(phone, run)
    phone.page.tap("#noise-map canvas")
    phone.shows("#pixel .note", re.compile(r"x \d+"))
    x, y, value = read_noise(phone)
    assert value == pytest.approx(noise[y, x], abs=0.01)
    phone.assert_clean()


@pytest.mark.parametrize("width", [1280, 375])
def test_no_text_is_cut_off(live, run, width):
    live.page.set_viewport_size({"width": width, "height": 800})
    searched(live, run)
    cut = live.page.evaluate(
        """() => {
            const write = (all, text) =>
                document.querySelectorAll(all).forEach((e) => { e.textContent = text; });
            write("dd", "123\u202f456\u202f789\u202f012");
            write(".note", "#123456789 · 12\u202f345 clusters · paused");
            write(".outside", "line 8.041 keV, FWHM 0.512 · 1234567 below, 1234567 above");
            write(".readout", "x 1023, y 1023: -1234.5 ADU");
            const all = "html, #counts, .bar, .note, .readout, .outside";
            const boxes = [...document.querySelectorAll(all)];
            return boxes.filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.outerHTML);
        }"""
    )
    assert cut == []


def test_a_restart_ends_the_spectrums_zoom(live, run):
    page = live.page
    searched(live, run)

    def point_at(across):
        box = page.locator("#spectrum .u-over").bounding_box()
        page.mouse.move(box["x"] + box["width"] * across, box["y"] + 20)
        page.evaluate("new Promise(requestAnimationFrame)")
        return page.text_content("#spectrum output")

    expect(page.locator("#spectrum .empty")).to_be_hidden()
    whole = point_at(0.7)
    page.mouse.down()
    point_at(0.9)
    page.mouse.up()
    assert point_at(0.7) != whole
    total = page.text_content("#spectrum .note")
    live.restart()
    live.shows("#spectrum .note", "0 clusters")
    live.replay("data")
    live.shows("#spectrum .note", total)
    assert point_at(0.7) == whole


def test_a_changed_token(live):
    page = live.page
    page.goto(live.start(token="sesame").replace("//", "//anyone:sesame@"))
    live.shows("#state", "Waiting for the source")
    live.process.kill()
    live.shows("#state", re.compile("Connection lost"))
    live.next_statuses(1)
    live.requests.clear()
    live.next_statuses(2)
    assert {url.rsplit("/")[-1] for url in live.requests} == {"status"}

    live.restart(token="another")
    live.shows("#state", "The token has changed")
    expect(page.locator("#reload")).to_be_visible()
    live.requests.clear()
    page.wait_for_timeout(1500)  # a page that went on would ask in this time
    assert live.requests == []
    assert "www-authenticate" in page.request.get(live.url).headers
