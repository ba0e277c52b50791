"""Fill a histogram for each pixel with photonflow, and fit them with aare's models. Needs `pip install aare`."""

import aare
import numpy as np
import photonflow as pf

dark, data = pf.simulate(darks=1000, frames=20000, rows=16, cols=16, drift=0)

hist = pf.PedestalTrackingPixelHistogram(rows=16, cols=16, n_bins=200, xmin=-200, xmax=1800, n_sigma=0)
hist.push_pedestal_no_update(dark)
hist.update_mean()
hist.fill_async(data)

# aare fits float64 arrays of shape (rows, cols, bins). Take the bins of the noise peak.
centers = hist.bin_centers().astype(np.float64)
peak = np.abs(centers) < 100
counts = np.ascontiguousarray(hist.values()[:, :, peak], np.float64)
fits = aare.Gaussian().fit(centers[peak], counts, np.sqrt(counts))

_, offset, noise = np.moveaxis(fits["par"], 2, 0)
print(f"the noise peak lies at {np.median(offset):.1f} ADU, with a sigma of {np.median(noise):.1f} ADU")
assert np.allclose(noise, dark.std(axis=0), rtol=0.15)
