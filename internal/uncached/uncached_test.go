package uncached

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"
)

func TestCopyEqualsTheBuiltInAtEveryAlignment(t *testing.T) {
	src := make([]byte, 600)
	_, _ = rand.NewChaCha8([32]byte{}).Read(src)
	for offset := range 2 * line {
		for n := range 5 * line {
			got := bytes.Repeat([]byte{0xA5}, len(src))
			want, from := slices.Clone(got), src[offset*7%line:][:n]
			copy(want[offset:], from)
			Copy(got[offset:][:n], from)
			if !bytes.Equal(got, want) {
				t.Fatalf("%d bytes at offset %d differ from those of copy", n, offset)
			}
		}
	}
}
