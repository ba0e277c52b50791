package detector

import (
	"fmt"
	"image"
	"strings"

	"github.com/photonflow/photonflow/frame"
)

// tally is SourceStats, with the details that its warnings give.
type tally struct {
	frame.SourceStats
	keepsForced bool
	positions   int
	// Three kinds of incomplete frame; the fourth lacks packets.
	repeated, noPort, stray int
	restarts                int    // times that the frame number went back
	packets, wantPackets    int    // of the latest frame that lacked some
	slips                   int    // times that a port's clock jumped against the first port's
	firstSlip               uint64 // the frame number of the first
}

func (t *tally) slip(number uint64) {
	if t.slips++; t.slips == 1 {
		t.firstSlip = number
	}
}

func (t *tally) salvage(lost []image.Rectangle) {
	t.Salvaged++
	t.LostPixels += area(lost)
}

// judge reports whether a frame is good, and counts it if it lacked a port or packets, or was in forced gain.
func (t *tally) judge(absent, short, forced bool) bool {
	switch {
	case absent:
		t.noPort++
		t.Incomplete++
	case short:
		t.Incomplete++
	case forced && t.keepsForced:
		t.KeptForcedGain++
		return true
	case forced:
		t.ForcedGain++
	default:
		return true
	}
	return false
}

func (t tally) causes() string {
	var parts []string
	add := func(n int, format string, args ...any) {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", fmt.Sprintf(format, args...)))
		}
	}
	short := t.Incomplete - t.repeated - t.noPort - t.stray
	add(short, "lacked packets (the last had %d of %d)", t.packets, t.wantPackets)
	add(t.noPort+t.stray, "lacked a port")
	add(t.repeated, "were written twice")
	add(t.ForcedGain, "were taken in forced gain G1 or G2")
	return strings.Join(parts, ", ")
}

func (t tally) warnings(name string, kept bool) (list []frame.Warning) {
	warn := func(when bool, code, format string, args ...any) {
		if when {
			list = append(list, frame.Warning{Code: code, Message: name + ": " + fmt.Sprintf(format, args...)})
		}
	}
	const advice = "check the network and the receiver's load, and allow for the loss in any rate"
	fate := "skipped"
	if kept {
		fate = "kept"
	}
	seen, forced := t.positions+t.stray, t.ForcedGain
	t.ForcedGain = 0 // it has a warning of its own
	warn(t.Incomplete > seen/100, "incomplete_frames", "%d of %d frames are incomplete and were %s: %s; %s", t.Incomplete, seen, fate, t.causes(), advice)
	warn(t.Salvaged > seen/100, "salvaged_frames", "%d of %d frames are incomplete, and were kept without the %d pixels that they lack; %s",
		t.Salvaged, seen, t.LostPixels, advice)
	warn(t.Missing > (seen+t.Missing)/100, "missing_frames", "%d frame numbers are absent beside %d that were written; %s", t.Missing, seen, advice)
	warn(forced > 0, "forced_gain", "%d frames were taken in forced gain G1 or G2 and were %s; they are darks for G1 and G2, which only the conversion has a use for", forced, fate)
	warn(t.repeated > 0, "repeated_frames", "%d records repeat an earlier frame and were %s; %s", t.repeated, fate, receiverAdvice)
	warn(t.restarts > 0, "frame_order", "the frame number went back %d times, so numbers may repeat; check that the files are of one acquisition", t.restarts)
	warn(t.slips > 0, "ports_out_of_step", "the ports' time stamps parted %d times, first at frame %d, so frames from there on may mix exposures; "+
		"check that every module gets every trigger", t.slips, t.firstSlip)
	return list
}

const receiverAdvice = "slsReceiver before 9.2.1 and 10.0.1 can do this when it discards frames under load"
