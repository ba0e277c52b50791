"""Write clusters with photonflow, and let aare place each photon within its pixel. Needs `pip install aare`."""

import tempfile
from pathlib import Path

import aare
import numpy as np
import photonflow as pf

dark, data = pf.simulate(darks=300, frames=200, rows=100, cols=100, occupancy=0.005)
finder = pf.ClusterFinder((100, 100))
finder.push_pedestal_frame(dark)

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "run.clust"
    with pf.ClusterFile(path, mode="w") as out:
        for found in finder.find_clusters_batched(data):
            sums = found.sum()
            out.write_frame(found((sums > 800) & (sums < 1700)))  # single photons
    with aare.ClusterFile(path) as file:
        clusters = file.read_clusters(file.estimate_n_clusters())

# Noise puts some etas outside 0 to 1.
eta = aare.calculate_eta2(clusters)
inside = (eta["x"] > 0) & (eta["x"] < 1) & (eta["y"] > 0) & (eta["y"] < 1)
clusters, eta = clusters(inside), eta[inside]

edges = [np.linspace(0, 1, 41), np.linspace(0, 1, 41), np.array([0.0, 4000.0])]
cube, _ = np.histogramdd((eta["x"], eta["y"], eta["sum"]), edges)
photons = aare.Interpolator(np.ascontiguousarray(cube), *edges).interpolate(clusters)

centres = np.array(clusters)
shift = np.stack([photons["x"] - centres["x"], photons["y"] - centres["y"]])
print(f"{len(photons)} photons, from {shift.min():.2f} to {shift.max():.2f} pixels off their centre pixel's corner")
assert len(photons) > 5000 and shift.min() >= -0.5 and shift.max() <= 1.5 and shift.std() > 0.2
