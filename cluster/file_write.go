package cluster

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/parallel"
)

// WriterOptions are the settings of a Writer.
type WriterOptions struct {
	Origin      // for the sidecar
	Force  bool // replace the files if they exist
}

// Writer writes a .clust file and its sidecar. Until Commit their names end in ".partial". It holds nothing back,
// so a process that is killed loses no frame that it has written. It is for one goroutine at a time.
type Writer struct {
	data, side *output.File
	sidecar    Sidecar
	force      bool
	sideBytes  int // in its file
	wide       int // frames whose number is too large for an int32

	out     vectorWriter
	mapped  mappedWriter
	headers []byte
	frames  []Clusters
	parts   [][]byte
	err     error
}

// Create starts a file at path. Without opt.Force it refuses, with fs.ErrExist, to replace one.
func Create(path string, format Format, opt WriterOptions) (*Writer, error) {
	if err := format.check(); err != nil {
		return nil, err
	}
	w := &Writer{sidecar: Sidecar{FormatVersion: sidecarVersion, Format: format, Origin: opt.Origin}, force: opt.Force}
	w.sidecar.Settings, w.sidecar.Inputs = maps.Clone(opt.Settings), maps.Clone(opt.Inputs)
	var err error
	if w.data, err = output.Create(path, opt.Force); err != nil {
		return nil, err
	}
	// The sidecar is written now, so that the partial file can be read whatever happens.
	if w.side, err = output.Create(path+sidecarSuffix, opt.Force); err == nil {
		err = w.writeSidecar()
	}
	if err != nil {
		_ = w.Close()
		return nil, err
	}
	return w, nil
}

// SetSettings replaces the sidecar's settings with a copy of these, and rewrites the partial sidecar at once, so
// that a process that is killed leaves them too. If it fails, the writer goes on with those that it had.
func (w *Writer) SetSettings(settings map[string]any) error {
	if w.err != nil {
		return w.err
	}
	was := w.sidecar.Settings
	w.sidecar.Settings = maps.Clone(settings)
	err := w.writeSidecar()
	if err != nil {
		w.sidecar.Settings = was
	}
	return err
}

func (w *Writer) writeSidecar() error {
	s := w.sidecar
	s.Warnings = append(append([]frame.Warning{}, s.Warnings...), w.Warnings()...)
	text, err := json.MarshalIndent(s, "", "  ")
	if err != nil {
		return output.CannotWrite(w.side.Path(), err)
	}
	text = append(text, '\n')
	if len(text) > maxSidecarBytes {
		return output.CannotWrite(w.side.Path(), fmt.Errorf("%d bytes, and the most is %d", len(text), maxSidecarBytes))
	}
	return output.CannotWrite(w.side.Path(), w.replaceSidecar(text))
}

// replaceSidecar works in place, as the file is the writer's lock. The file grows and shrinks by spaces alone, so
// that neither a full disk nor a kill between the steps leaves a broken text.
func (w *Writer) replaceSidecar(text []byte) error {
	was, room := w.sideBytes, max(w.sideBytes, len(text))
	padded := bytes.Repeat([]byte{' '}, room)
	if _, err := w.side.WriteAt(padded[was:], int64(was)); err != nil {
		return err
	}
	w.sideBytes = room
	copy(padded, text)
	if _, err := w.side.WriteAt(padded, 0); err != nil {
		return err
	}
	if err := w.side.Truncate(int64(len(text))); err != nil {
		return err
	}
	w.sideBytes = len(text)
	return nil
}

// Write appends frames, empty ones too. The file keeps the low 32 bits of each number; see Warnings. Once the
// system has refused a write, every call returns that error.
func (w *Writer) Write(frames ...Clusters) error { return w.write(frames, 1) }

func (w *Writer) write(frames []Clusters, threads int) error {
	if w.err != nil {
		return w.err
	}
	s := w.sidecar
	w.headers, w.parts = slices.Grow(w.headers[:0], frameHeaderSize*len(frames)), w.parts[:0]
	wide := 0
	for _, c := range frames {
		if c.Format != s.Format {
			return output.CannotWrite(w.data.Path(), fmt.Errorf("frame %d has %s records, and the file %s", c.Number, c.describe(), s.describe()))
		}
		if len(c.Records)%c.RecordSize() != 0 || c.Len() > maxCount {
			return output.CannotWrite(w.data.Path(), fmt.Errorf("the %d bytes of frame %d are not a frame's %s records", len(c.Records), c.Number, c.describe()))
		}
		if s.Frames == 0 {
			s.FirstNumber = c.Number
		}
		if c.Number > math.MaxInt32 {
			wide++
		}
		s.Frames, s.Clusters, s.Bytes = s.Frames+1, s.Clusters+c.Len(), s.Bytes+frameHeaderSize+int64(len(c.Records))
		w.headers = binary.LittleEndian.AppendUint32(w.headers, uint32(c.Number))
		w.headers = binary.LittleEndian.AppendUint32(w.headers, uint32(c.Len()))
		w.parts = append(w.parts, w.headers[len(w.headers)-frameHeaderSize:])
		if len(c.Records) > 0 {
			w.parts = append(w.parts, c.Records)
		}
	}
	done, err := w.mapped.write(w.data.File, w.sidecar.Bytes, w.parts, threads)
	if !done && err == nil {
		err = w.out.write(w.data.File, w.parts)
	}
	w.err = output.CannotWrite(w.data.Path(), err)
	clear(w.parts)
	w.sidecar, w.wide = s, w.wide+wide
	return w.err
}

// WriteView appends the frames of a view on the host, straight from its memory.
func (w *Writer) WriteView(v *View) error {
	w.frames = w.frames[:0]
	for i := range v.Len() {
		c, err := v.Frame(i)
		if err != nil {
			return err
		}
		w.frames = append(w.frames, c)
	}
	defer clear(w.frames)
	return w.write(w.frames, parallel.Threads(v.threads))
}

// Warnings has the code wide_frame_numbers if a number so far did not fit the file's int32.
func (w *Writer) Warnings() []frame.Warning {
	if w.wide == 0 {
		return nil
	}
	return []frame.Warning{{Code: "wide_frame_numbers", Message: fmt.Sprintf(
		"%d frame numbers are above 2147483647, and a .clust file keeps only their low 32 bits, which aare reads as signed; "+
			"restore them from first_frame_number in the sidecar, or reset the detector's frame number before a run", w.wide)}}
}

// Commit gives both files their final names. Finished says whether they hold the whole run, and the warnings are
// kept in the sidecar. If it fails, the partial files stay as after Close.
func (w *Writer) Commit(finished bool, warnings ...frame.Warning) error {
	defer w.Close()
	// In this order the data never has its final name without a sidecar.
	if err := w.commitSidecar(finished, warnings); err != nil {
		return err
	}
	return w.data.Commit()
}

func (w *Writer) commitSidecar(finished bool, warnings []frame.Warning) error {
	if w.err != nil {
		return w.err
	}
	w.mapped.trim(w.data.File)
	if err := w.data.Sync(); err != nil { // some file systems only now report a full disk
		return output.CannotWrite(w.data.Path(), err)
	}
	w.sidecar.Finished, w.sidecar.Warnings = finished, warnings
	if err := w.writeSidecar(); err != nil {
		return err
	}
	// Readers tell an earlier run's data from the new sidecar's by its size, so data of the same size must go first.
	if old, err := os.Stat(w.data.Path()); w.force && err == nil && old.Size() == w.sidecar.Bytes {
		if err := os.Remove(w.data.Path()); err != nil {
			return output.CannotWrite(w.data.Path(), err)
		}
	}
	return w.side.Commit()
}

// Close ends a writer that was not committed. The files keep their partial names, or are removed if no frame was
// given. After Commit it does nothing, so it may be deferred.
func (w *Writer) Close() error {
	w.mapped.window.Close()
	w.mapped.trim(w.data.File)
	w.err = cmp.Or(w.err, output.CannotWrite(w.data.Path(), fs.ErrClosed))
	if w.sidecar.Frames == 0 {
		w.side.Abort()
		w.data.Abort()
		return nil
	}
	return errors.Join(w.data.Close(), w.side.Close())
}
