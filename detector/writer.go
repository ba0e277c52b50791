package detector

import (
	"bufio"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/output"
)

// WriterOptions describe the run that a Writer writes.
type WriterOptions struct {
	Detector string // Moench, which is the default, or Jungfrau
	// Rows and Cols are the shape of a frame. A JUNGFRAU of whole modules of 512×1024 gets a port for each, and any
	// other shape is one port.
	Rows, Cols int
	// FramesPerFile is when a new data file starts; 0 is slsReceiver's 100 000 for MOENCH and 10 000 for JUNGFRAU.
	FramesPerFile int
	// Exposure and Period are recorded in the run; 0 is 10 µs and 1 ms.
	Exposure, Period time.Duration
	// Force lets Commit replace a run of the same name. Without it, Create fails with fs.ErrExist.
	Force bool
}

// Writer writes frames as slsReceiver does, with a JSON master of version 7.2. The files are called NAME.partial
// until Commit, which renames the master last.
type Writer struct {
	forced func(index int) int
	name   runName
	opt    WriterOptions
	master master
	layout *layout
	lock   *output.File // the master, whose lock keeps a second writer from the whole run
	files  []*os.File   // the current one of each port
	bufs   []*bufio.Writer
	paths  []string // final names of all files so far
	frames int
	last   uint64
	err    error
}

// Create starts a run. The path is that of its master, NAME_master_I.json.
func Create(path string, opt WriterOptions) (*Writer, error) {
	dir, base := filepath.Split(path)
	parts := masterName.FindStringSubmatch(base)
	if parts == nil || filepath.Ext(base) != ".json" {
		return nil, fmt.Errorf("%s: the master of a run must be named NAME_master_I.json", path)
	}
	opt.Detector = cmp.Or(opt.Detector, Moench)
	opt.Exposure, opt.Period = cmp.Or(opt.Exposure, 10*time.Microsecond), cmp.Or(opt.Period, time.Millisecond)
	opt.FramesPerFile = cmp.Or(opt.FramesPerFile, map[string]int{Moench: 100000, Jungfrau: 10000}[opt.Detector])
	switch err := checkShape(opt.Rows, opt.Cols); {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", path, err)
	case opt.Detector != Moench && opt.Detector != Jungfrau:
		return nil, fmt.Errorf("%s: detector %q: want %s or %s", path, opt.Detector, Moench, Jungfrau)
	case opt.FramesPerFile < 0 || opt.Exposure < 0 || opt.Period < 0:
		return nil, fmt.Errorf("%s: the frames in a file, the exposure and the period cannot be negative", path)
	}
	m := Metadata{Path: path, Detector: opt.Detector, PortsDown: 1, PortsAcross: 1, PortRows: opt.Rows, PortCols: opt.Cols}
	if opt.Detector == Jungfrau && opt.Rows%jungfrauRows == 0 && opt.Cols%jungfrauCols == 0 {
		m.PortsDown, m.PortsAcross, m.PortRows, m.PortCols = opt.Rows/jungfrauRows, opt.Cols/jungfrauCols, jungfrauRows, jungfrauCols
	}
	w := &Writer{name: runName{dir: dir, name: parts[1], index: parts[2]}, opt: opt, master: master{Metadata: m}}
	var err error
	if w.layout, err = newLayout(&w.master); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	if _, err := w.existing(); err != nil {
		return nil, err
	}
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("cannot write %s: it is not a regular file", path) // a link would part the master from its data
	}
	if w.lock, err = output.Create(path, opt.Force); err != nil {
		return nil, err
	}
	// The master takes its room on the disk now, so that a run whose frames did fit can be committed.
	if err := cmp.Or(w.writeMaster(), w.nextFiles()); err != nil {
		_ = w.Close()
		return nil, err
	}
	return w, nil
}

// existing returns the files of an earlier run of this name, masters first. They would be read as part of ours.
func (w *Writer) existing() (paths []string, err error) {
	for _, ext := range []string{".json", ".raw"} {
		if _, err := os.Lstat(w.name.master(ext)); err == nil {
			paths = append(paths, w.name.master(ext))
		}
	}
	ports, err := w.name.list()
	for _, files := range ports {
		for _, f := range files {
			paths = append(paths, f.path)
		}
	}
	if len(paths) > 0 && !w.opt.Force {
		return nil, fmt.Errorf("%s: %w", paths[0], fs.ErrExist)
	}
	return paths, err
}

func (w *Writer) create(path string) error {
	f, err := os.Create(path + output.Suffix)
	if err == nil {
		w.files, w.bufs, w.paths = append(w.files, f), append(w.bufs, bufio.NewWriterSize(f, 64<<10)), append(w.paths, path)
	}
	return err
}

func (w *Writer) closeFiles() (err error) {
	for i, f := range w.files {
		err = cmp.Or(err, w.bufs[i].Flush(), f.Sync(), f.Close())
	}
	w.files, w.bufs = nil, nil
	return err
}

func (w *Writer) nextFiles() error {
	err := w.closeFiles()
	for port := 0; port < len(w.layout.tiles) && err == nil; port++ {
		err = w.create(w.name.data(port, w.frames/w.opt.FramesPerFile))
	}
	return err
}

// ForceGains has the headers of JUNGFRAU's frames record a forced gain. For the frame of each
// index, stage returns 1 or 2 for G1 or G2, and otherwise 0.
func (w *Writer) ForceGains(stage func(index int) int) { w.forced = stage }

// Write adds uint16 frames in host memory, whose numbers must rise.
func (w *Writer) Write(s frame.Stack) error {
	if w.err != nil {
		return w.err
	}
	if err := s.Check(frame.Uint16, w.opt.Rows, w.opt.Cols); err != nil {
		return fmt.Errorf("%s: %w", w.master.Path, err)
	}
	if s.OnGPU() {
		return fmt.Errorf("%s: the frames are on a GPU; copy them with To", w.master.Path)
	}
	last := w.last
	for i, number := range s.Numbers {
		if w.frames+i > 0 && number <= last {
			return fmt.Errorf("%s: frame number %d follows %d, and the numbers must rise", w.master.Path, number, last)
		}
		last = number
	}
	head, size := make([]byte, headerBytes), w.layout.frameBytes()
	for i := 0; i < s.Len() && w.err == nil; i++ {
		w.err = w.writeFrame(s.Bytes()[i*size:][:size], s.Numbers[i], head)
	}
	for _, buf := range w.bufs { // a full disk shows here, not in Commit
		w.err = cmp.Or(w.err, buf.Flush())
	}
	return w.err
}

func (w *Writer) writeFrame(pixels []byte, number uint64, head []byte) error {
	if w.frames > 0 && w.frames%w.opt.FramesPerFile == 0 {
		if err := w.nextFiles(); err != nil {
			return err
		}
	}
	h := header{number: number, packets: uint32(w.layout.packets), kind: typeMoench, version: headerVersion}
	if w.opt.Detector == Jungfrau {
		h.kind, h.state = typeJungfrau, 15<<8 // the usual storage cell
		if w.forced != nil {
			h.force(w.forced(w.frames))
		}
	}
	const tick = 100 * time.Nanosecond
	for port, t := range w.layout.tiles {
		h.row, h.column = uint16(port%w.master.PortsDown), uint16(port/w.master.PortsDown)
		h.put(head, port, uint32(min(w.opt.Exposure/tick, math.MaxUint32)), uint64(w.frames)*uint64(w.opt.Period/tick))
		_, err := w.bufs[port].Write(head)
		if img := w.layout.direct(pixels, t); img != nil {
			_, err = w.bufs[port].Write(img) // a bufio.Writer repeats its first error
		} else {
			for y := t.Min.Y; y < t.Max.Y; y++ {
				_, err = w.bufs[port].Write(w.layout.row(pixels, t.Rectangle, y))
			}
		}
		if err != nil {
			return err
		}
	}
	w.frames, w.last = w.frames+1, number
	return nil
}

// Commit writes the master and gives the files their names. If it or a Write failed, it removes them.
func (w *Writer) Commit() error {
	if w.err == nil {
		w.err = w.finish()
	}
	err := w.err
	if err == nil {
		w.paths = nil
	}
	_ = w.Close()
	return err
}

func (w *Writer) finish() error {
	if w.frames == 0 {
		return fmt.Errorf("%s: no frames were written", w.master.Path)
	}
	if err := cmp.Or(w.writeMaster(), w.lock.Sync(), w.closeFiles()); err != nil {
		return err
	}
	old, err := w.existing()
	for i := 0; i < len(old) && err == nil; i++ {
		err = os.Remove(old[i])
	}
	for i := 0; i < len(w.paths) && err == nil; i++ {
		err = os.Rename(w.paths[i]+output.Suffix, w.paths[i])
	}
	if err != nil {
		return err
	}
	return w.lock.Commit()
}

// Close ends a writer that was not committed, and removes its files. After Commit it does nothing, so it may be
// deferred.
func (w *Writer) Close() error {
	for _, f := range w.files {
		_ = f.Close()
	}
	for _, path := range w.paths {
		_ = os.Remove(path + output.Suffix)
	}
	w.lock.Abort()
	w.files, w.bufs = nil, nil
	w.paths, w.err = nil, fmt.Errorf("%s: %w", w.master.Path, os.ErrClosed)
	return nil
}

// writeMaster may be called again, since the text only grows.
func (w *Writer) writeMaster() error {
	enc := json.NewEncoder(io.NewOffsetWriter(w.lock, 0))
	enc.SetIndent("", "    ")
	return enc.Encode(w.masterKeys())
}

func (w *Writer) masterKeys() map[string]any {
	m, none := w.master, uint32(math.MaxUint32)
	spell := func(d time.Duration) string {
		if d%time.Microsecond == 0 {
			return fmt.Sprintf("%dus", d.Microseconds())
		}
		return fmt.Sprintf("%dns", d.Nanoseconds())
	}
	return map[string]any{
		"Version":                  7.2,
		"Timestamp":                time.Now().Format(time.ANSIC),
		"Detector Type":            m.Detector,
		"Timing Mode":              "auto",
		"Geometry":                 map[string]int{"x": m.PortsAcross, "y": m.PortsDown},
		"Image Size in bytes":      2 * m.PortRows * m.PortCols,
		"Pixels":                   map[string]int{"x": m.PortCols, "y": m.PortRows},
		"Max Frames Per File":      w.opt.FramesPerFile,
		"Frame Discard Policy":     "nodiscard",
		"Frame Padding":            1,
		"Scan Parameters":          "[disabled]",
		"Total Frames":             w.frames,
		"Receiver Roi":             map[string]uint32{"xmin": none, "xmax": none, "ymin": none, "ymax": none},
		"Exptime":                  spell(w.opt.Exposure),
		"Period":                   spell(w.opt.Period),
		"Number of UDP Interfaces": 1,
		"Number of rows":           m.PortRows,
		"Frames in File":           w.frames,
	}
}
