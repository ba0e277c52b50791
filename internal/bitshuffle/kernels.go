package bitshuffle

import "encoding/binary"

// shuffleGo turns one block, a multiple of 8 elements, into its bit planes.
func shuffleGo(planes, elements []byte, elemSize int) {
	planeLen := len(elements) / (8 * elemSize)
	for at := range planeLen {
		group := elements[at*8*elemSize:][:8*elemSize]
		for j := range elemSize {
			var square uint64
			for i := range 8 {
				square |= uint64(group[i*elemSize+j]) << (8 * i)
			}
			square = transpose(square)
			for k := range 8 {
				planes[(8*j+k)*planeLen+at] = byte(square >> (8 * k))
			}
		}
	}
}

// unshuffleGo undoes shuffleGo.
func unshuffleGo(elements, planes []byte, elemSize int) {
	planeLen := len(elements) / (8 * elemSize)
	for at := range planeLen {
		group := elements[at*8*elemSize:][:8*elemSize]
		for j := range elemSize {
			var square uint64
			for k := range 8 {
				square |= uint64(planes[(8*j+k)*planeLen+at]) << (8 * k)
			}
			square = transpose(square)
			for i := range 8 {
				group[i*elemSize+j] = byte(square >> (8 * i))
			}
		}
	}
}

// transpose moves bit k of byte i to bit i of byte k.
func transpose(x uint64) uint64 {
	t := (x ^ x>>7) & 0x00aa00aa00aa00aa
	x ^= t ^ t<<7
	t = (x ^ x>>14) & 0x0000cccc0000cccc
	x ^= t ^ t<<14
	t = (x ^ x>>28) & 0x00000000f0f0f0f0
	return x ^ t ^ t<<28
}

// equalBitsGo sets bit i of bits[w] if a and b agree in byte 64w + i, and clears it if not.
func equalBitsGo(bits []uint64, a, b []byte) {
	const low7 = 0x7f7f7f7f7f7f7f7f
	for w := range bits {
		var word uint64
		for i := 0; i < 64; i += 8 {
			x := binary.LittleEndian.Uint64(a[64*w+i:]) ^ binary.LittleEndian.Uint64(b[64*w+i:])
			zero := ^((x&low7 + low7) | x | low7) // the top bit of each byte that is 0
			word |= (zero >> 7) * 0x0102040810204080 >> 56 << i
		}
		bits[w] = word
	}
}
