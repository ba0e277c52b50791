package detector

import (
	"maps"
	"slices"
)

// A receiver that overwrites a run replaces only the files that it reaches. The rest of the older run stays, under
// names that continue the new one's.

// portFiles are the data files of one port, in order.
type portFiles struct {
	list        []numberedFile
	recordBytes int64
	detector    string
}

func (p portFiles) held(file int) int { return int(p.list[file].size / p.recordBytes) }

// records returns how many the receiver wrote to a file. In HDF5 some may lie over others, so a file
// that another follows counts as full.
func (p portFiles) records(file int) int {
	if h := p.list[file].hdf5; h != nil && file < len(p.list)-1 {
		return h.slots
	}
	return p.held(file)
}

func (p portFiles) whole(file int) bool { return p.list[file].size%p.recordBytes == 0 }

func (p portFiles) total() (records int) {
	for file := range p.list {
		records += p.records(file)
	}
	return records
}

// number returns the frame number of a record, if it is there and has a sound header.
func (p portFiles) number(file, record int) (number uint64, ok bool) {
	b := make([]byte, headerBytes)
	if record < 0 || p.list[file].readAt(b, nil, int64(record)*p.recordBytes) != nil {
		return 0, false
	}
	h := parseHeader(b)
	return h.number, h.valid(p.detector)
}

func (p portFiles) lastNumber(file int) (uint64, bool) { return p.number(file, p.held(file)-1) }

// filesFor returns how many files so many frames took, and how many frames those files can hold at most.
// A file that is absent or cut short counts as full.
func (p portFiles) filesFor(frames, perFile int) (files, room int) {
	next := 0
	for files < len(p.list) {
		room += (p.list[files].number - next) * perFile
		if files > 0 && room >= frames {
			break
		}
		if records := p.records(files); p.whole(files) && records > 0 {
			room += records
		} else {
			room += max(records, perFile)
		}
		next = p.list[files].number + 1
		files++
	}
	return files, room
}

// endsShort reports whether a file was closed before it was full, which only a run's last one is.
func (p portFiles) endsShort(file int) bool {
	if file == 0 {
		return p.whole(0) && p.records(0) < p.records(1)
	}
	return p.whole(file) && 0 < p.records(file) && p.records(file) < p.records(0)
}

// goesBack reports whether the numbers start again after a file. One old record alone may be a repeat.
func (p portFiles) goesBack(file int) bool {
	last, ok := p.lastNumber(file)
	first, ok2 := p.number(file+1, 0)
	if !ok || !ok2 || first >= last {
		return false
	}
	second, ok := p.number(file+1, 1)
	return !ok || second <= last
}

// rises reports whether the numbers have risen enough for all the records. It spares a look at every file.
func (p portFiles) rises() bool {
	first, ok := p.number(0, 0)
	last, ok2 := p.lastNumber(len(p.list) - 1)
	return ok && ok2 && last >= first && last-first+1 >= uint64(p.total())
}

// unbroken returns how many files follow on from the first. If the master has counted them, a short one is no end.
func (p portFiles) unbroken(counted bool) int {
	rises := len(p.list) < 2 || p.rises()
	for file := range len(p.list) - 1 {
		if !counted && p.endsShort(file) || !rises && p.goesBack(file) {
			return file + 1
		}
	}
	return len(p.list)
}

// dropLeftovers leaves the run's own files in files, and warns of the others.
func (r *Run) dropLeftovers(m *master, l *layout, files map[int][]numberedFile) {
	var left []numberedFile
	var end runEnd
	for _, port := range slices.Sorted(maps.Keys(files)) {
		own := 0
		if t, ok := l.tileOf(port); ok {
			own = r.ownFiles(m, port, portFiles{files[port], int64(headerBytes + t.bytes()), m.Detector}, &end)
		}
		left = append(left, files[port][own:]...)
		files[port] = files[port][:own]
	}
	if len(left) == 0 {
		return
	}
	for _, f := range left {
		r.meta.DataFiles--
		r.meta.DataBytes -= f.diskBytes()
	}
	doubt := ""
	if m.Master != "" {
		doubt = "; if instead the master is out of date, move that away and give --shape"
	}
	r.warn("leftover_files", "%s: %d data files, from %s on, are not of this run and are not read; "+
		"they seem left from an older run that was overwritten, so move them away%s", r.meta.Path, len(left), left[0].path, doubt)
}

// runEnd is where the master has ended the first port, if that had leftovers. The master counts no other port's frames.
type runEnd struct {
	files  int
	number uint64
}

// ownFiles returns how many of a port's files are the run's.
func (r *Run) ownFiles(m *master, port int, p portFiles, end *runEnd) int {
	counted := port == 0 && m.counted && (m.framesInFile > 0 || p.list[0].size == 0)
	switch {
	case counted:
		own := p
		files, _ := p.filesFor(m.framesInFile, m.FramesPerFile)
		own.list = p.list[:files]
		if counted = own.total() <= m.framesInFile; !counted {
			r.warn("stale_master", "%s: the master says that %d frames were written, and the data files hold %d; "+
				"it seems left from an older run that was overwritten, so check its settings", r.meta.Path, m.framesInFile, p.total())
			break
		}
		if last, ok := own.lastNumber(files - 1); ok && files < len(p.list) {
			*end = runEnd{files, last}
		}
		p = own
	case end.files > 0:
		for file := end.files; file < len(p.list); file++ {
			if first, ok := p.number(file, 0); !ok || first > end.number {
				p.list = p.list[:file]
			}
		}
	case m.FramesPlanned > 0 && m.framesInFile == 0:
		if files, room := p.filesFor(m.FramesPlanned, m.FramesPerFile); room == m.FramesPlanned {
			p.list = p.list[:files]
		}
	}
	if m.Master != "" && !m.rollsOver {
		return len(p.list) // no receiver wrote this master, so its files may be split anywhere
	}
	return p.unbroken(counted)
}
