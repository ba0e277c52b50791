package detector

import (
	"fmt"
	"slices"

	"github.com/photonflow/photonflow/frame"
)

// streamTally is a tally, with what only a stream's warnings need.
type streamTally struct {
	tally
	garbled   int
	fault     error // of the latest garbled message
	scrambled bool

	late, tail int // of the missing, those before the first frame and after the last
	planned    uint64
	endedShort bool

	silent           []int // the ports that are masked
	resumed          bool  // one of them has begun to send, which ended the acquisition
	sampled          bool  // the ports each send only some frames, and not the same
	realigned, doubt portsDiffer
}

// Stats accounts for every frame number from the acquisition's first, by the frame index, to the latest that arrived.
// Once it has ended they go on to the last that was planned, by the headers' progress.
func (a *Acquisition) Stats() frame.SourceStats {
	a.statsMu.Lock()
	t := a.shown
	a.statsMu.Unlock()
	stats, missing := t.SourceStats, t.Missing-t.tail
	t.Missing = 0 // a stream has other causes than a file
	list := t.warnings(a.info.Name, false)
	warn := func(when bool, code, format string, args ...any) {
		if when {
			list = append(list, frame.Warning{Code: code, Message: a.info.Name + ": " + fmt.Sprintf(format, args...)})
		}
	}
	advice := "check that rx_zmqfreq is 1, and the network"
	if t.late > missing/2 {
		advice = fmt.Sprintf("%d of them are the first, so subscribe before the acquisition starts", t.late)
	}
	if t.sampled { // the network is not to blame
		list = slices.DeleteFunc(list, func(w frame.Warning) bool { return w.Code == "incomplete_frames" || w.Code == "salvaged_frames" })
		missing = 0
	}
	warn(t.sampled, "sampled_stream", "each port sends only some frames, and not the same ones, as with rx_zmqfreq 0, so they cannot be joined; set rx_zmqfreq 1")
	warn(missing > (t.positions+missing)/100, "missing_frames", "%d frame numbers never arrived beside %d that did; %s", missing, t.positions, advice)
	warn(t.endedShort && uint64(t.tail) > t.planned/100, "short_acquisition", "the last %d of the %d frames that were planned never arrived, and count as missing; "+
		"unless the acquisition was stopped, check the network and the receiver's load", t.tail, t.planned)
	warn(t.Dropped > 0, "dropped_frames", "%d frames were dropped because the processing fell behind; lower the rate, or use a faster device", t.Dropped)

	fate := "if rx_roi does not leave them out, check their modules and receivers"
	if t.resumed {
		fate = "one then began to send, so the frames that follow are a new acquisition"
	}
	warn(t.silent != nil, "silent_ports", "the ports %v sent no frame at the start, so their pixels are masked; %s", t.silent, fate)
	const began = "port %d began at frame number %d, and port %d at %d"
	d := t.realigned
	warn(d.found, "ports_realigned", began+", for the same exposure; they are joined by port %[3]d's numbers; %[5]s",
		d.port, d.first, d.basePort, d.baseFirst, countAdvice)
	d = t.doubt
	warn(d.found, "ports_out_of_step", began+", and their time stamps do not show which frames belong together, so frames may mix exposures; %s",
		d.port, d.first, d.basePort, d.baseFirst, countAdvice)

	warn(t.Delivered == t.Salvaged && t.Incomplete+t.Salvaged >= 10 && t.packets > 0 && a.enough == 0, "unread_rows",
		"no frame is complete; if the detector reads out only some rows (readnrows), give their number with --rows-read")
	warn(t.garbled > 0, "bad_messages", "%d messages were skipped, the last because %v; check what else publishes there", t.garbled, t.fault)
	warn(t.scrambled, "adc_order", "the packets are those of an old MOENCH03, whose pixels are not in order; give --adc-order")
	stats.Warnings = list
	return stats
}
