package ring

import "fmt"

// A lossless exporter counts the frames that no importer took. Importers mark each slot that they
// take, and the exporter looks for the mark before it reuses the slot, and at its end.

// unmarkedImporter reports whether an importer of an older release is attached. What is published
// meanwhile must count as taken.
func (s side) unmarkedImporter() bool {
	for _, seat := range s.taken {
		next := seat.next.Load()
		if next != seatEmpty && next != seatLeaving && seat.signer.Load() != seat.pid.Load() {
			return true
		}
	}
	return false
}

// countUntaken is called once for each publication, when its slot is needed no more.
func (e *Exporter) countUntaken(slot int) {
	state := &e.side.slots[slot]
	sequence := state.sequence.Load()
	if e.policy.Mode != Lossless || sequence == 0 || state.taken.Load() == sequence {
		return
	}
	e.statsMu.Lock()
	defer e.statsMu.Unlock()
	e.stats.Untaken += int(state.count)
}

// checkTaken ends the count, after the drain. Importers that all left of their own will are no
// failure.
func (e *Exporter) checkTaken() error {
	for slot := range e.spec.Slots {
		e.countUntaken(slot)
	}
	if e.stats.Untaken == 0 || e.side.lost.Load() == 0 {
		return nil
	}
	return named(e.spec.Name, fmt.Errorf("%w, and nobody took %d of the %d frames",
		ErrImporterLost, e.stats.Untaken, e.stats.Frames))
}
