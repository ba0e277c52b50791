package capi

import (
	"context"
	"maps"
	"slices"

	"github.com/photonflow/photonflow/internal/analysis/pixelhist"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/calfile"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/transfer"
	"github.com/photonflow/photonflow/pedestal"
)

// histTask leaves the counts in their .npy file if there is one, and otherwise keeps them.
func histTask(ctx context.Context, a taskArgs, hooks job.Hooks) (outcome, error) {
	var files []string
	want := func(spec *job.Spec, _ string) {
		if files = spec.Outputs[pixelhist.Histogram]; len(files) == 0 {
			spec.Wanted = []*result.Kind{pixelhist.Histogram}
		}
	}
	done, err := runnerTask(job.NewHist, want)(ctx, a, hooks)
	if err != nil || len(files) == 0 {
		return done, err
	}
	stored, err := result.Open(files[0], []*result.Kind{pixelhist.Histogram})
	done.results = append(done.results, stored)
	return done, err
}

func pedestalTask(ctx context.Context, a taskArgs, hooks job.Hooks) (outcome, error) {
	spec := job.NewTrain()
	if err := spec.Settings().Fill(a.Settings); err != nil {
		return outcome{}, err
	}
	trained, err := job.Train(ctx, spec, a.Data, hooks)
	if err != nil {
		return outcome{}, err
	}
	return outcome{trained, slices.Collect(maps.Values(trained.Results)), trained.Lines()}, nil
}

func savePedestalTask(_ context.Context, a taskArgs, hooks job.Hooks) (outcome, error) {
	spec := job.NewTrain()
	if err := spec.Settings().Only("output", "force").Fill(a.Settings); err != nil {
		return outcome{}, err
	}
	p, err := calfile.ReadPedestal(a.Data[0], hooks.Arrays, pedestal.Options{})
	if err != nil {
		return outcome{}, err
	}
	var files job.Files
	defer files.Abort()
	if err := files.Create(spec.Outputs, spec.Force); err != nil {
		return outcome{}, err
	}
	saved := search.PedestalResult(p.Pedestal)
	_, err = files.Write(map[*result.Kind]*result.Result{search.Pedestal: saved})
	return outcome{}, err
}

func mergeTask(ctx context.Context, a taskArgs, hooks job.Hooks) (outcome, error) {
	var to string
	var force bool
	output := setting.New("output", setting.Text(&to, "OUT"), "")
	if err := (setting.List{output, job.ForceSetting(&force)}).Fill(a.Settings); err != nil {
		return outcome{}, err
	}
	merged, err := job.Merge(ctx, a.Data, to, force, hooks)
	if err != nil {
		return outcome{}, err
	}
	merged.Sum.Path = to
	return outcome{merged, []*result.Result{merged.Sum}, merged.Lines()}, nil
}

func infoTask(ctx context.Context, a taskArgs, hooks job.Hooks) (outcome, error) {
	var spec job.InfoSpec
	if err := spec.Settings().Fill(a.Settings); err != nil {
		return outcome{}, err
	}
	d, err := job.Describe(ctx, &spec, a.Data[0], hooks)
	if err != nil {
		return outcome{}, err
	}
	return outcome{summary: d.Summary, lines: d.Lines}, nil
}

// convertTask takes the run and then the output as its data.
func convertTask(ctx context.Context, a taskArgs, hooks job.Hooks) (outcome, error) {
	spec := transfer.ConvertSpec{Sources: hooks.Sources}
	var reading job.Reading
	var computing job.Computing
	settings := slices.Concat(spec.Settings(), setting.List{job.ForceSetting(&spec.Force)},
		reading.Settings().Without("detector"), computing.Settings().Only("threads"))
	if err := settings.Fill(a.Settings); err != nil {
		return outcome{}, err
	}
	spec.Reading = reading.Options(computing.Threads)
	spec.Reading.Observer = hooks.Observer
	converted, err := transfer.Convert(ctx, spec, a.Data[0], a.Data[1])
	if err != nil {
		return outcome{}, err
	}
	return outcome{summary: converted, lines: converted.Lines()}, nil
}
