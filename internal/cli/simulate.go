package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/track"
)

type simulateJob struct {
	detector.Simulation
	detector, format string
	darks, frames    int
	compute          computeFlags
	force            bool
}

type simulateSummary struct {
	Dark     string  `json:"dark"`
	Data     string  `json:"data"`
	Truth    string  `json:"truth"`
	Detector string  `json:"detector"`
	Rows     int     `json:"rows"`
	Cols     int     `json:"cols"`
	Darks    int     `json:"darks"`
	Frames   int     `json:"frames"`
	Photons  int     `json:"photons"`
	Seconds  float64 `json:"seconds"`
}

// defaultSimulateJob leaves the shape to the detector.
func defaultSimulateJob() simulateJob {
	j := simulateJob{Simulation: detector.DefaultSimulation(), detector: detector.Moench, format: "raw", darks: 1000, frames: 2000}
	j.Rows, j.Cols = 0, 0
	return j
}

func newSimulateCommand() *cobra.Command {
	j := defaultSimulateJob()
	cmd := newCommand("simulate DIR", "Write a simulated dark run and data run, with the true photons", []string{"DIR"},
		func(cmd *cobra.Command, c *console, args []string) error {
			s, err := j.run(cmd.Context(), c, args[0])
			if err != nil {
				return err
			}
			var l lines
			l.add("dark", "%s: %d frames of %dx%d", s.Dark, s.Darks, s.Rows, s.Cols)
			l.add("data", "%s: %d frames", s.Data, s.Frames)
			l.add("truth", "%s: %d photons", s.Truth, s.Photons)
			l.add("time", "%.2f s", s.Seconds)
			return c.report(s, l, nil)
		})
	fs := cmd.Flags()
	fs.Var(choiceValue(&j.detector, detector.Moench, detector.Jungfrau), "detector", "the detector that the run claims")
	fs.Var(choiceValue(&j.format, "raw", "npy"), "format", "slsReceiver files, or .npy")
	fs.Var(intValue(&j.Rows, 1, track.MaxSide), "rows", "rows in a frame (default 400, or 512 for jungfrau)")
	fs.Var(intValue(&j.Cols, 1, track.MaxSide), "cols", "columns in a frame (default 400, or 1024 for jungfrau)")
	fs.Var(intValue(&j.darks, 1, math.MaxInt), "darks", "frames in the dark run")
	fs.Var(intValue(&j.frames, 1, math.MaxInt), "frames", "frames in the data run")
	fs.Float64Var(&j.Occupancy, "occupancy", j.Occupancy, "mean photons in a pixel and frame")
	fs.Float64Var(&j.Drift, "drift", j.Drift, "amplitude of the pedestal's slow drift, in ADU")
	fs.Uint64Var(&j.Seed, "seed", j.Seed, "the same seed gives the same frames")
	addForce(fs, &j.force)
	j.compute.addThreads(fs)
	return cmd
}

func (j simulateJob) run(ctx context.Context, c *console, dir string) (*simulateSummary, error) {
	started := time.Now()
	rows, cols := 400, 400
	if j.detector == detector.Jungfrau {
		rows, cols = 512, 1024
	}
	j.Rows, j.Cols, j.Threads = cmp.Or(j.Rows, rows), cmp.Or(j.Cols, cols), j.compute.threads
	sim, err := detector.NewSimulator(j.Simulation)
	if err != nil {
		return nil, usageError{err}
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, output.CannotWrite(dir, err)
	}
	s := &simulateSummary{Truth: filepath.Join(dir, "truth.npy"), Detector: j.detector, Rows: j.Rows, Cols: j.Cols, Darks: j.darks, Frames: j.frames}
	// The lock on this file also keeps a second simulation out of the folder.
	truth, err := createNpy(s.Truth, j.force, frame.Float64, truthColumns)
	if err != nil {
		return nil, err
	}
	defer truth.Abort()
	dark, err := j.createRun(dir, "dark")
	if err != nil {
		return nil, err
	}
	defer dark.abort()
	data, err := j.createRun(dir, "data")
	if err != nil {
		return nil, err
	}
	defer data.abort()

	if err := copyFrames(ctx, c, "dark", j.compute, sim.DarkSource(j.darks), dark.write); err != nil {
		return nil, err
	}
	photons := truthWriter{sim: sim, file: truth, threads: j.Threads}
	if err := copyFrames(ctx, c, "data", j.compute, sim.DataSource(j.frames), func(frames frame.Stack) error {
		written := make(chan error, 1)
		go func() { written <- photons.write(frames.Numbers) }()
		return cmp.Or(data.write(frames), <-written)
	}); err != nil {
		return nil, err
	}
	for _, step := range []func() error{truth.seal, data.commit, dark.commit, truth.Commit} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	s.Dark, s.Data, s.Photons, s.Seconds = dark.path, data.path, truth.shape[0], time.Since(started).Seconds()
	return s, nil
}

// runWriter is a run in either format.
type runWriter struct {
	path   string
	write  func(frame.Stack) error
	commit func() error
	abort  func()
}

func (j simulateJob) createRun(dir, name string) (runWriter, error) {
	if j.format == "npy" {
		path := filepath.Join(dir, name+".npy")
		f, err := createNpy(path, j.force, frame.Uint16, j.Rows, j.Cols)
		if err != nil {
			return runWriter{}, err
		}
		commit := func() error {
			if err := f.seal(); err != nil {
				return err
			}
			return f.Commit()
		}
		return runWriter{path, func(s frame.Stack) error { return f.append(s.Len(), s.Bytes()) }, commit, f.Abort}, nil
	}
	path := filepath.Join(dir, name+"_master_0.json")
	w, err := detector.Create(path, detector.WriterOptions{Detector: j.detector, Rows: j.Rows, Cols: j.Cols, Force: j.force})
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%w; --force replaces it", err)
	}
	if err != nil {
		return runWriter{}, err
	}
	return runWriter{path, w.Write, w.Commit, func() { _ = w.Close() }}, nil
}

const truthColumns = 4 // frame, x, y, ADU

type truthWriter struct {
	sim     *detector.Simulator
	file    *npyStream
	threads int
	photons [][]detector.Photon
	rows    [][]float64
}

func (t *truthWriter) write(numbers []uint64) error {
	if len(t.rows) < len(numbers) {
		t.photons, t.rows = make([][]detector.Photon, len(numbers)), make([][]float64, len(numbers))
	}
	parallel.For(t.threads, len(numbers), func(worker, i int) {
		t.photons[worker] = t.sim.Photons(t.photons[worker][:0], int(numbers[i]))
		rows := t.rows[i][:0]
		for _, p := range t.photons[worker] {
			rows = append(rows, float64(numbers[i]), p.X, p.Y, p.ADU)
		}
		t.rows[i] = rows
	})
	for _, rows := range t.rows[:len(numbers)] {
		if err := t.file.append(len(rows)/truthColumns, raw.Bytes(rows)); err != nil {
			return err
		}
	}
	return nil
}
