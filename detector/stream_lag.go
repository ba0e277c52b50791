package detector

import "time"

const (
	streamTick = 100 * time.Nanosecond
	// A receiver queues 1000 messages for a subscriber, and loses later ones without a word.
	senderQueue = 1000
	lagFrames   = senderQueue * 3 / 4
	leastLag    = 100 * time.Millisecond
)

// lagMeter tells how long frames have waited for the reader, from the detector's clock against ours.
type lagMeter struct {
	limit    time.Duration // as StreamOptions.MaxLag
	waited   time.Duration // on the sockets since the last frame
	shedding bool

	lag, period time.Duration
	stamp       uint64
	at          time.Time
}

// behind takes the time stamp of a frame that is read now, and reports whether to drop it.
func (m *lagMeter) behind(stamp uint64, now time.Time) bool {
	const longest = uint64(time.Hour / streamTick)
	if ticks := stamp - m.stamp; m.at.IsZero() || ticks == 0 || ticks > longest {
		m.lag = 0 // no clock, or one that has started again
	} else {
		step := time.Duration(ticks) * streamTick
		// A reader that waits more than it works is not behind, whatever the clocks say: they drift, and a receiver can
		// be late itself.
		m.lag = max(0, m.lag+now.Sub(m.at)-max(step, 2*m.waited))
		if m.period == 0 {
			m.period = step
		}
		m.period += (min(step, 2*m.period) - m.period) / 16
	}
	m.stamp, m.at, m.waited = stamp, now, 0
	limit := m.limit
	if limit == 0 {
		limit = max(leastLag, lagFrames*m.period)
	}
	if m.shedding {
		limit /= 2
	}
	m.shedding = limit > 0 && m.lag > limit
	return m.shedding
}
