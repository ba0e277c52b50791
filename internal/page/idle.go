package page

import "time"

// An idleClock times how long an acquisition has gone without a frame.
// A source that hangs stays connected, so nothing else shows it.
type idleClock struct {
	seen  progress
	since time.Time
}

// progress is all that moves when a frame comes, whatever becomes of it.
type progress struct {
	frames            Frames
	acquisition, read int
}

// observe returns the seconds since s last showed progress, or 0 between acquisitions.
func (c *idleClock) observe(s Status, now time.Time) float64 {
	latest := progress{s.Frames, s.Acquisition, s.Read}
	acquiring := s.State == Running || s.State == Training
	if !acquiring || latest != c.seen || c.since.IsZero() {
		c.seen, c.since = latest, now
	}
	return now.Sub(c.since).Truncate(100 * time.Millisecond).Seconds()
}
