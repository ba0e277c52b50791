package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/ring"
)

type recvJob struct {
	compute computeFlags
	outputs []string
	force   bool
}

// recvSummary is the JSON of ring recv. Its keys are stable.
type recvSummary struct {
	Finished bool `json:"finished"`
	Frames   int  `json:"frames"`
	Missed   int  `json:"missed_frames"`
	ring.Spec
	Mode            ring.Mode       `json:"mode"`
	Protocol        ring.Protocol   `json:"protocol"`
	Seconds         float64         `json:"seconds"`
	FramesPerSecond float64         `json:"frames_per_second"`
	Outputs         []string        `json:"outputs"`
	Warnings        []frame.Warning `json:"warnings"`
}

func newRingRecvCommand() *cobra.Command {
	var j recvJob
	cmd := newCommand("recv NAME [-o OUT.npy]", "Read a ring until its writer closes it", []string{"NAME"},
		func(cmd *cobra.Command, c *console, args []string) error {
			return j.run(cmd.Context(), c, ringName(args[0]))
		})
	fs := cmd.Flags()
	fs.VarP(outputsValue(&j.outputs, "OUT.npy", ".npy"), "output", "o", "write the frames")
	addForce(fs, &j.force)
	fs.StringVar(&j.compute.device, "device", "auto", "the GPU that the ring is on: `auto|cpu|cuda[:N]`")
	return cmd
}

// A reception is a recvJob that is attached.
type reception struct {
	recvSummary
	files []*npyStream
	first time.Time
}

func (j recvJob) run(ctx context.Context, c *console, name string) error {
	out := results{force: j.force}
	defer out.abort()
	if err := checkOutputs(j.outputs, nil); err != nil {
		return err
	}
	if err := out.add(j.outputs, nil); err != nil {
		return err
	}
	dev, err := j.compute.openDevice(c)
	if err != nil {
		return err
	}
	defer dev.Close()
	importer, err := ring.NewImporter(dev, name, ring.ImporterOptions{})
	if err != nil {
		return err
	}
	defer importer.Close()
	if importer.Stats().Sessions == 0 {
		c.note("waiting for a writer on ring %s", name)
	}
	info, err := importer.Connect(ctx, ring.Forever)
	if err != nil {
		return err
	}
	r := reception{recvSummary: recvSummary{Spec: info.Spec, Mode: info.Mode, Protocol: info.Protocol}}
	for _, item := range out.items {
		file := &npyStream{item.file, r.DType, []int{0, r.Height, r.Width, r.Channels}}
		if r.Channels == 1 {
			file.shape = file.shape[:3]
		}
		if err := npy.WriteHeader(file, file.dtype, file.shape...); err != nil {
			return output.CannotWrite(item.path, err)
		}
		r.files = append(r.files, file)
	}

	stop, err := r.receive(ctx, importer)
	if err != nil {
		return err
	}
	if r.Frames == 0 && stop != nil {
		return stop
	} else if r.Frames > 0 {
		took := time.Since(r.first)
		r.Seconds, r.FramesPerSecond = took.Seconds(), perSecond(r.Frames, took)
	}
	r.Finished, r.Missed = stop == nil, importer.Stats().Missed
	_ = importer.Close() // the writer need not wait for our disk
	for _, file := range r.files {
		if err := file.seal(); err != nil {
			return err
		}
	}
	names, err := out.commit(r.Finished)
	if err != nil {
		return err
	}
	if err := r.report(c, names); err != nil || r.Finished {
		return err
	}
	if len(names) == 0 {
		return cutShort(stop, "%d frames were received", r.Frames)
	}
	return cutShort(stop, "%s holds the first %d frames", names[0], r.Frames)
}

// receive returns as stop what ended it, if the writer's close did not, and as err a failure to write.
func (r *reception) receive(ctx context.Context, importer *ring.Importer) (stop, err error) {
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
			return fmt.Errorf("ring %s: its frames changed from %s to %s", r.Name, ringForm(r.Spec), ringForm(now)), f.Release(nil)
		}
		if r.Frames == 0 {
			r.first = time.Now()
		}
		r.Frames += len(f.Numbers)
		for _, file := range r.files {
			err = errors.Join(err, file.append(len(f.Numbers), f.Array.Bytes()))
		}
		if err = errors.Join(err, f.Release(nil)); err != nil {
			return nil, err
		}
	}
}

func (s *recvSummary) report(c *console, outputs []string) error {
	s.Outputs, s.Warnings = append([]string{}, outputs...), joinWarnings()
	if s.Missed > 0 {
		s.Warnings = append(s.Warnings, frame.Warning{Code: "dropped_frames", Message: fmt.Sprintf(
			"%d of %d frames of ring %s were overwritten before they could be read; send in lossless mode, or more slowly", s.Missed, s.Missed+s.Frames, s.Name)})
	}
	var l lines
	l.add("frames", "%d of %s received, %d missed", s.Frames, ringForm(s.Spec), s.Missed)
	l.add("rate", "%.0f frames/s: %.2f s", s.FramesPerSecond, s.Seconds)
	l.addOutputs(s.Outputs)
	return c.report(s, l, s.Warnings)
}
