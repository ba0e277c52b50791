package job

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"os"
	"slices"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/analysis/correction"
	"github.com/photonflow/photonflow/internal/analysis/imaging"
	"github.com/photonflow/photonflow/internal/analysis/pixelhist"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/pedestal"
)

// A Runner does one job on one source after another. It keeps the device, the pedestal and the analyses from run to
// run, so a further run costs little more than its frames.
//
// One goroutine drives it. Others may call Result, Finder and Pixel, but not during a Prepare, Begin or Close.
type Runner struct {
	spec   *Spec
	hooks  Hooks
	darks  darks
	opened time.Time // until the first run has begun

	dev       *device.Device
	ownDevice bool

	// The rest is nil until it is built for some frames.
	pipe     *pipeline.Pipeline
	format   cluster.Format // of the records
	traits   source.Traits  // that the pipeline was made for
	analyses []opened
	search   *search.Search
}

// opened is an analysis with the kinds of result that it gives.
type opened struct {
	analysis.Analysis
	kinds []*result.Kind
}

// Open checks the spec, and opens the dark run or the pedestal. The runner keeps the spec, and may complete it.
func Open(ctx context.Context, spec *Spec, hooks Hooks) (*Runner, error) {
	if err := spec.Check(); err != nil {
		return nil, err
	}
	r := &Runner{spec: spec, hooks: hooks, opened: time.Now()}
	r.darks = darks{spec: spec, hooks: &r.hooks}
	err := r.darks.open(ctx)
	if err == nil {
		err = r.checkInputs()
	}
	if err != nil {
		r.Close()
		return nil, err
	}
	return r, nil
}

// Do does a job on one run. With spec.Keep it also returns the small results, and those that are wanted.
func Do(ctx context.Context, spec *Spec, data string, hooks Hooks) (*Summary, []*result.Result, error) {
	if err := spec.TakeData(data); err != nil {
		return nil, nil, err
	}
	r, err := Open(ctx, spec, hooks)
	if err != nil {
		return nil, nil, err
	}
	defer r.Close()
	summary, err := r.Run(ctx, data, spec.Outputs)
	if err != nil {
		return nil, nil, err
	}
	var results []*result.Result
	if !spec.Keep {
		return summary, nil, nil
	}
	for _, kind := range append(spec.Kept(), spec.Wanted...) {
		kept, err := r.Result(kind)
		if err != nil {
			return nil, nil, err
		}
		results = append(results, kept)
	}
	return summary, results, nil
}

func (r *Runner) checkInputs() error {
	for name, path := range r.spec.Reads() {
		if name.Is("dark") || r.hooks.inMemory(path) { // a dark run may be named by a master that is yet to come
			continue
		}
		if _, err := os.Stat(path); err != nil {
			return err
		}
	}
	return nil
}

// inputFiles returns what no output may replace, beside the data.
func (r *Runner) inputFiles() (paths []string) {
	for _, path := range r.spec.Reads() {
		paths = append(paths, path)
	}
	return append(paths, r.darks.runs.paths()...)
}

// Device opens the device, if that is still to do.
func (r *Runner) Device() (*device.Device, error) {
	if r.dev != nil {
		return r.dev, nil
	}
	open := r.hooks.OpenDevice
	if open == nil {
		open, r.ownDevice = device.Open, true
	}
	dev, err := open(cmp.Or(r.spec.Device, "auto"))
	if err != nil {
		return nil, err
	}
	if dev.Fallback() != nil {
		r.hooks.Note("using the CPU: %v", dev.Fallback())
	}
	r.dev = dev
	return dev, nil
}

// Expected describes the frames that fit the dark run or the saved pedestal, if there is one.
func (r *Runner) Expected() (frame.Info, bool) { return r.darks.expected() }

// Prepare does the start-up for frames like these before they come. It reports whether it had to make new analyses,
// which it does not if those that it has will do.
func (r *Runner) Prepare(ctx context.Context, info frame.Info, traits source.Traits) (rebuilt bool, err error) {
	if err := r.fit(info); err != nil {
		return false, err
	}
	if rebuilt, err = r.build(traits, r.recordFormat(nil)); err != nil {
		return rebuilt, err
	}
	if err := r.darks.trainOnRun(ctx); err != nil {
		return rebuilt, err
	}
	return rebuilt, r.Rewind()
}

// fit makes the mask and the pedestal for these frames, and drops analyses that were made for others.
func (r *Runner) fit(info frame.Info) error {
	changed, err := r.darks.fit(info)
	if changed {
		r.dismantle()
	}
	return err
}

// build makes the pipeline and the analyses, unless they are there.
func (r *Runner) build(traits source.Traits, format cluster.Format) (built bool, err error) {
	if r.pipe != nil && format == r.format && traits.Lends == r.traits.Lends && traits.Stack == r.traits.Stack {
		return false, nil
	}
	r.dismantle()
	dev, err := r.Device()
	if err != nil {
		return false, err
	}
	if err := r.checkMemory(dev); err != nil {
		return false, err
	}
	info := r.darks.fitted
	opt := pipeline.Options{Batch: r.spec.Batch, Threads: r.spec.Threads, Lent: traits.Lends}
	if traits.Stack > 0 { // a batch is then a slot of the ring, where it lies
		slot := min(traits.Stack, max(pipeline.MaxBatchBytes/(info.Rows*info.Cols*info.DType.Size()), 1))
		opt.Batch = min(cmp.Or(opt.Batch, slot), slot)
	}
	if r.pipe, err = pipeline.New(dev, info, opt); err != nil {
		return true, err
	}
	r.traits, r.format = traits, format
	if err := r.openAnalyses(); err != nil {
		r.dismantle()
		return true, err
	}
	return true, nil
}

// recordFormat returns that of the clusters of data, which may be nil.
func (r *Runner) recordFormat(data source.Sequence) cluster.Format {
	if file, stored := data.(*source.Clusters); stored {
		return file.Format()
	}
	if r.spec.Search == nil {
		return cluster.Format{}
	}
	return r.spec.Search.Format()
}

// working returns the analyses that have work, and the results that each is to give.
func (s *Spec) working() (specs []analysis.Spec, kinds [][]*result.Kind) {
	for _, spec := range s.table() {
		if spec.Takes(s.asked) == analysis.Nothing || s.stored && spec == analysis.Spec(s.Search) {
			continue
		}
		own := spec.Kinds()
		if replacer, ok := spec.(analysis.Replacer); ok {
			replaced := replacer.Replaces()
			for i := range kinds {
				kinds[i] = slices.DeleteFunc(kinds[i], func(kind *result.Kind) bool { return slices.Contains(replaced, kind) })
			}
			own = append(replaced, own...)
		}
		specs, kinds = append(specs, spec), append(kinds, own)
	}
	return specs, kinds
}

func (r *Runner) openAnalyses() error {
	shared := analysis.Env{
		Device: r.dev, Pipeline: r.pipe, Info: r.darks.fitted, Window: r.darks.window(), Epoch: r.spec.Epoch, Cure: r.darks.cured,
		Format: r.format, Stored: r.spec.stored, Arrays: r.hooks.Arrays,
		Force: r.spec.Force, Observer: r.hooks.Observer, Records: r.hooks.Records, Deliver: r.deliver,
		OnFrames: r.hooks.OnFrames, TapFrames: r.hooks.TapFrames,
	}
	specs, kinds := r.spec.working()
	for _, spec := range specs {
		shared.Records |= spec.Takes(r.spec.asked) &^ analysis.Frames
	}
	for i, spec := range specs {
		env := shared
		env.Asked = func(kind *result.Kind) bool { return slices.Contains(kinds[i], kind) && r.spec.asked(kind) }
		a, err := spec.Open(&env)
		if err != nil {
			return err
		}
		r.analyses = append(r.analyses, opened{a, kinds[i]})
		if s, ok := a.(*search.Search); ok {
			r.search = s
		}
	}
	return nil
}

// deliver gives a batch to all who take clusters. Those after a selector get only the clusters that it keeps.
func (r *Runner) deliver(batch *cluster.Batch) error {
	for i, a := range r.analyses {
		switch a := a.Analysis.(type) {
		case analysis.ClusterAnalysis:
			if err := a.Take(batch); err != nil {
				return err
			}
		case analysis.Selector:
			kept, err := a.Select(batch, r.readsOnHostAfter(i))
			if err != nil {
				return err
			}
			if kept != batch {
				defer kept.Release()
				batch = kept
			}
		}
	}
	if r.hooks.OnClusters != nil {
		return r.hooks.OnClusters(batch)
	}
	return nil
}

// readsOnHostAfter reports whether anyone after analysis i reads the records on the host.
func (r *Runner) readsOnHostAfter(i int) bool {
	return r.hooks.Records&analysis.HostRecords != 0 || slices.ContainsFunc(r.analyses[i+1:], func(a opened) bool {
		_, takes := a.Analysis.(analysis.ClusterAnalysis)
		return takes
	})
}

// each yields the analyses that are a T, in the order of the table.
func each[T any](r *Runner) iter.Seq[T] {
	return func(yield func(T) bool) {
		for _, a := range r.analyses {
			if t, ok := a.Analysis.(T); ok && !yield(t) {
				return
			}
		}
	}
}

// Rewind does the analyses' start-up now, so that the next run starts at once. The last run's results are then gone.
func (r *Runner) Rewind() error {
	switch {
	case !r.darks.trained:
	case r.search != nil:
		return r.search.Rewind(r.darks.pedestal)
	case r.Corrector() != nil:
		return r.Corrector().SetPedestal(r.darks.pedestal)
	}
	return nil
}

// Info describes the frames that the runner is ready for, with their detector and their whole mask.
func (r *Runner) Info() frame.Info { return r.darks.fitted }

// Pipeline is for a caller that trains a pedestal of its own on the source's frames.
func (r *Runner) Pipeline() *pipeline.Pipeline { return r.pipe }

// Finder returns that of the search, or nil before there is one.
func (r *Runner) Finder() *cluster.Finder {
	if r.search == nil {
		return nil
	}
	return r.search.Finder()
}

// SearchStats returns those of the search so far. Any goroutine that may call Finder may call it.
func (r *Runner) SearchStats() (cluster.Stats, error) { return r.search.Stats() }

// Pixel returns the counts of one pixel, and false if no histogram is being filled.
func (r *Runner) Pixel(x, y int) (_ cluster.Spectrum, filled bool, err error) {
	for h := range each[*pixelhist.Filler](r) {
		return h.Pixel(x, y)
	}
	return cluster.Spectrum{}, false, nil
}

// Imager returns the analysis that selects and places the photons, or nil if it has no work.
func (r *Runner) Imager() *imaging.Imager {
	for m := range each[*imaging.Imager](r) {
		return m
	}
	return nil
}

// Corrector returns the analysis that converts the frames, or nil if there is none.
func (r *Runner) Corrector() *correction.Corrector {
	for c := range each[*correction.Corrector](r) {
		return c
	}
	return nil
}

// Window returns the length of the pedestal's moving average.
func (r *Runner) Window() int { return r.darks.window() }

// Pedestal returns the one that the next run starts from, or nil if that is yet to be trained. It must not be changed.
func (r *Runner) Pedestal() *pedestal.Pedestal {
	if !r.darks.trained {
		return nil
	}
	return r.darks.pedestal
}

// EmptyPedestal returns an untrained pedestal for the frames that the runner is ready for.
func (r *Runner) EmptyPedestal() (*pedestal.Pedestal, error) { return r.darks.empty(r.darks.fitted) }

// SetPedestal has all later runs start from p, which becomes the runner's own. In a conversion,
// a p that lacks G1 or G2 gets those of the pedestal before it.
func (r *Runner) SetPedestal(p *pedestal.Pedestal) error { return r.darks.pin(p) }

// Result returns one result of the present run so far, or of the last one.
func (r *Runner) Result(kind *result.Kind) (*result.Result, error) {
	for _, a := range r.analyses {
		if slices.Contains(a.kinds, kind) {
			return a.Result(kind)
		}
	}
	return nil, fmt.Errorf("the job makes no %s", kind.Noun)
}

func (r *Runner) dismantle() {
	for _, a := range r.analyses {
		a.Close()
	}
	if r.pipe != nil {
		r.pipe.Close()
	}
	r.pipe, r.analyses, r.search = nil, nil, nil
}

// Close frees the runner.
func (r *Runner) Close() {
	r.dismantle()
	r.darks.close()
	if r.ownDevice && r.dev != nil {
		_ = r.dev.Close()
	}
	r.dev = nil
}
