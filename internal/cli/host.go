package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
)

// ErrUsage matches the error of a command line that is wrong whatever the files hold.
var ErrUsage = errors.New("wrong command line")

func (usageError) Is(target error) bool { return target == ErrUsage }

// A Host is a program that runs a command inside itself, and may stand in for its files. Any field may be nil.
// The functions are called from the command's goroutines.
type Host struct {
	// Runs open what DATA and --dark name, between two positions as in detector.Options.
	Runs map[string]func(from, to int) (Sequence, error)
	// Masks are what --mask names: bool or uint8, of shape (rows, cols).
	Masks map[string]frame.Array

	Note     func(text string)
	Progress func(step string, done, total int) // total is not above 0 if it is not known
	Clusters func(*cluster.View) error          // gets those of find, in order, and must not keep the view
	Searched func(*cluster.Finder) error        // gets find's finder, with a spectrum, before the outputs are committed
}

type hostKey struct{}

// Run runs find, hist or merge, and returns its JSON summary. Unlike Main, it leaves the process's settings alone.
func (h *Host) Run(ctx context.Context, args ...string) (json.RawMessage, error) {
	if len(args) == 0 {
		return nil, usagef("the command is missing")
	}
	cmd := newFindCommand()
	switch args[0] {
	case "find":
	case "hist":
		cmd = newHistCommand()
	case "merge":
		cmd = newMergeCommand()
	default:
		return nil, usagef("%q cannot run inside another program", args[0])
	}
	// Not Execute, which shares cobra's global state with every other call.
	if err := cmd.ParseFlags(append([]string{"--json"}, args[1:]...)); err != nil {
		return nil, usageError{err}
	}
	if err := cmd.ValidateArgs(cmd.Flags().Args()); err != nil {
		return nil, usageError{err}
	}
	var out bytes.Buffer
	cmd.SetOut(&out)
	cmd.SetErr(io.Discard)
	cmd.SetContext(context.WithValue(ctx, hostKey{}, h))
	if err := cmd.RunE(cmd, cmd.Flags().Args()); err != nil {
		return nil, err
	}
	return out.Bytes(), nil
}

// openRun returns the host's run of that name, or else the one on disk with the path of its master.
func (h *Host) openRun(name string, source sourceFlags, threads int) (_ Sequence, master string, err error) {
	if h != nil && h.Runs[name] != nil {
		run, err := h.Runs[name](source.from, source.to)
		return run, "", err
	}
	run, err := source.open(name, threads)
	if err != nil {
		return nil, "", err
	}
	return run, run.Metadata().Master, nil
}

func (h *Host) readMask(name string) (mask []uint8, rows, cols int, err error) {
	if h != nil {
		if a := h.Masks[name]; len(a.Shape()) == 2 {
			return a.Bytes(), a.Shape()[0], a.Shape()[1], nil
		}
	}
	return npy.ReadMask(name)
}

func (h *Host) wantsClusters() bool { return h != nil && h.Clusters != nil }
func (h *Host) wantsFinder() bool   { return h != nil && h.Searched != nil }
