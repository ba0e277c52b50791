"""Writes the files in this folder. Needs numpy, tifffile, imagecodecs and Pillow.

A name starts with the element type and the number of pages. Every page has 19×21 pixels.
"""

import numpy as np
import tifffile
from PIL import Image


def pattern(dtype, pages=1):
    """The same values as pattern in read_test.go: runs, steps both ways, and every byte in use."""
    i = np.arange(pages * 19 * 21) // 3
    values = i * i * 7919 % 251
    kind = np.dtype(dtype)
    if kind.kind == "f":
        values = (values - 100) / 7
    elif kind.kind == "i":
        values = (values - 125) * (np.iinfo(kind).max // 127)
    else:
        values = values.astype(kind) * (np.iinfo(kind).max // 251)
    return values.astype(kind).reshape(pages, 19, 21).squeeze()


def by_tifffile(dtype, pages, name, **options):
    tifffile.imwrite(f"{dtype}_{pages}_{name}.tif", pattern(dtype, pages), photometric="minisblack", **options)


def by_pillow(dtype, pages, name, **options):
    first, *rest = (Image.fromarray(page) for page in pattern(dtype, pages).reshape(pages, 19, 21))
    first.save(f"{dtype}_{pages}_pillow_{name}.tif", save_all=True, append_images=rest, **options)


by_tifffile("int8", 1, "strips", rowsperstrip=4)
by_tifffile("uint16", 3, "imagej", imagej=True, byteorder=">")
by_tifffile("uint8", 1, "tiles", tile=(16, 16))
by_tifffile("uint8", 1, "lzw_predictor", compression="lzw", predictor=True)
by_tifffile("int16", 1, "motorola_predictor", byteorder=">", compression="lzw", predictor=True, rowsperstrip=7)
by_tifffile("uint32", 2, "bigtiff_tiles", bigtiff=True, tile=(16, 16), compression="zlib", predictor=True)
by_tifffile("int64", 1, "wide_tile", tile=(32, 32), compression="deflate")
by_tifffile("float32", 1, "motorola_predictor", byteorder=">", compression="zlib", predictor=True, tile=(16, 16))
by_tifffile("float64", 1, "predictor", compression="lzw", predictor=True)
by_tifffile("float64", 1, "motorola_bigtiff", byteorder=">", bigtiff=True, compression="zlib", rowsperstrip=8)
by_pillow("uint8", 1, "packbits", compression="packbits")
by_pillow("uint16", 2, "lzw", compression="tiff_lzw")
by_pillow("int32", 1, "deflate", compression="tiff_adobe_deflate")
by_pillow("float32", 1, "plain")

with tifffile.TiffWriter("uint8_1_thumbnail.tif") as file:
    file.write(np.zeros((2, 2, 3), "uint8"), subfiletype=1)
    file.write(pattern("uint8"))

with tifffile.TiffWriter("refused_unlike.tif") as file:
    file.write(np.zeros((2, 5), "uint8"))
    file.write(np.zeros((5, 2), "uint8"))
Image.new("RGB", (2, 2)).save("refused_colour.tif")
Image.new("1", (2, 2)).save("refused_bits.tif")
tifffile.imwrite("refused_zstd.tif", np.zeros((2, 2), "uint8"), compression="zstd")
