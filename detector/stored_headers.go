package detector

import "slices"

// Headers returns the headers of the frames of the last Read, as they are stored.
// Each frame has one for each port that has data files, in the order of the ports' indices.
// A port that lacks the frame has zeros.
// A header has 112 bytes in an slsReceiver run, and 16 in a .dat file. Other formats give nil.
func (r *Run) Headers() []byte {
	r.mu.Lock()
	defer r.mu.Unlock()
	if records, ok := r.reader.(*recordReader); ok {
		return slices.Clone(records.headers)
	}
	return nil
}

var noHeader [headerBytes]byte

// keepHeaders adds the headers of the frame that the join is about to deliver.
func (r *recordReader) keepHeaders() {
	for _, p := range r.ports {
		if p.has && !p.blank {
			r.headers = append(r.headers, p.headerAt(p.used)...)
		} else {
			r.headers = append(r.headers, noHeader[:p.headerBytes]...)
		}
	}
}

// admitBlank lets a run whose first headers are all zeros be read by position, as scripts write
// such runs. A crash can leave zeros too, so this needs a master and Options.KeepIncomplete.
func (r *Run) admitBlank(ports []*series) {
	if !r.opt.KeepIncomplete || r.meta.Master == "" {
		return
	}
	var head [headerBytes]byte
	for _, p := range ports {
		for i := range min(probe, p.records) {
			if err := p.read(i, head[:], nil); err != nil || head != noHeader {
				return
			}
		}
	}
	for _, p := range ports {
		p.blank = true
	}
	r.warn("blank_headers", "%s: the frame headers are zeros, so frames are numbered by position "+
		"and lost packets cannot be seen; if a receiver wrote the run, it is damaged", r.meta.Path)
}

// standIn replaces a blank header by that of a complete frame.
func standIn(head []byte, record int) {
	header{number: uint64(record), packets: maxPackets, version: headerVersion}.put(head, 0, 0, 0)
}
