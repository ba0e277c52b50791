package scan

import (
	"cmp"
	"context"
	"encoding/json"
	"path/filepath"
	"sync"

	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/pedestal"
)

// An Outcome is what became of one run.
type Outcome struct {
	Run     string `json:"run"`
	Folder  string `json:"folder"`
	Skipped bool   `json:"skipped"` // it was finished already
	// Error says why it failed. If it did not, Summary is that of find or hist.
	Error   string          `json:"error,omitempty"`
	Summary json.RawMessage `json:"summary,omitempty"`
}

// One does a run of a plan, unless it is finished. It also returns the settings that the run has chosen, which the
// other runs need to be added to it.
func One(ctx context.Context, spec *Spec, e Entry, hooks job.Hooks) (Outcome, setting.Values, error) {
	w, err := newWorker(spec, hooks, e.Run)
	if err != nil {
		return Outcome{}, nil, err
	}
	defer w.close()
	e.describe(spec.Reading)
	outcome, err := w.do(ctx, &e)
	return outcome, w.chosen, cmp.Or(err, w.wait())
}

// A worker does one run after another on one runner, which it opens when a run first needs it.
type worker struct {
	spec   *Spec
	hooks  job.Hooks
	runner *job.Runner

	next   identity       // of the next run
	chosen setting.Values // by the first run that was finished; nil until then
	// carried is the file of the pedestal that the next run starts from, unless the runner has that pedestal.
	carried string

	recording sync.WaitGroup
	recordErr error
}

// A fatalError ends the whole scan, as when it would fail every run alike.
type fatalError struct{ error }

func (e fatalError) Unwrap() error { return e.error }

func newWorker(spec *Spec, hooks job.Hooks, runs ...string) (*worker, error) {
	if err := spec.check(runs...); err != nil {
		return nil, err
	}
	inputs, err := stampInputs(spec)
	return &worker{spec: spec, hooks: hooks, next: identity{Job: spec.Name(), Settings: spec.decisive(), Inputs: inputs}}, err
}

func (w *worker) do(ctx context.Context, e *Entry) (Outcome, error) {
	outcome := Outcome{Run: e.Run, Folder: e.Folder}
	if e.err != nil {
		return outcome, e.err
	}
	id := w.next
	var err error
	if outcome.Summary, err = w.skip(e, &id); err != nil {
		return outcome, err
	}
	outcome.Skipped = outcome.Summary != nil
	if !outcome.Skipped {
		if outcome.Summary, err = w.run(ctx, e, &id); err != nil {
			return outcome, err
		}
	}
	if outcome.Skipped && w.chosen == nil && w.runner != nil {
		// The runner has had only runs that failed. What it chose for those must give way to this run's choice.
		w.runner.Close()
		w.runner = nil
	}
	if w.spec.Carry {
		w.next.CarriedFrom = id.hash(e.stamp)
		if outcome.Skipped {
			w.carried = filepath.Join(e.Folder, pedestalFile)
		}
	}
	return outcome, w.follow(outcome.Summary)
}

// skip returns the summary of a run that is finished, and otherwise nil.
func (w *worker) skip(e *Entry, id *identity) (json.RawMessage, error) {
	found := readRecord(e.Folder)
	old := found.unversioned
	if old != nil {
		found = old.upgraded(id, e.stamp)
	}
	if w.spec.Force || !found.finished(id, e.stamp, w.spec.files(e.Folder)) {
		return nil, nil
	}
	if old != nil {
		if err := found.write(e.Folder); err != nil {
			return nil, err
		}
	}
	return withOutputsIn(e.Folder, found.Summary), nil
}

// withOutputsIn returns a summary whose outputs are in the folder where they now lie, or nil if it is no summary.
func withOutputsIn(folder string, summary json.RawMessage) json.RawMessage {
	var keys map[string]json.RawMessage
	var outputs []string
	if json.Unmarshal(summary, &keys) != nil || json.Unmarshal(keys["outputs"], &outputs) != nil {
		return nil
	}
	for i, path := range outputs {
		outputs[i] = filepath.Join(folder, filepath.Base(path))
	}
	keys["outputs"], _ = json.Marshal(outputs)
	moved, _ := json.Marshal(keys) // all of it was JSON a moment ago
	return moved
}

func (w *worker) run(ctx context.Context, e *Entry, id *identity) (json.RawMessage, error) {
	if err := w.open(ctx); err != nil {
		return nil, fatalError{err}
	}
	if err := claim(e.Folder, w.spec.files(e.Folder), &e.stamp, w.spec.Force); err != nil {
		return nil, err
	}
	summary, err := w.runner.Run(ctx, e.Run, w.spec.outputs(e.Folder))
	if err != nil {
		return nil, err
	}
	if !summary.Finished {
		return nil, summary.Stop
	}
	done := record{Data: &e.stamp, Identity: id}
	if done.Summary, err = summary.MarshalJSON(); err != nil {
		return nil, err
	}
	if err := w.wait(); err != nil {
		return nil, err
	}
	files, reached := w.spec.files(e.Folder), w.runner.Pedestal()
	w.recording.Go(func() {
		w.recordErr = fault.Catch(func() error { return w.record(e.Folder, done, files, reached) })
	})
	return done.Summary, nil
}

// record marks a run as finished. It works beside the next run, since a pedestal takes as long to write as a hundred
// frames take to search.
func (w *worker) record(folder string, done record, files []string, reached *pedestal.Pedestal) (err error) {
	if w.spec.Carry {
		if err := output.WriteFile(filepath.Join(folder, pedestalFile), true, reached.Save); err != nil {
			return err
		}
	}
	if done.Outputs, err = stampFiles(files); err != nil {
		return err
	}
	return done.write(folder)
}

// wait returns when the last run is recorded. A failure to do so ends the scan, since that run was reported as finished.
func (w *worker) wait() error {
	w.recording.Wait()
	if w.recordErr != nil {
		return fatalError{w.recordErr}
	}
	return nil
}

// open gets the runner ready for the next run.
func (w *worker) open(ctx context.Context) (err error) {
	if w.runner == nil {
		if w.runner, err = job.Open(ctx, w.spec.forRunner(), w.hooks); err != nil {
			return err
		}
	}
	if _, err := w.runner.Device(); err != nil || w.carried == "" {
		return err
	}
	p, err := pedestal.Load(w.carried, pedestal.Options{Threads: w.spec.Threads})
	if err != nil {
		return err
	}
	w.carried = ""
	return w.runner.SetPedestal(p)
}

// follow gives the later runs what the first has chosen.
func (w *worker) follow(summary json.RawMessage) error {
	if w.chosen != nil {
		return nil
	}
	w.chosen = w.spec.Chosen(summary)
	if err := w.spec.Settings().Fill(w.chosen); err != nil {
		return err
	}
	w.next.Settings = w.spec.decisive()
	return nil
}

func (w *worker) close() {
	w.recording.Wait()
	if w.runner != nil {
		w.runner.Close()
	}
}
