"""Files as people have them give the same results as clean ones, in find, hist and File."""

import json
import shutil
import subprocess
import sys
import warnings

import numpy as np
import photonflow as pf
import pytest

FRAMES, SHAPE = 20, (23, 37)


@pytest.fixture(scope="module")
def clean(photonflow, tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean")
    for form in ("raw", "npy"):
        sizes = ("--rows", SHAPE[0], "--cols", SHAPE[1], "--darks", 120, "--frames", FRAMES)
        photonflow("simulate", folder, "--format", form, "--force", *sizes)
    return folder


@pytest.fixture
def folder(clean, tmp_path):
    return shutil.copytree(clean, tmp_path / "Messung März, v1.2 [Cu] 50%")


@pytest.fixture
def results(photonflow, clean, folder):
    """The bytes of the clusters and of the histogram, and the codes of the warnings."""

    def run(data, *flags, dark=clean / "dark.npy"):
        common = (data, "--dark", dark, "--force", *flags, "-o")
        found = photonflow("find", *common, clusters := folder / "é 1.2.clust")
        filled = photonflow("hist", *common, counts := folder / "é 1.2.npy", "--bins", 40, "--range=-500:1500")
        assert found["clusters"] > 0
        return clusters.read_bytes(), counts.read_bytes(), [w["code"] for w in found["warnings"] + filled["warnings"]]

    return run


def read(path):
    with warnings.catch_warnings(), pf.File(path) as file:
        warnings.simplefilter("error")
        return file.read_n(1000)


def save(path, array, version=None):
    with path.open("wb") as file:
        np.lib.format.write_array(file, array, version)
    return path


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("named", ["master_0.json", "d0_f0_0.raw"])
def test_a_run_that_was_edited_and_renamed(results, clean, folder, encoding, named):
    for run in ("dark", "data"):
        keys = json.loads((folder / f"{run}_master_0.json").read_text())
        text = json.dumps(dict(reversed(keys.items())), indent="\t").replace("\n", "\r\n")
        (folder / f"{run} é_d1_master_2.5 keV_master_0.json").write_bytes(text.encode(encoding))
        (folder / f"{run}_d0_f0_0.raw").rename(folder / f"{run} é_d1_master_2.5 keV_d0_f0_0.raw")
    data, dark = (folder / f"{run} é_d1_master_2.5 keV_{named}" for run in ("data", "dark"))
    assert results(data, dark=dark) == results(clean / "data.npy")
    assert np.array_equal(read(data), np.load(clean / "data.npy"))


@pytest.mark.parametrize(
    ("dtype", "order", "version"),
    [(">u2", "C", (1, 0)), ("<u2", "F", (2, 0)), ("<i2", "C", (3, 0)), (">i8", "F", (3, 0)), ("<u4", "C", (2, 0))],
)
def test_npy_of_any_form(results, clean, folder, dtype, order, version):
    data, dark = (
        save(folder / f"{run} é.v2.NPY", np.load(clean / f"{run}.npy").astype(dtype, order), version)
        for run in ("data", "dark")
    )
    assert results(data, dark=dark) == results(clean / "data.npy")
    assert np.array_equal(read(data), np.load(clean / "data.npy"))


def test_one_frame_in_two_dimensions(results, clean, folder):
    first = np.load(clean / "data.npy")[0]
    path = save(folder / "one.npy", np.asfortranarray(first))
    assert results(path) == results(clean / "data.npy", "--frames", 1)
    assert np.array_equal(read(path), [first])


def test_masks_of_any_type(results, clean, folder):
    mask, data = np.random.default_rng(1).random(SHAPE) < 0.1, clean / "data.npy"
    want = results(data, "--mask", save(folder / "mask.npy", mask.astype(np.uint8)))
    assert want[0] != results(data)[0]
    for form in (mask, np.asfortranarray(mask), (256 * mask).astype(">i4"), mask / 2):
        assert results(data, "--mask", save(folder / "mask.npy", form)) == want


@pytest.mark.parametrize(("named", "cut"), [("data.npy", "data.npy"), ("data_master_0.json", "data_d0_f0_0.raw")])
def test_a_run_cut_inside_a_frame(results, clean, folder, named, cut):
    (folder / cut).write_bytes((clean / cut).read_bytes()[:-101])
    *got, codes = results(folder / named)
    *want, _ = results(clean / "data.npy", "--frames", FRAMES - 1)
    assert got == want and codes.count("truncated_file") == 2
    with pytest.warns(pf.DataWarning) as seen:
        assert np.array_equal(list(pf.File(folder / named)), np.load(clean / "data.npy")[:-1])
    assert "truncated_file" in [w.message.code for w in seen]


@pytest.mark.skipif(sys.platform == "win32", reason="needs a limit on the size of files")
def test_a_short_write_of_clusters_is_an_error(tmp_path):
    script = """
import resource, numpy as np, photonflow as pf
resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))
records = np.zeros(200, [("x", int), ("y", int), ("data", "i4", (3, 3))])
with pf.ClusterFile("a.clust", mode="w") as out:
    out.write_frame(pf.ClusterVector.from_array(records, 0))
"""
    done = subprocess.run([sys.executable, "-Bc", script], cwd=tmp_path, capture_output=True, check=False)
    assert done.returncode == 1 and b"too large" in done.stderr
    assert all(left.suffix == ".partial" for left in tmp_path.iterdir())
