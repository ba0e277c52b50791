package cluster

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
)

// Format is the layout of a cluster record, the same as aare's: x (the column) and y (the row) of the centre as
// uint16, then Size×Size values row by row, in ADU above the pedestal. Float64 values follow 4 bytes of padding.
type Format struct {
	Size  int         `json:"size"`
	DType frame.DType `json:"dtype"`
}

// check admits the 2×2 records that aare and older tools write, though the finder does not make them.
func (f Format) check() error {
	switch f.Size {
	case 2, 3, 5, 7, 9:
	default:
		return fmt.Errorf("cluster size %d: want 3, 5, 7 or 9", f.Size)
	}
	switch f.DType {
	case frame.Int16, frame.Int32, frame.Float32, frame.Float64:
		return nil
	}
	return fmt.Errorf("cluster values of type %v: want int32, int16, float32 or float64", f.DType)
}

// RecordSize returns the bytes in one record.
func (f Format) RecordSize() int { return f.valueOffset() + f.Size*f.Size*f.DType.Size() }

func (f Format) valueOffset() int { return max(4, f.DType.Size()) }

// Clusters are the records of one frame, in raster order of their centres.
type Clusters struct {
	Format
	Number  uint64 // of the frame
	Records []byte
}

// Len returns the number of clusters.
func (c Clusters) Len() int { return len(c.Records) / c.RecordSize() }

// XY returns the column and the row of cluster i's centre.
func (c Clusters) XY(i int) (x, y int) {
	r := c.Records[i*c.RecordSize():]
	return int(binary.LittleEndian.Uint16(r)), int(binary.LittleEndian.Uint16(r[2:]))
}

func (c Clusters) valueBytes(i int) []byte {
	n := c.RecordSize()
	return c.Records[i*n+c.valueOffset() : (i+1)*n]
}

// Value returns value k of cluster i, counted row by row, whatever the type.
func (c Clusters) Value(i, k int) float64 {
	b := c.valueBytes(i)[k*c.DType.Size():]
	switch c.DType {
	case frame.Int16:
		return float64(int16(binary.LittleEndian.Uint16(b)))
	case frame.Int32:
		return float64(int32(binary.LittleEndian.Uint32(b)))
	case frame.Float32:
		return float64(math.Float32frombits(binary.LittleEndian.Uint32(b)))
	}
	return math.Float64frombits(binary.LittleEndian.Uint64(b))
}

// Sum returns the sum of cluster i's values.
func (c Clusters) Sum(i int) float64 {
	b := c.valueBytes(i)
	switch c.DType {
	case frame.Int16:
		return float64(sumOf[int16, int64](b))
	case frame.Int32:
		return float64(sumOf[int32, int64](b))
	case frame.Float32:
		return sumOf[float32, float64](b)
	}
	return sumOf[float64, float64](b)
}

// Element is a type that a record's values can have.
type Element interface {
	int16 | int32 | float32 | float64
}

func sumOf[T Element, S int64 | float64](b []byte) (sum S) {
	for _, v := range raw.As[T](b) {
		sum += S(v)
	}
	return sum
}

// Values returns the values of cluster i without a copy. T must be the records' type.
func Values[T Element](c Clusters, i int) ([]T, error) {
	if t := frame.DTypeOf[T](); t != c.DType {
		return nil, fmt.Errorf("cluster: the values are %v, not %v", c.DType, t)
	}
	if i < 0 || i >= c.Len() {
		return nil, fmt.Errorf("cluster %d of a frame that has %d", i, c.Len())
	}
	return raw.As[T](c.valueBytes(i)), nil
}
