package correction

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"math"
	"slices"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/calfile"
	"github.com/photonflow/photonflow/internal/gains"
	"github.com/photonflow/photonflow/internal/geometry"
	"github.com/photonflow/photonflow/internal/nexus"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/pedestal"
)

// Open implements analysis.Spec.
func (s *Spec) Open(env *analysis.Env) (analysis.Analysis, error) {
	info := env.Info
	c := &Corrector{spec: s, env: env, rows: info.Rows, cols: info.Cols}
	c.calibration = gains.Calibration{Rows: info.Rows, Cols: info.Cols, Codes: source.HasGainBits(info)}
	if err := c.readGains(); err != nil {
		return nil, err
	}
	if err := c.chooseLayout(); err != nil {
		return nil, err
	}
	// The ADC has 14 bits. In normal gain JUNGFRAU switches before it reaches their end.
	if info.Detector == detector.Moench || info.GainSetting == detector.HighGain {
		c.calibration.Clips, c.calibration.Top = true, 1<<14-1
	}
	if env.Cure.Negative {
		c.calibration.Clips, c.calibration.Top = true, 0
	}
	return c, nil
}

func (c *Corrector) readGains() (err error) {
	s, cal := c.spec, &c.calibration
	names := append([]string{s.Gain}, s.MoreGains...)
	if cal.Gain, err = calfile.ReadGains(names, c.env.Arrays, c.env.Info); err != nil {
		return err
	}
	if cal.Gain[1] != nil && !cal.Codes {
		return fmt.Errorf("the gain map %s has JUNGFRAU's three gains, and %s is from a MOENCH", s.Gain, c.env.Info.Name)
	}
	hash, usable := sha256.New(), false
	for stage, plane := range cal.Gain {
		rounded := make([]float32, len(plane)) // so that a map that was saved again as float32 counts as the same
		for i, g := range plane {
			if cal.HasGain(stage, i) {
				rounded[i], usable = float32(g), true
			}
		}
		hash.Write(raw.Bytes(rounded))
	}
	if !usable {
		return fmt.Errorf("the gain map %s has only 0 and NaN, which make every pixel bad", s.Gain)
	}
	c.gainHash = fmt.Sprintf("%x", hash.Sum(nil)[:16])
	c.gainWarnings = slices.Concat(warnOfSigns(s.Gain, cal.Gain), warnOfRepeats(names))
	if c.env.Cure.Negative {
		for _, plane := range cal.Gain {
			for i := range plane {
				plane[i] = -plane[i]
			}
		}
	}
	return nil
}

func (c *Corrector) chooseLayout() (err error) {
	s, info := c.spec, c.env.Info
	modules := geometry.WholeModules(info) && info.Detector != detector.Moench
	switch {
	case s.Layout != "":
		c.layoutName = s.Layout
	case modules && (c.calibration.Codes || s.DoublePixels == Split):
		c.layoutName = GapsLayout
	default:
		c.layoutName = RawLayout
	}
	if c.doubles = cmp.Or(s.DoublePixels, Split); c.layoutName == RawLayout {
		c.doubles = cmp.Or(s.DoublePixels, Keep)
	}
	if !modules && (c.layoutName != RawLayout || c.doubles != Keep) {
		return setting.Errorf("%v and %v are for whole JUNGFRAU modules of %d×%d pixels, which the %d×%d of %s are not",
			setting.Name("layout"), setting.Name("double_pixels"), geometry.ModuleRows, geometry.ModuleCols,
			info.Rows, info.Cols, info.Name)
	}
	if c.layoutName == RawLayout {
		return nil
	}
	placements := geometry.Grid(info.Rows, info.Cols)
	if file := s.layoutFile(); file != "" {
		if placements, err = geometry.ReadFile(file); err != nil {
			return err
		}
		digest := sha256.Sum256(fmt.Append(nil, placements))
		c.layoutName = fmt.Sprintf("%x", digest[:16])
	}
	// A masked double pixel is split too, so that its mark covers all its squares.
	if c.layout, err = geometry.New(info.Rows, info.Cols, placements, c.doubles != Keep); err != nil {
		return fmt.Errorf("the layout %s: %w", cmp.Or(s.Layout, GapsLayout), err)
	}
	c.rows, c.cols = c.layout.Rows, c.layout.Cols
	return nil
}

// BadPixels counts the raw pixels that are bad in every frame, each under its first cause.
type BadPixels struct {
	Masked     int `json:"masked"`
	Double     int `json:"double"`
	WrongGain  int `json:"wrong_gain"`
	NoGain     int `json:"no_gain"`
	NoPedestal int `json:"no_pedestal"`
}

// Total adds the causes.
func (b BadPixels) Total() int { return b.Masked + b.Double + b.WrongGain + b.NoGain + b.NoPedestal }

// calibrate takes a pedestal into the calibration.
func (c *Corrector) calibrate(p *pedestal.Pedestal) error {
	means, err := p.Means()
	if err != nil {
		return err
	}
	cal, flags := &c.calibration, p.BadPixels()
	for i, mean := range means[0] {
		// No working JUNGFRAU pixel rests at 0. It is the mean of one that was not read out, and what
		// aare writes for one with no sample.
		if mean == 0 && cal.Codes {
			means[0][i] = math.NaN()
		}
	}
	cal.Pedestal, c.flags = means, flags
	cal.Mask, c.reasons, c.bad = make([]uint8, len(flags)), make([]uint32, len(flags)), BadPixels{}
	for i := range flags {
		if c.reasons[i] = c.judge(i); c.reasons[i] != 0 {
			cal.Mask[i] = 1
		}
	}
	if !slices.Contains(cal.Mask, 0) {
		return fmt.Errorf("every pixel of %s is bad: %+v", c.env.Info.Name, c.bad)
	}
	return nil
}

// judge counts a pixel that is bad in every frame, and returns its bits in a NeXus mask.
func (c *Corrector) judge(i int) uint32 {
	cal, info := &c.calibration, c.env.Info
	switch {
	case info.Mask != nil && info.Mask[i] != 0:
		c.bad.Masked++
		return nexus.MaskUser
	case c.doubles == Mask && geometry.IsDouble(i/info.Cols, i%info.Cols):
		c.bad.Double++
		return nexus.MaskUser
	case c.flags[i]&pedestal.WrongGain != 0:
		c.bad.WrongGain++
	case !cal.HasGain(0, i):
		c.bad.NoGain++
	case !cal.HasPedestal(0, i):
		c.bad.NoPedestal++
	default:
		return 0
	}
	return nexus.MaskDead
}

// placedMask returns the NeXus mask of a converted frame.
func (c *Corrector) placedMask() []uint32 {
	if c.layout == nil {
		return c.reasons
	}
	mask := make([]uint32, len(c.layout.Source))
	for i, from := range c.layout.Source {
		if from == geometry.Gap || c.layout.Shares[i] == geometry.Empty {
			mask[i] = nexus.MaskGap
		} else {
			mask[i] = c.reasons[from]
		}
	}
	return mask
}
