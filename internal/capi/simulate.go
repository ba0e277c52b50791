package capi

import (
	"context"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/simulate"
)

// fillFrames works in steps, so that it sees the end of ctx.
func fillFrames(ctx context.Context, into frame.Array, pixels int, fill func(dst []uint16, first int) error) error {
	all, err := frame.Data[uint16](into)
	step := max(1<<24/pixels, 1) * pixels
	for at := 0; at < len(all) && err == nil; at += step {
		if err = ctx.Err(); err == nil {
			err = fill(all[at:min(at+step, len(all))], at/pixels)
		}
	}
	return err
}

func init() {
	slow("simulate", func(r request, a struct {
		Rows, Cols       int
		Occupancy, Drift *float64
		Seed             *uint64
		Settings         setting.Values
	}) (any, error) {
		set := simulate.NewSpec()
		set.Rows, set.Cols = a.Rows, a.Cols
		if a.Occupancy != nil {
			set.Occupancy = *a.Occupancy
		}
		if a.Drift != nil {
			set.Drift = *a.Drift
		}
		if a.Seed != nil {
			set.Seed = *a.Seed
		}
		if err := set.Settings().Fill(a.Settings); err != nil {
			return nil, err
		}
		sim, err := set.Simulator()
		if err != nil {
			return nil, err
		}
		if err := fillFrames(r, r.arrays["dark"], a.Rows*a.Cols, sim.Dark); err != nil {
			return nil, err
		}
		if flat, wanted := r.arrays["flat"]; wanted {
			if err := fillFrames(r, flat, a.Rows*a.Cols, sim.Flat); err != nil {
				return nil, err
			}
		}
		return nil, fillFrames(r, r.arrays["data"], a.Rows*a.Cols, sim.Data)
	})
}
