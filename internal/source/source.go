// Package source opens whatever a user can name as frames: a run on disk, ring://NAME, tcp://HOST:PORT, or frames
// that a program has in memory. A job then treats them all alike.
package source

import (
	"context"
	"fmt"
	"strings"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
)

// The prefixes of the names that are no paths.
const (
	RingScheme   = "ring://"
	StreamScheme = "tcp://"
)

// A Sequence is a source whose frames have positions. Skipped frames have positions too.
type Sequence interface {
	frame.Source
	// Traits say what a job must know of it before it reads.
	Traits() Traits
	// Join makes sure that no frame is lost from now on, if the source can hold its frames back. It comes before Read.
	Join(ctx context.Context, dev *device.Device) error
	// Tell returns the position at which the next Read begins.
	Tell() int
	// Seek moves that position. A ring or a stream only goes forward.
	Seek(position int) error
	// End returns the position after the last frame, or -1 while that is not known.
	End() int
	// Broken returns why the frames ended early, if they did: the loss of a ring's writer, or a fault in a stream. Read
	// gives io.EOF then, so that the frames before are finished like any others.
	Broken() error
}

// Traits are the ways in which sources differ.
type Traits struct {
	// Lends says that Read gives frames in memory of the source's own, so that the reader needs no buffers.
	Lends bool
	// Stack, if not 0, is the most frames that one Read can give.
	Stack int
	// Transient says that the frames come when their writer sends them, and only once.
	Transient bool
	// Master is the path of a run's master file, and Files are all of its files.
	Master string
	Files  []string
}

// Paths returns the master and the files, which no output may replace.
func (t Traits) Paths() []string { return append([]string{t.Master}, t.Files...) }

// Options say how to read a source.
type Options struct {
	Rows, Cols int  // of a frame, for a run with no master
	From, To   int  // half-open positions; a To of 0 is the end
	Salvage    bool // as in detector.Options
	Forced     bool // deliver JUNGFRAU's frames of forced gain too
	Threads    int
	Observer   report.Observer
}

// An OpenFunc opens frames that a program has, between two positions as in Options.
type OpenFunc func(from, to int) (Sequence, error)

// An Opener opens sources by name. Its entries stand in for the files of those names; nil has none.
type Opener map[string]OpenFunc

// IsRing reports whether opening this name may wait for a writer.
func IsRing(name string) bool { return strings.HasPrefix(name, RingScheme) }

// Open opens one run. For a ring it waits until there is a writer, and does not attach yet.
func (o Opener) Open(ctx context.Context, name string, opt Options) (Sequence, error) {
	switch {
	case o[name] != nil:
		return o[name](opt.From, opt.To)
	case IsRing(name):
		return openRing(ctx, RingName(name), opt)
	case strings.HasPrefix(name, StreamScheme):
		return nil, setting.Usagef("%s is a receiver's stream, which has one acquisition after another; live searches those", name)
	}
	run, err := OpenFile(name, opt)
	if err != nil {
		return nil, err
	}
	return file{run, opt.From}, nil
}

// OpenFile opens a run on disk.
func OpenFile(path string, opt Options) (*detector.Run, error) {
	return detector.Open(path, detector.Options{
		Rows: opt.Rows, Cols: opt.Cols, From: opt.From, To: opt.To, Threads: opt.Threads,
		Salvage: opt.Salvage, KeepForcedGain: opt.Forced,
	})
}

// file is a run on disk, opened from a position on.
type file struct {
	*detector.Run
	from int
}

func (f file) Traits() Traits {
	m := f.Metadata()
	return Traits{Master: m.Master, Files: m.Files}
}

func (file) Join(context.Context, *device.Device) error { return nil }
func (f file) End() int                                 { return f.from + f.Info().Frames }
func (file) Broken() error                              { return nil }

// CheckRaw refuses frames that a pedestal cannot be taken from.
func CheckRaw(info frame.Info) error {
	if info.DType != frame.Uint16 {
		return fmt.Errorf("%s: the frames are %v, and a pedestal needs the detector's raw integers, as uint16", info.Name, info.DType)
	}
	return nil
}
