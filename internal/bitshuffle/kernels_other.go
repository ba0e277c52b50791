//go:build !amd64

package bitshuffle

func shuffleBlock(planes, elements []byte, elemSize int) { shuffleGo(planes, elements, elemSize) }

func unshuffleBlock(elements, planes []byte, elemSize int) {
	unshuffleGo(elements, planes, elemSize)
}

func equalBits(bits []uint64, a, b []byte) { equalBitsGo(bits, a, b) }

func (p *packer) matches(dst, block []byte, planeLen int, _ []byte) (out, done int) {
	return p.matchesGo(dst, block, planeLen)
}
