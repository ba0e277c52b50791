package simulate

import (
	"errors"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/steady"
)

func (spec *Spec) faultSettings() setting.List {
	f := &spec.Faults
	return setting.List{
		setting.New("common_mode", setting.Func("ADU[:SHAPE]", spec.setCommonMode, nil),
			"rms of an offset in each block and frame; SHAPE is "+
				steady.ShapeForm+" (default frame)"),
		setting.New("step", numbers("ADU:FRAME", "40:500", &f.Step, &f.StepFrame),
			"move the data's pedestal at that frame"),
		setting.New("ramp", numbers("ADU", "30", &f.Ramp),
			"move the data's pedestal by this much in each 1000 frames"),
		setting.New("region", setting.Region(&f.Region),
			"where the step and the ramp act (default everywhere)"),
		setting.New("jumps",
			numbers("SHARE:ADU:FRAME", "0.002:1100:500", &f.JumpShare, &f.Jump, &f.JumpFrame),
			"move the pedestal of that share of the pixels at that data frame"),
		setting.New("spot", setting.Region(&f.Spot), "a bright spot in the data"),
		setting.New("spot_occupancy", numbers("X", "5", &f.SpotOccupancy).WithDefault("5"),
			"mean photons that the spot adds to a pixel and frame"),
		setting.New("lit_darks", setting.Switch(&f.LitDarks), "the dark run has photons too"),
		setting.New("negative", setting.Switch(&f.Negative), "a photon lowers its pixels"),
	}
}

func (spec *Spec) setCommonMode(text string) (err error) {
	rms, shape, _ := strings.Cut(strings.ToLower(text), ":")
	if spec.Faults.CommonMode, err = strconv.ParseFloat(rms, 64); err != nil {
		return errors.New("want the rms in ADU and a shape, such as 25:rows")
	}
	spec.commonMode = steady.Shape(shape)
	return spec.commonMode.Check()
}

// numbers stores those between colons, each into a *float64 or, if it is a frame's index, an *int.
func numbers(form, example string, into ...any) *setting.Value {
	return setting.Func(form, func(text string) (err error) {
		words := strings.Split(text, ":")
		valid := len(words) == len(into)
		for i := 0; valid && i < len(into); i++ {
			switch p := into[i].(type) {
			case *float64:
				*p, err = strconv.ParseFloat(words[i], 64)
				valid = err == nil
			case *int:
				*p, err = strconv.Atoi(words[i])
				valid = err == nil && *p >= 0
			}
		}
		if !valid {
			return errors.New("want " + form + ", such as " + example)
		}
		return nil
	}, nil)
}
