// Package tiff reads and writes grey TIFF images with the integer and floating-point samples that detectors give.
//
// A file starts with its byte order, its version and the offset of its first directory. Each directory describes one
// page, as a list of entries, and ends with the offset of the next directory, or 0. An entry is a tag, a type, a count,
// and then the values if they fit into one offset's room, or else their offset. A page's samples lie in chunks, which
// are strips of whole rows, or tiles. Each chunk is compressed by itself. BigTIFF is the same with 64-bit offsets.
package tiff

import "github.com/photonflow/photonflow/frame"

// A variant holds what differs between classic TIFF and BigTIFF. Sizes are in bytes.
type variant struct {
	version    uint64
	headerSize int
	offsetSize int // also that of an entry's count
	lengthSize int // of the number of entries in a directory
	offsetType uint64
}

var (
	classic = variant{version: 42, headerSize: 8, offsetSize: 4, lengthSize: 2, offsetType: typeLong}
	big     = variant{version: 43, headerSize: 16, offsetSize: 8, lengthSize: 8, offsetType: typeLong8}
)

func (v variant) entrySize() int { return 4 + 2*v.offsetSize }

func (v variant) directorySize(entries int) int {
	return v.lengthSize + entries*v.entrySize() + v.offsetSize
}

// The types of entries that hold unsigned integers. No tag that we use has another.
const typeByte, typeShort, typeLong, typeLong8 = 1, 3, 4, 16

var typeSizes = map[uint64]int{typeByte: 1, typeShort: 2, typeLong: 4, typeLong8: 8}

// The tags, under their names in the TIFF 6.0 specification.
const (
	tagNewSubfileType  = 254
	tagImageWidth      = 256
	tagImageLength     = 257
	tagBitsPerSample   = 258
	tagCompression     = 259
	tagPhotometric     = 262
	tagFillOrder       = 266
	tagStripOffsets    = 273
	tagSamplesPerPixel = 277
	tagRowsPerStrip    = 278
	tagStripByteCounts = 279
	tagPredictor       = 317
	tagTileWidth       = 322
	tagTileLength      = 323
	tagTileOffsets     = 324
	tagTileByteCounts  = 325
	tagSampleFormat    = 339
)

// Values of tags.
const (
	thumbnailBit = 1 // of NewSubfileType
	uncompressed = 1
	blackIsZero  = 1

	noPredictor, differencePredictor, floatPredictor = 1, 2, 3
	unsignedFormat, signedFormat, floatFormat        = 1, 2, 3
)

// sampleFormats has the SampleFormat of each element type that a file can hold.
var sampleFormats = map[frame.DType]uint64{
	frame.Uint8: unsignedFormat, frame.Uint16: unsignedFormat, frame.Uint32: unsignedFormat, frame.Uint64: unsignedFormat,
	frame.Int8: signedFormat, frame.Int16: signedFormat, frame.Int32: signedFormat, frame.Int64: signedFormat,
	frame.Float16: floatFormat, frame.Float32: floatFormat, frame.Float64: floatFormat,
}
