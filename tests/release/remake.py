"""Records a release: `python -m release.remake CHECKOUT NAME`. scripts/record-release.sh builds one and runs this.

It replaces baseline/, and adds testdata/NAME. PHOTONFLOW and PYTHONPATH must lead to the build in CHECKOUT.
"""

import shutil
import sys
import tempfile
from pathlib import Path

import photonflow

from release import drive, go_api, inputs, interfaces, promises, recipes, relocate


def main(checkout, name):
    for path in (drive.BINARY, Path(photonflow.__file__)):
        assert path.resolve().is_relative_to(checkout), f"{path} is not of the release"
    go_api.save(checkout)
    for interface, describe in interfaces.ALL.items():
        with tempfile.TemporaryDirectory() as scratch:
            promises.save(interface, describe(Path(scratch)))
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch).resolve()
        write_files(root)
        stored = Path(__file__).with_name("testdata") / name
        shutil.rmtree(stored, ignore_errors=True)
        relocate.store(root, recipes.DASK_RUNS, stored)


def write_files(root):
    inputs.write(root)
    (root / "out").mkdir()
    for line in recipes.LINES.values():
        drive.run(root, line)
    with recipes.dask_client() as client:
        for folder in recipes.DASK_FOLDERS:
            recipes.run_dask(client, root, folder)
    _write_live(root)
    (root / "stopped").mkdir()
    _write_stopped(root, "unfinished", "--hist stopped/unfinished.npy --hist-bins 16 --hist-range -100:1100")
    _write_stopped(root, "killed", "")


def _write_live(root):
    """The sidecars of `live` have settings that those of `find` lack."""
    options = f"--dark dark.npy --listen {drive.ANY_PORT} --acquisitions 1 -o live"
    options += " --hist hist.npy --hist-bins 16 --hist-range -100:1100"
    with drive.running(root, f"replay data.npy --listen {drive.ANY_PORT}") as replay:
        drive.run(root, f"live {drive.address(replay, 'tcp')} {options}")


def _write_stopped(root, name, options):
    """Stops a search of data.npy part of the way. The frames come slowly through a ring, which leaves time for that."""
    ring = drive.new_ring_name()
    partial = root / "stopped" / f"{name}.clust.partial"
    with (
        drive.running(root, f"ring send data.npy {ring} --mode lossless --rate 50"),
        drive.running(root, f"find ring://{ring} --dark dark.npy -o stopped/{name}.clust {options}") as find,
    ):
        drive.wait_for("some clusters", lambda: partial.exists() and partial.stat().st_size > 3000)
        if name == "killed":
            find.kill()
        else:
            drive.interrupt(find)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), sys.argv[2])
