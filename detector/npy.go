package detector

import (
	"fmt"
	"math"
	"os"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/raw"
)

const (
	maxNpyBytes  = 1 << 48
	npyPiece     = 256 << 10 // what a thread reads at once
	fortranBlock = 64 << 20
)

// npyReader reads the frames of a .npy file.
type npyReader struct {
	npy.Header
	f                  *os.File
	frames, rows, cols int
	out                frame.DType
	threads            int
	scratch            scratch

	// A file in Fortran order has each pixel's frames together, so it is read a block of frames at a time.
	block              []byte // in C order
	blockFrom, blockTo int
}

func (r *Run) loadNpy(path string) error {
	size, err := fileSize(path)
	if err != nil {
		return err
	}
	n := &npyReader{threads: r.opt.Threads, scratch: make(scratch, r.opt.Threads)}
	if n.f, err = os.Open(path); err != nil {
		return err
	}
	r.reader = n
	if n.Header, err = npy.ReadHeader(n.f); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	shape := n.Shape
	if len(shape) == 2 {
		shape = []int{1, shape[0], shape[1]}
	}
	if len(shape) != 3 {
		return fmt.Errorf("%s: the shape %v is not (frames, rows, cols) or (rows, cols)", path, shape)
	}
	n.rows, n.cols, n.out = shape[1], shape[2], n.DType
	if frame.Int8 <= n.DType && n.DType <= frame.Uint64 {
		n.out = frame.Uint16
	}
	r.meta = Metadata{Path: path, Format: "npy", Rows: n.rows, Cols: n.cols, DType: n.out}
	r.meta.addFile(path, size)
	if err := checkShape(n.rows, n.cols); err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	frameBytes := int64(n.rows * n.cols * n.DType.Size())
	have, want := size-n.Offset, int64(shape[0])*frameBytes
	n.frames = int(min(have, want) / frameBytes)
	switch {
	case n.out != frame.Uint16 && n.out != frame.Float32 && n.out != frame.Float64:
		return fmt.Errorf("%s: the elements are %v; frames must be integers, float32 or float64", path, n.DType)
	case want == 0:
		return fmt.Errorf("%s: the shape %v holds no frames", path, shape)
	case have < want && (n.frames == 0 || n.Fortran || want > maxNpyBytes):
		return fmt.Errorf("%s: cut short: %v %v needs %d bytes, and %d follow the header", path, n.DType, n.Shape, want, have)
	case have < want:
		r.warn("truncated_file", "%s was cut short: %d whole frames are read of the %d in its header; copy or write it again", path, n.frames, shape[0])
	case have > want:
		r.warn("trailing_data", "%s has %d bytes after its array, which are not read; if arrays were appended, save them as one", path, have-want)
	}
	r.meta.Frames = n.frames
	return nil
}

func (n *npyReader) seek(int) error { return nil }

func (n *npyReader) close() { n.f.Close() }

func (n *npyReader) read(dst []byte, numbers []uint64, at int, _ *tally) (positions, frames int, err error) {
	frames = len(numbers)
	if n.Fortran {
		if err := n.loadBlock(at); err != nil {
			return 0, 0, err
		}
		frames = min(frames, n.blockTo-at)
	}
	pixels, size, outSize := n.rows*n.cols, n.DType.Size(), n.out.Size()
	total, piece := frames*pixels, npyPiece/size
	err = spread(n.threads, (total+piece-1)/piece, func(worker, job int) error {
		first, count := job*piece, min(piece, total-job*piece)
		out := dst[first*outSize:][:count*outSize]
		in := out
		if n.DType != n.out {
			in = n.scratch.get(worker, count*size)
		}
		if n.Fortran {
			copy(in, n.block[((at-n.blockFrom)*pixels+first)*size:])
		} else if err := readAt(n.f, in, n.Offset+int64(at*pixels+first)*int64(size)); err != nil {
			return err
		}
		if n.BigEndian {
			npy.Swap(in, n.DType)
		}
		if i, value := narrow(raw.As[uint16](out), in, n.DType); value != nil {
			i += first
			return fmt.Errorf("%s: frame %d has %v at row %d, column %d, which does not fit a pixel of 0 to 65535",
				n.f.Name(), at+i/pixels, value, i%pixels/n.cols, i%n.cols)
		}
		return nil
	})
	if err != nil && frames > 1 { // the frames before a bad one are still delivered
		return n.read(dst, numbers[:frames/2], at, nil)
	}
	if err != nil {
		return 0, 0, err
	}
	for i := range frames {
		numbers[i] = uint64(at + i)
	}
	return frames, frames, nil
}

// loadBlock makes the block hold the frame at.
func (n *npyReader) loadBlock(at int) error {
	if n.blockFrom <= at && at < n.blockTo {
		return nil
	}
	pixels, size := n.rows*n.cols, n.DType.Size()
	frames := min(max(fortranBlock/(pixels*size), 1), n.frames-at)
	if len(n.block) < frames*pixels*size {
		n.block = make([]byte, frames*pixels*size)
	}
	// One read takes several pixels if the frames between them cost less than another read.
	stride, group := n.frames*size, 1
	if stride <= 8<<10 {
		group = npyPiece / stride
	}
	n.blockFrom, n.blockTo = at, at
	// A job is a band of rows, so that threads do not write to the same cache lines.
	band := min(max(group, 8), n.rows)
	err := spread(n.threads, (n.rows+band-1)/band, func(worker, job int) error {
		end := min((job+1)*band, n.rows)
		for col := range n.cols {
			for row := job * band; row < end; row += group {
				count := min(group, end-row)
				b := n.scratch.get(worker, (count-1)*stride+frames*size)
				if err := readAt(n.f, b, n.Offset+int64(col*n.rows+row)*int64(stride)+int64(at*size)); err != nil {
					return err
				}
				for i := range count {
					for f := range frames {
						copy(n.block[(f*pixels+(row+i)*n.cols+col)*size:][:size], b[i*stride+f*size:])
					}
				}
			}
		}
		return nil
	})
	if err == nil {
		n.blockTo += frames
	}
	return err
}

// narrow converts integers of another type than uint16. It returns the first that does not fit, or nil.
func narrow(dst []uint16, src []byte, dtype frame.DType) (int, any) {
	switch dtype {
	case frame.Int8:
		return narrowFrom[int8](dst, src)
	case frame.Int16:
		return narrowFrom[int16](dst, src)
	case frame.Int32:
		return narrowFrom[int32](dst, src)
	case frame.Int64:
		return narrowFrom[int64](dst, src)
	case frame.Uint8:
		return narrowFrom[uint8](dst, src)
	case frame.Uint32:
		return narrowFrom[uint32](dst, src)
	case frame.Uint64:
		return narrowFrom[uint64](dst, src)
	}
	return 0, nil
}

func narrowFrom[T int8 | int16 | int32 | int64 | uint8 | uint32 | uint64](dst []uint16, src []byte) (int, any) {
	for i, v := range raw.As[T](src) {
		if uint64(v) > math.MaxUint16 { // negative ones too
			return i, v
		}
		dst[i] = uint16(v)
	}
	return 0, nil
}
