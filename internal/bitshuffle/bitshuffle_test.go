package bitshuffle

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// shuffleBits is the definition of the shuffle, one bit at a time.
func shuffleBits(elements []byte, size int) []byte {
	planes, n := make([]byte, len(elements)), len(elements)/size
	for i := range n {
		for plane := range 8 * size {
			bit := elements[i*size+plane/8] >> (plane % 8) & 1
			planes[plane*n/8+i/8] |= bit << (i % 8)
		}
	}
	return planes
}

func noise(r *rand.Rand, n int) []byte {
	b := make([]byte, n)
	for i := range b {
		b[i] = byte(r.Uint32())
	}
	return b
}

func TestAllFormsOfTheShuffleAgree(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 1))
	type kernel = func(dst, src []byte, size int)
	forms := map[string][2]kernel{
		"plain": {shuffleGo, unshuffleGo}, "fastest": {shuffleBlock, unshuffleBlock},
	}
	for _, size := range []int{1, 2, 3, 4, 8} {
		for _, n := range []int{8, 248, 256, 264, 504, 512, 1032, 4096} {
			elements := noise(r, n*size+1)[1:]
			planes := shuffleBits(elements, size)
			for name, form := range forms {
				for way, pair := range [2][2][]byte{{elements, planes}, {planes, elements}} {
					fence := bytes.Repeat([]byte{0xa5}, 33)
					got := slices.Concat(fence, noise(r, n*size), fence)
					form[way](got[33:][:n*size], pair[0], size)
					if !bytes.Equal(got, slices.Concat(fence, pair[1], fence)) {
						t.Errorf("%s, way %d: %d elements of %d bytes differ", name, way, n, size)
					}
				}
			}
		}
	}
}

func TestAllFormsOfEqualBitsAgree(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 2))
	a := noise(r, 64*40)
	b, want := slices.Clone(a), make([]uint64, 40)
	for i := range b {
		if r.IntN(2) == 0 {
			b[i] ^= 1 << r.IntN(8)
		} else {
			want[i/64] |= 1 << (i % 64)
		}
	}
	for _, form := range []func([]uint64, []byte, []byte){equalBitsGo, equalBits} {
		got := make([]uint64, len(want))
		form(got, a, b)
		if !slices.Equal(got, want) {
			t.Errorf("got %x, want %x", got, want)
		}
	}
}

// generalChunk makes a chunk from the definition, with a general compressor.
func generalChunk(src []byte, size, block int, codec Codec) []byte {
	var chunk []byte
	if codec != None {
		chunk = binary.BigEndian.AppendUint64(chunk, uint64(len(src)))
		chunk = binary.BigEndian.AppendUint32(chunk, uint32(block*size))
	}
	for len(src) >= 8*size {
		n := min(block, len(src)/size/8*8) * size
		packed := shuffleBits(src[:n], size)
		switch codec {
		case LZ4:
			room := make([]byte, lz4.CompressBlockBound(n))
			length, _ := lz4.CompressBlock(packed, room, nil)
			packed = room[:length]
		case Zstd:
			packed = zstdEncoder.EncodeAll(packed, nil)
		}
		if codec != None {
			chunk = binary.BigEndian.AppendUint32(chunk, uint32(len(packed)))
		}
		chunk, src = append(chunk, packed...), src[n:]
	}
	return append(chunk, src...)
}

var zstdEncoder, _ = zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))

func poisson(r *rand.Rand, mean float64) (k int64) {
	for p := r.Float64(); p > math.Exp(-mean); p *= r.Float64() {
		k++
	}
	return k
}

type scene struct {
	name  string
	size  int
	pixel func(r *rand.Rand, i int) int64
}

var scenes = []scene{
	{"int16 mean 0.01", 2, func(r *rand.Rand, _ int) int64 { return poisson(r, 0.01) }},
	{"int16 mean 1", 2, func(r *rand.Rand, _ int) int64 { return poisson(r, 1) }},
	{"int16 mean 20", 2, func(r *rand.Rand, _ int) int64 { return poisson(r, 20) }},
	{"int32 mean 1", 4, func(r *rand.Rand, _ int) int64 { return poisson(r, 1) }},
	{"int16 signed and marked", 2, func(r *rand.Rand, _ int) int64 {
		if r.IntN(1000) == 0 {
			return math.MinInt16
		}
		return poisson(r, 1) + int64(math.Round(0.25*r.NormFloat64()))
	}},
	{"raw darks", 2, func(r *rand.Rand, _ int) int64 { return int64(3000 + 200*r.NormFloat64()) }},
	{"float32 keV", 4, func(r *rand.Rand, _ int) int64 {
		return int64(math.Float32bits(float32(12*float64(poisson(r, 1)) + 0.3*r.NormFloat64())))
	}},
}

func (s scene) make(n int) []byte {
	r, b := rand.New(rand.NewPCG(3, uint64(n))), make([]byte, n*s.size+8)
	for i := range n {
		binary.LittleEndian.PutUint64(b[i*s.size:], uint64(s.pixel(r, i)))
	}
	return b[:n*s.size]
}

func TestDecodeReadsEachCodecAndBlock(t *testing.T) {
	for _, codec := range []Codec{None, LZ4, Zstd} {
		for _, block := range []int{8, 264, 4096, 1 << 20} {
			for _, n := range []int{0, 7, 8, 4096, 9003} {
				src := scenes[1].make(n)
				chunk, got := generalChunk(src, 2, block, codec), make([]byte, len(src))
				err := Decode(got, chunk, 2, codec)
				if codec == None && block != DefaultBlock(2) {
					err = Unshuffle(got, chunk, 2, block)
				}
				if err != nil || !bytes.Equal(got, src) {
					t.Errorf("codec %d, %d elements in blocks of %d: differs, %v", codec, n, block, err)
				}
			}
		}
	}
}

// checkEnds holds each block to the rules for its end, which only liblz4 checks.
func checkEnds(t *testing.T, chunk []byte, size int) {
	left := int(binary.BigEndian.Uint64(chunk))
	for chunk = chunk[headerLen:]; left >= 8*size; {
		n := nextBlock(left, DefaultBlock(size)*size, size)
		block := chunk[4:][:binary.BigEndian.Uint32(chunk)]
		chunk, left = chunk[4+len(block):], left-n
		length := func(nibble byte) int {
			sum := int(nibble)
			for more := nibble == 15; more; block = block[1:] {
				sum += int(block[0])
				more = block[0] == 255
			}
			return sum
		}
		for at := 0; ; {
			token := block[0]
			block = block[1:]
			literals := length(token >> 4)
			if len(block) == literals {
				break
			}
			block = block[literals+2:]
			start := at + literals
			at = start + 4 + length(token&15)
			if start > n-12 || at > n-5 {
				t.Fatalf("a block of %d bytes has a match from %d to %d", n, start, at)
			}
		}
	}
}

func roundTrip(t *testing.T, e *Encoder, src []byte, size int) {
	chunk, got := e.Append(nil, src, size), make([]byte, len(src))
	if err := Decode(got, chunk, size, LZ4); err != nil || !bytes.Equal(got, src) {
		t.Fatalf("%d bytes in elements of %d come back changed: %v", len(src), size, err)
	}
	checkEnds(t, chunk, size)
}

func compareMatches(t *testing.T, p *packer, block []byte, planeLen int) {
	p.repeats.compare(block, 1)
	p.copies.compare(block, planeLen)
	plain, fastest := make([]byte, packedRoom), make([]byte, packedRoom)
	out, done := p.matchesGo(plain, block, planeLen)
	out2, done2 := p.matches(fastest, block, planeLen, nil)
	if done != done2 || !bytes.Equal(plain[:out], fastest[:out2]) {
		t.Fatalf("the forms of matches differ on a block of %d bytes", len(block))
	}
}

func TestEncodeRoundTrip(t *testing.T) {
	r, e := rand.New(rand.NewPCG(4, 4)), new(Encoder)
	for range 1500 {
		size := []int{1, 2, 3, 4, 8}[r.IntN(5)]
		n := r.IntN(1<<r.IntN(15)) / size * size
		// Planes of noise, runs and copies, of every length.
		planes, planeLen := noise(r, n), min(n, targetBlock)/(8*size)
		for at := r.IntN(4) + 1; at < n; at += r.IntN(1 << r.IntN(10)) {
			offset := min([]int{1, planeLen}[r.IntN(2)], at)
			for end := min(at+1+r.IntN(1<<r.IntN(12)), n); at < end; at++ {
				planes[at] = planes[at-offset]
			}
		}
		src := make([]byte, n)
		if err := Unshuffle(src, planes, size, 0); err != nil {
			t.Fatal(err)
		}
		roundTrip(t, e, src, size)
		if planeLen > 1 {
			compareMatches(t, &e.packer, planes[:planeLen*8*size], planeLen)
		}
	}
	roundTrip(t, e, noise(r, 3*targetBlock), 2)
	roundTrip(t, e, make([]byte, 3*targetBlock), 2)
}

func TestRatioIsCloseToGeneralLZ4(t *testing.T) {
	for _, s := range scenes {
		src := s.make(1 << 16)
		ours := len(new(Encoder).Append(nil, src, s.size))
		general := len(generalChunk(src, s.size, DefaultBlock(s.size), LZ4))
		t.Logf("%s: %d bytes, general LZ4 %d", s.name, ours, general)
		if ours > general*105/100 {
			t.Errorf("%s: %d bytes, where general LZ4 makes %d", s.name, ours, general)
		}
	}
}

func TestDamageIsAnError(t *testing.T) {
	src := scenes[1].make(5003)
	for _, codec := range []Codec{None, LZ4, Zstd} {
		chunk, dst := generalChunk(src, 2, 4096, codec), make([]byte, len(src))
		for n := range chunk {
			if Decode(dst, chunk[:n], 2, codec) == nil {
				t.Fatalf("codec %d: a chunk cut to %d bytes is accepted", codec, n)
			}
		}
	}
	chunk := generalChunk(src, 2, 4096, LZ4)
	changed := func(at int, b byte) []byte {
		c := slices.Clone(chunk)
		c[at] = b
		return c
	}
	for want, err := range map[string]error{
		"not 10006":             Decode(make([]byte, 10006), changed(0, 1), 2, LZ4),
		"no multiple of 8":      Decode(make([]byte, 10006), changed(11, 2), 2, LZ4),
		"block 0 is damaged":    Decode(make([]byte, 10006), changed(10, 0x21), 2, LZ4),
		"ends inside block 0":   Decode(make([]byte, 10006), changed(12, 0xff), 2, LZ4),
		"follow the last block": Decode(make([]byte, 10006), append(chunk, 0), 2, LZ4),
		"codec 1":               Decode(make([]byte, 10006), chunk, 2, 1),
		"elements of 0":         Decode(make([]byte, 10006), chunk, 0, LZ4),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, codec := range []Codec{None, LZ4, Zstd} {
		f.Add(generalChunk(scenes[1].make(603), 2, 256, codec), uint16(1206), uint8(2), uint8(codec))
	}
	f.Fuzz(func(t *testing.T, chunk []byte, n uint16, size, codec uint8) {
		// What is accepted must not depend on what dst held, nor reach past it.
		a, b := make([]byte, int(n)+64), bytes.Repeat([]byte{0xff}, int(n))
		err := Decode(a[:n], chunk, int(size), Codec(codec))
		if !bytes.Equal(a[n:], make([]byte, 64)) {
			t.Fatal("Decode wrote past dst")
		}
		if err == nil && (Decode(b, chunk, int(size), Codec(codec)) != nil || !bytes.Equal(a[:n], b)) {
			t.Fatal("Decode left a part of dst as it was")
		}
	})
}

func FuzzEncode(f *testing.F) {
	f.Add(scenes[1].make(603), uint8(1))
	e := new(Encoder)
	f.Fuzz(func(t *testing.T, src []byte, sizeLess1 uint8) {
		size := int(sizeLess1%64) + 1
		roundTrip(t, e, src[:len(src)/size*size], size)
	})
}

func BenchmarkCodec(b *testing.B) {
	for _, s := range scenes {
		src, e := s.make(512*1024), new(Encoder)
		chunk, general := e.Append(nil, src, s.size), generalChunk(src, s.size, DefaultBlock(s.size), LZ4)
		dst := make([]byte, len(src))
		run := func(name string, step func()) {
			b.Run(s.name+"/"+name, func(b *testing.B) {
				b.SetBytes(int64(len(src)))
				for b.Loop() {
					step()
				}
				b.ReportMetric(float64(len(src))/float64(len(chunk)), "ratio")
			})
		}
		run("shuffle", func() { eachBlock(dst, src, s.size, DefaultBlock(s.size), shuffleBlock) })
		run("encode", func() { chunk = e.Append(chunk[:0], src, s.size) })
		run("decode", func() { _ = Decode(dst, chunk, s.size, LZ4) })
		run("decode general", func() { _ = Decode(dst, general, s.size, LZ4) })
	}
}
