"""Place each photon within its pixel, by aare's steps and under its names."""

import numpy as np
import photonflow as pf

dark, data = pf.simulate(darks=300, frames=400, rows=100, cols=100, occupancy=0.005)
clusters = pf.find(data, dark=dark).clusters
sums = clusters.sum()
clusters = clusters[(sums > 800) & (sums < 1700)]  # single photons

# The simulated beam is flat, so the same clusters can make the tables. Noise puts some etas outside 0 to 1.
eta = pf.calculate_eta2(clusters)
edges = [np.linspace(-0.3, 1.3, 81), np.linspace(-0.3, 1.3, 81), np.array([0.0, 4000.0])]
counts = np.histogramdd((eta["x"], eta["y"], eta["sum"]), edges)[0]
photons = pf.Interpolator(counts, *edges).interpolate(clusters)

quarters = np.histogram(photons["x"] % 1, bins=4, range=(0, 1))[0]
print(f"{len(photons)} photons; the quarters of a pixel have {quarters}")
assert len(photons) > 10000 and quarters.max() < 1.05 * quarters.min()
