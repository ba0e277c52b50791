package correction

import (
	"slices"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/gains"
	"github.com/photonflow/photonflow/internal/report"
)

// Stats tell of a conversion. The keys of their JSON are stable.
type Stats struct {
	// Frames are those of the output, which are fewer than the raw ones if those are added.
	Frames    int         `json:"frames"`
	Rows      int         `json:"rows"`
	Cols      int         `json:"cols"`
	DType     frame.DType `json:"dtype"`
	Unit      string      `json:"unit"`
	BadPixels BadPixels   `json:"bad_pixels"`
	Marked    Marked      `json:"marked"`
	// ZeroPeak is where the peak of no photon lies, in keV, in the module where it is farthest off. It is nil if no
	// such peak was seen.
	ZeroPeak *float64 `json:"zero_peak_kev"`
}

// Marked counts the readings that got a mark, by the cause. Pixels that are bad in every frame have no part in them.
type Marked struct {
	Saturated   uint64 `json:"saturated"`
	Overflow    uint64 `json:"overflow"`
	InvalidCode uint64 `json:"invalid_code"`
	Lost        uint64 `json:"lost"`
	EmptyG1     uint64 `json:"empty_g1"`
	// A pixel that switched lacked a pedestal or a gain there.
	UncalibratedG1 uint64 `json:"uncalibrated_g1"`
	UncalibratedG2 uint64 `json:"uncalibrated_g2"`
}

// Plus adds the counts of two runs.
func (m Marked) Plus(o Marked) Marked {
	return Marked{
		m.Saturated + o.Saturated, m.Overflow + o.Overflow, m.InvalidCode + o.InvalidCode,
		m.Lost + o.Lost, m.EmptyG1 + o.EmptyG1,
		m.UncalibratedG1 + o.UncalibratedG1, m.UncalibratedG2 + o.UncalibratedG2,
	}
}

func (m Marked) invalid() uint64 { return m.InvalidCode + m.Lost + m.EmptyG1 }

// Finish implements analysis.Analysis.
func (c *Corrector) Finish() (analysis.Report, error) {
	s, ofValues, err := c.Survey()
	if err != nil {
		return analysis.Report{}, err
	}
	s.Frames = c.made
	own := report.JoinWarnings(ofValues, c.warnOfFrames(), c.warnOfGeometry())
	c.final.Store(&own)
	r := analysis.Report{
		Frames: int(c.frames.Load()), Backend: c.converter.Backend(), Threads: c.env.Pipeline.Threads(),
		Keys: map[string]any{"conversion": s}, Warnings: own,
	}
	m := s.Marked
	r.Lines.Add("converted", "%d frames of %d×%d %v, in %s", s.Frames, s.Rows, s.Cols, s.DType, s.Unit)
	r.Lines.Add("bad pixels", "%d in every frame: %d masked, %d in the wrong gain, %d with no gain or pedestal",
		c.bad.Total(), c.bad.Masked+c.bad.Double, c.bad.WrongGain, c.bad.NoGain+c.bad.NoPedestal)
	r.Lines.Add("marked", "%d readings saturated, %d out of range, %d invalid, %d in a gain that is not calibrated",
		m.Saturated, m.Overflow, m.invalid(), m.UncalibratedG1+m.UncalibratedG2)
	if s.ZeroPeak != nil {
		r.Lines.Add("zero peak", "at %+.2f keV", *s.ZeroPeak)
	}
	return r, nil
}

func markedOf(c gains.Counts) Marked {
	return Marked{
		Saturated: c.Saturated, Overflow: c.Overflow, InvalidCode: c.InvalidCode, Lost: c.Lost, EmptyG1: c.Empty,
		UncalibratedG1: c.Uncalibrated[1], UncalibratedG2: c.Uncalibrated[2],
	}
}

type warnings []frame.Warning

func (w *warnings) add(when bool, code, format string, args ...any) {
	if when {
		*w = append(*w, report.Warningf(code, format, args...))
	}
}

// pedestalCodes are those of a pedestal's warnings that hold for a conversion. The others are about its noise.
var pedestalCodes = []string{"padded_darks", "blank_darks", "photons_in_darks", "seldom_dark_pixels", "dead_pixels", "noisy_pixels"}

// OfPedestal returns those of a pedestal's warnings that hold for a conversion.
func OfPedestal(all []frame.Warning) []frame.Warning {
	return slices.DeleteFunc(slices.Clone(all), func(w frame.Warning) bool {
		return !slices.Contains(pedestalCodes, w.Code)
	})
}

// judgeRun returns the warnings of the calibration, and of the values so far.
func (c *Corrector) judgeRun(m Marked) []frame.Warning {
	cal := &c.calibration
	var list warnings = OfPedestal(c.pedestal.Stats().Warnings)
	list = append(list, c.gainWarnings...)

	uncalibrated := m.UncalibratedG1 + m.UncalibratedG2
	lacking := map[[2]bool]string{{true, false}: "G1", {false, true}: "G2", {true, true}: "G1 or G2"}
	without := lacking[[2]bool{cal.Pedestal[1] == nil, cal.Pedestal[2] == nil}]
	switch {
	case cal.Gain[1] == nil:
		list.add(uncalibrated > 0, "no_gain",
			"%d readings were in G1 or G2 and are marked bad, since the gain map has only G0; give --gain with three planes",
			uncalibrated)
	case without != "":
		list.add(true, "no_pedestal",
			"there is no pedestal for %s, so bright pixels are marked bad: %d readings in this run; "+
				"give --dark with runs in forced G1 and G2 too, or one in pedestalmode", without, uncalibrated)
	default:
		list.add(uncalibrated > 0, "uncalibrated_readings",
			"%d readings are marked bad, since their pixels lack a pedestal or a gain in G1 or G2; mask those pixels", uncalibrated)
	}
	pixels, faulty := cal.Rows*cal.Cols, c.bad.WrongGain+c.bad.NoGain+c.bad.NoPedestal
	list.add(faulty > pixels/100, "uncalibrated_pixels",
		"%d of %d pixels are marked bad: %d were in the wrong gain in the darks, %d have no gain and %d no pedestal; "+
			"check the dark runs and the gain files", faulty, pixels, c.bad.WrongGain, c.bad.NoGain, c.bad.NoPedestal)
	list.add(m.Saturated > 0, "saturated_pixels",
		"%d readings were saturated, and are marked so, in the sums too; lower the flux or the exposure", m.Saturated)
	list.add(m.Overflow > 0, "overflow",
		"%d values do not fit %v, and are marked saturated, or bad if negative; give a larger --dtype", m.Overflow, c.spec.dtype())
	list.add(m.invalid() > 0, "invalid_readings",
		"%d readings are marked bad, in the sums too: %d had the gain code 2, %d were 0x4000, and %d were a lost packet's 0xFFFF; "+
			"mask the pixels that do this often", m.invalid(), m.InvalidCode, m.EmptyG1, m.Lost)
	return append(list, c.zero.verdict().warnings...)
}

// warnOfFrames tells of an output whose frames are not evenly spaced in time.
func (c *Corrector) warnOfFrames() []frame.Warning {
	var list warnings
	given := c.givesFrames()
	list.add(given && c.lastSum > 0, "short_sum",
		"the last frame is the sum of only %d, and not of %d; leave it out, or give --frames with a multiple of --sum",
		c.lastSum, c.spec.Sum)
	list.add(given && c.numbering.absent() > 0, "absent_frames",
		"%d frames were lost, incomplete or dark, and the output has nothing in their place; "+
			"take an angle or a time from its frame numbers, and not from a frame's index", c.numbering.absent())
	return list
}

// warnOfGeometry tells of an HDF5 file that has only a part of what DIALS needs.
func (c *Corrector) warnOfGeometry() []frame.Warning {
	s := c.spec
	if s.Distance == 0 && s.BeamCenter == nil || len(c.files.nexus) == 0 {
		return nil
	}
	var lacking []string
	if s.PhotonEnergy == 0 {
		lacking = append(lacking, "--photon-energy")
	}
	if s.Distance == 0 {
		lacking = append(lacking, "--distance")
	}
	if s.BeamCenter == nil {
		lacking = append(lacking, "--beam-center")
	}
	var list warnings
	list.add(lacking != nil, "incomplete_geometry",
		"DIALS cannot open the HDF5 file, since it needs the wavelength, the distance and the beam "+
			"centre; give %s too", strings.Join(lacking, " and "))
	return list
}

// warnOfRepeats tells of a gain file that is given for two modules.
func warnOfRepeats(names []string) []frame.Warning {
	var list warnings
	for i, name := range names {
		list.add(list == nil && slices.Contains(names[:i], name), "repeated_gain",
			"%s is given for more than one module, and each has gains of its own; check --gain", name)
	}
	return list
}

// warnOfSigns tells of a map that most pixels have the wrong sign in. The ADC of G1 and G2 falls as the charge rises.
func warnOfSigns(name string, planes [gains.Stages][]float64) []frame.Warning {
	var list warnings
	for stage, plane := range planes {
		wrong := 0
		for _, g := range plane {
			if g > 0 && stage > 0 || g < 0 && stage == 0 {
				wrong++
			}
		}
		list.add(wrong > len(plane)/2 && list == nil, "gain_sign",
			"the gains of G%d in %s have the wrong sign, which negates the values: G0 is positive, and G1 and G2 are negative",
			stage, name)
	}
	return list
}
