package hdf5

import (
	"bytes"
	"compress/zlib"
	"encoding/binary"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
	"pgregory.net/rapid"

	"github.com/photonflow/photonflow/internal/bitshuffle"
)

// The Python tests hold the decoders to what h5py writes. These go through their combinations.

var testFilters = []filter{
	{filterGzip, nil}, {filterShuffle, []uint32{2}}, {filterShuffle, []uint32{8}},
	{filterFletcher, nil}, {filterLZF, nil}, {filterLZ4, nil}, {filterZstd, nil},
	{bitshuffle.Filter, bitshuffle.Parameters(1)},
}

var zstdEncoder, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))

// applyFilter is a plain form of each filter.
func applyFilter(data []byte, f filter) (out []byte) {
	switch f.number {
	case filterGzip:
		var b bytes.Buffer
		z := zlib.NewWriter(&b)
		_, _ = z.Write(data)
		z.Close()
		return b.Bytes()
	case filterShuffle:
		size := f.value(0)
		whole := len(data) / size * size
		for j := range size {
			for i := j; i < whole; i += size {
				out = append(out, data[i])
			}
		}
		return append(out, data[whole:]...)
	case filterFletcher:
		var low, high uint32
		for word := range slices.Chunk(append(slices.Clone(data), make([]byte, len(data)%2)...), 2) {
			low += uint32(binary.BigEndian.Uint16(word))
			low = low&0xffff + low>>16
			high += low
			high = high&0xffff + high>>16
		}
		return binary.LittleEndian.AppendUint32(slices.Clone(data), high<<16|low)
	case filterLZF:
		for literals := range slices.Chunk(data, 32) {
			out = append(append(out, byte(len(literals)-1)), literals...)
		}
		return out
	case filterLZ4:
		const block = 100
		out = binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint64(nil, uint64(len(data))), block)
		for plain := range slices.Chunk(data, block) {
			packed := make([]byte, lz4.CompressBlockBound(block))
			n, _ := lz4.CompressBlock(plain, packed, nil)
			if packed = packed[:n]; n >= len(plain) {
				packed = plain
			}
			out = append(binary.BigEndian.AppendUint32(out, uint32(len(packed))), packed...)
		}
		return out
	case filterZstd:
		return zstdEncoder.EncodeAll(data, nil)
	}
	return new(bitshuffle.Encoder).Append(nil, data, f.value(2))
}

func TestAnyPipelineIsUndone(t *testing.T) {
	var u unpacker
	rapid.Check(t, func(t *rapid.T) {
		pattern := rapid.SliceOfN(rapid.Byte(), 1, 40).Draw(t, "pattern")
		want := bytes.Repeat(pattern, rapid.IntRange(1, 50).Draw(t, "repeats"))
		filters := rapid.SliceOfN(rapid.SampledFrom(testFilters), 0, 4).Draw(t, "filters")
		skipped := rapid.Uint32Range(0, 15).Draw(t, "skipped") & rapid.Uint32().Draw(t, "seldom")
		chunk := want
		for i, f := range filters {
			if skipped>>i&1 == 0 {
				chunk = applyFilter(chunk, f)
			}
		}
		got := make([]byte, len(want)+1)
		if err := u.unpack(got[:len(want):len(want)], chunk, filters, skipped); err != nil {
			t.Fatal(err)
		}
		if !bytes.Equal(got[:len(want)], want) {
			t.Fatalf("got %v", got)
		}
		for _, wrong := range []int{len(want) - 1, len(want) + 1} {
			if u.unpack(got[:wrong:wrong], chunk, filters, skipped) == nil {
				t.Fatalf("%d bytes were taken for %d", len(want), wrong)
			}
		}
	})
}

func TestFletcherOfALongChunk(t *testing.T) {
	long := bytes.Repeat([]byte{0xff, 0xfe, 0xff}, 100_001)
	chunk := applyFilter(long, filter{number: filterFletcher})
	if _, err := checkFletcher(nil, chunk, filter{}); err != nil {
		t.Fatal(err)
	}
}

// FuzzUnpack wants no panic, no write past the output, and an output that owes nothing to what the
// buffers held before.
func FuzzUnpack(f *testing.F) {
	plain := bytes.Repeat([]byte("frames, frames and more frames. "), 8)
	for i, one := range testFilters {
		f.Add(applyFilter(plain, one), []byte{byte(i)}, uint16(len(plain)), uint32(0), []byte{})
		both := applyFilter(applyFilter(plain, testFilters[1]), one)
		f.Add(both, []byte{1, byte(i)}, uint16(len(plain)), uint32(0), []byte{})
	}
	f.Add([]byte{1, 'a', 'b', 0xe0, 3, 1}, []byte{4}, uint16(14), uint32(0), []byte{})
	f.Add(plain, []byte{7}, uint16(len(plain)), uint32(0), []byte{0, 4, 2, 16, 0})
	f.Fuzz(func(t *testing.T, chunk, picks []byte, size uint16, skipped uint32, values []byte) {
		var filters []filter
		for _, pick := range picks[:min(len(picks), 4)] {
			one := testFilters[int(pick)%len(testFilters)]
			if len(values) > 0 {
				one.values = nil
			}
			for _, v := range values[:min(len(values), 16)] {
				one.values = append(one.values, uint32(int8(v)))
			}
			filters = append(filters, one)
		}
		var outputs [2][]byte
		for i := range outputs {
			guarded := bytes.Repeat([]byte{byte(i + 1)}, int(size)+64)
			err := new(unpacker).unpack(guarded[:size], slices.Clone(chunk), filters, skipped)
			if bytes.Count(guarded[size:], []byte{byte(i + 1)}) != 64 {
				t.Fatal("it wrote past the output")
			}
			if err == nil {
				outputs[i] = guarded[:size]
			}
		}
		if !bytes.Equal(outputs[0], outputs[1]) {
			t.Fatal("a part of the output was not written")
		}
	})
}
