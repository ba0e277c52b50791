package detector

import (
	"cmp"
	"fmt"
)

// probe is how many of a port's first headers Open looks at.
const probe = 16

// loadRaw opens an slsReceiver run. The path of its master is "" if it has none.
func (r *Run) loadRaw(name runName, masterPath string) (err error) {
	path := r.meta.Path
	m := master{Metadata: Metadata{Format: "raw"}}
	switch {
	case masterPath != "" && name.hdf5:
		m, err = readHDF5Master(masterPath)
	case masterPath != "":
		m, err = readMaster(masterPath)
	}
	if err != nil {
		return err
	}
	if name.hdf5 {
		m.Format = hdf5Format
	}
	files, err := name.list()
	if err != nil {
		return cmp.Or(m.refusal(path), err)
	}
	if only := files[0]; masterPath == "" && name.hdf5 && len(files) == 1 && only != nil && r.opt.Rows == 0 {
		r.opt.Rows, r.opt.Cols = only[0].hdf5.rows, only[0].hdf5.cols
	}
	empty := name.emptyMaster()
	if masterPath == "" {
		lack := "the run has no master file, which the receiver writes at the end"
		if empty != "" {
			lack = "the master file " + empty + " is empty, as after a crash or on a full disk"
		}
		err = m.guess(files, r.opt.Rows, r.opt.Cols, lack)
	} else if err = m.check(); m.PortsDown == 0 {
		m.guessGrid(files, r.opt.Rows, r.opt.Cols)
	}
	stale := err == nil && m.staleROI(files)
	if stale {
		m.ROIs = nil
	}
	var l *layout
	if m.Rows, m.Cols = m.PortsDown*m.PortRows, m.PortsAcross*m.PortCols; err == nil {
		if l, err = newLayout(&m); err == nil {
			m.Rows, m.Cols = l.rows, l.cols
		}
	}
	r.meta, r.meta.Path = m.Metadata, path
	for _, list := range files {
		frames := 0
		for _, f := range list {
			r.meta.addFile(f.path, f.diskBytes())
			frames += int(f.size) / (headerBytes + m.imageBytes)
		}
		if err != nil && m.imageBytes > 0 && m.ROIs == nil {
			r.meta.Frames = max(r.meta.Frames, frames) // for Describe
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	if stale {
		r.warn("stale_roi", "%s: the master names an ROI, and the data files hold whole images, which are read; "+
			"slsDetectorPackage up to 9.2.1 leaves the old ROI there after rx_clearroi", path)
	}
	if masterPath == "" && portsPerModule(m.Detector, m.PortRows, m.PortCols) == 0 {
		l.packetBytes = 0 // an ROI, of which the place is not known
	}
	r.dropLeftovers(&m, l, files)
	ports := make([]*series, len(l.tiles))
	for i, t := range l.tiles {
		if len(files[t.port]) == 0 {
			return fmt.Errorf("%s: the data file %s is missing", path, name.data(t.port, 0))
		}
		next := 0
		for _, f := range files[t.port] {
			if f.number < next {
				return fmt.Errorf("%s: another file of the run has the same port and number; move one away", f.path)
			} else if f.number > next {
				r.warn("missing_file", "%s is missing, so frames before %s are absent; copy the whole run", name.data(t.port, next), f.path)
			}
			if !f.holds(t) {
				return fmt.Errorf("%s: its frames are %dx%d, and the run's port %d has %dx%d",
					f.path, f.hdf5.rows, f.hdf5.cols, t.port, t.Dy(), t.Dx())
			}
			if f.hdf5 != nil && r.opt.KeepIncomplete {
				f.hdf5.wantWholeHeaders()
			}
			next = f.number + 1
		}
		ports[i] = &series{tile: t, headerBytes: headerBytes}
		if err := r.addFiles(ports[i], files[t.port]); err != nil {
			return err
		}
	}
	r.admitBlank(ports)
	if err := r.start(l, ports); err != nil {
		return err
	}
	if r.meta.Frames < m.framesInFile {
		advice := "copy the whole run"
		if name.hdf5 {
			advice += "; or, if frames were discarded, the receiver wrote some over others, which it does in HDF5"
		}
		r.warn("short_run", "%s: the master says that %d frames were written, and the data files hold %d; %s",
			path, m.framesInFile, r.meta.Frames, advice)
	}
	if masterPath == "" && empty != "" {
		r.warn("empty_master", "%s is empty, as after a crash or on a full disk, so the run is read by the shape given, and may be cut short", empty)
	}
	if m.gridAssumed {
		r.warn("assumed_geometry", "%s: its ports were taken to lie %d down and %d across, which neither a master nor the shape confirms; "+
			"check an image, or wait for the master", path, m.PortsDown, m.PortsAcross)
	}
	if masterPath == "" && m.ADCOrder {
		r.warn("assumed_adc_order", "%s: taken for an old MOENCH03 by its packets, and put in order; check an image, or wait for the master", path)
	}
	return nil
}

// refusal returns why a master's run cannot be read whatever its data files hold, or nil.
func (m *master) refusal(path string) error {
	if err := m.check(); m.Master != "" && err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

// addFiles counts the records of a port from the sizes of its files.
func (r *Run) addFiles(s *series, files []numberedFile) error {
	for _, f := range files {
		n, rest := int(f.size/s.recordBytes()), f.size%s.recordBytes()
		file := dataFile{path: f.path, hdf5: f.hdf5, first: s.records, end: s.records + n}
		if n > 0 && rest > 0 && s.headerBytes == headerBytes {
			last, tail := make([]byte, headerBytes), make([]byte, min(rest, headerBytes))
			if err := cmp.Or(readFileAt(f.path, last, nil, f.size-rest-s.recordBytes()), readFileAt(f.path, tail, nil, f.size-rest)); err != nil {
				return err
			}
			file.tornEnd = !beginsHeader(tail, last, r.meta.Detector)
		}
		if rest > 0 {
			r.warn("truncated_file", "%s ends inside a frame: %d whole frames are read and %d bytes are left; if the run has ended, copy it again", f.path, n, rest)
		}
		if n > 0 {
			s.files, s.records = append(s.files, file), file.end
		} else if len(files) == 1 && f.size == 0 {
			return fmt.Errorf("%s: the data file is empty; the receiver wrote no frames", f.path)
		}
	}
	if s.records == 0 {
		return fmt.Errorf("%s: holds no whole frame, which takes %d bytes at %dx%d pixels", files[0].path, s.recordBytes(), s.Dy(), s.Dx())
	}
	return nil
}

// start gives the run its reader, and refuses at once what the first headers show to be unreadable.
func (r *Run) start(l *layout, ports []*series) error {
	rd := newRecordReader(l, ports, r.meta.Detector, r.opt)
	r.reader, r.mask, r.meta.Frames = rd, l.mask, rd.lead.records
	r.crop = l.crop
	for _, p := range rd.ports {
		for i := range min(probe, p.records) {
			h, err := p.header(i)
			if err != nil {
				return err
			}
			if valid := h.valid(r.meta.Detector); !valid && i == 0 {
				return fmt.Errorf("%s: does not begin with a %s frame header (%v)", p.files[0].path, r.meta.Detector, h)
			} else if r.meta.Master == "" && (!valid && i == 1 || p.files[0].end == 1 && p.files[0].tornEnd) {
				return fmt.Errorf("%s: the shape %dx%d does not fit: no header follows the first image", p.files[0].path, l.rows, l.cols)
			} else if !valid {
				break // Read reports it, after the frames before it
			}
			if r.meta.Master == "" {
				l.packets = max(l.packets, int(h.packets)) // an ROI makes the image smaller than its packets
			}
			r.meta.GainSetting = cmp.Or(r.meta.GainSetting, h.gainSetting(r.meta.Detector))
			if err := rd.checkCell(p, h); err != nil {
				return err
			}
		}
	}
	return r.align(ports)
}

// firstHeaders returns up to n headers from the start of a file.
func firstHeaders(f numberedFile, n, recordBytes int) (list []header) {
	b := make([]byte, headerBytes)
	for i := range int64(n) {
		if at := i * int64(recordBytes); at+headerBytes <= f.size && f.readAt(b, nil, at) == nil {
			list = append(list, parseHeader(b))
		}
	}
	return list
}
