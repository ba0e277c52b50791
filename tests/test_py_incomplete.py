"""`keep_incomplete` in Python."""

import numpy as np
import photonflow as pf
import pytest

ROWS, COLS, FRAMES = 16, 400, 20  # two packets of 8 rows


def test_rows_that_came_are_searched(photonflow, tmp_path):
    photonflow(
        "simulate", tmp_path, "--rows", ROWS, "--cols", COLS, "--darks", 200, "--frames", FRAMES, "--format", "raw"
    )
    data, dark = tmp_path / "data_master_0.json", tmp_path / "dark_master_0.json"
    want = np.array(pf.find(data, dark, epoch=0).hitmap)
    want[7:] = 0

    records = np.memmap(tmp_path / "data_d0_f0_0.raw", np.uint8, "r+").reshape(FRAMES, -1)
    records[:, [12, 48]] = 1  # the count and the mask of the packets
    records.flush()
    with pytest.warns(pf.DataWarning):
        found = pf.find(data, dark, epoch=0, keep_incomplete=True)
    assert want.any()
    np.testing.assert_array_equal(found.hitmap, want)
    assert found.stats["source"]["salvaged"] == FRAMES
