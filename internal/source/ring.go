package source

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/ring"
)

// RingName takes the name of a ring with or without its scheme.
func RingName(name string) string { return strings.TrimPrefix(name, RingScheme) }

// PeekRing describes the frames of a ring that has a writer now.
func PeekRing(name string) (info frame.Info, open bool) {
	form, err := ring.Describe(RingName(name))
	return ringInfo(form), err == nil && form.State == "open"
}

func ringInfo(r ring.Info) frame.Info {
	return frame.Info{Name: RingScheme + r.Name, Detector: r.Detector, DType: r.DType, Rows: r.Height, Cols: r.Width, Frames: -1}
}

// AwaitRing waits for a writer, and does not attach.
func AwaitRing(ctx context.Context, name string, observer report.Observer) (ring.Info, error) {
	const patience = 2 * time.Second // with a header that cannot be read: its writer may be half-way through it
	lastSound := time.Now()
	for first := true; ; first = false {
		info, err := ring.Describe(name)
		switch {
		case err == nil && info.State == "open":
			return info, nil
		case err == nil || errors.Is(err, fs.ErrNotExist):
			lastSound = time.Now()
			if first {
				observer.Note("waiting for a writer on ring %s", name)
			}
		case time.Since(lastSound) > patience:
			return info, err
		}
		select {
		case <-time.After(5 * time.Millisecond):
		case <-ctx.Done():
			return info, ctx.Err()
		}
	}
}

func writerLost(err error) bool { return errors.Is(err, ring.ErrExporterLost) }

// ringSession is one session of a ring, from a writer's start to its close.
type ringSession struct {
	forward
	form     ring.Info
	dev      *device.Device
	attached *ring.Source
}

func openRing(ctx context.Context, name string, opt Options) (Sequence, error) {
	form, err := AwaitRing(ctx, name, opt.Observer)
	if err != nil {
		return nil, err
	}
	r := &ringSession{form: form}
	r.info, r.from, r.to = ringInfo(form), opt.From, opt.To
	r.traits = Traits{Lends: true, Stack: form.Stack, Transient: true}
	r.breaksOff = writerLost
	if form.Channels != 1 {
		return nil, fmt.Errorf("%s: its pixels have %d channels, and a detector's have 1", r.info.Name, form.Channels)
	}
	return r, nil
}

// Join attaches to a lossless ring, which then keeps our frames during the rest of the start-up. Any other is joined
// by the first Read, so that the frames that it overwrites meanwhile do not count as dropped.
func (r *ringSession) Join(ctx context.Context, dev *device.Device) error {
	r.dev = dev
	if r.form.Mode != ring.Lossless {
		return nil
	}
	return r.attach(ctx)
}

func (r *ringSession) attach(ctx context.Context) error {
	soon, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	src, err := ring.OpenSource(soon, r.dev, r.form.Name)
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s: its writer ended during our start-up; have it wait for a reader (ring send --readers 1)", r.info.Name)
	}
	if err != nil {
		return err
	}
	r.attached = src
	if src.Ring().Spec != r.form.Spec {
		return fmt.Errorf("%s: the form of its frames changed during our start-up", r.info.Name)
	}
	r.mu.Lock()
	r.src = src
	r.mu.Unlock()
	return nil
}

func (r *ringSession) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	if r.attached == nil {
		if err := r.attach(ctx); err != nil {
			return frame.Stack{}, err
		}
	}
	frames, err := r.forward.Read(ctx, into)
	if errors.Is(err, io.EOF) {
		_ = r.Close() // the writer need not wait for the rest of our work
	}
	return frames, err
}

// Close detaches, and tells the writer if that is before the last frame wanted. It may be called
// twice.
func (r *ringSession) Close() error {
	early := r.wantsMore()
	r.mu.Lock()
	r.ended = true
	r.mu.Unlock()
	if r.attached == nil {
		return nil
	}
	if early {
		r.attached.Abort()
	}
	return r.attached.Close()
}
