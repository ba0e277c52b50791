"""Fill a histogram for each pixel, less a tracked pedestal, and read the noise and the hits from it."""

import numpy as np
import photonflow

darks, data = photonflow.simulate(darks=1000, frames=1000, rows=64, cols=64)

hist = photonflow.PedestalTrackingPixelHistogram(
    rows=64, cols=64, n_bins=200, xmin=-200, xmax=1800, n_sigma=3, device="auto"
)
hist.push_pedestal_no_update(darks)
hist.update_mean()
hist.fill_async(data)  # a stack is faster than one frame at a time

counts = hist.values()
print(f"counts of shape {counts.shape} from {hist.n_frames} frames on {hist.device}")

centers = hist.bin_centers()
quiet = centers < 0  # the half of the noise peak that photons do not reach
noise = np.sqrt(np.average(centers[quiet] ** 2, weights=hist.spectrum().values()[quiet]))
hits = counts[:, :, centers > 5 * noise].sum(axis=2)
print(f"noise: {noise:.0f} ADU; a pixel has {hits.mean():.0f} samples above 5 times that")
