package simulate

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/geometry"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
)

// SwitchingFrames is the default length of each run with gain switching.
const SwitchingFrames = 200

// pedestalModeStep is the F of pedestalmode: every Fth frame is forced.
const pedestalModeStep = 3

// Switching is what a summary adds with gain switching.
type Switching struct {
	DarkRuns     []string `json:"dark_runs"`
	GainFiles    []string `json:"gain_files"`
	PhotonEnergy float64  `json:"photon_energy"`
	// These are in pixels of the image that correct makes by default.
	BeamCenter [2]float64 `json:"beam_center"`
	RingRadii  []float64  `json:"ring_radii"`
}

func (spec *Spec) switchingSettings() setting.List {
	return setting.List{
		setting.New("gain_switching", setting.Switch(&spec.GainSwitching),
			"a JUNGFRAU under powder rings, for correct: with darks of three gains, and gain files"),
		setting.New("photon_energy", setting.Positive(&spec.photonEnergy),
			"keV of a photon, with gain switching (default 12.4)"),
		setting.New("flux", setting.Positive(&spec.flux),
			"mean photons in a pixel and frame, with gain switching (default 1)"),
	}
}

// FileSettings returns the settings that only choose the files of a run with gain switching.
func (spec *Spec) FileSettings() setting.List {
	return setting.List{
		setting.New("pedestal_mode", setting.Switch(&spec.pedestalMode),
			"with gain switching, one dark run in pedestalmode, and not three"),
		setting.New("summed_truth", setting.Switch(&spec.summedTruth),
			"with gain switching, truth.npy has the sum of the frames' photons, and not each frame"),
	}
}

// CheckGiven refuses the settings that have no effect on the spec's kind of simulation.
func (spec *Spec) CheckGiven(given func(setting.Name) bool) error {
	switching := setting.On("gain_switching")
	if !spec.GainSwitching {
		for _, name := range []setting.Name{"photon_energy", "flux", "pedestal_mode", "summed_truth"} {
			if given(name) {
				return setting.Usagef("%v needs %v", name, switching)
			}
		}
		return nil
	}
	foreign := []setting.Name{"occupancy", "drift", "flats", "sample", "gain_spread", "line"}
	for _, s := range spec.faultSettings() {
		foreign = append(foreign, s.Name)
	}
	if i := slices.IndexFunc(foreign, given); i >= 0 {
		return setting.Usagef("%v does not go with %v", foreign[i], switching)
	}
	if given("detector") && spec.Detector != detector.Jungfrau {
		return setting.Usagef("%v is for JUNGFRAU, and %s has one gain", switching, spec.Detector)
	}
	return nil
}

// A darkPlan is one dark run.
type darkPlan struct {
	name    string
	frames  int
	stageOf func(index int) int
}

func (spec *Spec) darkPlans() (plans []darkPlan) {
	if spec.pedestalMode {
		half := pedestalModeStep * spec.Darks
		return []darkPlan{{"dark", 2 * half, func(index int) int {
			if index%pedestalModeStep != pedestalModeStep-1 {
				return 0
			}
			return 1 + index/half
		}}}
	}
	for stage := range stageModels {
		name := fmt.Sprintf("dark_g%d", stage)
		plans = append(plans, darkPlan{name, spec.Darks, func(int) int { return stage }})
	}
	return plans
}

// writeSwitching is Write with gain switching, for a spec that has its shape.
func writeSwitching(
	ctx context.Context, spec Spec, dir string, observer report.Observer,
) (*Summary, error) {
	sim, err := spec.Jungfrau()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, output.CannotWrite(dir, err)
	}
	// The lock on this file also keeps a second simulation out of the folder.
	truth, err := spec.createCounts(filepath.Join(dir, "truth.npy"))
	if err != nil {
		return nil, err
	}
	defer truth.file.Abort()
	gains := output.Set{Force: spec.Force}
	defer gains.Abort()
	if err := sim.addGainFiles(&gains, dir); err != nil {
		return nil, err
	}
	plans := spec.darkPlans()
	var darks []runWriter
	defer func() {
		for _, dark := range darks {
			dark.abort()
		}
	}()
	for _, plan := range plans {
		dark, err := spec.createRun(dir, plan.name, plan.stageOf)
		if err != nil {
			return nil, err
		}
		darks = append(darks, dark)
	}
	data, err := spec.createRun(dir, "data", nil)
	if err != nil {
		return nil, err
	}
	defer data.abort()

	b := spec.newBatches(observer)
	s := &Summary{
		Data: data.path, Dark: darks[0].path, Truth: truth.file.Path(), Detector: spec.Detector,
		Rows: spec.Rows, Cols: spec.Cols, Darks: plans[0].frames, Frames: spec.Frames,
		Switching: &Switching{
			PhotonEnergy: sim.photonEnergy, BeamCenter: sim.pattern.center, RingRadii: sim.pattern.radii,
		},
	}
	commits := []func() error{gains.Fill, truth.seal, data.commit}
	for i, plan := range plans {
		render := func(words, _ []uint16, first int) { sim.Dark(words, first, plan.stageOf) }
		if err := b.run(ctx, plan.name, plan.frames, render, darks[i].write, nil); err != nil {
			return nil, err
		}
		s.DarkRuns = append(s.DarkRuns, darks[i].path)
		commits = append(commits, darks[i].commit)
	}
	if err := b.run(ctx, "data", spec.Frames, sim.Data, data.write, truth.add); err != nil {
		return nil, err
	}
	for _, commit := range commits {
		if err := commit(); err != nil {
			return nil, err
		}
	}
	if s.GainFiles, err = gains.Commit(); err != nil {
		return nil, err
	}
	s.Photons = truth.total()
	return s, truth.file.Commit()
}

// addGainFiles adds PSI's file for each module, or one .npy for a frame that is not whole modules.
func (j *Jungfrau) addGainFiles(files *output.Set, dir string) error {
	modules := geometry.Modules(j.rows, j.cols)
	if modules == nil {
		return files.Add([]string{filepath.Join(dir, "gain.npy")}, func(w io.Writer, _ string) error {
			planes, err := frame.Of(j.Gains, len(stageModels), j.rows, j.cols)
			if err != nil {
				return err
			}
			return npy.Write(w, planes)
		})
	}
	paths := make([]string, len(modules))
	digits := len(fmt.Sprint(len(modules) - 1)) // so that a shell lists the files in their order
	for i := range paths {
		paths[i] = filepath.Join(dir, fmt.Sprintf("gain_m%0*d.bin", digits, i))
	}
	return files.Add(paths, func(w io.Writer, path string) error {
		module := modules[slices.Index(paths, path)]
		for plane := range slices.Chunk(j.Gains, j.rows*j.cols) {
			for y := module.Min.Y; y < module.Max.Y; y++ {
				if _, err := w.Write(raw.Bytes(plane[y*j.cols:][module.Min.X:module.Max.X])); err != nil {
					return err
				}
			}
		}
		return nil
	})
}

// counts writes the true photons: each frame's, or only their sum.
type counts struct {
	file          *npy.Stream
	sum           []int64
	summed        bool
	cols, threads int
}

func (spec *Spec) createCounts(path string) (_ *counts, err error) {
	c := &counts{
		sum: make([]int64, spec.Rows*spec.Cols), summed: spec.summedTruth,
		cols: spec.Cols, threads: spec.Threads,
	}
	if c.summed {
		c.file, err = npy.CreateStream(path, spec.Force, frame.Int64, spec.Cols)
	} else {
		c.file, err = npy.CreateStream(path, spec.Force, frame.Uint16, spec.Rows, spec.Cols)
	}
	return c, err
}

func (c *counts) add(photons []uint16) error {
	pixels := len(c.sum)
	parallel.For(c.threads, pixels/c.cols, func(_, row int) {
		sum := c.sum[row*c.cols:][:c.cols]
		for at := row * c.cols; at < len(photons); at += pixels {
			for i, count := range photons[at:][:len(sum)] {
				sum[i] += int64(count)
			}
		}
	})
	if c.summed {
		return nil
	}
	return c.file.Append(len(photons)/pixels, raw.Bytes(photons))
}

func (c *counts) seal() error {
	if c.summed {
		if err := c.file.Append(len(c.sum)/c.cols, raw.Bytes(c.sum)); err != nil {
			return err
		}
	}
	return c.file.Seal()
}

func (c *counts) total() (photons int) {
	for _, count := range c.sum {
		photons += int(count)
	}
	return photons
}

// batches make one batch of frames while the one before it is written.
type batches struct {
	observer           report.Observer
	rows, cols, frames int
	words, photons     [2][]uint16
}

func (spec *Spec) newBatches(observer report.Observer) *batches {
	const batchPixels = 8 << 20
	pixels := spec.Rows * spec.Cols
	b := &batches{observer: observer, rows: spec.Rows, cols: spec.Cols}
	b.frames = min(max(batchPixels/pixels, 1), max(spec.Frames, spec.Darks))
	for i := range b.words {
		b.words[i] = make([]uint16, b.frames*pixels)
		b.photons[i] = make([]uint16, b.frames*pixels)
	}
	return b
}

// run makes and writes a run. WritePhotons may be nil.
func (b *batches) run(
	ctx context.Context, name string, frames int, render func(words, photons []uint16, first int),
	write func(frame.Stack) error, writePhotons func([]uint16) error,
) error {
	defer b.observer.Progress("", 0, 0)
	results, writing := make(chan error, 2), 0
	start := func(work func() error) {
		writing++
		go func() { results <- fault.Catch(work) }()
	}
	wait := func() (err error) {
		for ; writing > 0; writing-- {
			err = cmp.Or(err, <-results)
		}
		return err
	}
	for first := 0; first < frames; first += b.frames {
		b.observer.Progress(name, first, frames)
		side, size := first/b.frames%2, min(b.frames, frames-first)*b.rows*b.cols
		words, photons := b.words[side][:size], b.photons[side][:size]
		render(words, photons, first)
		stack, err := frame.StackOf(words, b.rows, b.cols, uint64(first))
		if err := cmp.Or(wait(), err, ctx.Err()); err != nil {
			return err
		}
		start(func() error { return write(stack) })
		if writePhotons != nil {
			start(func() error { return writePhotons(photons) })
		}
	}
	return wait()
}
