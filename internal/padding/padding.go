// Package padding recognises frames in which a receiver has filled a lost packet with 0xFFFF words.
package padding

import "slices"

// Run is the fewest unmasked 0xFFFF words in a row that make a frame padded.
const Run = 512

const filler = 0xFFFF

// Detector looks for padding in frames of one size. It is safe for concurrent use.
type Detector struct {
	pixels int
	mask   []uint8
	probes []int32
}

// New returns a detector for frames of this many pixels. Mask is nil, or has a byte for each pixel; where that is
// not 0, the pixel neither counts towards a run nor breaks one.
func New(pixels int, mask []uint8) *Detector {
	d := &Detector{pixels: pixels, mask: slices.Clone(mask)}
	live := 0
	for i := range pixels {
		if d.masked(i) {
			continue
		}
		if live++; live%Run == 0 {
			d.probes = append(d.probes, int32(i))
		}
	}
	return d
}

func (d *Detector) masked(i int) bool { return len(d.mask) > 0 && d.mask[i] != 0 }

// Probes returns the index of every Run-th unmasked pixel. Each long enough run covers one of them. The caller must
// not change the result.
func (d *Detector) Probes() []int32 { return d.probes }

// Padded reports whether frame has Run or more unmasked 0xFFFF words in a row, in raster order.
func (d *Detector) Padded(frame []uint16) bool {
	for _, p := range d.probes {
		if frame[p] == filler && 1+d.extend(frame, int(p), -1)+d.extend(frame, int(p), 1) >= Run {
			return true
		}
	}
	return false
}

// extend counts the filler words on one side of a probe, up to Run.
func (d *Detector) extend(frame []uint16, probe, step int) (n int) {
	for i := probe + step; i >= 0 && i < d.pixels && n < Run; i += step {
		if d.masked(i) {
			continue
		}
		if frame[i] != filler {
			break
		}
		n++
	}
	return n
}
