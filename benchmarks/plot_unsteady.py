"""Draws docs/unsteady.png: the spectrum of a run with common mode, before and after its cure."""

import io
import warnings
from pathlib import Path

import photonflow as pf
from matplotlib.figure import Figure
from PIL import Image

PICTURE = Path(__file__).resolve().parent.parent / "docs" / "unsteady.png"


def spectrum(fault: float, cure: str | None = None) -> pf.Spectrum:
    dark, data = pf.simulate(rows=200, cols=200, frames=1000, common_mode=(fault, "adc"))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", pf.DataWarning)
        found = pf.find(data, dark, common_mode=cure, spectrum_bins=150, spectrum_range=(0, 3000))
    return found.spectrum


def main() -> None:
    clean, spoiled, cured = spectrum(0), spectrum(45), spectrum(45, "adc")
    figure = Figure(figsize=(7, 3.2), dpi=100, layout="constrained")
    axes = figure.subplots()
    axes.stairs(clean.values(), clean.edges, fill=True, color="#d9e6f2", label="a steady detector")
    axes.stairs(spoiled.values(), spoiled.edges, color="#c8551b", label="with common mode")
    axes.stairs(cured.values(), cured.edges, color="#1f6fb5", label="and --common-mode adc")
    axes.set(xlabel="Cluster total (ADU)", ylabel="Clusters per 20 ADU", xlim=(0, 3000))
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    drawn = io.BytesIO()
    figure.savefig(drawn, format="png")
    Image.open(drawn).convert("RGB").quantize(64).save(PICTURE, optimize=True)


if __name__ == "__main__":
    main()
