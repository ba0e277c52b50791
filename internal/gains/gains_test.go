package gains

import (
	"bytes"
	"fmt"
	"image"
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/geometry"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/raw"
)

func check[T any](v T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return v
	}
}

// converted is all that a run gives.
type converted struct {
	frames  []byte
	numbers []uint64
	image   []float64
	counts  Counts
}

// convertAll takes words through c in batches of the sizes that batch gives.
func convertAll(t testing.TB, dev *device.Device, c *Converter, words []uint16, batch func() int) (all converted) {
	t.Helper()
	host := check(frame.StackOf(words, c.rawRows, c.rawCols, 100))(t)
	stack := frame.Stack{Array: check(host.To(dev))(t), Numbers: host.Numbers}
	defer stack.Release()
	var waiting []Pending
	for from := 0; from < stack.Len(); {
		to := min(from+batch(), stack.Len())
		waiting = append(waiting, check(c.Submit(check(stack.Slice(from, to))(t)))(t))
		from = to
	}
	last, _, err := c.Flush()
	for _, wait := range append(waiting, check(last, err)(t)) {
		made := check(wait())(t)
		if made.Buffer() != nil {
			all.frames = append(all.frames, check(made.To(device.CPU()))(t).Bytes()...)
		}
		all.numbers = append(all.numbers, made.Numbers...)
		made.Release()
	}
	if c.opt.Image {
		all.image = check(c.Image())(t)
	}
	all.counts = check(c.Counts())(t)
	return all
}

func uniform(rows, cols int) *Calibration {
	plane := func(x float64) []float64 { return slices.Repeat([]float64{x}, rows*cols) }
	return &Calibration{
		Rows: rows, Cols: cols, Codes: true,
		Pedestal: [Stages][]float64{plane(3000), plane(14000), plane(15000)},
		Gain:     [Stages][]float64{plane(32), plane(-2), plane(-0.125)},
	}
}

func convertOnce(t *testing.T, dev *device.Device, cal *Calibration, opt Options, words []uint16) converted {
	t.Helper()
	opt.Frames, opt.Image = true, true
	c := check(New(dev, cal, opt))(t)
	defer c.Close()
	return convertAll(t, dev, c, words, func() int { return 2 })
}

func TestKernelsGiveKnownAnswers(t *testing.T) {
	const bad, full = math.MinInt16, math.MaxInt16
	cases := []struct {
		word uint16
		want int16
	}{
		{3000, 0}, {3128, 2}, {3032, 0}, {3096, 2}, {3160, 2}, {2904, -2}, // halves go to the even number
		{0x4000 | 13000, 250}, {0xC000 | 14000, 4000}, {0x3FFF, 209},
		{0x8000 | 3000, bad}, {0xFFFF, bad}, {0x4000, bad}, {0xC000, full},
		{0xC000 | 1, full}, {0xC000 | 6809, 32764},
		{0x4000 | 5, bad}, {0xC000, bad}, {3000, bad},
	}
	cal := uniform(1, 32)
	cal.Pedestal[1][15] = math.NaN()
	cal.Mask = make([]uint8, 32)
	cal.Mask[16] = 1
	cal.Gain[0][17] = 0
	words, want := slices.Repeat([]uint16{3000}, 32), make([]int16, 32)
	for i, c := range cases {
		words[i], want[i] = c.word, c.want
	}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		got := convertOnce(t, dev, cal, Options{DType: frame.Int16, Unit: 2}, words)
		if values := raw.As[int16](got.frames); !slices.Equal(values, want) {
			t.Errorf("got  %v\nwant %v", values, want)
		}
		counts := Counts{InvalidCode: 1, Lost: 1, Empty: 1, Saturated: 1, Overflow: 1, Uncalibrated: [Stages]uint64{1, 1, 0}}
		if got.counts != counts {
			t.Errorf("counts %+v, want %+v", got.counts, counts)
		}
	})
}

func TestKernelsKeepMarksThroughSums(t *testing.T) {
	const one, many = 3000 + 32, 0xC000 | 12500 // 1 and 20 000 keV
	words := []uint16{
		one, 0xC000, 0xC000, many,
		one, one, 0xFFFF, many,
		one, one, one, one,
	}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		got := convertOnce(t, dev, uniform(1, 4), Options{DType: frame.Int16, Sum: 2}, words)
		want := []int16{2, math.MaxInt16, math.MinInt16, math.MaxInt16, 1, 1, 1, 1}
		if values := raw.As[int16](got.frames); !slices.Equal(values, want) || !slices.Equal(got.numbers, []uint64{100, 102}) {
			t.Errorf("frames %v are %v, want %v", got.numbers, values, want)
		}
		if text := fmt.Sprint(got.image); text != "[3 +Inf NaN +Inf]" || got.counts.Overflow != 1 {
			t.Errorf("image %s, counts %+v", text, got.counts)
		}
	})
}

func TestSplittingLosesNoPhotonAndFavoursNoSquare(t *testing.T) {
	const rows, cols, frames = geometry.ModuleRows, geometry.ModuleCols, 4
	layout := check(geometry.New(rows, cols, geometry.Grid(rows, cols), true))(t)
	words := slices.Repeat([]uint16{3000 + 7*32}, frames*rows*cols)
	got := convertOnce(t, device.CPU(), uniform(rows, cols), Options{DType: frame.Int32, Layout: layout}, words)
	total := 0
	for _, v := range raw.As[int32](got.frames)[:layout.Rows*layout.Cols] {
		total += int(v)
	}
	if total != 7*rows*cols {
		t.Errorf("a frame has %d photons, want %d", total, 7*rows*cols)
	}
	for at, want := range map[image.Point]float64{{0, 0}: 28, {255, 3}: 14, {258, 3}: 14, {3, 256}: 14, {256, 257}: 7, {1029, 513}: 28} {
		if sum := got.image[at.Y*layout.Cols+at.X]; sum != want {
			t.Errorf("square %v has %v, want %v", at, sum, want)
		}
	}
}

// randomCase has every sort of word and constant. Odd is the share of words that are drawn from all 65 536.
func randomCase(r *rand.Rand, rows, cols, frames int, codes bool, switched, odd float64) (*Calibration, []uint16) {
	cal := uniform(rows, cols)
	cal.Codes, cal.Mask = codes, make([]uint8, rows*cols)
	for i := range cal.Mask {
		for stage := range Stages {
			cal.Pedestal[stage][i] += 300 * r.NormFloat64()
			cal.Gain[stage][i] *= 1 + r.NormFloat64()/20
		}
		if r.Float64() >= odd {
			continue
		}
		strange := []float64{0, math.NaN(), math.Inf(1), 1e-7, -1e-7, 16383, 65535, -1}[r.IntN(8)]
		switch r.IntN(3) {
		case 0:
			cal.Mask[i] = 1
		case 1:
			cal.Gain[r.IntN(Stages)][i] = strange
		default:
			cal.Pedestal[r.IntN(Stages)][i] = strange
		}
	}
	words := make([]uint16, frames*rows*cols)
	for i := range words {
		switch x := r.Float64(); {
		case x < odd/2:
			words[i] = []uint16{0, 0x3FFF, 0x4000, 0x7FFF, 0x8000, 0xBFFF, 0xC000, 0xC001, 0xFFFF}[r.IntN(9)]
		case x < odd:
			words[i] = uint16(r.Uint32())
		case x < odd+switched:
			words[i] = []uint16{0x4000, 0xC000}[r.IntN(2)] | uint16(9000+r.IntN(4000))
		default:
			words[i] = uint16(2500 + r.IntN(3000))
		}
	}
	return cal, words
}

func TestKeVAreExactToAPartInAMillion(t *testing.T) {
	cal, words := randomCase(rand.New(rand.NewPCG(1, 1)), 20, 50, 5, true, 0.3, 0)
	got := raw.As[float32](convertOnce(t, device.CPU(), cal, Options{DType: frame.Float32}, words).frames)
	for i, word := range words {
		stage, pixel := min(word>>14, 2), i%1000
		gain := cal.Gain[stage][pixel]
		want := (float64(word&0x3FFF) - cal.Pedestal[stage][pixel]) / gain
		if math.Abs(float64(got[i])-want) > 2e-7*math.Abs(want)+math.Abs(0x1p-18/gain) {
			t.Fatalf("word %#x gives %v, want %v", word, got[i], want)
		}
	}
}

// Plain Go in one batch is the reference for the fast forms in random batches.
func TestKernelsAgree(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		r := rand.New(rand.NewPCG(2, 2))
		for round := range 66 {
			rows, cols, frames := 1+r.IntN(70), 1+r.IntN(150), 1+r.IntN(40)
			opt := Options{
				DType: []frame.DType{frame.Int16, frame.Int32, frame.Float32}[round%3], Unit: []float64{1, 12.4, 0.5}[r.IntN(3)],
				Sum: max(r.IntN(8)-3, 1), Frames: r.IntN(5) > 0, Resident: r.IntN(5) == 0, Image: r.IntN(5) > 0, Threads: 1 + r.IntN(3),
			}
			if round%2 == 0 {
				cols = 8 * (cols/8 + 1)
			}
			if round >= 60 {
				rows, cols, frames = geometry.ModuleRows, geometry.ModuleCols, 3
				place := geometry.Placement{Origin: image.Pt(r.IntN(9), r.IntN(9)), Turns: round % 4, Flip: round%5 < 2}
				opt.Layout = check(geometry.New(rows, cols, []geometry.Placement{place}, round != 61))(t)
				opt.Sum = 1 + round/64
			}
			cal, words := randomCase(r, rows, cols, frames, r.IntN(4) > 0, 0.2, []float64{0.002, 0.3}[r.IntN(2)])
			cal.Clips, cal.Top = r.IntN(2) == 0, 0x3FFF

			reference := check(newConverter(device.CPU(), cal, opt, false))(t)
			want := convertAll(t, device.CPU(), reference, words, func() int { return frames })
			reference.Close()
			c := check(New(dev, cal, opt))(t)
			for pass := range 2 {
				got := convertAll(t, dev, c, words, func() int { return 1 + r.IntN(frames) })
				if !bytes.Equal(got.frames, want.frames) || !bytes.Equal(raw.Bytes(got.image), raw.Bytes(want.image)) ||
					got.counts != want.counts || !slices.Equal(got.numbers, want.numbers) {
					t.Fatalf("round %d, pass %d, %d frames of %d×%d %v: they differ; counts %+v, want %+v",
						round, pass, frames, rows, cols, opt.DType, got.counts, want.counts)
				}
				check(0, c.Reset())(t)
			}
			c.Close()
		}
	})
}

// BenchmarkConvert takes frames that are on the device to frames that stay there.
func BenchmarkConvert(b *testing.B) {
	const rows, cols = geometry.ModuleRows, geometry.ModuleCols
	gaps := check(geometry.New(rows, cols, geometry.Grid(rows, cols), true))(b)
	for _, name := range []string{"cpu", "cuda"} {
		for _, c := range []struct {
			name string
			opt  Options
		}{
			{"int16", Options{DType: frame.Int16, Unit: 12.4}},
			{"float32", Options{DType: frame.Float32}},
			{"int16-gaps-image", Options{DType: frame.Int16, Unit: 12.4, Layout: gaps, Image: true}},
		} {
			b.Run(name+"/"+c.name, func(b *testing.B) {
				dev, repeats := device.CPU(), 2
				if name == "cuda" {
					dev, repeats = gputest.Open(b), 32
				}
				cal, words := randomCase(rand.New(rand.NewPCG(3, 3)), rows, cols, 16, true, 0.1, 0)
				host := check(frame.StackOf(slices.Repeat(words, repeats), rows, cols, 0))(b)
				stack := frame.Stack{Array: check(host.To(dev))(b), Numbers: host.Numbers}
				defer stack.Release()
				c.opt.Resident, c.opt.Threads = true, 1
				converter := check(New(dev, cal, c.opt))(b)
				defer converter.Close()
				convert := func() { check(check(converter.Submit(stack))(b)())(b).Release() }
				convert()
				for b.Loop() {
					convert()
				}
				b.ReportMetric(b.Elapsed().Seconds()*1e6/float64(b.N*stack.Len()), "µs/frame")
			})
		}
	}
}

func TestKernelsCutTheImageAndKeepItsBytes(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		const rows, cols, before, after = 20, 33, 6, 4
		cal, words := randomCase(rand.New(rand.NewPCG(3, 4)), rows, cols, before+after, true, 0.1, 0.1)
		for _, opt := range []Options{{DType: frame.Float32}, {DType: frame.Int32, Unit: 9, Sum: 2}} {
			opt.Image = true
			c := check(New(dev, cal, opt))(t)
			defer c.Close()
			var whole []float64
			for part := range slices.Chunk(words, 3*2*rows*cols) {
				check(0, c.Cut())(t)
				whole = convertAll(t, dev, c, part, func() int { return 3 }).image
			}
			if want := convertOnce(t, dev, cal, opt, words).image; !bytes.Equal(raw.Bytes(whole), raw.Bytes(want)) {
				t.Errorf("%v: a cut has changed the image", opt.DType)
			}
			recent, frames, err := c.Recent()
			if err != nil || frames != after {
				t.Fatalf("%v: %d recent frames, %v", opt.DType, frames, err)
			}
			freed := 0
			for i, want := range convertOnce(t, dev, cal, opt, words[before*rows*cols:]).image {
				got := recent[i]
				if got != want && !(math.Abs(got-want) < 1e-4) && !(math.IsNaN(got) && math.IsNaN(want)) {
					t.Fatalf("%v: pixel %d has %v since the cut, want %v", opt.DType, i, got, want)
				}
				if math.IsNaN(whole[i]) && !math.IsNaN(got) {
					freed++
				}
			}
			if freed == 0 {
				t.Errorf("%v: no pixel was marked only before the cut", opt.DType)
			}
		}
	})
}
