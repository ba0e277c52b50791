// Package cut selects and scales the records of clusters, wherever they come from.
package cut

import (
	"fmt"
	"math"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
)

// A Map has a value for each pixel. With no values it is no map.
type Map struct {
	Values     []float64
	Rows, Cols int
}

// Cuts select and scale clusters as aare's ClusterFile does.
type Cuts struct {
	ROI         *detector.ROI
	Noise, Gain Map
}

// SelectsAll reports whether no cut removes a cluster.
func (k *Cuts) SelectsAll() bool { return k.ROI == nil && k.Noise.Values == nil }

// Selects reports whether cluster i passes the region and the noise map.
func (k *Cuts) Selects(c cluster.Clusters, i int) (bool, error) {
	x, y := c.XY(i)
	if r := k.ROI; r != nil && (x < r.XMin || x >= r.XMax || y < r.YMin || y >= r.YMax) {
		return false, nil
	}
	if k.Noise.Values == nil {
		return true, nil
	}
	if y >= k.Noise.Rows || x >= k.Noise.Cols {
		return false, fmt.Errorf("the cluster at x %d, y %d is outside the noise map of %d×%d", x, y, k.Noise.Rows, k.Noise.Cols)
	}
	noise := k.Noise.Values[y*k.Noise.Cols+x]
	quad, _ := BestQuad(c, i)
	return c.Value(i, c.Size/2*(c.Size+1)) > noise && quad > 2*noise && c.Sum(i) > 3*noise, nil
}

// factor returns what a value is multiplied by. A gain of 0 or NaN masks its pixel.
func factor(gain float64) float64 {
	if gain == 0 || math.IsNaN(gain) {
		return 0
	}
	return 1 / gain
}

func applyGain[T cluster.Element](c cluster.Clusters, gain Map, limit float64) error {
	for i := range c.Len() {
		values, err := cluster.Values[T](c, i)
		if err != nil {
			return err
		}
		x, y := c.XY(i)
		if x, y = x-c.Size/2, y-c.Size/2; x < 0 || y < 0 || x+c.Size > gain.Cols || y+c.Size > gain.Rows {
			clear(values)
			continue
		}
		for k, v := range values {
			px, py := x+k%c.Size, y+k/c.Size
			g := gain.Values[py*gain.Cols+px]
			scaled := float64(v) * factor(g)
			if limit > 0 && (math.IsNaN(scaled) || scaled >= limit || scaled <= -limit-1) {
				return fmt.Errorf("%v over the gain at x %d, y %d, which is %g, does not fit %v", v, px, py, g, c.DType)
			}
			values[k] = T(scaled)
		}
	}
	return nil
}

// Scale divides each value by its pixel's gain, in place. A cluster that reaches over the map's edge becomes zeros.
func (k *Cuts) Scale(c cluster.Clusters) error {
	switch {
	case k.Gain.Values == nil:
		return nil
	case c.DType == frame.Int16:
		return applyGain[int16](c, k.Gain, 1<<15)
	case c.DType == frame.Int32:
		return applyGain[int32](c, k.Gain, 1<<31)
	case c.DType == frame.Float32:
		return applyGain[float32](c, k.Gain, 0)
	}
	return applyGain[float64](c, k.Gain, 0)
}

// ScaleTo returns the clusters in a floating-point type, with each value divided by its pixel's
// gain. Values beyond the map's edge are 0, and a centre beyond it is an error.
func ScaleTo[T float32 | float64](c cluster.Clusters, gain Map) (cluster.Clusters, error) {
	out := cluster.Clusters{Format: cluster.Format{Size: c.Size, DType: frame.DTypeOf[T]()}}
	out.Records = make([]byte, c.Len()*out.RecordSize())
	for i := range c.Len() {
		x, y := c.XY(i)
		if x >= gain.Cols || y >= gain.Rows {
			return out, fmt.Errorf("the cluster at x %d, y %d is outside the gain map of %d×%d",
				x, y, gain.Rows, gain.Cols)
		}
		copy(out.Records[i*out.RecordSize():][:4], c.Records[i*c.RecordSize():])
		values, err := cluster.Values[T](out, i)
		if err != nil {
			return out, err
		}
		centre := centreOf(c, i)
		for k := range values {
			px, py := x+k%c.Size-centre%c.Size, y+k/c.Size-centre/c.Size
			if px >= 0 && py >= 0 && px < gain.Cols && py < gain.Rows {
				values[k] = T(c.Value(i, k) * factor(gain.Values[py*gain.Cols+px]))
			}
		}
	}
	return out, nil
}

// centreOf returns the index of the value at a cluster's x and y. In a 2×2 it is the last largest.
func centreOf(c cluster.Clusters, i int) int {
	centre := c.Size / 2 * (c.Size + 1)
	for k := 2; c.Size == 2 && k >= 0; k-- {
		if c.Value(i, k) > c.Value(i, centre) {
			centre = k
		}
	}
	return centre
}

// BestQuad returns the largest sum of the four 2×2 squares that hold cluster i's centre, and the first square that
// has it: 0 is the top left and 3 the bottom right.
func BestQuad(c cluster.Clusters, i int) (best float64, corner int32) {
	if c.Size == 2 {
		return c.Sum(i), 0
	}
	for q := range 4 {
		k := (c.Size/2-1+q/2)*c.Size + c.Size/2 - 1 + q%2
		sum := c.Value(i, k) + c.Value(i, k+1) + c.Value(i, k+c.Size) + c.Value(i, k+c.Size+1)
		if q == 0 || sum > best {
			best, corner = sum, int32(q)
		}
	}
	return best, corner
}
