package ring

import (
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/internal/shm"
)

// barrierName is a variable so that tests leave the machine's real one alone.
var barrierName = "cudalink_activation_barrier"

// A barrier is the segment through which a starting TouchDesigner asks every exporter on the machine to pause.
type barrier struct{ segment atomic.Pointer[shm.Segment] }

const (
	barrierMagic                           = 0xCDA1BAAA
	barrierBytes                           = 64
	barrierCount, barrierTime, barrierSkip = 8, 16, 24
	barrierStale                           = 5 * time.Second
)

// attach looks for the segment, unless it has it.
func (b *barrier) attach() {
	if b.segment.Load() != nil {
		return
	}
	if s, err := shm.Open(barrierName); err == nil && len(s.Data) >= barrierBytes && le.Uint32(s.Data) == barrierMagic {
		b.segment.Store(s)
	} else {
		s.Close()
	}
}

// skips reports whether a frame must be left out, and counts it if so.
func (b *barrier) skips() bool {
	s := b.segment.Load()
	if s == nil || word(s.Data, barrierCount).Load() == 0 || shm.Now()-float64(le.Uint64(s.Data[barrierTime:]))/1e9 > barrierStale.Seconds() {
		return false
	}
	word(s.Data, barrierSkip).Add(1)
	return true
}
