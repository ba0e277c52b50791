"""photonflow.simulate against the command."""

import numpy as np
import photonflow as pf
import pytest

SMALL = {"rows": 32, "cols": 35, "darks": 3, "frames": 20}


@pytest.mark.parametrize(
    ("line", "flag"),
    [("Mo", "mo"), (np.float32(12.5), "12.5"), (["Fe", 9], "Fe,9"), ({"Fe": 1, 17.4: 2.5}, "Fe,17.4:2.5")],
)
def test_keywords_equal_the_flags(photonflow, tmp_path, line, flag):
    shape = [f"--{name}={value}" for name, value in SMALL.items()]
    options = ("--flats", 5, "--sample", "both", "--gain-spread", 0.04, "--line", flag)
    files = photonflow("simulate", tmp_path, "--format", "npy", *shape, *options)
    runs = pf.simulate(**SMALL, flats=5, sample="both", gain_spread=0.04, line=line)
    for name, run in zip(("dark", "data", "flat"), runs, strict=True):
        assert np.array_equal(run, np.load(files[name])), name


def test_only_flats_add_a_run():
    assert len(pf.simulate(**SMALL, sample="edge", gain_spread=0.1, line="Cu")) == 2
    assert pf.simulate(**SMALL, flats=0)[2].shape == (0, 32, 35)


@pytest.mark.parametrize(
    ("keywords", "text"),
    [
        ({"line": "copper"}, '"line": want an energy'),
        ({"line": []}, '"line": want an energy'),
        ({"sample": "star"}, '"sample": want one of none, edge'),
        ({"gain_spread": float("nan")}, "gain_spread is nan"),
    ],
)
def test_refusals(keywords, text):
    with pytest.raises(ValueError, match=text):
        pf.simulate(**SMALL, **keywords)
