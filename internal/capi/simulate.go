package capi

import (
	"cmp"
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

func fillSwitching(r request, spec *simulate.Spec) error {
	sim, err := spec.Jungfrau()
	if err != nil {
		return err
	}
	gain, errGain := frame.Data[float64](r.arrays["gain"])
	photons, errPhotons := frame.Data[uint16](r.arrays["photons"])
	if err := cmp.Or(errGain, errPhotons); err != nil {
		return err
	}
	copy(gain, sim.Gains)
	pixels := spec.Rows * spec.Cols
	for stage, name := range []string{"dark_g0", "dark_g1", "dark_g2"} {
		if err := fillFrames(r, r.arrays[name], pixels, func(words []uint16, first int) error {
			sim.Dark(words, first, func(int) int { return stage })
			return nil
		}); err != nil {
			return err
		}
	}
	return fillFrames(r, r.arrays["data"], pixels, func(words []uint16, first int) error {
		sim.Data(words, photons[first*pixels:], first)
		return nil
	})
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
		numbers := map[setting.Name]bool{"occupancy": a.Occupancy != nil, "drift": a.Drift != nil}
		_, numbers["flats"] = r.arrays["flat"]
		if err := set.CheckGiven(func(name setting.Name) bool {
			text := string(a.Settings[name])
			return numbers[name] || text != "" && text != "null" && text != "false"
		}); err != nil {
			return nil, err
		}
		if set.GainSwitching {
			return nil, fillSwitching(r, &set)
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
