package detector

import "math"

// plan works out how many frames an acquisition was set to have. A header's progress is 100·(index+1) over that
// number, in six digits, so each one narrows it down.
type plan struct {
	least, most float64 // both 0 while nothing is known
}

func (p *plan) observe(h *streamHeader) {
	if h.replayed || !(h.progress > 0) || math.IsInf(h.progress, 0) {
		return
	}
	const slack = 1e-12 // for our own rounding
	half := math.Pow10(int(math.Floor(math.Log10(h.progress)))-5) / 2
	percents := 100 * (float64(h.index) + 1)
	least, most := percents/(h.progress+half)*(1-slack), percents/(h.progress-half)*(1+slack)
	if p.most != 0 {
		least, most = max(least, p.least), min(most, p.most)
	}
	p.least, p.most = least, most
}

// frames returns the fewest that fit every header, or 0 if no number does.
func (p *plan) frames() uint64 {
	if least := math.Ceil(p.least); least <= p.most && least < math.MaxInt/4 {
		return uint64(least)
	}
	return 0
}

// countTail counts the frames that were to follow the last that came.
func (a *Acquisition) countTail() {
	planned, reached := max(a.plan.frames(), a.stated), uint64(0)
	for _, p := range a.ports {
		if p.seen { // a port that lacks the first frames has a lower index
			reached = max(reached, p.index+1+a.last-min(p.number, a.last))
		}
	}
	if t := &a.count; a.hasLast && planned > reached {
		t.tail, t.planned = int(min(planned-reached, math.MaxInt/4)), planned
		t.Missing += t.tail
		// With rx_zmqfreq above 1 the last frames are left out like the others.
		t.endedShort = a.ports[0].dense || uint64(t.tail) >= 2*a.widest
	}
}
