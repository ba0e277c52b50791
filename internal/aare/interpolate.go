package aare

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/photonflow/photonflow/cluster"
)

// axis is the rising edges of bins. As in aare, a bin holds its upper edge.
type axis []float64

func (a axis) bins() int { return len(a) - 1 }

func (a axis) holds(v float64) bool { return a[0] <= v && v <= a[len(a)-1] }

// locate returns the bin of v, which is not NaN, and how far into it v lies, from 0 to 1.
// A value beyond an end of the axis counts as that end.
func (a axis) locate(v float64) (bin int, share float64) {
	last := a.bins() - 1
	if v <= a[0] {
		return 0, 0
	}
	if v >= a[last+1] {
		return last, 1
	}
	// Bins are nearly always equal, so a guess saves the search.
	bin = min(max(int((v-a[0])/(a[last+1]-a[0])*float64(last+1)), 0), last)
	if v <= a[bin] || v > a[bin+1] {
		bin, _ = slices.BinarySearch(a[1:], v)
	}
	return bin, (v - a[bin]) / (a[bin+1] - a[bin])
}

// cumulative is the share of some counts that lies below each edge. With no counts it is all 0.
type cumulative []float64

// accumulate turns the counts in c[1:] into their cumulative shares.
func (c cumulative) accumulate() {
	for i := 1; i < len(c); i++ {
		c[i] += c[i-1]
	}
	if total := c[len(c)-1]; total > 0 {
		for i := range c {
			c[i] /= total
		}
	}
}

func (c cumulative) empty() bool { return c[len(c)-1] == 0 }

func (c cumulative) at(bin int, share float64) float64 {
	return c[bin] + float64(share*(c[bin+1]-c[bin]))
}

// tables are those of one energy bin.
type tables struct {
	x cumulative
	y []cumulative // for each bin of x
}

// An Interpolator maps etas to offsets from 0 to 1, which are uniform for a flat field.
// It takes x by its own distribution, and y by its distribution at that x.
type Interpolator struct {
	x, y, energy axis
	tables       []tables
}

// NewInterpolator makes the tables from a flat field's counts, indexed by the bins of x, y and
// energy. The edges must rise, and the counts be finite and not negative.
func NewInterpolator(counts, xEdges, yEdges, energyEdges []float64) (*Interpolator, error) {
	p := &Interpolator{
		x: slices.Clone(xEdges), y: slices.Clone(yEdges), energy: slices.Clone(energyEdges),
	}
	nx, ny, ne := p.x.bins(), p.y.bins(), p.energy.bins()
	if min(nx, ny, ne) < 1 || len(counts) != nx*ny*ne {
		return nil, errors.New("each axis must have one edge more than the counts have bins")
	}
	for e := range ne {
		t := tables{x: make(cumulative, nx+1), y: make([]cumulative, nx)}
		anyX := make(cumulative, ny+1)
		for i := range nx {
			t.y[i] = make(cumulative, ny+1)
			for j := range ny {
				n := counts[(i*ny+j)*ne+e]
				t.y[i][j+1] = n
				t.x[i+1] += n
				anyX[j+1] += n
			}
			if t.y[i].accumulate(); t.y[i].empty() {
				t.y[i] = anyX
			}
		}
		t.x.accumulate()
		anyX.accumulate()
		p.tables = append(p.tables, t)
	}
	return p, nil
}

// Outside counts the etas for which the tables have no entry.
type Outside struct {
	Eta    int `json:"eta"`    // beyond the edges of x or y, and taken as the nearest edge
	Energy int `json:"energy"` // in no energy bin, and not placed
	NaN    int `json:"nan"`    // not placed
	Empty  int `json:"empty"`  // in an energy bin with no counts, and given offsets of 0
}

// Offsets returns an eta's offsets, or NaN if it cannot be placed. It adds to outside.
func (p *Interpolator) Offsets(eta Eta, outside *Outside) (x, y float64) {
	switch {
	case math.IsNaN(eta.X) || math.IsNaN(eta.Y) || math.IsNaN(eta.Sum):
		outside.NaN++
		return math.NaN(), math.NaN()
	case !p.energy.holds(eta.Sum):
		outside.Energy++
		return math.NaN(), math.NaN()
	case !p.x.holds(eta.X) || !p.y.holds(eta.Y):
		outside.Eta++
	}
	e, _ := p.energy.locate(eta.Sum)
	t := &p.tables[e]
	if t.x.empty() {
		outside.Empty++
	}
	i, share := p.x.locate(eta.X)
	return t.x.at(i, share), t.y[i].at(p.y.locate(eta.Y))
}

// Photon is a position in pixels, where pixel k spans k to k + 1.
type Photon struct{ X, Y, Energy float64 }

// Place fills dst with a photon for each cluster. With ofSquare, the offsets run from the middle of
// the square's first pixel to that of its last. Otherwise they run across the centre pixel.
func (p *Interpolator) Place(
	dst []Photon, c cluster.Clusters, etaOf func(i int) Eta, ofSquare bool,
) (outside Outside, err error) {
	if len(dst) != c.Len() {
		return outside, fmt.Errorf("room for %d photons, and %d clusters", len(dst), c.Len())
	}
	recordSize := c.RecordSize()
	for _, block := range inBlocks(len(dst), func(from, to int) (outside Outside) {
		for i := from; i < to; i++ {
			eta := etaOf(i)
			dx, dy := p.Offsets(eta, &outside)
			if ofSquare {
				dx += float64(eta.Corner&1) - 0.5
				dy += float64(eta.Corner>>1) - 0.5
			}
			x, y := centreOf(c.Records[i*recordSize:])
			dst[i] = Photon{float64(x) + dx, float64(y) + dy, eta.Sum}
		}
		return outside
	}) {
		outside.Eta += block.Eta
		outside.Energy += block.Energy
		outside.NaN += block.NaN
		outside.Empty += block.Empty
	}
	return outside, nil
}
