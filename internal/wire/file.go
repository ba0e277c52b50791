package wire

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/parallel"
)

// large is the size from which a file is worth several threads, and its freeing a goroutine.
const large = 1 << 20

// inPieces covers n bytes, with all cores if they are many, and returns an error if there was any.
func inPieces(n int, do func(from, to int) error) error {
	if n < large {
		return do(0, n)
	}
	size := 256 << 10
	if n >= 64<<20 {
		size = 2 << 20 // one page table, so that threads do not share its lock
	}
	errs := make([]error, parallel.Threads(0))
	parallel.For(len(errs), (n+size-1)/size, func(worker, i int) {
		if errs[worker] == nil {
			errs[worker] = do(i*size, min(n, (i+1)*size))
		}
	})
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}

// An outFile takes the arrays of one message. No reader knows its name before it is complete.
type outFile struct {
	dir       *Dir
	name      string
	file      *os.File
	reuse     bool
	end, size int64
	mapped    []byte // from the start of the file
}

// append returns where it has put data.
func (f *outFile) append(data []byte) (int64, error) {
	offset := (f.end + 63) &^ 63 // a reader may map the file and use the elements in place
	if len(data) == 0 {
		return 0, nil
	}
	f.end = offset + int64(len(data))
	done, err := f.writeMapped(data, offset)
	if !done {
		_, err = f.file.WriteAt(data, offset)
	}
	if err != nil {
		return 0, fmt.Errorf("writing %s: %w", filepath.Join(f.dir.root.Name(), f.name), err)
	}
	f.size = max(f.size, f.end)
	return offset, nil
}

// finish hands a result over to its reader, or removes it if the message has failed.
func (f *outFile) finish(err error) error {
	f.unmap()
	if err = errors.Join(err, f.file.Close()); err != nil {
		f.dir.remove(f.name)
		return err
	}
	f.dir.keep(result{f.name, f.size, time.Now()})
	return nil
}

func (f *outFile) discard() {
	f.unmap()
	_ = f.file.Close()
	f.dir.remove(f.name)
}

// splitRef takes "path[:offset[:size]]" apart.
func splitRef(ref string) (name string, numbers []int64, err error) {
	for len(numbers) < 2 {
		i := strings.LastIndexByte(ref, ':')
		if i < 1 || i == len(ref)-1 || strings.Trim(ref[i+1:], "0123456789") != "" {
			break
		}
		n, err := strconv.ParseInt(ref[i+1:], 10, 64)
		if err != nil {
			return "", nil, errors.New("the offset or size is out of range")
		}
		ref, numbers = ref[:i], append([]int64{n}, numbers...)
	}
	return ref, numbers, nil
}

// open opens a regular file within the directory, and returns its size.
func (d *Dir) open(name string) (*os.File, int64, error) {
	if !filepath.IsLocal(name) || strings.Contains(name, "://") {
		return nil, 0, errors.New("not a relative path within the binref directory")
	}
	regular := func(info fs.FileInfo, err error) (int64, error) {
		if e, ok := errors.AsType[*fs.PathError](err); ok {
			return 0, e.Err // without our own path
		}
		if err != nil || !info.Mode().IsRegular() {
			return 0, errors.New("not a regular file")
		}
		return info.Size(), nil
	}
	// Merely opening a device or a FIFO can block or have effects: look first, and again in case it was swapped.
	if _, err := regular(d.root.Stat(name)); err != nil {
		return nil, 0, err
	}
	f, err := d.root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0)
	if err != nil {
		_, err = regular(nil, err)
		return nil, 0, err
	}
	size, err := regular(f.Stat())
	if err != nil {
		_ = f.Close()
		return nil, 0, err
	}
	return f, size, nil
}

// consume removes a file that has been read.
func (d *Dir) consume(name string, f *os.File) {
	if info, err := f.Stat(); err == nil && info.Size() >= large && runtime.GOOS != "windows" {
		// Its pages are freed by the last close, which nobody needs to wait for.
		defer func() { go f.Close() }()
	} else {
		_ = f.Close()
	}
	d.remove(name)
}

func (m *Message) fromFile(e envelope) (frame.Array, error) {
	if m.Dir == nil {
		return frame.Array{}, undecodable(Binref, "no directory is set for binref files")
	}
	name, numbers, err := splitRef(e.buffer.(string))
	if err != nil {
		return frame.Array{}, undecodable(Binref, "%v", err)
	}
	offset, n := int64(0), int64(e.ByteSize())
	if len(numbers) > 0 {
		offset = numbers[0]
	}
	if e.lz4 {
		if len(numbers) < 2 {
			return frame.Array{}, undecodable(Binref, "with compression the buffer must be path:offset:size")
		}
		if n = numbers[1]; n > m.codec.opts.MaxBody {
			return frame.Array{}, fault(TooLarge, "a compressed array has more than %d bytes", m.codec.opts.MaxBody)
		}
	}
	f, size, err := m.Dir.open(name)
	if err != nil {
		return frame.Array{}, undecodable(Binref, "%.200q: %v", name, err)
	}
	if m.Consume && m.files[name] == nil {
		if m.files == nil {
			m.files = map[string]*os.File{}
		}
		m.files[name] = f
	} else {
		defer f.Close()
	}
	if n > 0 && n > size-offset {
		return frame.Array{}, undecodable(Binref, "%.200q has %d bytes, too few for %d at offset %d", name, size, n, offset)
	}
	if e.lz4 {
		return m.codec.expand(e, io.NewSectionReader(f, offset, n), n)
	}
	a, err := m.codec.host.array(e.DType(), e.Shape())
	if err != nil {
		return a, err
	}
	data := a.Bytes()
	if err := inPieces(len(data), func(from, to int) error {
		_, err := f.ReadAt(data[from:to], offset+int64(from))
		return err
	}); err != nil {
		a.Release()
		return frame.Array{}, undecodable(Binref, "reading %.200q: %v", name, err)
	}
	return a, nil
}
