package aare

import (
	"fmt"
	"math"
)

// Moments are what a running pedestal knows of one pixel.
type Moments struct{ Count, Sum, Squares float64 }

// A Pedestal is the exact mean of each pixel's first Window values. Each later value then
// has the weight 1/Window. The finder's pedestal, in package track, moves once an epoch instead.
type Pedestal[T int16 | float32 | float64] struct {
	Window  int
	Moments []Moments
	Mean    []T // rounded to T, or for int16 cut towards 0
}

// Push adds frames, one after another. If threshold is not nil, a pixel takes only the values
// that are nearer than that to its mean. An error changes nothing.
func (p Pedestal[T]) Push(frames []uint16, threshold []T) error {
	n := len(p.Mean)
	agree := len(p.Moments) == n && (threshold == nil || len(threshold) == n)
	if n == 0 || !agree || len(frames)%n != 0 {
		return fmt.Errorf("%d values are not whole frames of %d pixels", len(frames), n)
	}
	if _, small := any(p.Mean).([]int16); small {
		for i, v := range frames {
			if v > math.MaxInt16 && (threshold == nil || near(v, p.Mean[i%n], threshold[i%n])) {
				return fmt.Errorf("pixel %d is %d, too much for a pedestal in int16", i%n, v)
			}
		}
	}
	inPixelBlocks(0, n, func(from, to int) {
		for start := 0; start < len(frames); start += n {
			p.pushPart(frames[start:][:n], threshold, from, to)
		}
	})
	return nil
}

func near[T int16 | float32 | float64](v uint16, mean, threshold T) bool {
	return math.Abs(float64(v)-float64(mean)) < float64(threshold)
}

func (p Pedestal[T]) pushPart(frame []uint16, threshold []T, from, to int) {
	window, moments, mean := float64(p.Window), p.Moments[:to], p.Mean[:to]
	for i := from; i < to; i++ {
		if threshold != nil && !near(frame[i], mean[i], threshold[i]) {
			continue
		}
		v, m := float64(frame[i]), moments[i]
		if m.Count < window {
			m = Moments{m.Count + 1, m.Sum + v, m.Squares + v*v}
		} else {
			m.Sum += v - m.Sum/window
			m.Squares += v*v - m.Squares/window
		}
		moments[i], mean[i] = m, T(m.Sum/m.Count)
	}
}
