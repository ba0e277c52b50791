package detector

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/setting"
)

// probe is how many of a port's first headers Open looks at.
const probe = 16

// loadRaw opens an slsReceiver run. The path of its master is "" if it has none.
func (r *Run) loadRaw(name runName, masterPath string) (err error) {
	path := r.meta.Path
	m := master{Metadata: Metadata{Format: "raw"}}
	if masterPath != "" {
		if m, err = readMaster(masterPath); err != nil {
			return err
		}
	}
	files, err := name.list()
	if err != nil {
		return err
	}
	if masterPath == "" {
		err = m.guess(files, r.opt.Rows, r.opt.Cols)
	} else if err = m.check(); m.PortsDown == 0 {
		m.PortsDown, m.PortsAcross = guessGrid(files)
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
			r.meta.addFile(f.path, f.size)
			frames += int(f.size) / (headerBytes + m.imageBytes)
		}
		if err != nil && m.imageBytes > 0 && m.ROIs == nil {
			r.meta.Frames = max(r.meta.Frames, frames) // for Describe
		}
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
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
			next = f.number + 1
		}
		ports[i] = &series{tile: t, headerBytes: headerBytes}
		if err := r.addFiles(ports[i], files[t.port]); err != nil {
			return err
		}
	}
	if err := r.start(l, ports); err != nil {
		return err
	}
	if r.meta.Frames < m.framesInFile {
		r.warn("short_run", "%s: the master says that %d frames were written, and the data files hold %d; copy the whole run", path, m.framesInFile, r.meta.Frames)
	}
	if masterPath == "" && m.ADCOrder {
		r.warn("assumed_adc_order", "%s: taken for an old MOENCH03 by its packets, and put in order; check an image, or wait for the master", path)
	}
	return nil
}

// addFiles counts the records of a port from the sizes of its files.
func (r *Run) addFiles(s *series, files []numberedFile) error {
	for _, f := range files {
		n, rest := int(f.size/s.recordBytes()), f.size%s.recordBytes()
		file := dataFile{path: f.path, first: s.records, end: s.records + n}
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
			if err := rd.checkCell(p, h); err != nil {
				return err
			}
		}
	}
	return nil
}

// firstHeaders returns up to n headers from the start of a file.
func firstHeaders(f numberedFile, n, recordBytes int) (list []header) {
	b := make([]byte, headerBytes)
	for i := range int64(n) {
		if at := i * int64(recordBytes); at+headerBytes <= f.size && readFileAt(f.path, b, nil, at) == nil {
			list = append(list, parseHeader(b))
		}
	}
	return list
}

// guessGrid takes the size of the grid from the ports' headers if they fill one, and else stacks the ports.
func guessGrid(files map[int][]numberedFile) (down, across int) {
	ports := 1
	for port, list := range files {
		ports = max(ports, port+1)
		for _, h := range firstHeaders(list[0], 1, 0) {
			down, across = max(down, int(h.row)+1), max(across, int(h.column)+1)
		}
	}
	if down*across != ports {
		return ports, 1
	}
	return down, across
}

// guess stands in for the master of a run that has none, from the shape and the first headers.
func (m *master) guess(files map[int][]numberedFile, rows, cols int) error {
	if len(files) == 0 {
		return errors.New("the run has no data files")
	}
	first := files[slices.Min(slices.Collect(maps.Keys(files)))][0]
	heads := firstHeaders(first, 1, 0)
	if len(heads) == 0 {
		return errors.New("the run has no master, and no frame header can be read from its first data file")
	}
	if m.Detector = heads[0].detector(); m.Detector != "" {
		if err := checkDetector(m.Detector); err != nil {
			return err
		}
	}
	if rows == 0 {
		return setting.Errorf("the run has no master file, which the receiver writes at the end; give the shape of a frame, as with %v ROWSxCOLS", setting.Name("shape"))
	}
	m.PortsDown, m.PortsAcross = guessGrid(files)
	ports := m.PortsDown * m.PortsAcross
	if cols%jungfrauCols == 0 {
		if m.Detector = cmp.Or(m.Detector, Jungfrau); m.Detector == Jungfrau && ports%(cols/jungfrauCols) == 0 {
			m.PortsDown, m.PortsAcross = ports/(cols/jungfrauCols), cols/jungfrauCols
		}
	}
	if rows%m.PortsDown != 0 || cols%m.PortsAcross != 0 {
		return fmt.Errorf("the shape %dx%d cannot be shared among the run's %dx%d ports", rows, cols, m.PortsDown, m.PortsAcross)
	}
	m.Detector, m.DType, m.DynamicRange = cmp.Or(m.Detector, Moench), frame.Uint16, 16
	m.PortRows, m.PortCols = rows/m.PortsDown, cols/m.PortsAcross
	if m.Detector == Jungfrau && cols%jungfrauCols != 0 && rows%jungfrauCols == 0 {
		return errSwappedShape(rows, cols)
	}
	if m.Detector == Moench && m.PortRows == moenchSide && m.PortCols == moenchSide {
		// The old kind sends 40 or 239 packets. The new sends 50, or central ones if it reads fewer rows.
		heads = append(heads, firstHeaders(first, probe, headerBytes+2*moenchSide*moenchSide)...)

		h := slices.MaxFunc(heads, func(a, b header) int { return cmp.Compare(a.packets, b.packets) })
		m.tenGiga = h.packets == 40 && h.firstPacket
		m.ADCOrder = m.tenGiga || h.packets > 50
	}
	return nil
}
