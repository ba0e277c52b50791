package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/ring"
)

// ReceiveSpec is the settings of Receive.
type ReceiveSpec struct {
	Outputs  []string // .npy files
	Force    bool
	Observer report.Observer
	// OpenDevice returns the device of the ring, which Receive closes.
	OpenDevice func() (*device.Device, error)
}

// Received tells of a Receive. The keys of its JSON are stable.
type Received struct {
	Finished bool `json:"finished"`
	Frames   int  `json:"frames"`
	Missed   int  `json:"missed_frames"`
	Earlier  int  `json:"earlier_frames"` // that the ring carried before it attached
	ring.Spec
	Mode            ring.Mode       `json:"mode"`
	Protocol        ring.Protocol   `json:"protocol"`
	Seconds         float64         `json:"seconds"`
	FramesPerSecond float64         `json:"frames_per_second"`
	Outputs         []string        `json:"outputs"`
	Warnings        []frame.Warning `json:"warnings"`
}

// A receiver is a Receive that is attached.
type receiver struct {
	Received
	files   output.Set
	streams []*npy.Stream
	first   time.Time
}

// Receive reads a ring until its writer closes it.
func Receive(ctx context.Context, spec ReceiveSpec, name string) (*Received, error) {
	if err := output.CheckNames(spec.Outputs, nil); err != nil {
		return nil, err
	}
	r := &receiver{files: output.Set{Force: spec.Force}}
	defer r.files.Abort()
	var files []*output.File
	for _, path := range spec.Outputs {
		file, err := output.Create(path, spec.Force)
		if err != nil {
			return nil, err
		}
		r.files.Adopt(path, file)
		files = append(files, file)
	}
	dev, err := spec.OpenDevice()
	if err != nil {
		return nil, err
	}
	defer dev.Close()
	importer, err := ring.NewImporter(dev, name, ring.ImporterOptions{})
	if err != nil {
		return nil, err
	}
	defer importer.Abort() // unless it was closed
	if importer.Stats().Sessions == 0 {
		spec.Observer.Note("waiting for a writer on ring %s", name)
	}
	info, err := importer.Connect(ctx, ring.Forever)
	if err != nil {
		return nil, err
	}
	r.Received = Received{Spec: info.Spec, Mode: info.Mode, Protocol: info.Protocol}
	shape := []int{r.Height, r.Width, r.Channels}
	if r.Channels == 1 {
		shape = shape[:2]
	}
	for _, file := range files {
		stream, err := npy.NewStream(file, r.DType, shape...)
		if err != nil {
			return nil, err
		}
		r.streams = append(r.streams, stream)
	}

	stop, err := r.receive(ctx, importer)
	if err != nil {
		return nil, err
	}
	seen := importer.Stats()
	r.Missed, r.Earlier = seen.Missed, seen.Earlier
	if stop != nil {
		importer.Abort()
	}
	_ = importer.Close() // the writer need not wait for our disk
	return r.finish(stop)
}

// receive returns as stop what ended it, if the writer's close did not, and as err a failure to write.
func (r *receiver) receive(ctx context.Context, importer *ring.Importer) (stop, err error) {
	for {
		f, outcome, stop := importer.NextOnHost(ctx, ring.Forever)
		switch {
		case stop != nil || outcome == ring.Shutdown:
			return stop, nil
		case outcome != ring.NewFrame: // a slow copy, or a stock writer's new session
			continue
		}
		if shape := f.Array.Shape(); f.Array.DType() != r.DType || !slices.Equal(shape[1:], []int{r.Height, r.Width, r.Channels}) {
			now := ring.Spec{Height: shape[1], Width: shape[2], Channels: shape[3], DType: f.Array.DType()}
			return fmt.Errorf("ring %s: its frames changed from %s to %s", r.Name, Form(r.Spec), Form(now)), f.Release(nil)
		}
		if r.Frames == 0 {
			r.first = time.Now()
		}
		r.Frames += len(f.Numbers)
		for _, file := range r.streams {
			err = errors.Join(err, file.Append(len(f.Numbers), f.Array.Bytes()))
		}
		if err = errors.Join(err, f.Release(nil)); err != nil {
			return nil, err
		}
	}
}

func (r *receiver) finish(stop error) (*Received, error) {
	if r.Frames == 0 && stop != nil {
		return nil, stop
	}
	if r.Frames > 0 {
		took := time.Since(r.first)
		r.Seconds, r.FramesPerSecond = took.Seconds(), report.PerSecond(r.Frames, took)
	}
	r.Finished = stop == nil
	for _, stream := range r.streams {
		if err := stream.Seal(); err != nil {
			return nil, err
		}
	}
	names, err := r.files.End(r.Finished)
	if err != nil {
		return nil, err
	}
	r.Outputs, r.Warnings = append([]string{}, names...), []frame.Warning{}
	if r.Missed > 0 {
		r.Warnings = append(r.Warnings, report.Warningf("dropped_frames",
			"%d of %d frames of ring %s were overwritten before they could be read; send in lossless mode, or more slowly",
			r.Missed, r.Missed+r.Frames, r.Name))
	}
	if r.Earlier > 0 {
		r.Warnings = append(r.Warnings, report.Warningf("joined_late",
			"ring %s had carried %d frames before this reader joined; start the reader first, "+
				"and have the writer wait for it (ring send --readers N)", r.Name, r.Earlier))
	}
	switch {
	case r.Finished:
		return &r.Received, nil
	case len(names) == 0:
		return &r.Received, report.CutShort(stop, "%d frames were received", r.Frames)
	}
	return &r.Received, report.CutShort(stop, "%s holds the first %d frames", names[0], r.Frames)
}

// Lines returns the summary for people.
func (s *Received) Lines() (lines report.Lines) {
	lines.Add("frames", "%d of %s received, %d missed", s.Frames, Form(s.Spec), s.Missed)
	lines.Add("rate", "%.0f frames/s: %.2f s", s.FramesPerSecond, s.Seconds)
	lines.AddOutputs(s.Outputs)
	return lines
}
