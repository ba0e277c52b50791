"""Find the photons in a run, and the position of the Kα line."""

import numpy as np
import photonflow


def main() -> None:
    dark, data = photonflow.simulate(darks=500, frames=200, rows=200, cols=200)
    result = photonflow.find(data, dark=dark)  # paths and h5py datasets work too
    print(result)

    peak = result.spectrum.axes[0].centers[np.argmax(result.spectrum)]
    print(f"the spectrum peaks at {peak:.0f} ADU")
    first = np.asarray(result.clusters)[0]
    print(f"the first cluster is at x={first['x']}, y={first['y']}:\n{first['data']}")
    # result.plot() draws the spectrum and the hit map.


if __name__ == "__main__":
    main()
