package detector

import "fmt"

// Each module counts frames for itself. After a stop one may have counted further than another, and equal numbers then
// belong to different exposures.

// sameTime is how far, in ticks, two modules' time stamps of one exposure may differ at the start of a run.
const sameTime = 10

// count is what a port's first and last records show of its module's count and clock.
type count struct {
	first, last uint64
	records     int
	times       map[uint64]uint64 // of the first frames that had a packet, by number
}

func (c count) span() uint64 { return c.last - c.first + 1 }

// readCount reports false if the ends of the series are not sound. Read then tells why.
func readCount(s *series, detector string) (c count, ok bool) {
	c = count{records: s.records, times: map[uint64]uint64{}}
	for i := range min(probe, s.records) {
		h, err := s.header(i)
		if err != nil || !h.valid(detector) {
			break
		}
		if i == 0 {
			c.first, ok = h.number, true
		}
		if h.packets > 0 {
			c.times[h.number] = h.time
		}
	}
	// A file may be out of step at its end, after a torn record. The first numbers then stand for the last too.
	if h, err := s.header(s.records - 1); err == nil && h.valid(detector) && h.number >= c.first {
		c.last = h.number
	} else {
		c.last, c.records = c.first+uint64(s.records)-1, 0
	}
	return c, ok
}

// agrees reports whether both clocks run, and show the same times if c counts so far ahead of base.
func (c count) agrees(base count, ahead uint64) bool {
	const drift = 10_000 // two crystals may differ by one part in so many
	earliest, latest := ^uint64(0), uint64(0)
	for _, time := range base.times {
		earliest = min(earliest, time)
	}
	for number, want := range base.times {
		got, ok := c.times[number+ahead]
		if !ok {
			continue
		}
		if distance(got, want) > sameTime+(want-earliest)/drift {
			return false
		}
		latest = max(latest, want)
	}
	return latest > earliest
}

func distance(a, b uint64) uint64 { return max(a, b) - min(a, b) }

// align makes every port count as the first does. It refuses ports that disagree in a way that it cannot mend.
func (r *Run) align(ports []*series) error {
	if len(ports) < 2 {
		return nil
	}
	base, ok := readCount(ports[0], r.meta.Detector)
	var shifted, doubted []string
	for _, s := range ports[1:] {
		c, ok2 := readCount(s, r.meta.Detector)
		if !ok || !ok2 {
			continue
		}
		seen := fmt.Sprintf("port %d has the frame numbers %d to %d, and port %d has %d to %d",
			s.port, c.first, c.last, ports[0].port, base.first, base.last)
		ahead, verdict := c.lead(base, uint64(r.meta.FramesPlanned))
		switch {
		case verdict == apart:
			return fmt.Errorf("%s: %s, so they cannot be joined; the files are of different runs, or %s", r.meta.Path, seen, countAdvice)
		case verdict == unsure:
			doubted = append(doubted, seen)
		case ahead != 0:
			s.ahead, shifted = ahead, append(shifted, seen)
		}
	}
	if shifted != nil {
		r.warn("ports_realigned", "%s: %s, for the same exposures; %d of the %d ports are joined by port %d's numbers and not their own; %s",
			r.meta.Path, shifted[0], len(shifted), len(ports), ports[0].port, countAdvice)
	}
	if doubted != nil {
		r.warn("ports_out_of_step", "%s: %s; they are joined by number, which mixes exposures unless frames were lost at both ends; %s",
			r.meta.Path, doubted[0], countAdvice)
	}
	return nil
}

const countAdvice = "a module can count ahead after a stop, so set nextframenumber on all before a run"

type verdict int

const (
	sure verdict = iota
	unsure
	apart
)

// lead returns how far c counts ahead of base, modulo 2^64. Planned is the run's frames, or 0 if that is not known.
// Time stamps alone do not tell, since each module's clock starts when that module does.
func (c count) lead(base count, planned uint64) (ahead uint64, v verdict) {
	atStart, atEnd := c.first-base.first, c.last-base.last
	both := max(c.last, base.last) - min(c.first, base.first) + 1
	gapless := c.span() == uint64(c.records) && base.span() == uint64(base.records)
	switch {
	case c.records > 0 && base.records > 0 && (c.first > base.last || base.first > c.last):
		return 0, apart // an older run's files would have the same times too
	case atStart == 0 && atEnd == 0, c.agrees(base, 0):
		return 0, sure
	case c.agrees(base, atStart):
		return atStart, sure
	case c.agrees(base, atEnd):
		return atEnd, sure
	case atStart == 0, atEnd == 0, both == planned: // frames were lost
		return 0, sure
	case atStart == atEnd && (gapless || c.span() == planned):
		return atStart, sure
	case both > planned && max(c.span(), base.span()) <= planned:
		return 0, apart
	}
	return 0, unsure
}

// clockWatch notices a port whose exposures slip against the first port's during a run, as after a missed trigger.
type clockWatch struct {
	last []uint64 // each port's time stamp in the latest frame that all of them had
}

// slipped takes the time stamps of a frame.
func (w *clockWatch) slipped(times []uint64) (slip bool) {
	for i := 1; i < len(w.last); i++ {
		if times[0] > w.last[0] && times[i] > w.last[i] {
			step, own := times[0]-w.last[0], times[i]-w.last[i]
			slip = slip || distance(step, own) > sameTime+min(step, own)/4
		}
	}
	w.last = append(w.last[:0], times...)
	return slip
}
