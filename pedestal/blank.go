package pedestal

import "slices"

// An opening is what the first frames that are not all zeros have shown.
type opening int

const (
	onlyZeros opening = iota // there is none yet
	nearZero                 // they are made-up data, of which a frame of zeros may be a part
	lifted                   // they have a detector's pedestal, so a frame of zeros is one that was not filled
)

// leastPedestal is far under any detector's, in ADU.
const leastPedestal = 256

// admit appends a frame to those that are about to be summed, unless it is blank. One blank frame among 1000 would
// triple the noise.
func (p *Pedestal) admit(frames [][]uint16, dark []uint16) [][]uint16 {
	d := &p.darks
	blank := !slices.ContainsFunc(dark, func(word uint16) bool { return word != 0 })
	switch {
	case d.opening == onlyZeros && p.priorFrames == 0 && !p.uncounted && !blank:
		if d.opening = openingOf(dark); d.opening == lifted { // so all before it were blank
			*d = darks{padded: d.padded, forced: d.forced, blank: p.Frames() + len(frames), opening: lifted}
			p.cure, p.mean, p.variance, frames = cure{}, nil, nil, nil
		}
	case d.opening == onlyZeros && !blank:
		d.opening = openingOf(dark)
	case d.opening == lifted && blank:
		d.blank++
		return frames
	}
	return append(frames, dark)
}

func openingOf(dark []uint16) opening {
	sum := 0
	for _, word := range dark {
		sum += int(word)
	}
	if sum < leastPedestal*len(dark) {
		return nearZero
	}
	return lifted
}
