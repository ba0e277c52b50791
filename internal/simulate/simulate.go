// Package simulate writes simulated runs to files, with the photons that they hold.
package simulate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/transfer"
)

// Spec is the settings of a simulation. A shape of 0 is the detector's own.
type Spec struct {
	detector.Simulation
	Detector      string // that the run claims
	Format        string // "raw" or "npy"
	Darks, Frames int
	Flats         int // 0 is no flat run
	Force         bool
	// GainSwitching chooses the model of Jungfrau. Of Simulation it takes the shape, the seed and
	// the threads.
	GainSwitching bool

	photonEnergy, flux        float64 // 0 is the default
	pedestalMode, summedTruth bool

	commonMode steady.Shape // gives the faults' block, once the frame's shape is known
}

// NewSpec returns the defaults.
func NewSpec() Spec {
	spec := Spec{Simulation: detector.DefaultSimulation(), Detector: detector.Moench, Format: "raw", Darks: 1000, Frames: 2000}
	spec.Rows, spec.Cols = 0, 0
	spec.Faults.SpotOccupancy = 5
	return spec
}

// Simulator returns the one of a spec that has its shape.
func (spec *Spec) Simulator() (_ *detector.Simulator, err error) {
	set := spec.Simulation
	if spec.commonMode != "" {
		readout, _ := steady.ReadoutBlock(set.Rows, set.Cols, spec.Detector == detector.Jungfrau)
		if set.Faults.Block, err = spec.commonMode.Block(set.Rows, set.Cols, readout); err != nil {
			return nil, err
		}
	}
	return detector.NewSimulator(set)
}

// Summary tells of a simulation. The keys of its JSON are stable.
type Summary struct {
	Dark     string  `json:"dark"`
	Data     string  `json:"data"`
	Truth    string  `json:"truth"`
	Flat     string  `json:"flat,omitempty"`
	Gain     string  `json:"gain,omitempty"`
	Detector string  `json:"detector"`
	Rows     int     `json:"rows"`
	Cols     int     `json:"cols"`
	Darks    int     `json:"darks"`
	Frames   int     `json:"frames"`
	Flats    int     `json:"flats,omitempty"`
	Photons  int     `json:"photons"`
	Seconds  float64 `json:"seconds"`
	*Switching
}

// Write writes a dark run, a data run and the true photons into a folder. If the spec calls for them, it adds a flat
// run and the true gains.
func Write(ctx context.Context, spec Spec, dir string, observer report.Observer) (*Summary, error) {
	started := time.Now()
	if spec.GainSwitching {
		spec.Detector = detector.Jungfrau
	}
	rows, cols := 400, 400
	if spec.Detector == detector.Jungfrau {
		rows, cols = 512, 1024
	}
	spec.Rows, spec.Cols = cmp.Or(spec.Rows, rows), cmp.Or(spec.Cols, cols)
	if spec.GainSwitching {
		s, err := writeSwitching(ctx, spec, dir, observer)
		if err != nil {
			return nil, err
		}
		s.Seconds = time.Since(started).Seconds()
		return s, nil
	}
	sim, err := spec.Simulator()
	if err != nil {
		return nil, setting.Usagef("%w", err)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, output.CannotWrite(dir, err)
	}
	s := &Summary{Truth: filepath.Join(dir, "truth.npy"), Detector: spec.Detector, Rows: spec.Rows, Cols: spec.Cols, Darks: spec.Darks, Frames: spec.Frames}
	// The lock on this file also keeps a second simulation out of the folder.
	truth, err := npy.CreateStream(s.Truth, spec.Force, frame.Float64, truthColumns)
	if err != nil {
		return nil, err
	}
	defer truth.Abort()
	dark, err := spec.createRun(dir, "dark", nil)
	if err != nil {
		return nil, err
	}
	defer dark.abort()
	data, err := spec.createRun(dir, "data", nil)
	if err != nil {
		return nil, err
	}
	defer data.abort()
	commits := []func() error{truth.Seal, data.commit, dark.commit}
	var flat runWriter
	if spec.Flats > 0 {
		if flat, err = spec.createRun(dir, "flat", nil); err != nil {
			return nil, err
		}
		defer flat.abort()
		s.Flat, s.Flats = flat.path, spec.Flats
		commits = append(commits, flat.commit)
	}
	if spec.GainSpread > 0 || spec.Beam != nil {
		s.Gain = filepath.Join(dir, "gain.npy")
		gain, err := npy.CreateStream(s.Gain, spec.Force, frame.Float64, spec.Cols)
		if err != nil {
			return nil, err
		}
		defer gain.Abort()
		if err := gain.Append(spec.Rows, raw.Bytes(sim.Gain())); err != nil {
			return nil, err
		}
		commits = append(commits, gain.Seal, gain.Commit)
	}

	generate := func(name string, src frame.Source, write pipeline.Func) error {
		step := observer.Begin(name, src.Info().Frames, src.Stats())
		return transfer.Copy(ctx, device.CPU(), src, pipeline.Options{Threads: spec.Threads}, step, write)
	}
	if err := generate("dark", sim.DarkSource(spec.Darks), dark.write); err != nil {
		return nil, err
	}
	if spec.Flats > 0 {
		if err := generate("flat", sim.FlatSource(spec.Flats), flat.write); err != nil {
			return nil, err
		}
	}
	photons := truthWriter{sim: sim, file: truth, threads: spec.Threads}
	if err := generate("data", sim.DataSource(spec.Frames), func(frames frame.Stack) error {
		written := make(chan error, 1)
		go func() { written <- fault.Catch(func() error { return photons.write(frames.Numbers) }) }()
		return cmp.Or(data.write(frames), <-written)
	}); err != nil {
		return nil, err
	}
	for _, step := range append(commits, truth.Commit) {
		if err := step(); err != nil {
			return nil, err
		}
	}
	s.Dark, s.Data, s.Photons, s.Seconds = dark.path, data.path, truth.Len(), time.Since(started).Seconds()
	return s, nil
}

// runWriter is a run in either format.
type runWriter struct {
	path   string
	write  func(frame.Stack) error
	commit func() error
	abort  func()
}

// createRun takes the gain that each frame is forced to, or nil.
func (spec Spec) createRun(dir, name string, forced func(index int) int) (runWriter, error) {
	if spec.Format == "npy" {
		path := filepath.Join(dir, name+".npy")
		f, err := npy.CreateStream(path, spec.Force, frame.Uint16, spec.Rows, spec.Cols)
		if err != nil {
			return runWriter{}, err
		}
		commit := func() error {
			if err := f.Seal(); err != nil {
				return err
			}
			return f.Commit()
		}
		return runWriter{path, func(s frame.Stack) error { return f.Append(s.Len(), s.Bytes()) }, commit, f.Abort}, nil
	}
	path := filepath.Join(dir, name+"_master_0.json")
	w, err := detector.Create(path, detector.WriterOptions{
		Detector: spec.Detector, Rows: spec.Rows, Cols: spec.Cols, Force: spec.Force,
	})
	if errors.Is(err, fs.ErrExist) {
		err = fmt.Errorf("%w; --force replaces it", err)
	}
	if err != nil {
		return runWriter{}, err
	}
	w.ForceGains(forced)
	return runWriter{path, w.Write, w.Commit, func() { _ = w.Close() }}, nil
}

const truthColumns = 4 // frame, x, y, ADU

type truthWriter struct {
	sim     *detector.Simulator
	file    *npy.Stream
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
		if err := t.file.Append(len(rows)/truthColumns, raw.Bytes(rows)); err != nil {
			return err
		}
	}
	return nil
}
