package bitshuffle

import (
	"encoding/binary"
	"math/bits"
)

// The rules of an LZ4 block.
const (
	minMatch     = 4
	lastLiterals = 5  // the last bytes are never part of a match
	matchMargin  = 12 // no match starts within this many bytes of the end
	longLength   = 15 // a length from this on continues after the token
)

// packedRoom is what pack may write for one block: LZ4's bound, and a move that overshoots.
const packedRoom = targetBlock + targetBlock/255 + 16 + 8

// A packer writes bit planes as an LZ4 block.
//
// The planes of detector frames are noise, or runs of one byte, or copies of the plane before (the
// sign bits of small numbers). So the packer has no hash table, and tries two offsets only: one
// byte and one plane. Vector code compares the whole block at both, and leaves a bit for each byte.
type packer struct {
	repeats, copies bitmap // the vector code counts on this order
}

// A bitmap has a bit for each byte of a block, and spare words for the last window.
type bitmap [targetBlock/64 + 2]uint64

// compare sets the bits of the bytes that may be in a match, and equal the byte offset before them.
func (m *bitmap) compare(block []byte, offset int) {
	end := len(block) - lastLiterals
	first, words := (offset+63)/64, len(block)/64
	clear(m[:min(first, words)])
	m[words], m[words+1] = 0, 0
	if first < words {
		equalBits(m[first:words], block[64*first:], block[64*first-offset:])
	}
	// The vector code takes whole words, so it leaves up to 63 bytes at each end.
	m.compareBytes(block, offset, offset, min(64*first, end))
	m.compareBytes(block, offset, max(64*words, offset), end)
	if end < 64*words {
		m[end/64] &= 1<<(end%64) - 1
	}
}

func (m *bitmap) compareBytes(block []byte, offset, from, to int) {
	if from >= to {
		return
	}
	if from+64 <= len(block) {
		var word [1]uint64
		equalBits(word[:], block[from:], block[from-offset:])
		m[from/64] |= word[0] << (from % 64)
		return
	}
	for i := from; i < to; i++ {
		if block[i] == block[i-offset] {
			m[i/64] |= 1 << (i % 64)
		}
	}
}

// windowBits is how many bits one load has of a bitmap, wherever it starts.
const windowBits = 57

func (m *bitmap) window(i int) uint64 { return m[i/64]>>(i%64) | m[i/64+1]<<(64-i%64) }

// starts returns the bits from i on at which minMatch set bits begin.
func (m *bitmap) starts(i int) uint64 {
	w := m.window(i)
	w &= w >> 1
	return w & (w >> 2)
}

// end returns the first clear bit from i on.
func (m *bitmap) end(i int) int {
	for {
		run := bits.TrailingZeros64(^m.window(i))
		if run < windowBits {
			return i + run
		}
		i += windowBits
	}
}

// pack writes the block to dst, which has packedRoom bytes, and returns the packed length. Next is
// memory that will be needed soon.
func (p *packer) pack(dst, block []byte, planeLen int, next []byte) int {
	var out, done int // in dst and in block
	if len(block) > matchMargin {
		p.repeats.compare(block, 1)
		p.copies.compare(block, planeLen)
		out, done = p.matches(dst[:packedRoom], block, planeLen, next)
	}
	return putLiterals(dst, out, block[done:], 0)
}

// matchesGo writes every sequence that ends in a match. Each takes the first place at which an
// offset gives a match, and there the offset that gives the longer one.
func (p *packer) matchesGo(dst, block []byte, planeLen int) (out, done int) {
	last := len(block) - matchMargin
	for at := 0; at <= last; {
		starts := p.repeats.starts(at) | p.copies.starts(at)
		if starts == 0 {
			at += windowBits - minMatch + 1
			continue
		}
		at += bits.TrailingZeros64(starts)
		if at > last {
			break
		}
		end, offset := p.repeats.end(at), 1
		if other := p.copies.end(at); other > end {
			end, offset = other, planeLen
		}
		length := end - at - minMatch
		out = putLiterals(dst, out, block[done:at], byte(min(length, longLength)))
		binary.LittleEndian.PutUint16(dst[out:], uint16(offset))
		out += 2
		if length >= longLength {
			out = putLength(dst, out, length-longLength)
		}
		at, done = end, end
	}
	return out, done
}

// putLiterals writes a sequence up to its offset. Token has the length of the match.
func putLiterals(dst []byte, out int, literals []byte, token byte) int {
	n := len(literals)
	dst[out] = byte(min(n, longLength)<<4) | token
	out++
	if n >= longLength {
		out = putLength(dst, out, n-longLength)
	}
	copy(dst[out:out+n], literals)
	return out + n
}

func putLength(dst []byte, out, n int) int {
	for ; n >= 255; n -= 255 {
		dst[out] = 255
		out++
	}
	dst[out] = byte(n)
	return out + 1
}
