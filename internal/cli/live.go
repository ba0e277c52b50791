package cli

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/guard"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/live"
	"github.com/photonflow/photonflow/internal/report"
)

// pageFlags say where the page is served, and to whom.
type pageFlags struct {
	listen, tokenFile string
	insecure          bool
}

func newLiveCommand(jobName string) *cobra.Command {
	spec := live.NewSpec(job.New(jobName))
	var page pageFlags
	cmd := newCommand("live SOURCE (--dark DARK | --dark-frames N | --pedestal P.npz)",
		"Find photons in a receiver's stream as it comes, and show them on a web page", []string{"SOURCE"},
		func(cmd *cobra.Command, c *console, args []string) error {
			spec.Source = args[0]
			hooks, done := c.hooks(&spec.Computing)
			defer done()
			return runLive(cmd.Context(), c, spec, page, hooks)
		})
	cmd.Long = "Find photons in slsReceiver's ZeroMQ stream, tcp://HOST:PORT, or in ring://NAME, and show them on a web page.\n" +
		"Each acquisition gets DIR/acq_NNNNNN.clust, and DIR/acq_NNNNNN_NAME for each other output. No file is ever replaced."
	cmd.Example = "  photonflow live tcp://receiver:30001 --dark dark_master_0.json -o today --spectrum spectrum.csv"
	if spec.Correction != nil {
		cmd.Use += " --correct --gain G..."
		cmd.Long = "Convert the frames of slsReceiver's ZeroMQ stream, tcp://HOST:PORT, or of ring://NAME,\n" +
			"to keV or photons, and show them on a web page. Each acquisition gets DIR/acq_NNNNNN.h5\n" +
			"and DIR/acq_NNNNNN_sum.npy. No file is ever replaced."
		cmd.Example = "  photonflow live tcp://receiver:30001 --correct --pedestal P.npz --gain M0.bin \\\n" +
			"      --photon-energy 12.4 -o today"
	}
	addSettings(cmd, spec.Settings())
	addCorrectFlag(cmd)
	fs := cmd.Flags()
	fs.StringVar(&page.listen, "listen", "127.0.0.1:8080", "`HOST:PORT` of the page; port 0 takes a free one")
	fs.StringVar(&page.tokenFile, "token-file", "", "`FILE` with the token that the page asks for (default $PHOTONFLOW_TOKEN)")
	fs.BoolVar(&page.insecure, "insecure", false, "listen beyond loopback with no token: whoever reaches the port has the controls")
	return cmd
}

func runLive(ctx context.Context, c *console, spec *live.Spec, page pageFlags, hooks job.Hooks) (err error) {
	if err := spec.Check(); err != nil {
		return err
	}
	policy := guard.Policy{Insecure: page.insecure}
	if policy.Token, err = readToken(page.tokenFile); err != nil {
		return err
	}
	listener, err := policy.Listen(page.listen)
	if err != nil {
		return listenError(err)
	}
	defer listener.Close()

	summary, err := live.Run(ctx, spec, live.Hooks{OnNote: c.note, OnWarnings: c.warn, OpenDevice: hooks.OpenDevice, Listener: listener, Policy: policy})
	if summary == nil {
		return err
	}
	if err := cmp.Or(err, c.report(summary, summary.Lines(), nil)); err != nil {
		return err
	}
	if last := summary.Last; last != nil && len(last.Outputs) > 0 && errors.Is(last.Stop, context.Canceled) {
		return report.CutShort(last.Stop, "the last acquisition's outputs hold its first %d frames, and are marked unfinished", last.Frames)
	}
	return nil
}
