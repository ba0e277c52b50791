// Package cli is the photonflow command: one file for each subcommand, over a few shared groups of flags.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
)

// commands returns those for a command line. With --correct, scan and live have the flags of that job.
func commands(args []string) []*cobra.Command {
	jobName := "find"
	if slices.Contains(args, "--correct") {
		jobName = "correct"
	}
	return slices.Concat(
		inGroup("Analysis", newPedestalCommand(), newFindCommand(), newCalibrateCommand(),
			newEtaCommand(), newCorrectCommand(), newHistCommand(), newScanCommand(jobName)),
		inGroup("File", newInfoCommand(), newConvertCommand(), newMergeCommand()),
		inGroup("Streaming", newLiveCommand(jobName), newReplayCommand(), newRingCommand(),
			newServeCommand(), newCallCommand()),
		inGroup("Trial", newDemoCommand(), newSimulateCommand(), newDevicesCommand(),
			newBenchCommand(), newProbeCommand()),
	)
}

// inGroup puts the commands under one heading of the help.
func inGroup(name string, cmds ...*cobra.Command) []*cobra.Command {
	for _, cmd := range cmds {
		cmd.GroupID = name
	}
	return cmds
}

const about = `Turn the raw frames of MOENCH and JUNGFRAU X-ray detectors into photons, spectra and
images, on a GPU or the CPU.

Start with demo, which needs no data. At a low flux, find gives each photon's energy and position.
At a high flux, correct gives frames in keV or photons. Both need a dark run.

A warning ends with a code in brackets. docs/troubleshooting.md has the cure for each.`

// Exit statuses. After a signal it is 128 plus the signal's number, as in a shell.
const (
	exitFailed = 1
	exitUsage  = 2
	exitSignal = 128
)

// signalError is the cause of a context that a signal ended.
type signalError struct{ syscall.Signal }

func (e signalError) Error() string { return e.String() }

// Main runs the process's command line and returns its exit status.
func Main() int {
	memory.ShareMallocArena()
	memory.KeepWithinLimits()
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	if !signal.Ignored(syscall.SIGHUP) { // as it is under nohup
		signal.Notify(signals, syscall.SIGHUP)
	}
	go func() {
		number, _ := (<-signals).(syscall.Signal)
		signal.Ignore(syscall.SIGPIPE) // whoever read our output may have had the signal too
		cancel(signalError{number})
		// A later signal kills. One that comes at once is the same request, sent to both the process and its group.
		time.Sleep(time.Second)
		signal.Stop(signals)
	}()
	return execute(ctx, os.Args[1:], os.Stdout, os.Stderr)
}

func execute(ctx context.Context, args []string, stdout, stderr io.Writer) int {
	started := false
	root := &cobra.Command{
		Use:              "photonflow",
		Short:            "Find photons in the frames of X-ray pixel detectors, on a GPU or the CPU",
		Long:             about,
		Version:          version(),
		SilenceErrors:    true,
		SilenceUsage:     true,
		PersistentPreRun: func(*cobra.Command, []string) { started = true },
	}
	for _, cmd := range commands(args) {
		if !root.ContainsGroup(cmd.GroupID) {
			root.AddGroup(&cobra.Group{ID: cmd.GroupID, Title: cmd.GroupID + " Commands:"})
		}
		root.AddCommand(cmd)
	}
	root.SetArgs(append([]string{}, args...)) // given nil, cobra reads os.Args
	root.SetOut(stdout)
	root.SetErr(stderr)
	cmd, err := root.ExecuteContextC(ctx)

	if errors.Is(err, setting.ErrUsage) || err != nil && !started {
		fmt.Fprintf(stderr, "error: %v\nSee '%s --help'.\n", err, cmd.CommandPath())
		return exitUsage
	}
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		stopped := report.Stopped{Left: "no output was written"}
		errors.As(err, &stopped)
		fmt.Fprintf(stderr, "interrupted: %v\n", stopped)
		cause := signalError{syscall.SIGINT}
		errors.As(context.Cause(ctx), &cause)
		return exitSignal + int(cause.Signal)
	}
	if err != nil {
		fmt.Fprintf(stderr, "error: %v\n", err)
		return exitFailed
	}
	return 0
}

// positional checks that the arguments are exactly those named.
func positional(names ...string) cobra.PositionalArgs {
	return func(_ *cobra.Command, args []string) error {
		switch {
		case len(args) < len(names):
			return fmt.Errorf("%s is missing", names[len(args)])
		case len(args) > len(names):
			return fmt.Errorf("unexpected argument %q", args[len(names)])
		}
		return nil
	}
}
