package detector

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/hdf5"
)

// stackReader reads a dataset of frames that have no headers.
type stackReader struct {
	frames        *hdf5.Dataset
	numbers, good *hdf5.Dataset // or nil
	rows, cols    int
	out           frame.DType
	mask          []uint8
	threads       int
	keep          bool    // the frames that are not good
	wide          scratch // integers before they become uint16
}

// loadStack takes over frames, which is the dataset name of f.
func (r *Run) loadStack(f *hdf5.File, file, name string, frames *hdf5.Dataset) error {
	s := &stackReader{frames: frames, out: frames.DType, threads: r.opt.Threads,
		keep: r.opt.KeepIncomplete, wide: make(scratch, r.opt.Threads)}
	r.reader = s
	count, rows, cols, ok := frameShape(frames.Shape)
	if !ok {
		return fmt.Errorf("%v: the shape %v is not (frames, rows, cols) or (rows, cols)",
			frames, frames.Shape)
	}
	if frame.Int8 <= s.out && s.out <= frame.Uint64 {
		s.out = frame.Uint16
	}
	s.rows, s.cols = rows, cols
	group := path.Dir(name)
	if name == path.Dir(nexusFrames) {
		group = name
	}
	r.meta = Metadata{Path: r.meta.Path, Format: hdf5Format, Dataset: name,
		Detector: detectorOf(f, group), Frames: count, Rows: rows, Cols: cols, DType: s.out}
	switch err := checkShape(rows, cols); {
	case err != nil:
		return fmt.Errorf("%v: %w", frames, err)
	case s.out != frame.Uint16 && s.out != frame.Float32 && s.out != frame.Float64:
		return fmt.Errorf("%v: frames must be integers, float32 or float64", frames)
	case count == 0:
		return fmt.Errorf("%v: the shape %v holds no frames", frames, frames.Shape)
	}
	if err := r.addSources(file, frames); err != nil {
		return err
	}
	if isSwissFEL(f, group) && frames.DType == frame.Uint16 {
		s.close()
		return r.loadSwissFEL(f, file, name)
	}
	s.numbers = firstColumn(f, group, count, "frame_number", "pulse_id", "frame_index")
	s.good = firstColumn(f, group, count, "is_good_frame")
	var err error
	if s.mask, err = stackMask(f, group, frames); err != nil {
		return err
	}
	r.mask = s.mask
	r.describeNeXus(f, group)
	return nil
}

// addSources lists a dataset's files, and fails if one is missing that the frames to read need.
func (r *Run) addSources(file string, frames *hdf5.Dataset) error {
	files, missing := frames.Files(r.opt.From, cmp.Or(r.opt.To, r.meta.Frames))
	if !slices.Contains(files, file) {
		files = append(files, file)
	}
	for _, path := range files {
		size, err := fileSize(path)
		if err != nil {
			return err
		}
		r.meta.addFile(path, size)
	}
	return missing
}

// firstColumn opens the first of these members that has an integer for each frame, or returns nil.
func firstColumn(f *hdf5.File, group string, frames int, names ...string) *hdf5.Dataset {
	for _, name := range names {
		if d, err := f.Dataset(path.Join(group, name)); err == nil && d.IsColumn(frames) {
			return d
		} else if err == nil {
			d.Close()
		}
	}
	return nil
}

// detectorOf returns the detector that a file names for the frames in a group, or "".
func detectorOf(f *hdf5.File, group string) string {
	if isSwissFEL(f, group) && (strings.HasPrefix(path.Base(group), "JF") || f.Has(group+"/daq_rec")) {
		return Jungfrau
	}
	if group == path.Dir(nexusFrames) {
		value, _ := f.Value(nexusDetector + "/description")
		text, _ := value.(string)
		for _, name := range []string{Moench, Jungfrau} {
			if strings.Contains(strings.ToLower(text), strings.ToLower(name)) {
				return name
			}
		}
	}
	return ""
}

// describeNeXus adds JUNGFRAU's gain setting, and the times that an NXmx file gives in seconds.
func (r *Run) describeNeXus(f *hdf5.File, group string) {
	if group != path.Dir(nexusFrames) {
		return
	}
	stored, _ := f.Value(nexusDetector + "/gain_setting")
	if text, _ := stored.(string); text == NormalGain || text == HighGain {
		r.meta.GainSetting = text
	}
	seconds := func(name string) float64 {
		value, _ := f.Value(nexusDetector + name)
		unit, _ := f.Attribute(nexusDetector+name, "units")
		if t, _ := value.(float64); unit == "s" && t > 0 && t < 1e9 {
			return t
		}
		return 0
	}
	r.meta.Exposure, r.meta.Period = seconds("/count_time"), seconds("/frame_time")
}

// stackMask joins the gaps of a virtual dataset and NXmx's mask. It returns nil if neither has any.
func stackMask(f *hdf5.File, group string, frames *hdf5.Dataset) ([]uint8, error) {
	const name = nexusDetector + "/pixel_mask"
	gaps := frames.Gaps()
	if group != path.Dir(nexusFrames) || !f.Has(name) {
		return gaps, nil
	}
	d, err := f.Dataset(name)
	if err != nil {
		return nil, err
	}
	defer d.Close()
	if !slices.Equal(d.Shape, frames.Shape[len(frames.Shape)-2:]) || !d.IsColumn(d.Shape[0]) {
		return gaps, nil // not one of these frames
	}
	size, pixels := d.DType.Size(), d.Shape[0]*d.Shape[1]
	words := make(scratch, 1).get(0, pixels*size)
	if err := d.Read(words, 0, 0); errors.Is(err, hdf5.ErrUnwritten) {
		return gaps, nil
	} else if err != nil {
		return nil, err
	}
	mask := make([]uint8, pixels)
	copy(mask, gaps)
	for i := range mask { // only the low 16 bits reject a pixel; the others describe it
		if words[i*size] != 0 || size > 1 && words[i*size+1] != 0 {
			mask[i] = 1
		}
	}
	if !slices.Contains(mask, 1) {
		return nil, nil
	}
	return mask, nil
}

func (s *stackReader) seek(int) error { return nil }

func (s *stackReader) close() {
	for _, d := range []*hdf5.Dataset{s.frames, s.numbers, s.good} {
		if d != nil {
			d.Close()
		}
	}
}

func (s *stackReader) read(dst []byte, numbers []uint64, at int, t *tally) (
	positions, frames int, err error) {
	// A read goes through frames that are all good, or all not.
	frames, good := len(numbers), true
	if s.good != nil {
		if err := s.good.ReadIntegers(numbers, at); err != nil {
			return 0, 0, err
		}
		good = numbers[0] != 0
		differs := func(flag uint64) bool { return (flag != 0) != good }
		if end := slices.IndexFunc(numbers, differs); end > 0 {
			frames = end
		}
	}
	positions = frames
	if good || s.keep {
		// The frames before a bad one are still delivered.
		for err = s.readFrames(dst, at, frames); err != nil && frames > 1; {
			frames /= 2
			err = s.readFrames(dst, at, frames)
		}
		if err = cmp.Or(err, s.readNumbers(numbers[:frames], at)); err != nil {
			return 0, 0, err
		}
		positions = frames
	} else {
		frames = 0
	}
	if !good {
		t.Incomplete, t.wantPackets = t.Incomplete+positions, flagged
	}
	return positions, frames, nil
}

func (s *stackReader) readNumbers(numbers []uint64, at int) error {
	if s.numbers != nil {
		return s.numbers.ReadIntegers(numbers, at)
	}
	for i := range numbers {
		numbers[i] = uint64(at + i)
	}
	return nil
}

func (s *stackReader) readFrames(dst []byte, at, frames int) error {
	if s.frames.DType != s.out {
		return s.readNarrowed(dst, at, frames)
	}
	return s.frames.Read(dst[:frames*s.rows*s.cols*s.out.Size()], at, s.threads)
}
