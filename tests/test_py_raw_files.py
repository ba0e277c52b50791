"""RawFile, RawMasterFile, RawSubFile, JungfrauDataFile and the threaded reader, against aare's and the stored bytes."""

import json

import aare
import numpy as np
import photonflow as pf
import pytest

ROWS, COLS, FRAMES = 4, 6, 5
MASTER = {
    "Version": 8.0,
    "Detector Type": "Jungfrau",
    "Timing Mode": "trigger",
    "Image Size": 2 * ROWS * COLS,
    "Pixels": {"x": COLS, "y": ROWS},
    "Max Frames Per File": 2,
    "Total Frames": 9,
    "Frames in File": FRAMES,
    "Frame Padding": 1,
    "Frame Discard Policy": "discardpartial",
    "Exposure Time": "10us",
    "Acquisition Period": "2ms",
}
TWO_ROIS = [{"xmin": 1, "xmax": 4, "ymin": 2, "ymax": 5}, {"xmin": 7, "xmax": 9, "ymin": 1, "ymax": 2}]
DISABLED = {"Number of UDP Interfaces": 2, "UDP Ports Type": ["bottom", "top"], "UDP Ports Disabled": [0]}


def write_master(folder, down=1, across=1, **keys):
    path = folder / "run_master_3.json"
    path.write_text(json.dumps(MASTER | {"Geometry": {"x": across, "y": down}} | keys))
    return path


def write_run(folder, down=1, across=1, lost=(), blank=False, **keys):
    """Returns the master, the headers by [port, frame], and the whole detector's frames."""
    rng = np.random.default_rng(5)
    frames = rng.integers(0, 1 << 14, (FRAMES, down * ROWS, across * COLS), np.uint16)
    headers = np.zeros((down * across, FRAMES), pf._raw_file.RAW_HEADER)
    if not blank:
        headers["frameNumber"], headers["timestamp"] = 100 + np.arange(FRAMES), 20000 * np.arange(FRAMES)
        headers["bunchId"] = rng.integers(0, 1 << 63, headers.shape)
        headers["packetNumber"], headers["detType"], headers["version"] = 1, 3, 2
    written = np.full(frames.shape[1:], "Receiver Rois" not in keys)
    for roi in keys.get("Receiver Rois", ()):
        written[roi["ymin"] : roi["ymax"] + 1, roi["xmin"] : roi["xmax"] + 1] = True
    for port in set(range(down * across)) - set(keys.get("UDP Ports Disabled", ())):
        part = np.s_[port % down * ROWS :, port // down * COLS :]
        images = frames[(..., *part)][:, :ROWS, :COLS][:, written[part][:ROWS, :COLS]]
        records = [headers[port, i].tobytes() + images[i].tobytes() for i in range(FRAMES) if (port, i) not in lost]
        for first in range(0, len(records) if images.size else 0, 2):
            (folder / f"run_d{port}_f{first // 2}_3.raw").write_bytes(b"".join(records[first : first + 2]))
    return write_master(folder, down, across, **keys), headers, frames


def plain(value):
    """Makes our values and aare's comparable."""
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.tobytes()
    if hasattr(value, "xmin") or isinstance(value, (list, tuple)):
        return [plain(part) for part in value]
    return value.name if hasattr(value, "value") else value


def assert_same_steps(ours, theirs, *steps):
    for step in steps:
        assert plain(step(ours)) == plain(step(theirs))
        assert ours.tell() == theirs.tell()


@pytest.mark.parametrize(("down", "across"), [(1, 1), (2, 1), (2, 2)])
def test_raw_file_equals_aares(tmp_path, down, across):
    master, headers, frames = write_run(tmp_path, down, across)
    ours = pf.RawFile(master)
    assert_same_steps(
        ours,
        aare.RawFile(master),
        lambda f: (len(f), f.rows(), f.cols(), f.bytes_per_frame(), f.bitdepth, f.detector_type),
        lambda f: (f.n_modules, f.n_modules_in_roi, f.num_rois),
        next,
        lambda f: f.frame_number(3),
        lambda f: f.read_n_with_roi(2, roi_index=0),
        lambda f: f.seek(1),
        lambda f: f.read_rois(),
        lambda f: f.read_n(100)[1],
    )
    assert list(ours) == []
    assert plain(ours.read()) == plain((headers.squeeze(), frames))
    assert [len(chunk) for _, chunk in pf.RawFile(master, chunk_size=2)] == [2, 2, 1]
    for step in (ours.read_frame, lambda: ours.seek(6), lambda: ours.frame_number(-1)):
        with pytest.raises(pf.Error, match="no frame index .*; the run has 5"):
            step()


@pytest.mark.parametrize(("across", "keys"), [(2, {"Receiver Rois": TWO_ROIS}), (1, DISABLED)])
def test_rois_equal_aares(tmp_path, across, keys):
    master, _, frames = write_run(tmp_path, 2, across, **keys)
    ours = pf.RawFile(master)
    last = ours.num_rois - 1
    assert_same_steps(
        ours,
        aare.RawFile(master),
        lambda f: (f.master.rois, f.n_modules_in_roi, f.rows(last), f.pixels_per_frame(0)),
        lambda f: f.read_rois(),
        lambda f: f.read_roi(last),
        lambda f: f.read_n_with_roi(2, roi_index=0),
    )
    assert plain(ours.read_rois()[1]) == plain([frames[4][roi.slice()] for roi in ours.master.rois])
    ours.seek(0)
    with pytest.raises(pf.Error, match="2 ROIs" if last else "no ROI 1"):
        ours.read_frame() if last else ours.read_roi(1)
    assert ours.tell() == 0


def test_headers_stay_with_their_frames_when_a_port_loses_one(tmp_path):
    master, headers, frames = write_run(tmp_path, 2, lost=[(0, 1)])
    headers[0, 1], frames[1, :ROWS] = 0, 0xFFFF
    with pytest.warns(pf.DataWarning, match="lacked a port"):
        file = pf.RawFile(master)
        assert plain(file.read()) == plain((headers, frames))
    for i in (3, 1, 2):
        file.seek(i)
        assert plain(file.read_frame()) == plain((headers[:, i], frames[i]))
        assert file.frame_number(i) == 100 + i


def test_blank_headers_are_read_by_position_with_a_warning(tmp_path):
    master, headers, frames = write_run(tmp_path, 2, blank=True)
    with pytest.warns(pf.DataWarning, match="headers are zeros"):
        file = pf.RawFile(master)
    file.seek(2)
    assert plain(file.read_n(9)) == plain((headers[:, 2:], frames[2:]))
    with pytest.raises(pf.Error, match="does not begin with a Jungfrau frame header"):
        pf.File(master, skip_incomplete=True)


SCAN = "[enabled\ndac dac 4\nstart 500\nstop 2200\nstep 5\nsettleTime 100us\n]"
OLD = {"Version": 7.2, "Image Size in bytes": 320000, "Pixels": {"x": 400, "y": 400}, "Detector Type": "Moench"}


@pytest.mark.parametrize(
    "keys",
    [
        {"Number of Rows": 2, "Frame Padding": 0, "Receiver Rois": TWO_ROIS},
        DISABLED | {"UDP Ports Disabled": [1]},
        OLD | {"Scan Parameters": SCAN},
        OLD | {"Analog Samples": 5000},
        {"Detector Type": "Mythen3", "Dynamic Range": 32, "Timing Mode": "gating"},
        {"Detector Type": "ChipTestBoard", "Analog Flag": 1, "Analog Samples": 8, "Digital Flag": 0},
    ],
)
def test_master_equals_aares(tmp_path, keys):
    path = write_master(tmp_path, 2, 1 + ("Receiver Rois" in keys), **keys)
    ours, theirs = pf.RawMasterFile(path), aare.RawMasterFile(path)
    unbound = {"detector_layout", "udp_interfaces_per_module"}  # aare raises a TypeError for these
    for name in set(dir(theirs)) - unbound - {"data_fname", "scan_parameters", "roi"}:
        assert name[0] == "_" or plain(getattr(ours, name)) == plain(getattr(theirs, name)), name
    assert ours.data_fname(1, 12) == theirs.data_fname(1, 12)
    assert tuple(ours.scan_parameters) == tuple(aare.ScanParameters(theirs.scan_parameters))


def test_bad_masters_are_errors(tmp_path):
    with pytest.raises(FileNotFoundError):
        pf.RawMasterFile(tmp_path / "run_master_3.json")
    np.save(tmp_path / "a.npy", np.zeros((1, 2, 2), np.uint16))
    for reader, message in [(pf.RawFile, "not the master"), (pf.JungfrauDataFile, "not a JUNGFRAU .dat")]:
        with pytest.raises(pf.Error, match=message):
            reader(tmp_path / "a.npy")
    with pytest.raises(pf.Error, match="package 3 or 4|Package 3 or 4"):
        pf.RawMasterFile(write_master(tmp_path, Version=4.0))
    with pytest.raises(pf.Error, match="counts photons"):
        pf.RawFile(write_master(tmp_path, **{"Detector Type": "Eiger"}))
    with pytest.raises(pf.Error, match="'timing mode' is 'soon'"):
        print(pf.RawMasterFile(write_master(tmp_path, **{"Timing Mode": "soon"})).timing_mode)


def test_sub_file_equals_aares(tmp_path):
    write_run(tmp_path, 2)
    path = tmp_path / "run_d1_f0_3.raw"
    assert_same_steps(
        *(p.RawSubFile(path, p.DetectorType.Jungfrau, ROWS, COLS, 16) for p in (pf, aare)),
        lambda f: (f.frames_in_file, f.rows, f.cols, f.bytes_per_frame),
        next,
        lambda f: f.read_n(3),
        lambda f: f.read(),
    )
    with pytest.raises(pf.Error, match="no whole number"):
        pf.RawSubFile(path, pf.DetectorType.Jungfrau, ROWS, COLS + 1, 16)


def test_dat_file_equals_aares(tmp_path):
    records = np.zeros(5, [("number", "u8"), ("bunch", "u8"), ("image", "u2", (256, 256))])
    records["number"], records["bunch"] = range(7, 12), range(1 << 60, (1 << 60) + 5)
    records["image"] = np.random.default_rng(1).integers(0, 1 << 16, records["image"].shape)
    records[:3].tofile(path := tmp_path / "a_b_000004.dat")
    records[3:].tofile(tmp_path / "a_b_000005.dat")
    ours = pf.JungfrauDataFile(path)
    assert_same_steps(
        ours,
        aare.JungfrauDataFile(path),
        lambda f: (len(f), f.rows, f.cols, f.bytes_per_frame, f.base_name, f.n_files, f.current_file),
        next,
        lambda f: f.seek(3),
        lambda f: f.current_file,
        lambda f: f.read_n(9),
        lambda f: f.read(),
    )
    assert np.array_equal(ours.read()[0]["bunchid"], records["bunch"])


def test_threaded_reader_equals_aares(small):
    assert_same_steps(
        *(p.experimental.MultiThreadedFileReader(small / "data.npy", 2, 3, total_frames=20) for p in (pf, aare)),
        lambda f: f.read(),
        lambda f: (len(f), f.remaining_frames, f.next_read_bytes, f.total_bytes, f.source_total_frames, f.dtype),
        lambda f: f.seek(9),
        list,
        lambda f: f.read(),
        lambda f: f.seek(2),
        lambda f: f.read_all(),
    )
