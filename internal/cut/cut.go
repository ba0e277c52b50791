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
			scaled := float64(v) * (1 / g)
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
