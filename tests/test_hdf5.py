"""Reading HDF5: each way of storing frames, against what h5py wrote."""

import os
import subprocess
import sys

import h5py
import hdf5plugin
import numpy as np
import photonflow as pf
import pytest

FRAMES = np.random.default_rng(1).poisson(3, (13, 22, 37)).astype(np.uint16) * 300


def write(path, frames=FRAMES, name="frames", **options):
    with h5py.File(path, "a") as file:
        file.create_dataset(name, data=frames, **options)
    return path


def read(path, batch=5):
    with pf.File(path) as file:
        return np.concatenate([file.read_n(batch) for _ in range(0, len(file), batch)])


def refused(path, message):
    with pytest.raises(pf.Error, match=message):
        read(path)


def virtual(path, shape, mappings, dtype=np.uint16, fill=None, name="frames"):
    layout = h5py.VirtualLayout(shape, dtype)
    for place, source in mappings:
        layout[place] = source
    with h5py.File(path, "a") as file:
        file.create_virtual_dataset(name, layout, fillvalue=fill)
    return path


def source(folder, name, frames, **options):
    write(folder / name, frames, **(options or hdf5plugin.Bitshuffle()))
    return h5py.VirtualSource(name, "frames", frames.shape)


FILTERS = {
    "none": {},
    "gzip": {"compression": "gzip"},
    "shuffle": {"shuffle": True},
    "fletcher": {"fletcher32": True},
    "shuffle-gzip-fletcher": {"shuffle": True, "compression": "gzip", "fletcher32": True},
    "lzf": {"compression": "lzf", "shuffle": True},
    "lz4": hdf5plugin.LZ4(),
    "lz4-blocks": hdf5plugin.LZ4(nbytes=64),
    "zstd": hdf5plugin.Zstd(),
    "shuffle-zstd": {"shuffle": True, **hdf5plugin.Zstd()},
    "bitshuffle": hdf5plugin.Bitshuffle(cname="none"),
    "bitshuffle-blocks": hdf5plugin.Bitshuffle(nelems=16, cname="none"),
    "bitshuffle-lz4": hdf5plugin.Bitshuffle(),
    "bitshuffle-lz4-fletcher": {"fletcher32": True, **hdf5plugin.Bitshuffle(nelems=64)},
    "bitshuffle-zstd": hdf5plugin.Bitshuffle(cname="zstd"),
    "scale-offset": {"scaleoffset": 0},
}


@pytest.mark.parametrize("options", FILTERS.values(), ids=FILTERS)
def test_each_filter_with_each_chunking(tmp_path, options):
    chunkings = [(1, 22, 37), (4, 22, 37), (1, 11, 37), (1, 5, 37), (3, 7, 9), (13, 1, 1)]
    for i, chunks in enumerate(chunkings):
        for dtype in ("<u2", ">i4"):
            path = write(tmp_path / f"{i}{dtype[1]}.h5", FRAMES.astype(dtype), chunks=chunks, **options)
            np.testing.assert_array_equal(read(path), FRAMES)


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "<i2", "<i4", ">u8", "<f4", ">f4", "<f8"])
def test_contiguous_data_of_each_type(tmp_path, dtype):
    frames = (FRAMES // 300).astype(dtype)
    got = read(write(tmp_path / "a.nxs", frames))
    assert got.dtype == (np.dtype(dtype[1:]) if "f" in dtype else np.uint16)
    np.testing.assert_array_equal(got, frames)


def test_other_layouts(tmp_path):
    large = np.arange(2 * 300 * 700, dtype=np.float32).reshape(2, 300, 700)  # several pieces a frame
    with h5py.File(tmp_path / "block.h5", "w", userblock_size=1024) as file:
        file["frames"] = large
    np.testing.assert_array_equal(read(tmp_path / "block.h5"), large)

    plist = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plist.set_layout(h5py.h5d.COMPACT)
    np.testing.assert_array_equal(read(write(tmp_path / "compact.h5", dcpl=plist)), FRAMES)
    outside = [(str(tmp_path / "plain.bin"), 0, FRAMES.nbytes)]
    np.testing.assert_array_equal(read(write(tmp_path / "outside.h5", external=outside)), FRAMES)
    np.testing.assert_array_equal(read(write(tmp_path / "image.h5", FRAMES[0], chunks=(5, 5))), FRAMES[:1])
    np.testing.assert_array_equal(read(write(tmp_path / "four.h5", FRAMES[:, None], chunks=(2, 1, 9, 9))), FRAMES)
    np.testing.assert_array_equal(read(write(tmp_path / "no_extension")), FRAMES)
    with h5py.File(tmp_path / "newer.h5", "w", libver=("v110", "v110")) as file:
        file.create_dataset("frames", data=FRAMES, maxshape=(None, 22, 37), chunks=(2, 8, 37), compression="gzip")
    np.testing.assert_array_equal(read(tmp_path / "newer.h5"), FRAMES)


@pytest.mark.parametrize("block", [0, 512], ids=["", "user-block"])
@pytest.mark.parametrize("dtype", ["u2", "i2", "i4"])
def test_large_frames(tmp_path, dtype, block):
    """Their chunks are read past the library, and their integers are narrowed many at a time."""
    frames = np.random.default_rng(3).integers(0, 1 << 15, (6, 130, 131)).astype(dtype)
    for name, options in {"plain": {}, "packed": hdf5plugin.Bitshuffle()}.items():
        with h5py.File(path := tmp_path / f"{name}.h5", "w", userblock_size=block) as file:
            data = file.create_dataset("frames", (8, 130, 131), dtype, chunks=(1, 130, 131), **options)
            data[3:6] = frames[3:]
            data[:2] = frames[:2]
            data.id.write_direct_chunk((2, 0, 0), frames[2].tobytes(), 1 if options else 0)
            data[7] = frames[0]
            data[7, 50, 3] = np.array(-1).astype(dtype)
        with pf.File(path) as file:
            np.testing.assert_array_equal(file.read_n(6), frames)
            with pytest.raises(pf.Error, match="never written"):
                file.read_frame(6)
            if dtype != "u2":
                with pytest.raises(pf.Error, match="frame 7 has -1 at row 50, column 3"):
                    file.read_frame(7)


def test_a_chunk_that_skipped_a_filter(tmp_path):
    path = write(tmp_path / "a.h5", chunks=(1, 22, 37), shuffle=True, compression="gzip")
    with h5py.File(path, "a") as file:
        file["frames"].id.write_direct_chunk((4, 0, 0), FRAMES[4].view(np.uint8).reshape(-1, 2).T.tobytes(), 0b10)
    np.testing.assert_array_equal(read(path), FRAMES)


def test_seeking_in_chunks_of_several_frames(tmp_path):
    with pf.File(write(tmp_path / "a.h5", chunks=(4, 8, 8), compression="gzip")) as file:
        for position in np.random.default_rng(2).integers(0, 13, 40):
            np.testing.assert_array_equal(file.read_frame(int(position)), FRAMES[position])


def test_virtual_datasets(tmp_path):
    dealt = [(np.s_[i::3], source(tmp_path, f"dealt{i}.h5", FRAMES[i::3])) for i in range(3)]
    modules = [
        (np.s_[:, :10], source(tmp_path, "top.h5", FRAMES[:, :10].astype(">u2"))),
        (np.s_[:, 10:, ::2], source(tmp_path, "even.h5", FRAMES[:, 10:, ::2].astype("i4"))),
        (np.s_[:, 10:, 1::2], source(tmp_path, "all.h5", FRAMES)[:, 10:, 1::2]),
    ]
    images = [(i, source(tmp_path, f"image{i}.h5", FRAMES[i], chunks=None)) for i in range(13)]
    cells = [(np.s_[:], source(tmp_path, "cells.h5", np.stack([FRAMES + 1, FRAMES], 1))[:, 1])]
    nested = [(np.s_[:, :, i::2], h5py.VirtualSource("modules.h5", "frames", FRAMES.shape)[:, :, i::2]) for i in (0, 1)]
    for name, mappings in {"dealt": dealt, "modules": modules, "images": images, "4d": cells, "nested": nested}.items():
        path = virtual(tmp_path / f"{name}.h5", FRAMES.shape, mappings)
        with h5py.File(path) as file:
            np.testing.assert_array_equal(file["frames"][:], FRAMES)
        np.testing.assert_array_equal(read(path), FRAMES)

    own = write(tmp_path / "own.h5")
    chosen = [0, 1, 4, 9, 10, 12]
    virtual(own, (6, 22, 37), [(np.s_[:], h5py.VirtualSource(".", "frames", FRAMES.shape)[chosen])], name="chosen")
    np.testing.assert_array_equal(read(f"{own}::/chosen"), FRAMES[chosen])


@pytest.mark.parametrize("numbered", [False, True])
def test_virtual_datasets_with_no_end(tmp_path, numbered):
    def space(frames, start, stride, count, block):
        space = h5py.h5s.create_simple((frames, 22, 37), (h5py.h5s.UNLIMITED, 22, 37))
        space.select_hyperslab((start, 0, 0), (count, 1, 1), (stride, 1, 1), (block, 22, 37))
        return space

    plist, endless = h5py.h5p.create(h5py.h5p.DATASET_CREATE), h5py.h5s.UNLIMITED
    for i in range(3):
        write(tmp_path / f"part{i}.h5", FRAMES[4 * i : 4 * i + 4] if numbered else FRAMES[i:12:3])
        if not numbered:
            plist.set_virtual(space(0, i, 3, endless, 1), b"part%d.h5" % i, b"frames", space(0, 0, 1, endless, 1))
    if numbered:
        plist.set_virtual(space(0, 0, 4, endless, 4), b"part%b.h5", b"frames", h5py.h5s.create_simple((4, 22, 37)))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        h5py.h5d.create(file.id, b"frames", h5py.h5t.STD_U16LE, space(0, 0, 1, 1, 1), dcpl=plist)
    np.testing.assert_array_equal(read(tmp_path / "a.h5"), FRAMES[:12])
    (tmp_path / "part1.h5").unlink()
    refused(tmp_path / "a.h5", "part1.h5 is missing")


def test_gaps_between_modules_are_masked(tmp_path):
    whole = source(tmp_path, "all.h5", FRAMES)
    halves = [(np.s_[:, :11], whole[:, :11]), (np.s_[:, 13:], whole[:, 11:])]
    path = virtual(tmp_path / "a.h5", (13, 24, 37), halves, np.int32, fill=-1)
    np.testing.assert_array_equal(read(path), np.insert(FRAMES, [11, 11], 0, axis=1))
    assert np.flatnonzero(pf.File(path).mask.any(axis=1)).tolist() == [11, 12]


def test_links_whose_folder_has_moved(tmp_path):
    old = tmp_path / "old"
    (old / "raw").mkdir(parents=True)
    write(old / "raw" / "data.h5")
    with h5py.File(old / "linked.h5", "w") as file:
        file["other"] = h5py.ExternalLink(str(old / "raw" / "data.h5"), "/")
        file["entry/data/data"] = h5py.SoftLink("/other/frames")
    virtual(
        old / "mapped.h5", FRAMES.shape, [(np.s_[:], h5py.VirtualSource(old / "raw/data.h5", "frames", FRAMES.shape))]
    )
    new = old.rename(tmp_path / "new")
    for name in ("linked.h5", "mapped.h5"):
        np.testing.assert_array_equal(read(new / name), FRAMES)
    (new / "raw" / "data.h5").unlink()
    for name in ("linked.h5", "mapped.h5"):
        with pytest.raises(pf.Error, match=r"source file .*data\.h5 is missing"):
            pf.File(new / name)


def test_sources_that_lack_frames(tmp_path):
    first = source(tmp_path, "first.h5", FRAMES[:6])
    refused(virtual(tmp_path / "a.h5", FRAMES.shape, [(np.s_[:6], first)]), "no source is mapped to frame 6")
    claimed = h5py.VirtualSource("first.h5", "frames", FRAMES.shape)
    refused(virtual(tmp_path / "b.h5", FRAMES.shape, [(np.s_[:], claimed)]), "less than is mapped")
    uneven = [(np.s_[:6, :11], first[:, :11]), (np.s_[:5, 11:], first[:5, 11:])]
    refused(virtual(tmp_path / "c.h5", (6, 22, 37), uneven), "no source is mapped to frame 5, or to a part")
    absent = h5py.VirtualSource("first.h5", "absent", FRAMES.shape)
    refused(virtual(tmp_path / "d.h5", FRAMES.shape, [(np.s_[:], absent)]), "first.h5::absent: no such dataset")
    itself = h5py.VirtualSource(".", "frames", FRAMES.shape)
    refused(virtual(tmp_path / "e.h5", FRAMES.shape, [(np.s_[:], itself)]), "loop")


@pytest.mark.parametrize("name", ["gzip", "fletcher", "lzf", "lz4", "zstd", "bitshuffle-lz4", "bitshuffle-zstd"])
def test_a_damaged_chunk_ends_the_frames(tmp_path, name):
    path = write(tmp_path / "a.h5", chunks=(1, 22, 37), **FILTERS[name])
    with h5py.File(path) as file:
        chunk = file["frames"].id.get_chunk_info(7)
    with open(path, "r+b") as file:
        file.seek(chunk.byte_offset)
        file.write(b"\xff" * 20)
    with pf.File(path) as file:
        np.testing.assert_array_equal(file.read_n(7), FRAMES[:7])
        with pytest.raises(pf.Error, match=r"a\.h5::/frames: the chunk at \[7 0 0\]: damaged"):
            file.read_n(3)


def test_what_cannot_be_read_says_why(tmp_path, capfd):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("stopped", FRAMES.shape, np.uint16, chunks=(1, 22, 37))[:9] = FRAMES[:9]
        file.create_dataset("unbegun", FRAMES.shape, np.uint16, chunks=(1, 22, 37))
        file.create_dataset("plain", FRAMES.shape, np.uint16)
        file.create_dataset("blosc", data=FRAMES, **hdf5plugin.Blosc())
        file["negative"] = FRAMES.astype(np.int16) - 1
        file["text"], file["list"], file["none"] = np.full((2, 3, 3), b"a"), np.arange(4), FRAMES[:0]
        file["loop"] = h5py.SoftLink("/loop")
    for name, message in {
        "stopped": r"chunk at \[9 0 0\]: never written",
        "unbegun": r"chunk at \[0 0 0\]: never written",
        "plain": "never written",
        "blosc": "needs filter 32001",
        "negative": "has -1 at row",
        "text": "must be integers",
        "list": r"not \(frames, rows, cols\)",
        "none": "holds no frames",
        "loop": "loop",
        "absent": r"no such dataset or group; the file has /blosc \(13x22x37\)",
    }.items():
        refused(f"{tmp_path}/a.h5::/{name}", message)
    with h5py.File(tmp_path / "a.h5", "a"):
        refused(tmp_path / "a.h5", "a program is writing it")
    (tmp_path / "cut.h5").write_bytes((tmp_path / "a.h5").read_bytes()[:9000])
    refused(tmp_path / "cut.h5", "cut.h5: cut short")
    (tmp_path / "text.h5").write_text("no frames")
    refused(tmp_path / "text.h5", "text.h5: not an HDF5 file")
    assert capfd.readouterr().err == ""  # the library prints nothing


def test_the_only_stack_or_the_candidates(tmp_path):
    path = write(write(tmp_path / "a.h5", name="x/run"), FRAMES[0], "mask")
    with h5py.File(path, "a") as file:
        file["y/soft"], file["y/hard"], file["x/up"] = h5py.SoftLink("/x/run"), file["x/run"], file["/"]
    np.testing.assert_array_equal(read(path), FRAMES)
    write(path, FRAMES[:2], "darks/one")
    refused(path, r"2 datasets could be the frames; .*a\.h5::/PATH, from /darks/one \(2x22x37\), /x/run \(13x22x37\)")
    np.testing.assert_array_equal(read(f"{path}::darks"), FRAMES[:2])


def test_lima(tmp_path):
    path = write(tmp_path / "a.h5", name="entry_0000/instrument/jf/data", chunks=(1, 22, 37), compression="gzip")
    with h5py.File(write(path, FRAMES[:2], "entry_0000/other"), "a") as file:
        file["entry_0000/measurement/data"] = h5py.SoftLink("/entry_0000/instrument/jf/data")
    np.testing.assert_array_equal(read(path), FRAMES)


def test_nxmx_with_a_link_for_each_data_file(tmp_path):
    marked = FRAMES.astype(np.int32)
    marked[:, 3, 4] = np.iinfo(np.int32).min
    mask = np.zeros((22, 37), np.uint32)
    mask[3, 4], mask[5, 6] = 1 << 8, 1 << 31  # the second only describes its pixel
    with h5py.File(tmp_path / "run_master.h5", "w") as file:
        for i, part in enumerate(np.split(marked, [5, 10]), 1):
            write(tmp_path / f"run_data_{i}.h5", part, "entry/data/data", **hdf5plugin.Bitshuffle())
            file[f"entry/data/data_{i:06}"] = h5py.ExternalLink(f"run_data_{i}.h5", "entry/data/data")
        file["entry/instrument/detector/pixel_mask"] = mask
        file["entry/instrument/detector/description"] = "PSI JUNGFRAU 4M"
        file.create_dataset("entry/data/frame_number", data=np.arange(13) * 2 + 7, **hdf5plugin.Bitshuffle())
    np.testing.assert_array_equal(read(tmp_path / "run_master.h5", 4), marked.clip(0))
    file = pf.File(tmp_path / "run_master.h5")
    assert np.argwhere(file.mask).tolist() == [[3, 4]]
    assert (file.frame_number(3), file.detector_type.name) == (13, "Jungfrau")


@pytest.mark.parametrize("dtype", [np.uint16, np.float32], ids=["raw", "converted"])
def test_swissfel(photonflow, tmp_path, dtype):
    good, daq = np.ones((13, 1), np.uint8), np.full((13, 1), 0xF01, np.uint32)
    good[[0, 5, 6]], daq[9], daq[10] = 0, 0x1F00, 0x3F00
    pulses = 21_000_000_000 + 4 * np.arange(13, dtype=np.uint64)[:, None]
    with h5py.File(tmp_path / "a.h5", "w") as file:
        group = file.create_group("data/JF01T03V01")
        group.create_dataset("data", data=FRAMES.astype(dtype), chunks=(1, 22, 37), **hdf5plugin.Bitshuffle())
        group["is_good_frame"], group["daq_rec"], group["pulse_id"] = good, daq, pulses
        group["meta/gain"] = np.ones((3, 22, 37))
    summary = photonflow("convert", tmp_path / "a.h5", tmp_path / "b.h5")
    forced = [9, 10] if dtype == np.uint16 else []  # converted frames have no gain to be in
    assert [summary["source"][key] for key in ("incomplete", "forced_gain", "missing")] == [3, len(forced), 0]
    assert photonflow("info", tmp_path / "a.h5").get("gain_setting") == ("highgain0" if forced else None)
    kept = np.delete(np.arange(13), [0, 5, 6, *forced])
    with h5py.File(tmp_path / "b.h5") as file:
        np.testing.assert_array_equal(file["entry/data/data"], FRAMES[kept])
        np.testing.assert_array_equal(file["entry/data/frame_number"], pulses[kept, 0])
    again = pf.File(tmp_path / "b.h5")
    assert (again.frame_number(1), again.detector_type.name) == (pulses[2, 0], "Jungfrau")


def test_the_commands_give_what_they_give_for_npy(photonflow, small, tmp_path):
    path = tmp_path / "runs.h5"
    for name in ("dark", "data"):
        write(path, np.load(small / f"{name}.npy"), name, **hdf5plugin.Bitshuffle())
    write(path, np.load(small / "data.npy")[:50], "short")
    for folder, names in {"npy": f"{small}/%s.npy", "h5": f"{path}::/%s"}.items():
        (out := tmp_path / folder).mkdir()
        photonflow("find", names % "data", "--dark", names % "dark", "-o", out / "a.clust", "--frames", "3:120")
        photonflow("hist", names % "data", "--dark", names % "dark", "--bins", 20, "-o", out / "h.npy")
        photonflow("pedestal", names % "dark", "-o", out / "p.npz")
    for name in ("a.clust", "h.npy"):
        assert (tmp_path / "h5" / name).read_bytes() == (tmp_path / "npy" / name).read_bytes()
    np.testing.assert_array_equal(np.load(tmp_path / "h5/p.npz")["mean"], np.load(tmp_path / "npy/p.npz")["mean"])
    assert photonflow("info", f"{path}::data")["dataset"] == "/data"

    runs = [f"{path}::/{name}" for name in ("dark", "data", "short")]
    photonflow("scan", *runs, "--dark", runs[0], "-o", tmp_path / "scan")
    assert np.genfromtxt(tmp_path / "scan/table.csv", delimiter=",", names=True)["frames"].tolist() == [140, 50]


def test_no_output_replaces_a_file_of_the_input(photonflow, tmp_path):
    path = virtual(tmp_path / "a.h5", FRAMES.shape, [(np.s_[:], source(tmp_path, "source.h5", FRAMES))])
    for target in (path, tmp_path / "source.h5"):
        with pytest.raises(AssertionError, match="would replace the input"):
            photonflow("convert", f"{path}::/frames", target, "--force")
        with pytest.raises(AssertionError, match="would replace the input"):
            photonflow("hist", f"{path}::/frames", "--bins", 4, "--range", "0:9000", "--results", target, "--force")


@pytest.mark.parametrize("first", ["h5py", "photonflow"])
def test_h5py_has_its_own_copy_of_the_library(tmp_path, first):
    """If the two shared one, h5py would count our open dataset among its own."""
    program = f"""
import {first}, photonflow
ours = photonflow.File({str(write(tmp_path / "a.h5"))!r})
import h5py
print(h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_DATASET), ours.read_n(13).sum())
"""
    env = {name: value for name, value in os.environ.items() if name != "PHOTONFLOW_HDF5"}
    assert subprocess.check_output([sys.executable, "-c", program], env=env, text=True) == f"0 {FRAMES.sum()}\n"


def test_without_the_library(photonflow, small, tmp_path, monkeypatch):
    monkeypatch.setenv("PHOTONFLOW_HDF5", str(tmp_path))
    assert photonflow("info", small / "data.npy")["frames"] == 140
    with pytest.raises(AssertionError, match="a.h5: HDF5 files need libhdf5"):
        photonflow("info", write(tmp_path / "a.h5"))
