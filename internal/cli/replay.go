package cli

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
)

type replayJob struct {
	source job.Reading
	listen string
	opt    detector.ReplayOptions
}

type replaySummary struct {
	Finished bool   `json:"finished"`
	Address  string `json:"address"`
	Ports    int    `json:"udp_ports"`
	detector.PublisherStats
	Seconds  float64         `json:"seconds"`
	Warnings []frame.Warning `json:"warnings"`
}

func newReplayCommand() *cobra.Command {
	var j replayJob
	cmd := newCommand("replay DATA",
		"Play a stored run as slsReceiver's ZeroMQ stream, to try live without a detector",
		[]string{"DATA"},
		func(cmd *cobra.Command, c *console, args []string) error { return j.run(cmd.Context(), c, args[0]) })
	fs := cmd.Flags()
	fs.StringVar(&j.listen, "listen", "127.0.0.1:30001", "`HOST:PORT` of the first port's socket; port 0 finds free ones")
	fs.Var(setting.Positive(&j.opt.Rate), "rate", "frames a second (default as fast as the subscriber, with no loss)")
	fs.BoolVar(&j.opt.Loop, "loop", false, "start again at the end, with frame numbers that go on rising")
	fs.BoolVar(&j.opt.Wait, "wait", false, "with --rate, wait for a subscriber before the first frame")
	addSettings(cmd, j.source.Settings().Without("detector"))
	return cmd
}

func (j replayJob) run(ctx context.Context, c *console, path string) error {
	run, err := source.OpenFile(path, j.source.Options(0))
	if err != nil {
		return err
	}
	defer run.Close()
	pub, err := detector.Listen(j.listen, run)
	if err != nil {
		return err
	}
	defer pub.Close()
	s := replaySummary{Address: pub.Address(), Ports: pub.StreamOptions().UDPPorts}
	c.note("publishing on %s for --udp-ports %d", s.Address, s.Ports)
	file := filepath.Base(input.FileOf(path))
	j.opt.FileName, _, _ = strings.Cut(strings.TrimSuffix(file, filepath.Ext(file)), "_master_")

	started := time.Now()
	stop := pub.Replay(ctx, run, j.opt)
	s.Seconds = time.Since(started).Seconds()
	pub.Close() // what is still queued now counts as dropped
	s.Finished, s.PublisherStats, s.Warnings = stop == nil, pub.Stats(), report.JoinWarnings(run.Stats().Warnings)
	if stop != nil && !errors.Is(stop, context.Canceled) {
		return report.CutShort(stop, "%d frames were sent", s.Sent)
	}
	var l report.Lines
	l.Add("frames", "%d sent, %d dropped, %d with no subscriber", s.Sent, s.Dropped, s.Unheard)
	l.Add("time", "%.2f s", s.Seconds)
	if err := c.report(s, l, s.Warnings); err != nil || s.Finished {
		return err
	}
	return report.CutShort(stop, "%d frames were sent", s.Sent)
}
