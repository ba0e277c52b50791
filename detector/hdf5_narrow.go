package detector

import (
	"encoding/binary"
	"fmt"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
)

// readNarrowed reads frames of integers that are not uint16.
func (s *stackReader) readNarrowed(dst []byte, at, frames int) error {
	pixels, size := s.rows*s.cols, s.frames.DType.Size()
	// A group is read at once. If it is one frame, that is still in the cache when it is narrowed.
	group, threads := frames, s.threads
	if s.frames.ReadsOverlap() && frames >= s.threads && pixels >= narrowPiece {
		group, threads = 1, 1
	}
	return spread(s.threads, frames/group, func(worker, job int) error {
		first := at + job*group
		out := dst[job*group*pixels*2:][:group*pixels*2]
		in := out
		if size != 2 {
			in = s.wide.get(worker, group*pixels*size)
		}
		if err := s.frames.Read(in, first, threads); err != nil {
			return err
		}
		return spread(threads, group, func(_, i int) error {
			return s.narrowFrame(out[i*pixels*2:][:pixels*2], in[i*pixels*size:][:pixels*size], first+i)
		})
	})
}

// narrowPiece is the pixels that are tried at once in the quick way.
const narrowPiece = 4096

// narrowFrame makes 0 of a masked pixel that does not fit, since that is its mark. For int16, out
// is in.
func (s *stackReader) narrowFrame(out, in []byte, position int) error {
	dtype, pixels := s.frames.DType, raw.As[uint16](out)
	size := dtype.Size()
	for next := 0; next < len(pixels); {
		end := min(next+narrowPiece, len(pixels))
		if narrowQuickly(out[2*next:2*end], in[size*next:size*end], dtype) {
			next = end
		}
		for ; next < end; next++ {
			bad, value := narrow(pixels[next:end], in[size*next:size*end], dtype)
			if value == nil {
				next = end
				break
			}
			if next += bad; s.mask == nil || s.mask[next] == 0 {
				return fmt.Errorf("%v: frame %d has %v at row %d, column %d, "+
					"which does not fit a pixel of 0 to 65535",
					s.frames, position, value, next/s.cols, next%s.cols)
			}
			pixels[next] = 0
		}
	}
	return nil
}

// narrowQuickly works on 64 bits at a time. It reports false if it cannot, or if a value does
// not fit.
func narrowQuickly(out, in []byte, dtype frame.DType) bool {
	const step = 64
	if len(in)%step != 0 {
		return false
	}
	le := binary.LittleEndian
	var all uint64
	switch dtype {
	case frame.Int16:
		blocks := raw.As[[step]byte](in)
		for i := range blocks {
			b := &blocks[i]
			all |= (le.Uint64(b[0:]) | le.Uint64(b[8:])) | (le.Uint64(b[16:]) | le.Uint64(b[24:])) |
				((le.Uint64(b[32:]) | le.Uint64(b[40:])) | (le.Uint64(b[48:]) | le.Uint64(b[56:])))
		}
		return all&0x8000_8000_8000_8000 == 0
	case frame.Int32, frame.Uint32:
		blocks := raw.As[[step / 2]byte](in)
		halves := raw.As[[step / 4]byte](out)[:len(blocks)]
		for i := range blocks {
			b, half := &blocks[i], &halves[i]
			w, x, y, z := le.Uint64(b[0:]), le.Uint64(b[8:]), le.Uint64(b[16:]), le.Uint64(b[24:])
			all |= (w | x) | (y | z)
			le.PutUint32(half[0:], uint32(w|w>>16))
			le.PutUint32(half[4:], uint32(x|x>>16))
			le.PutUint32(half[8:], uint32(y|y>>16))
			le.PutUint32(half[12:], uint32(z|z>>16))
		}
		return all&0xffff0000_ffff0000 == 0
	}
	return false
}
