import shutil
from pathlib import Path

import pytest

from release import recipes, relocate

RELEASES = sorted(Path(__file__).with_name("testdata").iterdir())


@pytest.fixture(params=RELEASES, ids=lambda path: path.name)
def root(request, tmp_path, monkeypatch):
    """The working folder, with the files of a release as if it had written them there."""
    root = tmp_path.resolve() / "root"
    relocate.restore(request.param, recipes.DASK_RUNS, root)
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def released(root):
    """The release's folder `out`, moved aside. Today's build gets an empty one."""
    released = Path(shutil.move(root / "out", root / "released"))
    (root / "out").mkdir()
    return released
