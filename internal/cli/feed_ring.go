package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/ring"
)

const ringScheme = "ring://"

// openRing does what is slow or can be refused before it attaches: from then on the writer waits for us, or
// overwrites what we have not taken.
func (f *feed) openRing(ctx context.Context, name string, flags feedFlags, c *console, outputs, others []string) error {
	source, err := flags.pedestal.widen(flags.source)
	if err != nil {
		return err
	}
	in, threads := &inputs{pedestalFlags: flags.pedestal, from: flags.source.from}, flags.compute.threads
	f.in = in
	if err := in.openDark(source, threads); err != nil {
		return err
	}
	if err := checkFiles(outputs, append(in.paths(), others...), flags.force); err != nil {
		return err
	}
	if f.dev, err = flags.compute.openDevice(c); err != nil {
		return err
	}

	// The dark run tells the form of the frames, so it is trained on even before there is a writer.
	var assumed frame.Info
	if in.darkRun != nil {
		assumed = in.darkRun.Info()
		if now, err := ring.Describe(name); err == nil && now.State == "open" {
			assumed = ringFrames(now)
		}
		if err := in.trainApart(ctx, assumed, threads, c); err != nil {
			return err
		}
	}
	form, err := awaitRing(ctx, name, c)
	if err != nil {
		return err
	}
	info := ringFrames(form)
	switch {
	case form.Channels != 1:
		return fmt.Errorf("%s: its pixels have %d channels, and a detector's have 1", info.Name, form.Channels)
	case !in.raw && info.DType != frame.Uint16:
		return notRaw(info.Name, info.DType)
	case in.darkRun == nil:
		err = in.fit(info, threads)
	case info.Rows != assumed.Rows || info.Cols != assumed.Cols || (info.Detector == detector.Jungfrau) != (assumed.Detector == detector.Jungfrau):
		err = in.trainApart(ctx, info, threads, c)
	}
	if err != nil {
		return err
	}

	f.ring = &ringData{dev: f.dev, console: c, form: form, from: source.from, to: source.to}
	in.data, f.frames = f.ring, f.ring
	if form.Mode == ring.Lossless { // it keeps our frames during the rest of the start-up; any other is joined at the first Read
		if err := f.ring.attach(ctx); err != nil {
			return err
		}
	}
	slot := min(form.Stack, max(pipeline.MaxBatchBytes/(info.Rows*info.Cols*info.DType.Size()), 1))
	f.pipe, err = pipeline.New(f.dev, info, pipeline.Options{
		Batch: min(cmp.Or(flags.compute.batch, slot), slot), Threads: threads, Lent: true, Progress: c.advance,
	})
	return err
}

// checkFiles refuses now what would otherwise be refused only after the wait for a writer.
func checkFiles(outputs, inputs []string, force bool) error {
	if err := checkOutputs(outputs, inputs); err != nil {
		return err
	}
	for _, path := range inputs {
		if _, err := os.Stat(path); path != "" && err != nil {
			return err
		}
	}
	trial := results{force: force}
	defer trial.abort()
	return trial.add(outputs, nil)
}

// trainApart trains on all of the dark run, for data like that of info, with a pipeline of its own.
func (in *inputs) trainApart(ctx context.Context, info frame.Info, threads int, c *console) error {
	if err := in.fit(info, threads); err != nil {
		return err
	}
	if in.trained {
		if err := in.darkRun.Seek(0); err != nil {
			return err
		}
	}
	pipe, err := computeFlags{threads: threads}.newPipeline(device.CPU(), in.darkRun.Info(), c)
	if err != nil {
		return err
	}
	defer pipe.Close()
	in.trained = true
	return in.trainOn(ctx, pipe, c, in.darkRun, pipeline.All)
}

func ringFrames(r ring.Info) frame.Info {
	return frame.Info{Name: ringScheme + r.Name, Detector: r.Detector, DType: r.DType, Rows: r.Height, Cols: r.Width, Frames: -1}
}

// awaitRing waits for a writer, and does not attach.
func awaitRing(ctx context.Context, name string, c *console) (ring.Info, error) {
	const patience = 2 * time.Second // with a header that cannot be read: its writer may be half-way through it
	for sound, first := time.Now(), true; ; first = false {
		info, err := ring.Describe(name)
		switch {
		case err == nil && info.State == "open":
			return info, nil
		case err == nil || errors.Is(err, fs.ErrNotExist):
			if sound = time.Now(); first {
				c.note("waiting for a writer on ring %s", name)
			}
		case time.Since(sound) > patience:
			return info, err
		}
		if err := sleep(ctx, 5*time.Millisecond); err != nil {
			return info, err
		}
	}
}

func sleep(ctx context.Context, d time.Duration) error {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err()
}

// ringData is a ring as DATA. Its positions count the frames received. A lost writer is the end of its frames, so
// that those before are finished like any others.
type ringData struct {
	dev      *device.Device
	console  *console
	form     ring.Info
	source   *ring.Source // nil until it attaches
	from, to int          // a to of 0 is the writer's end

	position, delivered int
	first               time.Time // when a frame was first delivered
	closed              bool
	lost                error
}

func (r *ringData) attach(ctx context.Context) (err error) {
	before, _ := ring.Describe(r.form.Name)
	soon, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if r.source, err = ring.OpenSource(soon, r.dev, r.form.Name); errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("%s: its writer ended during our start-up; have it wait for a reader (ring send --readers 1)", r.Info().Name)
	} else if err != nil {
		return err
	}
	if now := r.source.Ring(); now.Spec != r.form.Spec {
		return fmt.Errorf("%s: the form of its frames changed during our start-up", r.Info().Name)
	}
	if before.Frames > 0 {
		r.console.note("%s had carried %d frames before this reader joined", r.Info().Name, before.Frames)
	}
	return nil
}

func (r *ringData) Info() frame.Info { return ringFrames(r.form) }
func (r *ringData) Tell() int        { return max(r.position, r.from) }

// Seek goes forward only.
func (r *ringData) Seek(position int) error {
	r.from = position
	return nil
}

func (r *ringData) end() int {
	if r.closed {
		return r.Tell()
	}
	return cmp.Or(r.to, -1)
}

func (r *ringData) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	if r.source == nil {
		if err := r.attach(ctx); err != nil {
			return frame.Stack{}, err
		}
	}
	for !r.closed && (r.to == 0 || r.position < r.to) {
		n, skip := into.Shape()[0], r.position < r.from
		if skip {
			n = min(n, r.from-r.position)
		} else if r.to > 0 {
			n = min(n, r.to-r.position)
		}
		room, err := into.Slice(0, n)
		if err != nil {
			return frame.Stack{}, err
		}
		frames, err := r.source.Read(ctx, room)
		if errors.Is(err, ring.ErrExporterLost) {
			r.lost = err
			break
		} else if err != nil {
			return frame.Stack{}, err
		}
		if r.position += frames.Len(); skip {
			frames.Release()
			continue
		}
		if r.delivered += frames.Len(); r.first.IsZero() {
			r.first = time.Now()
		}
		return frames, nil
	}
	_ = r.Close()
	return frame.Stack{}, io.EOF
}

func (r *ringData) Stats() (s frame.SourceStats) {
	if r.source != nil {
		s = r.source.Stats()
	}
	s.Delivered = r.delivered
	return s
}

func (r *ringData) Close() error {
	if r.closed = true; r.source == nil {
		return nil
	}
	return r.source.Close()
}
