package ring

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/shm"
)

// Meta goes with the frames of a slot. A stock peer of v0.6 gets the first number and the rest; v0.5 has no room.
type Meta struct {
	// Numbers has one for each frame. Left out of an export, they count the ring's frames from 1.
	Numbers []uint64
	// SourceTime and StreamID mean what the exporter and its importers agree on; cuda-link's time is in µs.
	SourceTime uint64
	StreamID   uint32
}

// ExporterStats is what an exporter has done. The times are totals, and need Policy.Timing.
type ExporterStats struct {
	Frames       int `json:"frames"`
	Publications int `json:"publications"` // of one frame or a stack
	Skipped      int `json:"skipped"`      // exports left out for the barrier
	Importers    int `json:"importers"`    // of ours, now attached
	// Untaken is the frames of a lossless ring that no importer took. It is complete after Close.
	Untaken int `json:"untaken"`

	Wait    time.Duration `json:"wait_ns"`    // for a free slot
	Copy    time.Duration `json:"copy_ns"`    // to queue the copy, or on the CPU to make it
	Publish time.Duration `json:"publish_ns"` // to record the event, block if asked, and tell the importers
}

// Stats returns the totals so far. It does not wait for an export.
func (e *Exporter) Stats() ExporterStats {
	e.statsMu.Lock()
	defer e.statsMu.Unlock()
	s := e.stats
	if !e.closed {
		s.Importers = e.side.importers()
	}
	return s
}

// pending is a slot between its acquisition and its publication.
type pending struct {
	index  uint32 // 0 if there is none
	stream *device.Stream
	block  bool
}

// Export copies one frame, or a stack of them, into a slot and publishes it. The frames may have any shape, and be
// of the ring's type or plain uint8, as long as they are whole.
//
// On a GPU the copy is queued on stream, the one that makes the frames, and Export returns at once: it comes after
// the work already there, and later work may rewrite the frames. With a nil stream Export waits for the frames'
// ready event and for the copy. Only a lossless ring waits for a slot; if that fails, nothing was published.
func (e *Exporter) Export(ctx context.Context, frames frame.Array, stream *device.Stream, meta Meta) error {
	if err := frames.Err(); err != nil {
		return named(e.spec.Name, err)
	}
	size, t := frames.ByteSize(), frames.DType()
	count := size / e.spec.frameBytes()
	if count*e.spec.frameBytes() != size || t != e.spec.DType && t != frame.Uint8 {
		return named(e.spec.Name, fmt.Errorf("got %v, want whole frames of %d×%d×%d %v", frames, e.spec.Height, e.spec.Width, e.spec.Channels, e.spec.DType))
	}
	if err := e.checkCount(count, meta); err != nil {
		return err
	}
	if err := e.lock(); err != nil {
		return err
	}
	defer e.mu.Unlock()
	slot, err := e.acquire(ctx, stream)
	if err != nil {
		return err
	}
	start := e.now()
	if err := e.copyIn(e.slots.buffers[slot], frames, stream); err != nil {
		e.writing = pending{}
		return named(e.spec.Name, err)
	}
	e.timed(&e.stats.Copy, start)
	return e.publish(count, meta)
}

func (e *Exporter) copyIn(dst *device.Buffer, frames frame.Array, stream *device.Stream) error {
	src, size := frames.Buffer(), frames.ByteSize()
	if s := e.writing.stream; e.dev.IsGPU() {
		// Waking an importer takes as long as the copy does, so it starts now.
		e.side.begun.Store(e.side.published.Load() + 1)
		e.side.ringImporters()
		if err := s.After(src.Ready()); err != nil {
			return err
		}
		return s.Copy(dst, 0, src, frames.Offset(), size)
	}
	if stream != nil {
		if err := stream.Synchronize(); err != nil {
			return err
		}
	}
	if frames.OnGPU() || src.Ready() != nil {
		return device.Copy(dst, 0, src, frames.Offset(), size)
	}
	copy(dst.Bytes(), frames.Bytes()) // on one core: sharing out the work would allocate
	return nil
}

// Acquire returns a slot, of shape (stack, height, width, channels), for the caller to render into on stream, and
// then Publish. With a nil stream the rendering must be finished by then. The array is the exporter's: do not release
// it. Another Acquire or Export gives the slot up.
func (e *Exporter) Acquire(ctx context.Context, stream *device.Stream) (frame.Array, error) {
	if err := e.lock(); err != nil {
		return frame.Array{}, err
	}
	defer e.mu.Unlock()
	slot, err := e.acquire(ctx, stream)
	if err == nil && e.writing.block && stream == nil {
		err = e.slots.events[slot].Wait(ctx) // the caller's writes are not ordered after an earlier copy
	}
	if err != nil {
		e.writing = pending{}
		return frame.Array{}, err
	}
	return e.arrays[slot], nil
}

// Publish hands over the first count frames of the acquired slot, once the work now on its stream is done.
func (e *Exporter) Publish(count int, meta Meta) error {
	if err := e.checkCount(count, meta); err != nil {
		return err
	}
	if err := e.lock(); err != nil {
		return err
	}
	defer e.mu.Unlock()
	if e.writing.index == 0 {
		return named(e.spec.Name, errors.New("no slot has been acquired"))
	}
	return e.publish(count, meta)
}

func (e *Exporter) checkCount(count int, meta Meta) error {
	switch {
	case count < 1 || count > e.spec.Stack:
		return named(e.spec.Name, fmt.Errorf("%d frames, and a slot takes 1 to %d", count, e.spec.Stack))
	case meta.Numbers != nil && len(meta.Numbers) != count:
		return named(e.spec.Name, fmt.Errorf("%d numbers for %d frames", len(meta.Numbers), count))
	}
	return nil
}

// needed reports whether an importer has a view of a slot or, on a lossless ring, has yet to take it.
func (e *Exporter) needed(slot int) bool {
	sequence := e.side.slots[slot].sequence.Load()
	for _, seat := range e.side.taken {
		// An importer sets held before it moves next on, so they are read in the other order.
		next := seat.next.Load()
		if e.policy.Mode == Lossless && sequence != 0 && (next == seatJoining || next != seatEmpty && next <= sequence) {
			return true
		}
		if seat.held.Load()>>slot&1 != 0 {
			return true
		}
	}
	return false
}

// choose returns the index of the next publication, which decides its slot.
func (e *Exporter) choose(ctx context.Context) (uint32, error) {
	first := e.wire.after(e.index)
	if e.policy.Mode == Lossless {
		return first, e.await(ctx, e.policy.Timeout, func() bool { return !e.needed(e.wire.slotOf(first)) })
	}
	// Indices may skip, since every importer takes the newest. That spares a slot in use, if another is free.
	for index, others := first, e.spec.Slots-1; others > 0; index, others = e.wire.after(index), others-1 {
		if !e.needed(e.wire.slotOf(index)) {
			return index, nil
		}
	}
	return first, nil
}

func (e *Exporter) acquire(ctx context.Context, stream *device.Stream) (slot int, err error) {
	start := e.now()
	if p := e.writing; p.stream != nil { // given up: what was queued for it must not land on a later frame
		_ = e.finish(p)
	}
	e.writing = pending{}
	if err := e.failed.Err(); err != nil {
		return 0, named(e.spec.Name, err)
	}
	if e.barrier.skips() {
		e.statsMu.Lock()
		defer e.statsMu.Unlock()
		e.stats.Skipped++
		return 0, ErrBarrier
	}
	p := pending{stream: stream, block: e.policy.Blocking || stream == nil}
	if p.index, err = e.choose(ctx); err != nil {
		return 0, err
	}
	slot = e.wire.slotOf(p.index)
	e.countUntaken(slot)
	e.side.slots[slot].sequence.Swap(0)
	if e.dev.IsGPU() {
		if stream == nil {
			p.stream = e.stream
		}
		if p.stream != e.writers[slot] { // the slot's last write may still be queued
			if err := p.stream.After(e.slots.events[slot]); err != nil {
				return 0, named(e.spec.Name, err)
			}
			e.writers[slot] = p.stream
		}
	}
	e.writing = p
	e.timed(&e.stats.Wait, start)
	return slot, nil
}

// finish marks the end of a slot's writes on its stream. A slot in host memory has no event, so it waits for them.
func (e *Exporter) finish(p pending) error {
	if e.dev.IsGPU() {
		if err := p.stream.Record(e.slots.events[e.wire.slotOf(p.index)]); err != nil || !p.block {
			return err
		}
	}
	return p.stream.Synchronize()
}

func (e *Exporter) publish(count int, meta Meta) error {
	start, p := e.now(), e.writing
	slot := e.wire.slotOf(p.index)
	e.writing = pending{}
	if p.stream != nil {
		if err := e.finish(p); err != nil {
			return named(e.spec.Name, err)
		}
	}

	before, numbers := uint64(e.stats.Frames), e.side.numbers(slot)[:count]
	if copy(numbers, meta.Numbers) == 0 {
		for i := range numbers {
			numbers[i] = before + uint64(i) + 1
		}
	}
	n := note{time: shm.Now(), number: numbers[0], sourceTime: meta.SourceTime, streamID: meta.StreamID}
	state, sequence := &e.side.slots[slot], uint64(e.stats.Publications)+1
	state.before, state.count, state.note = before, uint64(count), n
	if e.policy.Mode == Lossless && e.side.unmarkedImporter() {
		state.taken.Store(sequence)
	}
	state.sequence.Store(sequence)
	e.side.frames.Store(before + uint64(count))
	e.side.published.Store(sequence)
	e.wire.setNote(slot, n)
	e.wire.index().Store(p.index)
	e.index = p.index
	e.side.ringImporters()

	e.statsMu.Lock()
	e.stats.Frames, e.stats.Publications = e.stats.Frames+count, e.stats.Publications+1
	e.statsMu.Unlock()
	e.timed(&e.stats.Publish, start)
	return nil
}

func (e *Exporter) now() (t time.Time) {
	if e.policy.Timing {
		t = time.Now()
	}
	return t
}

func (e *Exporter) timed(total *time.Duration, start time.Time) {
	if e.policy.Timing {
		e.statsMu.Lock()
		defer e.statsMu.Unlock()
		*total += time.Since(start)
	}
}
