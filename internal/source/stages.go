package source

import (
	"context"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
)

// GainCodes counts frames by the two top bits that most of their words have.
type GainCodes [4]int

// Forced reports whether the frames look like JUNGFRAU's darks: some in G0, and some in forced G1 or G2.
func (c *GainCodes) Forced() bool { return c[0] > 0 && c[1]+c[3] > 0 && c[2] == 0 }

// Watch returns src, whose uint16 frames on the host are counted as they are read.
func (c *GainCodes) Watch(src frame.Source) frame.Source { return codeWatch{src, c} }

type codeWatch struct {
	frame.Source
	frames *GainCodes
}

func (w codeWatch) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	frames, err := w.Source.Read(ctx, into)
	if err != nil || frames.OnGPU() {
		return frames, err
	}
	const samples, padding = 64, 0xFFFF
	for words := range slices.Chunk(raw.As[uint16](frames.Bytes()), frames.Size()/frames.Len()) {
		var codes [4]int
		for i := 0; i < len(words); i += len(words)/samples | 1 {
			if words[i] != padding {
				codes[words[i]>>14]++
			}
		}
		w.frames[slices.Index(codes[:], slices.Max(codes[:]))]++
	}
	return frames, nil
}
