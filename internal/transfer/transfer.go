// Package transfer has the jobs that move frames unchanged: from a run to a .npy or NeXus file,
// from a run to a ring, and from a ring to a .npy file.
//
// A job that is cut short after some frames returns both its summary and an error that says what it has left.
package transfer

import (
	"context"
	"fmt"
	"slices"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/ring"
)

// Copy gives all of src to write, on dev, in batches of that many frames or by default about 20 MB.
func Copy(ctx context.Context, dev *device.Device, src frame.Source, opt pipeline.Options, step report.Step, write pipeline.Func) error {
	defer step.End()
	opt.Progress = step.Advance
	pipe, err := pipeline.New(dev, src.Info(), opt)
	if err != nil {
		return err
	}
	defer pipe.Close()
	return pipe.Run(ctx, src, write)
}

// Form describes the frames of a ring, as in "400×400×1 uint16".
func Form(s ring.Spec) string {
	return fmt.Sprintf("%d×%d×%d %v", s.Height, s.Width, s.Channels, s.DType)
}

// warnOfUnread takes where the frames go, and the flag that saves a mask.
func warnOfUnread(info frame.Info, medium, flag string) []frame.Warning {
	if !slices.ContainsFunc(info.Mask, func(m uint8) bool { return m != 0 }) {
		return nil
	}
	return []frame.Warning{report.Warningf("unread_pixels",
		"%s: some pixels were not read out, which %s cannot mark; save them (%s) and give that mask to find", info.Name, medium, flag)}
}

func warnOfHighGain(info frame.Info, medium string) []frame.Warning {
	if info.GainSetting != detector.HighGain {
		return nil
	}
	return []frame.Warning{report.Warningf("unmarked_high_gain",
		"%s was taken in high gain, which %s cannot mark; give --high-gain to the command that reads it",
		info.Name, medium)}
}
