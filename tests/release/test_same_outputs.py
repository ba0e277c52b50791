"""On the stored runs, today's build writes the bytes that the release wrote."""

import json
import shutil

import numpy as np
import pytest

from release import recipes

# These say how a file was made, and may gain keys or be reworded. The other keys of a sidecar describe its contents.
_PROVENANCE = {"settings", "inputs", "sources", "merged", "warnings", "format_version"}


@pytest.mark.parametrize("recipe", recipes.LINES)
def test_the_outputs_are_the_same(recipe, photonflow, released, root):
    if recipe == "merge":
        for name in ("hist.npy", "hist.npy.json", "find_hist.npy", "find_hist.npy.json"):
            shutil.copy(released / name, root / "out")
    words = recipes.LINES[recipe].split()
    photonflow(*words)
    for name in (word.removeprefix("out/") for word in words if word.startswith("out/")):
        old, new = released / name, root / "out" / name
        if name.endswith(".npz"):
            check_arrays(old, new)
        else:
            assert new.read_bytes() == old.read_bytes(), f"{name} differs from the release's"
        if (released / f"{name}.json").exists():
            check_sidecar(released / f"{name}.json", root / "out" / f"{name}.json")


def check_arrays(old_path, new_path):
    """A pedestal file may gain arrays."""
    with np.load(old_path) as old, np.load(new_path) as new:
        for name in old.keys() - _PROVENANCE:
            np.testing.assert_array_equal(new[name], old[name], f"{name} in {new_path.name}", strict=True)


def check_sidecar(old_path, new_path):
    old, new = json.loads(old_path.read_text()), json.loads(new_path.read_text())
    for key in old.keys() - _PROVENANCE:
        today = new.get(key)
        if isinstance(today, dict):
            today = {name: today.get(name) for name in old[key]}
        assert today == old[key], f"{key} in {new_path.name} differs from the release's"
