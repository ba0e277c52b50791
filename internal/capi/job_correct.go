package capi

import (
	"context"
	"errors"
	"fmt"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/result"
)

// keptFrames gathers converted frames in one array, which Python then gets with no further copy.
type keptFrames struct {
	spec    *job.Spec
	raw     int // frames in the run, or 0 if that is not known
	room    *device.Buffer
	used    int
	numbers []uint64
}

func correctTask(ctx context.Context, a taskArgs, hooks job.Hooks) (outcome, error) {
	kept := &keptFrames{spec: job.NewCorrect()}
	if a.KeepFrames {
		progress := hooks.OnProgress
		hooks.OnProgress = func(step string, done, total int) {
			if step == kept.spec.Name() {
				kept.raw = total
			}
			progress(step, done, total)
		}
		hooks.OnFrames = kept.add
	}
	done, err := runnerTask(func() *job.Spec { return kept.spec }, nil)(ctx, a, hooks)
	if err == nil && kept.room != nil {
		kind := &result.Kind{Name: "frames", Archive: kept.arrays}
		done.results = append(done.results, &result.Result{Kind: kind, Axes: done.results[0].Axes})
	}
	return done, err
}

// arrays returns the frames as bytes, and their numbers.
func (k *keptFrames) arrays(*result.Result) (map[string]frame.Array, error) {
	frames, errFrames := frame.FromBuffer(k.room, 0, frame.Uint8, k.used)
	numbers, errNumbers := frame.Of(k.numbers, len(k.numbers))
	return map[string]frame.Array{"bytes": frames, "numbers": numbers}, errors.Join(errFrames, errNumbers)
}

func (k *keptFrames) add(frames frame.Stack) error {
	data := frames.Bytes()
	if k.room == nil || k.used+len(data) > k.room.Len() {
		sum := max(k.spec.Correction.Sum, 1)
		expected := (k.raw + sum - 1) / sum * (len(data) / frames.Len())
		larger, err := device.CPU().Alloc(max(expected, 2*k.used+len(data)))
		if err != nil {
			return fmt.Errorf("the frames cannot be kept: %w; write them to a file instead", err)
		}
		if k.room != nil {
			copy(larger.Bytes(), k.room.Bytes()[:k.used])
			k.room.Release()
		}
		k.room = larger
	}
	parallel.Copy(k.spec.Threads, k.room.Bytes()[k.used:][:len(data)], data)
	k.used += len(data)
	k.numbers = append(k.numbers, frames.Numbers...)
	return nil
}
