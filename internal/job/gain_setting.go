package job

import (
	"cmp"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
)

// gainSetting returns the data's own, or else the user's, or else that of the dark run or the pedestal.
func (d *darks) gainSetting(data frame.Info) (string, error) {
	origin, _ := d.expected()
	switch {
	case !d.spec.HighGain:
		return cmp.Or(data.GainSetting, origin.GainSetting), nil
	case data.GainSetting == detector.NormalGain:
		return "", setting.Errorf("%s was taken with the setting %s, and not in high gain; leave %v out",
			data.Name, data.GainSetting, setting.On("high_gain"))
	}
	return detector.HighGain, nil
}

// warnings are those of the mask and the pedestal for the present frames, which hold for all results.
func (d *darks) warnings() []frame.Warning {
	warnings := d.maskWarnings
	if d.pedestal == nil {
		return warnings
	}
	if own, data := d.pedestal.GainSetting(), d.fitted.GainSetting; own != "" && data != "" && own != data {
		warnings = report.JoinWarnings(warnings, []frame.Warning{report.Warningf("mixed_gain_settings",
			"the darks were taken with the setting %s, and %s with %s, so the pedestal is wrong; take darks with the data's setting",
			own, d.fitted.Name, data)})
	}
	return warnings
}
