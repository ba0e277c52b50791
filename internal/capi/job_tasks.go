package capi

import (
	"context"
	"slices"

	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/flat"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/scan"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
)

// taskArgs say what a task is to do. Each task takes those that it needs.
type taskArgs struct {
	Settings   setting.Values
	Data       []string // the runs
	Job        string   // of a scan: find, hist or correct
	Folder     string   // of a scan, or of one of its runs
	Outcomes   []scan.Outcome
	KeepFrames bool // that correct makes
}

type jobTask func(context.Context, taskArgs, job.Hooks) (outcome, error)

// tasks are the jobs that Python can start.
var tasks = map[string]jobTask{
	"find":          runnerTask(job.NewFind, wantPedestal),
	"correct":       correctTask,
	"hist":          histTask,
	"pedestal":      pedestalTask,
	"pedestal.save": savePedestalTask,
	"merge":         mergeTask,
	"info":          infoTask,
	"convert":       convertTask,
	"calibrate":     flatTask((*flat.Spec).CalibrateSettings, flat.Calibrate),
	"eta":           flatTask((*flat.Spec).EtaSettings, flat.Eta),
	"scan": scanTask(func(ctx context.Context, spec *scan.Spec, a taskArgs, hooks job.Hooks) (outcome, error) {
		return scanned(scan.Run(ctx, spec, a.Data, a.Folder, hooks))
	}),
	"scan.plan": scanTask(func(_ context.Context, spec *scan.Spec, a taskArgs, _ job.Hooks) (outcome, error) {
		entries, err := scan.Plan(spec, a.Data, a.Folder)
		return outcome{summary: map[string]any{"runs": entries, "first_chooses": spec.Chooses()}}, err
	}),
	"scan.one": scanTask(func(ctx context.Context, spec *scan.Spec, a taskArgs, hooks job.Hooks) (outcome, error) {
		done, chosen, err := scan.One(ctx, spec, scan.Entry{Run: a.Data[0], Folder: a.Folder}, hooks)
		return outcome{summary: map[string]any{"outcome": done, "chosen": chosen}}, err
	}),
	"scan.finish": scanTask(func(ctx context.Context, spec *scan.Spec, a taskArgs, _ job.Hooks) (outcome, error) {
		return scanned(scan.Finish(ctx, spec, a.Folder, a.Outcomes))
	}),
}

// runnerTask does a job on one run, and keeps its small results. want, which may be nil, can ask
// for others once the settings are known.
func runnerTask(newSpec func() *job.Spec, want func(spec *job.Spec, data string)) jobTask {
	return func(ctx context.Context, a taskArgs, hooks job.Hooks) (outcome, error) {
		spec := newSpec()
		spec.Keep = true
		if err := append(spec.OutputSettings(), spec.Settings()...).Fill(a.Settings); err != nil {
			return outcome{}, err
		}
		if want != nil {
			want(spec, a.Data[0])
		}
		summary, results, err := job.Do(ctx, spec, a.Data[0], hooks)
		if err != nil {
			return outcome{}, err
		}
		return outcome{summary, results, summary.Lines()}, nil
	}
}

func wantPedestal(spec *job.Spec, data string) {
	if !source.HoldsClusters(data) {
		spec.Wanted = []*result.Kind{search.Pedestal}
	}
}

func flatTask(settings func(*flat.Spec) setting.List, do func(context.Context, *flat.Spec, []string, job.Hooks) (*flat.Summary, error)) jobTask {
	return func(ctx context.Context, a taskArgs, hooks job.Hooks) (outcome, error) {
		spec := flat.NewSpec()
		if err := settings(spec).Fill(a.Settings); err != nil {
			return outcome{}, err
		}
		summary, err := do(ctx, spec, a.Data, hooks)
		if err != nil {
			return outcome{}, err
		}
		done := outcome{summary: summary, lines: summary.Lines()}
		for kind, r := range summary.Results {
			if r.Kind == kind { // and not a picture of it
				done.results = append(done.results, r)
			}
		}
		return done, nil
	}
}

// scanTask fills the spec of a scan for do.
func scanTask(do func(context.Context, *scan.Spec, taskArgs, job.Hooks) (outcome, error)) jobTask {
	return func(ctx context.Context, a taskArgs, hooks job.Hooks) (outcome, error) {
		spec := scan.NewSpec(a.Job)
		if err := spec.Settings().Fill(a.Settings); err != nil {
			return outcome{}, err
		}
		return do(ctx, spec, a, hooks)
	}
}

// scanned leaves the sums that are too large for memory in their files.
func scanned(summary *scan.Summary, err error) (outcome, error) {
	if err != nil {
		return outcome{}, err
	}
	small := slices.DeleteFunc(slices.Clone(summary.Sums), func(r *result.Result) bool { return !r.Kind.Small })
	return outcome{summary, small, summary.Lines()}, nil
}
