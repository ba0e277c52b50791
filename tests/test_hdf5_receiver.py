"""slsReceiver's HDF5 runs, written with h5py as the receiver lays them out, against their raw twins."""

import json

import h5py
import numpy as np
import photonflow as pf
import pytest

HEADER = np.dtype(
    [
        ("frame number", "<u8"),
        ("exp length or sub exposure time", "<u4"),
        ("packets caught", "<u4"),
        ("detector specific 1", "<u8"),
        ("timestamp", "<u8"),
        ("mod id", "<u2"),
        ("row", "<u2"),
        ("column", "<u2"),
        ("detector specific 2", "<u2"),
        ("detector specific 3", "<u4"),
        ("detector specific 4", "<u2"),
        ("detector type", "u1"),
        ("detector header version", "u1"),
        ("packets caught bit mask", "S64"),
    ]
)
ROWS, COLS, PACKETS, FIRST = 256, 1024, 64, 100  # half a JUNGFRAU module


def port_records(port, frames, shape=(ROWS, COLS)):
    records = np.zeros(frames, [("header", HEADER), ("image", "<u2", shape)])
    header = records["header"]
    header["frame number"] = FIRST + np.arange(frames)
    header["timestamp"] = 5000 * header["frame number"]
    header["packets caught"], header["packets caught bit mask"] = PACKETS, b"\xff" * 8
    header["row"], header["detector specific 3"] = port, 0xF00
    header["detector type"], header["detector header version"] = 3, 2
    header["exp length or sub exposure time"], header["mod id"] = 100, 7 + port
    header["detector specific 1"], header["detector specific 2"], header["detector specific 4"] = 1 << 40, 2, 4
    records["image"] = np.random.default_rng(port).integers(0, 1 << 14, records["image"].shape)
    return records


def record(folder, ports, per_file, planned, version=10, roi=(0, COLS - 1, 0, 2 * ROWS - 1)):
    """Write the run in both formats, and return the two masters."""
    for port, records in enumerate(ports):
        for number, start in enumerate(range(0, len(records), per_file)):
            part, name = records[start : start + per_file], f"run_d{port}_f{number}_0"
            part.tofile(folder / f"{name}.raw")
            with h5py.File(folder / f"{name}.h5", "w") as file:
                shape = part["image"].shape[1:]
                data = file.create_dataset("data", (per_file, *shape), "<u2", chunks=(1, *shape), fillvalue=65535)
                lists = {key: file.create_dataset(key, (per_file,), HEADER[key], chunks=(1,)) for key in HEADER.names}
                for one in part:
                    slot = (one["header"]["frame number"] - FIRST) % per_file
                    data[slot] = one["image"]
                    for key, values in lists.items():
                        values[slot] = one["header"][key]

    limits = dict(zip(("xmin", "xmax", "ymin", "ymax"), roi, strict=True))
    common = {"Detector Type": "Jungfrau", "Total Frames": planned, "Frames in File": len(ports[0])}
    common |= {"Exposure Time": "10us", "Number of UDP Interfaces": 2}
    shapes = {"Geometry": {"x": 1, "y": 2}, "Pixels": {"x": COLS, "y": ROWS}}
    settings = {"Version": 8.0, "Max Frames Per File": per_file, "Receiver Rois": [limits]}
    (folder / "run_master_0.json").write_text(json.dumps(common | shapes | settings))
    with h5py.File(folder / "run_master_0.h5", "w") as file:
        file.attrs["Version"] = 7.0
        file["entry/data/data"] = h5py.ExternalLink("/where/it/was/run_d0_f0_0.h5", "/data")
        group = file.create_group("entry/instrument/detector")
        if version == 9:
            common = {key: np.array(v, "S256") if isinstance(v, str) else v for key, v in common.items()}
            common |= {"Maximum frames per file": per_file} | {f"receiver roi {k}": v for k, v in limits.items()}
            for axis in "xy":
                common[f"Geometry in {axis} axis"] = shapes["Geometry"][axis]
                common[f"Number of pixels in {axis} axis"] = shapes["Pixels"][axis]
        else:
            common |= {key: np.array((v["x"], v["y"]), [("x", "i4"), ("y", "i4")]) for key, v in shapes.items()}
            common |= {"Max Frames Per File": per_file, "Receiver Rois": np.array([roi], [(k, "i4") for k in limits])}
            text = h5py.string_dtype()
            common["Additional JSON Header"] = np.array([("sample", "Cu")], [("Key", text), ("Value", text)])
        group.update(common)
    return folder / "run_master_0.h5", folder / "run_master_0.json"


@pytest.fixture
def convert(photonflow, tmp_path):
    def run(path, *flags):
        summary = photonflow("convert", path, tmp_path / "out.nxs", "--force", *flags)
        with h5py.File(tmp_path / "out.nxs") as file:
            numbers = (file["entry/data/frame_number"][:] - FIRST).tolist()
        frames = pf.File(tmp_path / "out.nxs").read_n(len(numbers))
        return frames, numbers, summary["source"], sorted(w["code"] for w in summary["warnings"])

    return run


def assert_same(got, want):
    np.testing.assert_array_equal(got[0], want[0])
    assert got[1:] == want[1:]


@pytest.mark.parametrize("version", [9, 10])
def test_a_lossy_run_is_read_as_its_raw_twin(convert, photonflow, tmp_path, version):
    top, bottom = port_records(0, 11), port_records(1, 11)
    top["header"]["packets caught"][2], top["header"]["packets caught bit mask"][2] = 63, b"\xfe" + b"\xff" * 7
    bottom["header"]["detector specific 3"][5] = 0x1F00
    master, twin = record(tmp_path, [top, bottom[:-1]], 4, 11, version)

    want = frames, numbers, counts, _ = convert(twin)
    assert numbers == [0, 1, 3, 4, 6, 7, 8, 9] and (counts["incomplete"], counts["forced_gain"]) == (2, 1)
    np.testing.assert_array_equal(frames, np.hstack([top["image"], bottom["image"]])[numbers])
    for name in (master, tmp_path / "run_d1_f2_0.h5", f"{master}::/entry/data/data"):
        assert_same(convert(name), want)
    assert_same(convert(master, "--frames", "3:9"), convert(twin, "--frames", "3:9"))

    info = photonflow("info", master)
    assert (info["format"], info["detector"], info["data_files"], info["exposure_seconds"]) == (
        ("hdf5", "Jungfrau", 6, 1e-5)
    )
    assert info.get("extra_header") == ({"sample": "Cu"} if version == 10 else None)
    assert_same(convert(master.rename(tmp_path / "renamed.h5")), want)


def test_the_headers_and_the_gain_setting(photonflow, tmp_path):
    ports = [port_records(port, 2) for port in (0, 1)]
    for port in ports:
        port["header"]["detector specific 3"] |= 1
    master, twin = record(tmp_path, ports, 2, 2)
    assert photonflow("info", master)["gain_setting"] == "highgain0"
    got, want = pf.RawFile(master).read_n(2), pf.RawFile(twin).read_n(2)
    assert [part.tobytes() for part in got] == [part.tobytes() for part in want]
    assert pf.RawFile(master).master.total_frames_expected == 2


def test_discarded_frames_rotate_the_files(convert, tmp_path):
    """Frame 4 lands on frame 0, and the next file holds 8, 5, 6, 7."""
    ports = [np.delete(port_records(port, 11), 2) for port in (0, 1)]
    frames, numbers, counts, warnings = convert(record(tmp_path, ports, 4, 11)[0])
    assert (numbers, counts["missing"], warnings) == ([1, 3, 4, 5, 6, 7, 8, 9, 10], 1, ["missing_frames", "short_run"])
    np.testing.assert_array_equal(frames, np.hstack([port["image"] for port in ports])[1:])


def test_an_roi_and_the_files_of_an_older_run(convert, tmp_path):
    roi = (10, 29, 250, 259)
    record(tmp_path, [port_records(0, 9, (6, 20)), port_records(1, 9, (4, 20))], 3, 9, roi=roi)
    master, twin = record(tmp_path, [port_records(0, 4, (6, 20)), port_records(1, 4, (4, 20))], 3, 4, roi=roi)
    got = convert(master)
    assert (got[0].shape, got[3]) == ((4, 10, 20), ["leftover_files"])
    assert_same(got, convert(twin))


def test_many_frames_in_a_file(convert, tmp_path):
    ports = [port_records(port, 140, (2, 4)) for port in (0, 1)]
    ports[1]["header"]["detector specific 3"][130] = 0x3F00
    master, twin = record(tmp_path, ports, 1100, 140, roi=(0, 3, 254, 257))
    assert_same(convert(master), convert(twin))


def test_a_run_with_no_master_or_a_missing_file(convert, tmp_path):
    ports = [port_records(port, 3) for port in (0, 1)]
    master, twin = record(tmp_path, ports, 2, 3)
    want = convert(twin)
    saved = master.rename(tmp_path / "saved")
    assert_same(convert(master, "--shape", "512x1024"), want)
    with pytest.raises(pf.Error, match="no master file"):
        pf.File(master)
    saved.rename(master)
    for number in (0, 1):
        (tmp_path / f"run_d1_f{number}_0.h5").rename(tmp_path / f"alone{number}.h5")
    with pytest.raises(pf.Error, match="run_d1_f0_0.h5 is missing"):
        pf.File(master)
    np.testing.assert_array_equal(convert(tmp_path / "alone1.h5")[0], ports[1]["image"][2:])
