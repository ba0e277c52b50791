package wire

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
)

// DirOptions bound the files that were written and that their reader has not removed. Zero means the default.
type DirOptions struct {
	MaxAge   time.Duration // 1 h
	MaxBytes int64         // 4 GiB; the newest file stays whatever its size
}

const (
	resultPrefix = "photonflow-" // only files of this name are ever cleaned up
	leastCharge  = 64 << 10      // for a file, so that their number is bounded too
	spareFiles   = 8
)

// Dir is a directory of binref files, which no name can leave. It may be used from any goroutine.
type Dir struct {
	root  *os.Root
	opts  DirOptions
	adopt sync.Once

	mu      sync.Mutex
	results []result // oldest first
	bytes   int64
	timer   *time.Timer // set while an expiry is due
	spare   []*outFile
	closed  bool
}

type result struct {
	name string
	size int64
	made time.Time
}

// OpenDir opens a directory that exists.
func OpenDir(path string, o DirOptions) (*Dir, error) {
	root, err := os.OpenRoot(path)
	if err != nil {
		return nil, err
	}
	return &Dir{root: root, opts: DirOptions{cmp.Or(o.MaxAge, time.Hour), cmp.Or(o.MaxBytes, 4<<30)}}, nil
}

// Close removes the files kept for reuse. Results stay for their readers. The directory may be nil.
func (d *Dir) Close() error {
	if d == nil {
		return nil
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.timer != nil {
		d.timer.Stop()
	}
	for _, f := range d.spare {
		f.discard()
	}
	d.spare, d.closed = nil, true
	return d.root.Close()
}

// CheckRunID returns an *Error if id cannot be part of a folder's name.
func CheckRunID(id string) error {
	bad := func(r rune) bool { return r < ' ' || r == '\ufffd' || strings.ContainsRune(`/\`, r) }
	if len(id) > 200 || strings.ContainsFunc(id, bad) || strings.Contains(id, "..") {
		return fault("value_error", `run_id may have up to 200 bytes, and no "/", "\", ".." or control character`)
	}
	return nil
}

// create returns a file for the arrays of one message.
func (d *Dir) create(runID string, reuse bool) (*outFile, error) {
	if err := CheckRunID(runID); err != nil {
		return nil, err
	}
	name, folder := resultPrefix+rand.Text()+".bin", "run_"+runID
	if reuse {
		if f := d.takeSpare(); f != nil {
			return f, nil
		}
		name = "input-" + name
	} else if d.adopt.Do(d.adoptResults); runID != "" {
		name = folder + "/" + name
	}
	for try := 0; ; try++ {
		if path.Dir(name) != "." {
			_ = d.root.Mkdir(folder, 0o777) // it may exist, and any other failure shows below
		}
		f, err := d.root.OpenFile(name, os.O_RDWR|os.O_CREATE|os.O_EXCL, 0o666)
		if err == nil {
			return &outFile{dir: d, name: name, file: f, reuse: reuse}, nil
		}
		// Whoever removes the last file of a folder removes the folder too.
		if !errors.Is(err, fs.ErrNotExist) || try == 8 {
			return nil, fmt.Errorf("binref directory %s: %w", d.root.Name(), err)
		}
	}
}

func (d *Dir) takeSpare() *outFile {
	d.mu.Lock()
	defer d.mu.Unlock()
	for len(d.spare) > 0 {
		f := d.spare[len(d.spare)-1]
		d.spare = d.spare[:len(d.spare)-1]
		if info, err := d.root.Lstat(f.name); err == nil && info.Size() >= int64(len(f.mapped)) {
			f.end = 0
			return f
		}
		f.discard() // somebody has tidied the directory
	}
	return nil
}

// recycle keeps a file for the next message.
func (f *outFile) recycle() {
	d := f.dir
	d.mu.Lock()
	defer d.mu.Unlock()
	total := f.size
	for _, s := range d.spare {
		total += s.size
	}
	if d.closed || len(d.spare) >= spareFiles || total > d.opts.MaxBytes {
		f.discard()
		return
	}
	d.spare = append(d.spare, f)
}

// adoptResults brings what an earlier process left under the same bounds.
func (d *Dir) adoptResults() {
	var found []result
	for _, pattern := range []string{resultPrefix + "*.bin", "run_*/" + resultPrefix + "*.bin"} {
		names, _ := fs.Glob(d.root.FS(), pattern)
		for _, name := range names {
			ours := len(path.Base(name)) == len(resultPrefix+rand.Text()+".bin")
			if info, err := d.root.Lstat(name); ours && err == nil && info.Mode().IsRegular() {
				found = append(found, result{name, info.Size(), info.ModTime()})
			}
		}
	}
	slices.SortFunc(found, func(a, b result) int { return a.made.Compare(b.made) })
	d.keep(found...)
}

// keep records results, and removes the oldest beyond the bounds.
func (d *Dir) keep(results ...result) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, r := range results {
		r.size = max(r.size, leastCharge)
		d.results, d.bytes = append(d.results, r), d.bytes+r.size
	}
	if d.bytes > d.opts.MaxBytes {
		// What readers have removed must not cost a slower reader its file.
		d.results = slices.DeleteFunc(d.results, func(r result) bool {
			_, err := d.root.Lstat(r.name)
			if err != nil {
				d.remove(r.name)
				d.bytes -= r.size
			}
			return err != nil
		})
		// Going well below the bound makes that search rare.
		for len(d.results) > 1 && d.bytes > d.opts.MaxBytes/4*3 {
			d.dropOldest()
		}
	}
	d.expire()
}

func (d *Dir) expire() {
	for len(d.results) > 0 && time.Since(d.results[0].made) >= d.opts.MaxAge {
		d.dropOldest()
	}
	if len(d.results) > 0 && d.timer == nil && !d.closed {
		d.timer = time.AfterFunc(d.opts.MaxAge-time.Since(d.results[0].made), func() {
			d.mu.Lock()
			defer d.mu.Unlock()
			d.timer = nil
			d.expire()
		})
	}
}

func (d *Dir) dropOldest() {
	d.remove(d.results[0].name)
	d.results, d.bytes = d.results[1:], d.bytes-d.results[0].size
}

// remove removes a file, and its run's folder if that is then empty.
func (d *Dir) remove(name string) {
	_ = d.root.Remove(name)
	if folder := path.Dir(name); strings.HasPrefix(folder, "run_") {
		_ = d.root.Remove(folder + "/") // the slash spares a link
	}
}
