package simulate

import "math"

// A poisson table turns 32 random bits into a count, at a cost that does not grow with the mean.
type poisson struct {
	least int
	// bounds has, for each count from least on, the greatest bits that give it.
	bounds []uint32
	// starts has, for each value of the top eight bits, the first index of bounds to try.
	starts [256]uint16
}

func newPoisson(mean float64) *poisson {
	if mean == 0 {
		return &poisson{bounds: []uint32{math.MaxUint32}}
	}
	reach := 7*math.Sqrt(mean) + 8
	t := &poisson{least: int(max(mean-reach, 0))}
	share := 0.0
	for count := t.least; float64(count) < mean+reach; count++ {
		logFactorial, _ := math.Lgamma(float64(count + 1))
		share += math.Exp(float64(count)*math.Log(mean) - mean - logFactorial)
		t.bounds = append(t.bounds, uint32(min(share, 1)*math.MaxUint32))
	}
	t.bounds[len(t.bounds)-1] = math.MaxUint32
	at := uint16(0)
	for top := range t.starts {
		for t.bounds[at] < uint32(top)<<24 {
			at++
		}
		t.starts[top] = at
	}
	return t
}

func (t *poisson) draw(bits uint32) int {
	at := int(t.starts[bits>>24])
	for t.bounds[at] < bits {
		at++
	}
	return t.least + at
}

// poissonTables returns a table for each mean, which it rounds by up to 0.6 % so that pixels share
// tables. Twice a mean stays twice as much.
func poissonTables(means []float64) []*poisson {
	const stepsPerDoubling, faintest = 64, 1e-10
	tables, known := make([]*poisson, len(means)), map[int]*poisson{}
	unlit := newPoisson(0)
	for i, mean := range means {
		if mean < faintest {
			tables[i] = unlit
			continue
		}
		step := int(math.Round(math.Log2(mean) * stepsPerDoubling))
		if known[step] == nil {
			known[step] = newPoisson(math.Exp2(float64(step) / stepsPerDoubling))
		}
		tables[i] = known[step]
	}
	return tables
}
