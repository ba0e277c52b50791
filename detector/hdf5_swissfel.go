package detector

import (
	"image"
	"path"

	"github.com/photonflow/photonflow/internal/hdf5"
)

// flagged stands for the packets of a frame whose file says only whether all of them came.
const flagged = 1

// isSwissFEL reports whether a group has the lists that SwissFEL keeps beside a detector's frames.
func isSwissFEL(f *hdf5.File, group string) bool {
	return f.Has(group+"/daq_rec") || f.Has(group+"/is_good_frame")
}

// loadSwissFEL reads raw frames as records, so that the daq word counts as in a receiver's files.
func (r *Run) loadSwissFEL(f *hdf5.File, file, name string) error {
	rows, cols, frames := r.meta.Rows, r.meta.Cols, r.meta.Frames
	column := func(members ...string) string {
		for _, member := range members {
			if d := firstColumn(f, path.Dir(name), frames, member); d != nil {
				d.Close()
				return path.Join(path.Dir(name), member)
			}
		}
		return ""
	}
	h := &hdf5Records{path: file, frames: name, rows: rows, cols: cols, slots: frames,
		order: []slotRun{{end: frames}},
		names: headerColumns[string]{number: column("pulse_id", "frame_index"),
			state: column("daq_rec"), good: column("is_good_frame")}}
	s := &series{tile: tile{Rectangle: image.Rect(0, 0, cols, rows)}, headerBytes: headerBytes}
	s.tile.read = s.Rectangle
	if err := r.addFiles(s, []numberedFile{h.numbered(0)}); err != nil {
		return err
	}
	l := &layout{rows: rows, cols: cols, tiles: []tile{s.tile}, packets: flagged, sparseNumbers: true}
	err := r.start(l, []*series{s})
	if h.names.state == "" {
		r.meta.GainSetting = ""
	}
	return err
}
