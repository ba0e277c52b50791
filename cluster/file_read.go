package cluster

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/stage"
)

// maxCount is above the pixels of the largest frame.
const maxCount = 1 << 30

// Reader reads a .clust file, a frame or a batch at a time. It is for one goroutine at a time.
type Reader struct {
	path     string
	file     *os.File
	in       *bufio.Reader
	format   Format
	sidecar  *Sidecar
	partial  bool
	warnings []frame.Warning

	size, offset     int64
	frames, clusters int
	records          *device.Buffer
	err              error
}

// Open opens a .clust file. Its sidecar gives the format, and a field set in format must then agree with it. With
// no sidecar, fields left at zero are 3 and Int32.
//
// A file named *.partial is one whose writer has not ended, or was killed: it reads as its whole frames, with a
// warning. Any other file that ends inside a frame is an error.
func Open(path string, format Format) (*Reader, error) {
	file, size, err := input.Open(path)
	if err != nil {
		return nil, err
	}
	r := &Reader{path: path, file: file, size: size, in: bufio.NewReaderSize(file, 64<<10)}
	if err := r.describe(format); err != nil {
		_ = file.Close()
		return nil, err
	}
	return r, nil
}

func (r *Reader) describe(asked Format) (err error) {
	final, partial := strings.CutSuffix(r.path, output.Suffix)
	if r.partial = partial; partial {
		r.sidecar, err = readPartialSidecar(final, r.size)
	} else {
		r.sidecar, err = readSidecar(final + sidecarSuffix)
	}
	if err != nil {
		return err
	}
	s, known := r.sidecar, Format{3, frame.Int32}
	if s != nil {
		known = s.Format
	}
	r.format = Format{cmp.Or(asked.Size, known.Size), cmp.Or(asked.DType, known.DType)}
	switch err := r.format.check(); {
	case err != nil:
		return fmt.Errorf("%s: %w", r.path, err)
	case s != nil && r.format != known:
		return fmt.Errorf("%s: its sidecar says %s, not %s", r.path, known.describe(), r.format.describe())
	case partial:
		r.warn("partial_file", "%s was left by a run that has not ended, or that failed; only its whole frames are read", r.path)
	case s != nil && s.Bytes != r.size:
		return fmt.Errorf("%s: %d bytes, and its sidecar says %d: the file was cut or changed, or the sidecar is another file's", r.path, r.size, s.Bytes)
	case s != nil && !s.Finished:
		r.warn("unfinished", "%s holds only the %d frames searched before its run was stopped; run it again for the rest", r.path, s.Frames)
	}
	return nil
}

func readPartialSidecar(final string, size int64) (*Sidecar, error) {
	if s, err := readSidecar(final + sidecarSuffix + output.Suffix); s != nil || err != nil {
		return s, err
	}
	// The writer renames the sidecar first, and may have got no further. An earlier run's does not fit the size.
	if s, _ := readSidecar(final + sidecarSuffix); s != nil && s.Bytes == size {
		return s, nil
	}
	return nil, nil
}

func (f Format) describe() string { return fmt.Sprintf("%d×%d %v", f.Size, f.Size, f.DType) }

func (r *Reader) warn(code, format string, args ...any) {
	r.warnings = append(r.warnings, frame.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

// Format returns the layout of the records.
func (r *Reader) Format() Format { return r.format }

// Sidecar returns the file's sidecar, if it has one.
func (r *Reader) Sidecar() (Sidecar, bool) {
	if r.sidecar == nil {
		return Sidecar{}, false
	}
	return *r.sidecar, true
}

// Warnings has the code partial_file or unfinished if the file does not hold a whole run.
func (r *Reader) Warnings() []frame.Warning { return slices.Clone(r.warnings) }

// Read returns the next frame's clusters, which are valid until the next call, and io.EOF after the last. Their
// Number is the 32 bits in the file, taken as unsigned. After an error, every call returns it.
func (r *Reader) Read() (c Clusters, err error) {
	if r.err == nil {
		c, r.err = r.read()
	}
	return c, r.err
}

func (r *Reader) read() (Clusters, error) {
	number, size, err := r.peek()
	if err != nil {
		return Clusters{}, err
	}
	if r.records == nil || r.records.Len() < size {
		room := min(int64(size+size/4), r.size-r.offset)
		if err := stage.Grow(&r.records, int(room), device.CPU().Alloc); err != nil {
			return Clusters{}, r.failed(err)
		}
	}
	records := r.records.Bytes()[:size:size]
	if err := r.take(records); err != nil {
		return Clusters{}, err
	}
	return Clusters{r.format, number, records}, nil
}

// ReadBatch returns the next frames, as many as fit in room, a host buffer. Their records lie at its start, and the
// batch holds a reference to it. A single frame that does not fit comes in memory of its own. The frames before a
// damaged one come first, and then the errors of Read.
func (r *Reader) ReadBatch(room *device.Buffer) (*Batch, error) {
	if room == nil || room.Released() || room.GPU() != nil {
		return nil, errors.New("cluster: a batch is read into a host buffer")
	}
	const mostFrames = 1 << 16 // bounds a batch of empty frames
	b := &Batch{format: r.format, starts: []int{0}}
	used := 0
	for r.err == nil && b.Len() < mostFrames {
		var number uint64
		var size int
		if number, size, r.err = r.peek(); r.err != nil {
			break
		}
		if used+size > room.Len() && b.Len() > 0 {
			break
		}
		if size > room.Len() {
			if room, r.err = device.CPU().Alloc(size); r.err != nil {
				break
			}
			defer room.Release()
		}
		if r.err = r.take(room.Bytes()[used:][:size]); r.err != nil {
			break
		}
		used += size
		b.numbers = append(b.numbers, number)
		b.starts = append(b.starts, used/r.format.RecordSize())
	}
	if b.Len() == 0 {
		return nil, r.err
	}
	var err error
	if b.records, err = room.Slice(0, used, nil); err != nil {
		return nil, err
	}
	return b, nil
}

// peek returns the next frame's number and the bytes in its records, and leaves the frame for take.
func (r *Reader) peek() (number uint64, size int, err error) {
	left := r.size - r.offset
	if left == 0 {
		return 0, 0, r.end()
	}
	if left < frameHeaderSize {
		return 0, 0, r.cut("%d bytes are left of its %d-byte header", left, frameHeaderSize)
	}
	header, err := r.in.Peek(frameHeaderSize)
	if err != nil {
		return 0, 0, r.failed(err)
	}
	count := binary.LittleEndian.Uint32(header[4:])
	if count > maxCount {
		return 0, 0, r.damaged("is damaged", "it claims %d clusters", count)
	}
	n := int64(count) * int64(r.format.RecordSize())
	if left -= frameHeaderSize; n > left {
		return 0, 0, r.cut("its %d clusters need %d bytes, and %d are left", count, n, left)
	}
	return uint64(binary.LittleEndian.Uint32(header)), int(n), nil
}

// take reads the records of the frame that peek has described.
func (r *Reader) take(records []byte) error {
	_, _ = r.in.Discard(frameHeaderSize) // peek has buffered it
	if _, err := io.ReadFull(r.in, records); err != nil {
		return r.failed(err)
	}
	r.offset += frameHeaderSize + int64(len(records))
	r.frames++
	r.clusters += len(records) / r.format.RecordSize()
	return nil
}

func (r *Reader) end() error {
	if s := r.sidecar; s != nil && !r.partial && (s.Frames != r.frames || s.Clusters != r.clusters) {
		return fmt.Errorf("%s: %d frames with %d clusters, and its sidecar says %d with %d: one of the two was changed",
			r.path, r.frames, r.clusters, s.Frames, s.Clusters)
	}
	return io.EOF
}

func (r *Reader) cut(format string, args ...any) error {
	if r.partial {
		return io.EOF
	}
	return r.damaged("is cut short", format, args...)
}

func (r *Reader) damaged(verdict, format string, args ...any) error {
	if r.sidecar == nil {
		verdict += ", or its records are not " + r.format.describe()
	}
	return fmt.Errorf("%s %s: frame %d, at byte %d: %s", r.path, verdict, r.frames, r.offset, fmt.Sprintf(format, args...))
}

// failed never wraps io.EOF, which would pass for a clean end.
func (r *Reader) failed(err error) error {
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return fmt.Errorf("%s: frame %d, at byte %d: %w", r.path, r.frames, r.offset, err)
}

// Close closes the file.
func (r *Reader) Close() error {
	r.err = fmt.Errorf("%s: %w", r.path, os.ErrClosed)
	return r.file.Close()
}
