package detector

import (
	"cmp"
	"fmt"
	"image"
	"math"
	"slices"
	"sort"
)

// recordReader reads frames whose records lie in one series for each port. A position is a record of the port that
// has the most.
//
// A read takes a window of each port's next records in parallel, with each image going where it belongs if no
// frame is skipped. It then joins the ports by frame number, and reads again the images that belong elsewhere.
// After a read that needed this, the window is of headers alone, so that a lossy run is not read twice.
type recordReader struct {
	*layout
	ports    []*port
	lead     *port
	detector string
	opt      Options
	scratch  scratch
	pinned   bool // the frames being read are for a GPU

	lossy   bool
	last    uint64 // the latest frame number
	hasLast bool
	moves   []move

	clocks clockWatch
	times  []uint64
	parts  []image.Rectangle // that the frame being judged lacks
	lost   lostParts         // of the frames of the last read

	headers []byte // as stored, of the frames of the last read
}

// port is a series, and how far it was read.
type port struct {
	*series
	next    int    // the first record of the window
	window  []byte // its headers, and one more
	size    int    // the records in it
	used    int    // those that the join has passed
	last    uint64 // the number of the latest of them
	hasLast bool
	cell    int // the storage cell, or -1
	// The join's view of the record at used, if has.
	head          header
	has, repeated bool
}

// move is an image to put in a frame of the batch.
type move struct {
	port   *port
	record int // or -1 to pad
	slot   int
}

func newRecordReader(l *layout, list []*series, detector string, opt Options) *recordReader {
	r := &recordReader{layout: l, detector: detector, opt: opt, scratch: make(scratch, opt.Threads)}
	for _, s := range list {
		r.ports = append(r.ports, &port{series: s, cell: -1})
	}
	r.lead = slices.MaxFunc(r.ports, func(a, b *port) int { return a.records - b.records })
	return r
}

func (r *recordReader) close() {
	for _, p := range r.ports {
		p.close()
	}
}

func (r *recordReader) seek(at int) error {
	r.hasLast, r.clocks = false, clockWatch{}
	for _, p := range r.ports {
		p.next, p.hasLast = at, false
	}
	if at == 0 {
		return nil
	}
	here, err := r.lead.header(at)
	before, err2 := r.lead.header(at - 1)
	err = cmp.Or(err, err2)
	if before.valid(r.detector) && before.number == here.number {
		r.lead.last, r.lead.hasLast = here.number, true
	}
	for _, p := range r.ports {
		if p == r.lead {
			continue
		}
		reached := func(record int) bool {
			h, err2 := p.header(record)
			err = cmp.Or(err, err2)
			return h.number >= here.number
		}
		if at >= p.records || !reached(at) || reached(at-1) {
			p.next = sort.Search(p.records, reached)
		}
	}
	return err
}

// threads returns how many are worth waking for so many frames.
func (r *recordReader) threads(frames int) int {
	const call = 4 << 10 // a system call costs about as much as copying this
	return min(r.opt.Threads, 1+frames*(r.frameBytes()+call)/(256<<10))
}

func (r *recordReader) read(dst []byte, numbers []uint64, at int, t *tally) (positions, frames int, err error) {
	n, eager := len(numbers), !r.lossy
	slot := func(i int) []byte { return dst[i*r.frameBytes():][:r.frameBytes()] }
	for _, p := range r.ports {
		p.size, p.used = min(n, p.records-p.next), 0
		p.window = slices.Grow(p.window[:0], (n+1)*p.headerBytes)[:(n+1)*p.headerBytes]
		if err := p.hold(p.next); err != nil {
			return 0, 0, err
		}
	}
	if err := r.readWindows(n, eager, slot); err != nil {
		return 0, 0, err
	}
	r.moves, r.lossy, r.lost = r.moves[:0], false, nil
	r.headers = r.headers[:0]
	frames, joinErr := r.join(numbers, eager, t)
	positions = r.lead.used
	err = spread(r.threads(len(r.moves)/len(r.ports)), len(r.moves), func(worker, job int) error {
		m := r.moves[job]
		if m.record < 0 {
			r.pad(slot(m.slot), m.port.tile)
			return nil
		}
		return r.readImage(worker, m.port, m.record, m.port.headerAt(m.record-m.port.next), slot(m.slot))
	})
	if err != nil {
		return 0, 0, err
	}
	if r.holes != nil {
		_ = spread(r.threads(frames), frames, func(_, i int) error { r.clearHoles(slot(i)); return nil })
	}
	for i, parts := range r.lost {
		r.clearLost(slot(i), parts)
	}
	beyond := 0
	for _, p := range r.ports {
		p.next += p.used
		beyond = max(beyond, p.records-p.next)
	}
	if at+positions == r.lead.records { // other ports may have later frames
		t.Incomplete, t.stray = t.Incomplete+beyond, t.stray+beyond
	}
	return positions, frames, joinErr
}

// readWindows reads n+1 headers of each port. If eager, it also reads n images, each to its slot.
func (r *recordReader) readWindows(n int, eager bool, slot func(int) []byte) error {
	pieces := 0
	if eager && r.pinned {
		pieces = r.pieces()
	}
	jobs := max(pieces, 1) // for each record
	return spread(r.threads(n), (n+1)*len(r.ports)*jobs, func(worker, job int) error {
		record, piece := job/jobs, job%jobs
		i, p := record/len(r.ports), r.ports[record%len(r.ports)]
		switch {
		case p.next+i >= p.records || i == n && piece > 0:
			return nil
		case i == n || !eager:
			return p.read(p.next+i, p.headerAt(i), nil)
		case pieces > 0:
			return r.readPiece(worker, p, p.next+i, p.headerAt(i), slot(i), piece, pieces)
		default:
			return r.readImage(worker, p, p.next+i, p.headerAt(i), slot(i))
		}
	})
}

func (p *port) headerAt(i int) []byte { return p.window[i*p.headerBytes:][:p.headerBytes] }

func (r *recordReader) readImage(worker int, p *port, record int, head, frame []byte) error {
	if img := r.direct(frame, p.tile); img != nil {
		return p.read(record, head, img)
	}
	img := r.scratch.get(worker, p.bytes())
	if err := p.read(record, head, img); err != nil {
		return err
	}
	r.place(frame, p.tile, img)
	return nil
}

// join goes through the windows in order of frame number, until one of them ends. It lists the images that are
// not in place; if eager, record i of each window is in frame i.
func (r *recordReader) join(numbers []uint64, eager bool, t *tally) (frames int, err error) {
	for r.lead.used < r.lead.size {
		number := uint64(math.MaxUint64)
		for _, p := range r.ports {
			if ready, err := r.peek(p, t); !ready {
				return frames, err
			}
			if p.has {
				number = min(number, p.head.number)
			}
		}
		if r.lead.repeated {
			number = r.lead.head.number
		} else {
			if r.hasLast && number > r.last && !r.sparseNumbers {
				t.Missing += int(min(number-r.last-1, uint64(math.MaxInt/2-t.Missing)))
			}
			r.last, r.hasLast = number, true
		}
		for _, p := range r.ports {
			p.has = p.has && p.head.number == number
		}
		if good := r.judge(t); good || r.opt.KeepIncomplete && r.lead.has {
			for _, p := range r.ports {
				inPlace := p.has && p.used == frames
				r.lossy = r.lossy || !inPlace
				if !p.has {
					r.moves = append(r.moves, move{p, -1, frames})
				} else if !inPlace || !eager {
					r.moves = append(r.moves, move{p, p.next + p.used, frames})
				}
			}
			if good && len(r.parts) > 0 {
				r.lost.set(frames, slices.Clone(r.parts))
			}
			r.keepHeaders()
			numbers[frames] = number
			frames++
		} else {
			r.lossy = true
		}
		for _, p := range r.ports {
			if p.has {
				p.used++
			}
			if p.has && !p.repeated {
				p.last, p.hasLast = number, true
			}
		}
	}
	return frames, nil
}

// judge reports whether the frame that the ports have is good or can be salvaged, and counts it if it is not good.
func (r *recordReader) judge(t *tally) bool {
	absent, short, forced := false, false, false
	r.parts, r.times = r.parts[:0], r.times[:0]
	for _, p := range r.ports {
		if !p.has {
			absent, r.parts = true, append(r.parts, p.Rectangle)
			continue
		}
		var lacks bool
		if r.parts, lacks = r.appendLost(r.parts, p.tile, &p.head); lacks {
			short, t.packets, t.wantPackets = true, min(int(p.head.packets), r.packets-1), r.packets
		}
		if p.head.packets > 0 {
			forced = forced || r.detector == Jungfrau && p.head.forcedGain()
			r.times = append(r.times, p.head.time)
		}
	}
	if len(r.times) == len(r.ports) && !r.lead.repeated && r.clocks.slipped(r.times) {
		t.slip(r.last)
	}
	switch {
	case !r.lead.has:
		t.stray++
	case r.lead.repeated:
		t.repeated++
	case r.opt.Salvage && len(r.parts) > 0 && !forced && r.worthKeeping(r.parts):
		t.salvage(r.parts)
		return true
	default:
		return t.judge(absent, short, forced)
	}
	t.Incomplete++
	return false
}

// peek checks a port's next record. It is not ready if the window must move on first, or with an error.
// Only the lead, whose records are positions, stops at a repeated one.
func (r *recordReader) peek(p *port, t *tally) (ready bool, err error) {
	for ; p.used < p.size; p.used++ {
		record := p.next + p.used
		file, offset := p.locate(record)
		h, after := p.parse(p.headerAt(p.used)), p.parse(p.headerAt(p.used+1))
		// A torn record has a good header: it shows in the header after it.
		if !h.valid(r.detector) || record+1 < file.end && !after.valid(r.detector) || record+1 == file.end && file.tornEnd {
			return false, r.tornError(file, record, offset)
		}
		back := p.hasLast && h.number < p.last
		// An old record among new ones is a repeat too. If the old numbers go on, the count has started again.
		p.repeated = p.hasLast && h.number == p.last || back && (record+1 == p.records || after.number > p.last)
		if p.headerBytes == datHeaderBytes {
			p.repeated = false // its receiver repeats nothing
		}
		if back && !p.repeated {
			if len(r.ports) > 1 {
				return false, fmt.Errorf("%s: the frame number goes back from %d to %d at byte %d, so the ports cannot be joined from position %d on",
					file.path, p.last, h.number, offset, r.lead.next+r.lead.used)
			}
			t.restarts++
		}
		if p.head, p.has = h, true; !p.repeated || p == r.lead {
			err := r.checkCell(p, h)
			return err == nil, err
		}
	}
	p.has = false
	return p.next+p.used == p.records, nil
}

func (r *recordReader) tornError(file *dataFile, record int, offset int64) error {
	at, later := r.lead.next+r.lead.used, ""
	if next := at + file.end - record; next < r.lead.records {
		later = fmt.Sprintf(", and the next file starts afresh at position %d", next)
	}
	if record == 0 && r.lead.headerBytes == headerBytes {
		later += "; or else the master is not that of these files"
	}
	return fmt.Errorf("%s: the record at byte %d or the next is torn, so the rest of the file is out of step; the frames before position %d are sound%s (%s)",
		file.path, offset, at, later, receiverAdvice)
}

// checkCell refuses a JUNGFRAU that goes through its storage cells.
func (r *recordReader) checkCell(p *port, h header) error {
	if r.detector != Jungfrau || h.packets == 0 || r.opt.KeepIncomplete {
		return nil
	}
	if p.cell >= 0 && p.cell != h.storageCell() {
		return fmt.Errorf("%s: the run uses several storage cells (frame %d is from cell %d, an earlier one from %d), and each has a pedestal of its own; save each cell's frames as a .npy",
			p.files[0].path, h.number, h.storageCell(), p.cell)
	}
	p.cell = h.storageCell()
	return nil
}
