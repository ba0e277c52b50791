"""The tutorials run and give the right physics, and the pages' links lead somewhere."""

import json
import os
import re
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest
from photonflow._executable import command

ROOT = Path(__file__).resolve().parent.parent
TUTORIALS = ROOT / "docs" / "tutorials"
TOOL = runpy.run_path(str(ROOT / "scripts" / "tutorials.py"))
STALE = "run `make tutorials`"

pytestmark = pytest.mark.filterwarnings("error::photonflow.DataWarning")


@pytest.mark.parametrize("name", ["moench", "jungfrau"])
def test_the_notebook_is_the_page(name):
    stored = (TUTORIALS / f"{name}.ipynb").read_text()
    assert stored == TOOL["notebook"]((TUTORIALS / f"{name}.md").read_text()), STALE
    assert sum(cell["cell_type"] == "code" for cell in json.loads(stored)["cells"]) >= 5


@pytest.fixture
def follow(tmp_path, monkeypatch):
    """Runs a tutorial's cells and then its shell commands, and returns its variables."""

    def run(name):
        monkeypatch.chdir(tmp_path)
        page = (TUTORIALS / f"{name}.md").read_text()
        again, variables = TOOL["run"](page, tmp_path)
        assert again == page, STALE
        (script,) = re.findall(r"```sh\n(.*?)```", page, re.DOTALL)
        path = os.pathsep.join([str(Path(command()).parent), os.environ["PATH"]])
        subprocess.run(["sh", "-ec", script], env=os.environ | {"PATH": path}, check=True)
        return variables

    yield run
    for large in tmp_path.glob("*/*.raw"):  # pytest keeps its folders
        large.unlink()


def test_moench(follow):
    import fabio

    got = follow("moench")
    assert got["result"].spectrum.line.position == pytest.approx(8.04, abs=0.1)
    assert got["gain_error"] < 0.02  # of a spread of 0.04
    image = got["result"].image.values()
    # The second patch of upright bars has a period of one pixel, and starts with a bar.
    profile = image[2 * 8 : 7 * 8, 10 * 8 : 15 * 8].sum(0).reshape(-1, 8).sum(0)
    assert profile[4:].sum() > 2 * profile[:4].sum()
    np.testing.assert_array_equal(fabio.open("moench-tutorial/image.tif").data, image)


def test_jungfrau(follow):
    import h5py

    got = follow("jungfrau")
    assert got["counted"] == pytest.approx(got["true_count"], rel=1e-4)
    assert np.rint(got["orders"]).tolist() == [3, 8, 11, 16, 19, 24, 27, 32]
    # The first ring lies at 0.28 of the way to the corner, at 500 mm and 12.4 keV.
    angle = np.arctan(0.28 * np.hypot(515, 257) * 0.075 / 500)
    assert got["q"][got["peaks"][0]] == pytest.approx(4 * np.pi * np.sin(angle / 2) / 0.09999, rel=0.005)
    with h5py.File("jungfrau-tutorial/run.h5") as file:
        np.testing.assert_array_equal(file["entry/data/data"], got["frames"])


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links():
    broken, count = [], 0
    for page in [ROOT / "README.md", *ROOT.glob("docs/**/*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose(page)):
            file, _, anchor = link.partition("#")
            target, count = page.parent / file if file else page, count + 1
            if not target.exists() or anchor and anchor not in anchors(target):
                broken.append(f"{page.name}: {link}")
    assert count > 100 and not broken
