package photon

import (
	"context"
	"image"
	"math"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
)

// reference is docs/positions.md in plain Go, one cluster at a time.
type reference struct {
	*config
	hostSums
	centres map[image.Point]int // how many clusters of the current frame each pixel has
}

func newReference(c *config) (backend, error) {
	sums, err := newHostSums(c)
	if err != nil {
		return nil, err
	}
	return &reference{config: c, hostSums: sums, centres: map[image.Point]int{}}, nil
}

func (r *reference) name() string { return "reference" }

func (r *reference) add(records frame.Array, counts []int, photons []Photon) (strays bool, err error) {
	if err := records.Buffer().Ready().Wait(context.Background()); err != nil {
		return false, err
	}
	all := cluster.Clusters{Format: r.Format, Records: records.Bytes()}
	first := 0
	for _, n := range counts {
		if r.Isolated {
			r.noteCentres(all, first, first+n)
		}
		for i := first; i < first+n; i++ {
			p := strayPhoton
			if image.Pt(all.XY(i)).In(r.sensor()) {
				p = r.addCluster(all, i)
			} else {
				strays = true
			}
			if photons != nil {
				photons[i] = p
			}
		}
		first += n
	}
	return strays, nil
}

// strayPhoton stands for a record whose centre is outside the sensor.
var strayPhoton = Photon{X: middle, Y: middle, Window: -1}

func (r *reference) noteCentres(all cluster.Clusters, from, to int) {
	clear(r.centres)
	for i := from; i < to; i++ {
		if centre := image.Pt(all.XY(i)); centre.In(r.sensor()) {
			r.centres[centre]++
		}
	}
}

// overlaps reports whether the cluster at centre shares a pixel with another.
func (r *reference) overlaps(centre image.Point) bool {
	reach, near := r.Format.Size-1, 0
	for dy := -reach; dy <= reach; dy++ {
		for dx := -reach; dx <= reach; dx++ {
			near += r.centres[centre.Add(image.Pt(dx, dy))]
		}
	}
	return near > 1
}

func (r *reference) addCluster(all cluster.Clusters, i int) Photon {
	centre := image.Pt(all.XY(i))
	pixel := centre.Y*r.Cols + centre.X
	p := Photon{X: middle, Y: middle, Energy: r.energy(all, i), Window: -1}

	r.counts.Clusters++
	switch {
	case r.Ignored != nil && r.Ignored[pixel] != 0:
		r.counts.Ignored++
		return p
	case !centre.In(r.ROI):
		r.counts.OutsideROI++
		return p
	case r.Isolated && r.overlaps(centre):
		r.counts.Overlapping++
		return p
	}
	r.addEnergy(p.Energy, pixel)
	p.Window = windowOf(r.Windows, p.Energy)
	if p.Window < 0 {
		r.counts.OutsideWindows++
		return p
	}
	r.counts.Kept++

	var stored, corrected core
	for row := range 3 {
		for col := range 3 {
			stored[row][col], corrected[row][col] = r.value(all, i, col-1, row-1)
		}
	}
	rawX, rawY := rawOffsets(&corrected)
	if r.Tables != nil {
		p.X, p.Y = r.Tables[p.Window].place(rawX, rawY)
	}
	if r.HitMap {
		r.hits[pixel]++
	}
	if r.Offsets {
		r.offsets[(p.Window*OffsetBins+offsetBin(rawX))*OffsetBins+offsetBin(rawY)]++
	}
	if r.Moments {
		r.moments[pixel].add(&stored)
	}
	if r.Zoom > 0 {
		r.addToImage(centre, p)
	}
	return p
}

// value returns the value at dx, dy from cluster i's centre, before and after its pixel's factor.
func (r *reference) value(all cluster.Clusters, i, dx, dy int) (stored, corrected float32) {
	size := r.Format.Size
	stored = float32(all.Value(i, (size/2+dy)*size+size/2+dx))
	if r.Factor == nil {
		return stored, stored
	}
	var factor float32
	if at := image.Pt(all.XY(i)).Add(image.Pt(dx, dy)); at.In(r.sensor()) {
		factor = r.Factor[at.Y*r.Cols+at.X]
	}
	return stored, float32(stored * factor)
}

func (r *reference) energy(all cluster.Clusters, i int) float32 {
	reach := r.energySize() / 2
	var total float32
	for dy := -reach; dy <= reach; dy++ {
		var row float32
		for dx := -reach; dx <= reach; dx++ {
			_, v := r.value(all, i, dx, dy)
			row += v
		}
		total += row
	}
	return canonical(total)
}

// canonical gives every NaN the same bits, which processors do not.
func canonical(x float32) float32 {
	if x != x {
		return math.Float32frombits(0x7fc00000)
	}
	return x
}

func (r *reference) addEnergy(energy float32, pixel int) {
	if r.SpectrumBins > 0 {
		r.spectrum[slot(r.spectrumAxis, energy)]++
	}
	if r.Slices > 0 {
		if slice := slot(r.sliceAxis, energy); slice < r.Slices {
			r.slices[slice*r.pixels()+pixel]++
		}
	}
}

// slot returns an energy's bin. After the bins come one slot for below, and one for above and NaN.
func slot(a axis.Axis[float64], energy float32) int {
	switch bin := a.Bin(float64(energy)); bin {
	case axis.Below:
		return a.Bins
	case axis.Above, axis.NaN:
		return a.Bins + 1
	default:
		return bin
	}
}

// windowOf returns the window that holds an energy, or -1.
func windowOf(windows [][2]float32, energy float32) int32 {
	if len(windows) == 0 {
		return 0
	}
	for i, w := range windows {
		if energy >= w[0] && energy < w[1] {
			return int32(i)
		}
	}
	return -1
}

func (r *reference) addToImage(centre image.Point, p Photon) {
	x := ((centre.X*PixelSteps + int(p.X)) * r.Zoom) >> 16
	y := ((centre.Y*PixelSteps + int(p.Y)) * r.Zoom) >> 16
	rows, cols := r.Rows*r.Zoom, r.Cols*r.Zoom
	if x < 0 || x >= cols || y < 0 || y >= rows {
		r.counts.OffSensor++
		return
	}
	r.image[(int(p.Window)*rows+y)*cols+x]++
}
