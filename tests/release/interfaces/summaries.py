"""The keys of each --json summary and sidecar. page.py has `live` and `replay`, and service.py `serve` and `call`."""

import json
import warnings

import numpy as np
import photonflow

from release import documents, drive, inputs

# Each runs after those above it, and may read their outputs. Between them they reach the keys that are optional.
_LINES = {
    "devices": "devices",
    "simulate": "simulate simulated --rows 8 --cols 8 --darks 2 --frames 2",
    "demo": "demo --frames 1",
    "demo --live": "demo --live --frames 2",
    "convert": "convert cut_master_0.json converted.npy",
    "pedestal": "pedestal dark.npy -o pedestal.npz",
    "find --dark": "find data.npy --dark dark.npy --mask mask.npy -o dark.clust --spectrum spectrum.csv"
    " --hitmap hitmap.npy --hist find.npy --hist-bins 8",
    "find --pedestal": "find raw_master_0.json --pedestal pedestal.npz -o pedestal.clust",
    "find --dark-frames": "find dark.npy --dark-frames 100",
    "hist": "hist data.npy -o raw.npy --bins 8",
    "hist --dark": "hist data.npy --dark dark.npy --mask mask.npy -o tracked.npy --bins 8 --range -100:1500",
    "hist --pedestal": "hist data.npy --pedestal pedestal.npz -o again.npy --range-from tracked.npy",
    "merge (histograms)": "merge -o sum.npy tracked.npy again.npy",
    "merge (spectra)": "merge -o sum.csv spectrum.csv",
    "merge (hit maps)": "merge -o hits.npy hitmap.npy",
    "info (.npy)": "info data.npy",
    "info (master)": "info raw_master_0.json",
    "info (unusual master)": "info unusual_master_0.json",
    "info (old MOENCH)": "info old_master_0.json",
    "info (refused run)": "info eiger_master_0.json",
    "info (.clust)": "info dark.clust",
    "info (.clust with no sidecar)": "info empty.clust",
    "simulate --flats": "simulate lit --format npy --rows 12 --cols 12 --darks 200 --frames 300 --flats 4000"
    " --line Cu --gain-spread 0.04",
    "calibrate": "calibrate lit/flat.npy --dark lit/dark.npy --line Cu -o gain.npz",
    "eta": "eta lit/flat.npy --dark lit/dark.npy --gain gain.npz --energy 6:10 -o eta.npz",
    "find --eta": "find lit/data.npy --dark lit/dark.npy --gain gain.npz --eta eta.npz --roi 1:11,1:11 --isolated"
    " -o cut.clust --image image.npy --photons photons.npy --spectrum kev.csv --write-eta more.npz",
    "find (.clust)": "find cut.clust --image recut.npy",
    "merge (images)": "merge -o images.npy image.npy",
    "merge (eta tables)": "merge -o tables.npz more.npz",
    "scan": "scan lit/data.npy lit/flat.npy --dark lit/dark.npy --gain gain.npz --eta eta.npz -o scanned"
    " --photons --write-eta",
}
_SIDECARS = {
    "find --dark": ["dark.clust.json", "find.npy.json"],
    "find --pedestal": ["pedestal.clust.json"],
    "hist": ["raw.npy.json"],
    "hist --dark": ["tracked.npy.json"],
    "hist --pedestal": ["again.npy.json"],
    "merge (histograms)": ["sum.npy.json"],
    "find --eta": ["cut.clust.json", "image.npy.json", "photons.npy.json"],
    "find (.clust)": ["recut.npy.json"],
    "merge (images)": ["images.npy.json"],
}
_ARCHIVES = {"calibrate": "gain.npz", "eta": "eta.npz"}
# How each further master differs from that of inputs.py.
_MASTERS = {
    "cut": {"Total Frames": 50, "Frames in File": 50},  # more than there are, which gives a warning
    "unusual": {
        "Geometry": {"x": 1, "y": 2},
        "Number of UDP Interfaces": 2,
        "Number of rows": 4,
        "UDP Ports Disabled": [1],
        "Dynamic Range": 16,
        "Receiver Roi": {"xmin": 0, "xmax": inputs.COLS - 1, "ymin": 0, "ymax": inputs.ROWS},
    },
    "old": {"Analog Samples": 5000, "Pixels": {"x": 400, "y": 400}, "Image Size in bytes": 320000},
    "eiger": {"Detector Type": "Eiger"},
}


def describe(folder):
    _write_inputs(folder)
    found = {}
    for title, line in _LINES.items():
        found |= documents.json_keys(f"{title}:", drive.summary(folder, line))
        for name in _SIDECARS.get(title, ()):
            found |= documents.json_keys(f"{title}, sidecar {name}:", json.loads((folder / name).read_text()))
    for title, name in _ARCHIVES.items():
        found |= _archive(f"{title}, archive:", folder / name)
    return found | _rings(folder) | _python_find(folder)


def _archive(title, path):
    with np.load(path) as arrays:
        found = {f"{title} {name}": {str(array.dtype), f"{array.ndim} axes"} for name, array in arrays.items()}
        return found | documents.json_keys(f"{title} description", json.loads(arrays["description"].tobytes()))


def _write_inputs(folder):
    inputs.write(folder)
    (folder / "empty.clust").write_bytes(bytes(8))  # one frame with no clusters
    for name, changes in _MASTERS.items():
        (folder / f"{name}_master_0.json").write_text(json.dumps(inputs.MASTER | changes))
        (folder / f"{name}_d0_f0_0.raw").symlink_to("raw_d0_f0_0.raw")


def _rings(folder):
    name = drive.new_ring_name()

    def listed():
        listing = drive.summary(folder, "ring list")
        listing["rings"] = [ring for ring in listing["rings"] if ring["name"] == name]
        return listing

    # A lossless writer waits for its reader, which leaves time to look at the ring.
    with drive.running(folder, f"ring send cut_master_0.json {name} --mode lossless --json") as send:
        drive.wait_for("the ring in `ring list`", lambda: listed()["rings"])
        found = documents.json_keys("ring list:", listed())
        found |= documents.json_keys("ring info:", drive.summary(folder, f"ring info {name}"))
        found |= documents.json_keys("ring recv:", drive.summary(folder, f"ring recv {name} -o received.npy"))
        found |= documents.json_keys("ring send:", json.loads(drive.finish(send)))
    with drive.running(folder, f"ring send data.npy {name} --mode lossless") as send:
        found |= documents.json_keys("find ring://:", drive.summary(folder, f"find ring://{name} --dark dark.npy"))
        drive.finish(send)
    return found


def _python_find(folder):
    with warnings.catch_warnings(action="ignore", category=photonflow.DataWarning):
        result = photonflow.find(folder / "data.npy", folder / "dark.npy", device="cpu")
    return documents.json_keys("photonflow.find().stats:", result.stats)
