"""Fill a histogram for each pixel, less a tracked pedestal, and find the Kα peak in their sum."""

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

centers, spectrum = hist.bin_centers(), hist.spectrum().values()
photons = centers > 900  # above the noise, and most of the charge that pixels share
print(f"the peak is at {centers[photons][spectrum[photons].argmax()]:.0f} ADU")
