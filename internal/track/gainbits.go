package track

import "encoding/binary"

// AnyGainBit reports whether any of the words has one.
func AnyGainBit(words []byte) bool {
	var all uint64
	for ; len(words) >= 32; words = words[32:] {
		le := binary.LittleEndian
		all |= le.Uint64(words) | le.Uint64(words[8:]) | le.Uint64(words[16:]) | le.Uint64(words[24:])
	}
	for ; len(words) >= 2; words = words[2:] {
		all |= uint64(binary.LittleEndian.Uint16(words))
	}
	return all&(GainBits*0x0001_0001_0001_0001) != 0
}
