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

const (
	shortCopy = 16 // literals up to this many are copied in one move, which may overshoot
	// packedRoom is what pack may write for one block.
	packedRoom = targetBlock + targetBlock/255 + 16 + shortCopy
)

// A packer writes bit planes as an LZ4 block.
//
// The planes of detector frames are noise, or runs of one byte, or copies of the plane before (the
// sign bits of small numbers). So the packer has no hash table, and tries two offsets only: one
// byte and one plane. Vector code compares the whole block at both, and leaves a bit for each byte.
type packer struct {
	repeats, copies bitmap
}

// A bitmap has a bit for each byte of a block, and a spare word.
type bitmap [targetBlock/64 + 1]uint64

// compare sets the bits of the bytes that may be in a match, and equal the byte offset before them.
func (m *bitmap) compare(block []byte, offset int) {
	end := len(block) - lastLiterals
	first, words := (offset+63)/64, len(block)/64
	clear(m[:min(first, words)])
	m[words] = 0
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

// starts returns the bits of word w at which minMatch set bits begin.
func (m *bitmap) starts(w uint) uint64 {
	a, b := m[w], m[w+1]
	return a & (a>>1 | b<<63) & (a>>2 | b<<62) & (a>>3 | b<<61)
}

// end returns the first clear bit from i on.
func (m *bitmap) end(i uint) uint {
	w := i / 64
	gaps := ^m[w] >> (i % 64)
	for gaps == 0 {
		w++
		i, gaps = 64*w, ^m[w]
	}
	return i + uint(bits.TrailingZeros64(gaps))
}

// pack writes the block to dst, which has packedRoom bytes, and returns the packed length.
func (p *packer) pack(dst, block []byte, planeLen int) int {
	var out, done uint // in dst and in block
	if len(block) > matchMargin {
		p.repeats.compare(block, 1)
		p.copies.compare(block, planeLen)
		out, done = p.matches(dst, block, planeLen)
	}
	out = putLiterals(dst, out, block[done:], 0)
	return int(out)
}

// matches writes every sequence that ends in a match.
func (p *packer) matches(dst, block []byte, planeLen int) (out, done uint) {
	last := uint(len(block) - matchMargin)
	for w := uint(0); w <= last/64; w = max(w+1, done/64) {
		starts := p.repeats.starts(w) | p.copies.starts(w)
		for done < 64*(w+1) {
			if done > 64*w {
				starts &= ^uint64(0) << (done % 64)
			}
			at := 64*w + uint(bits.TrailingZeros64(starts))
			if starts == 0 || at > last {
				break
			}
			end, offset := p.repeats.end(at), 1
			if other := p.copies.end(at); other > end {
				end, offset = other, planeLen
			}
			length := end - at - minMatch
			token := byte(min(length, longLength))
			if n := at - done; n < longLength && done+shortCopy <= uint(len(block)) {
				to := (*[1 + shortCopy]byte)(dst[out:])
				to[0] = byte(n<<4) | token
				*(*[shortCopy]byte)(to[1:]) = [shortCopy]byte(block[done:])
				out += 1 + n
			} else {
				out = putLiterals(dst, out, block[done:at], token)
			}
			binary.LittleEndian.PutUint16(dst[out:], uint16(offset))
			out += 2
			if length >= longLength {
				out = putLength(dst, out, length-longLength)
			}
			done = end
		}
	}
	return out, done
}

// putLiterals writes a sequence up to its offset. Token has the length of the match.
func putLiterals(dst []byte, out uint, literals []byte, token byte) uint {
	n := uint(len(literals))
	dst[out] = byte(min(n, longLength)<<4) | token
	out++
	if n >= longLength {
		out = putLength(dst, out, n-longLength)
	}
	copy(dst[out:out+n], literals)
	return out + n
}

func putLength(dst []byte, out, n uint) uint {
	for ; n >= 255; n -= 255 {
		dst[out] = 255
		out++
	}
	dst[out] = byte(n)
	return out + 1
}
