package capi

// This file adds jobs that panic, for the tests of package capi_test.

import (
	"context"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/internal/job"
)

func init() {
	tasks["test.panic"] = func(context.Context, taskArgs, job.Hooks) (outcome, error) {
		explode()
		return outcome{}, nil
	}
	tasks["test.panic_in_a_batch"] = func(ctx context.Context, a taskArgs, hooks job.Hooks) (outcome, error) {
		hooks.OnClusters = func(*cluster.Batch) error {
			explode()
			return nil
		}
		return tasks["find"](ctx, a, hooks)
	}
}
