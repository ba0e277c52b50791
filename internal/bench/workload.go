package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/pedestal"
)

// Input is the frames of a measurement.
type Input struct {
	Dark, Data frame.Source
	Frames     int // in a pass
}

// A session has what the measurements of frames share.
type session struct {
	Setup
	info     frame.Info
	ceilings *gauge
	pedestal *pedestal.Pedestal
	work     workload
}

func (s Setup) start(ctx context.Context, in Input) (_ *session, err error) {
	b := &session{Setup: s, info: in.Data.Info(), work: workload{dev: s.Device}}
	if b.ceilings, err = s.begin(ctx); err != nil {
		return nil, err
	}
	if b.pedestal, err = train(ctx, in.Dark, b.info); err == nil {
		b.work.pinned, err = load(ctx, s.Device, in.Data, in.Frames)
	}
	if err != nil {
		b.close()
		return nil, err
	}
	return b, nil
}

func (b *session) close() {
	b.work.close()
	b.ceilings.close()
}

func train(ctx context.Context, dark frame.Source, data frame.Info) (*pedestal.Pedestal, error) {
	ped, err := pedestal.New(data.Rows, data.Cols, pedestal.Options{Mask: data.Mask})
	if err != nil {
		return nil, err
	}
	p, err := pipeline.New(device.CPU(), data, pipeline.Options{})
	if err != nil {
		return nil, err
	}
	defer p.Close()
	return ped, p.Train(ctx, dark, ped, pipeline.All)
}

// load reads n frames into host memory that dev copies at full speed. A shorter run is repeated.
func load(ctx context.Context, dev *device.Device, src frame.Source, n int) (frame.Stack, error) {
	info := src.Info()
	all, err := frame.NewHost(dev, info.DType, n, info.Rows, info.Cols)
	if err != nil {
		return frame.Stack{}, fmt.Errorf("%d frames in memory: %w; ask for fewer", n, err)
	}
	have := 0
	for have < n && err == nil {
		var got frame.Stack
		into, _ := all.Slice(have, n)
		if got, err = src.Read(ctx, into); err == nil {
			have += got.Len()
			got.Release()
		}
	}
	if err != nil && (have == 0 || !errors.Is(err, io.EOF)) {
		all.Release()
		return frame.Stack{}, fmt.Errorf("%s: %w", info.Name, err)
	}
	data, once := all.Bytes(), have*all.ByteSize()/n
	for at := once; at < len(data); at += once {
		size := min(once, len(data)-at)
		parallel.Copy(0, data[at:at+size], data[:size])
	}
	return frame.NewStack(all, 0)
}

// A workload is the same frames in each place from which a path takes them. The copies are made on first use.
type workload struct {
	dev                        *device.Device
	pinned, pageable, resident frame.Stack
	scratch                    string // a folder of our own, once made
}

func (w *workload) frameBytes() float64 { return float64(w.pinned.ByteSize() / w.pinned.Len()) }

// take returns the device on which a path works, and its frames.
func (w *workload) take(path string, threads int) (dev *device.Device, frames frame.Stack, err error) {
	dev, frames = w.dev, w.pinned
	switch path {
	case "resident":
		frames, err = w.copyTo(&w.resident, dev)
	case "pageable":
		frames, err = w.copyTo(&w.pageable, device.CPU())
	case "cpu":
		if dev.IsGPU() {
			frames, err = w.copyTo(&w.pageable, device.CPU())
		}
		const framesPerThread = 2000 // under a second's work
		if dev = device.CPU(); err == nil {
			frames, err = frames.Slice(0, min(frames.Len(), framesPerThread*threads))
		}
	}
	return dev, frames, err
}

func (w *workload) copyTo(kept *frame.Stack, dev *device.Device) (_ frame.Stack, err error) {
	if kept.Err() != nil {
		kept.Numbers = w.pinned.Numbers
		kept.Array, err = w.pinned.To(dev)
	}
	return *kept, err
}

// inFiles returns the master of the frames as a raw run, in a new folder under parent.
func (w *workload) inFiles(parent string) (master string, err error) {
	const name = "bench_master_0.json"
	if w.scratch != "" {
		return filepath.Join(w.scratch, name), nil
	}
	if w.scratch, err = os.MkdirTemp(parent, "photonflow-bench-"); err != nil {
		return "", err
	}
	master = filepath.Join(w.scratch, name)
	run, err := detector.Create(master, detector.WriterOptions{Rows: w.pinned.Shape()[1], Cols: w.pinned.Shape()[2]})
	if err != nil {
		return "", err
	}
	defer run.Close()
	if err := run.Write(w.pinned); err != nil {
		return "", err
	}
	return master, run.Commit()
}

func (w *workload) close() {
	w.pinned.Release()
	w.pageable.Release()
	w.resident.Release()
	if w.scratch != "" {
		_ = os.RemoveAll(w.scratch)
	}
}

// inBatches calls do for each run of batch frames.
func inBatches(frames frame.Stack, batch int, do func(frame.Stack) error) error {
	for from := 0; from < frames.Len(); from += batch {
		part, err := frames.Slice(from, min(from+batch, frames.Len()))
		if err == nil {
			err = do(part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
