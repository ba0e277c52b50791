package aare

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
)

// Reduce fills dst with each cluster's best 2×2 square, or with its central 3×3.
func Reduce(dst, src cluster.Clusters) error {
	if dst.Size > min(3, src.Size) || dst.DType != src.DType || dst.Len() != src.Len() {
		return fmt.Errorf("clusters of %d×%[1]d cannot be reduced to %d×%[2]d", src.Size, dst.Size)
	}
	switch src.DType {
	case frame.Int16:
		reduce[int16, int64](dst, src)
	case frame.Int32:
		reduce[int32, int64](dst, src)
	case frame.Float32:
		reduce[float32, float32](dst, src)
	default:
		reduce[float64, float64](dst, src)
	}
	return nil
}

func reduce[T cluster.Element, S total](dst, src cluster.Clusters) {
	in, out := valuesOf[T](src), valuesOf[T](dst)
	srcSize, dstSize := src.RecordSize(), dst.RecordSize()
	inBlocks(src.Len(), func(from, to int) (_ struct{}) {
		for i := from; i < to; i++ {
			values, kept := in(i), out(i)
			first, corner := (src.Size/2-1)*(src.Size+1), 0
			if dst.Size == 2 {
				corner, _ = bestCorner[T, S](values, src.Size)
				first = squareStart(src.Size, corner)
			}
			for row := range dst.Size {
				for col := range dst.Size {
					kept[row*dst.Size+col] = values[first+row*src.Size+col]
				}
			}
			x, y := centreOf(src.Records[i*srcSize:])
			if dst.Size == 2 {
				x, y = storedCentre(kept, corner, x, y)
			}
			binary.LittleEndian.PutUint16(dst.Records[i*dstSize:], uint16(x))
			binary.LittleEndian.PutUint16(dst.Records[i*dstSize+2:], uint16(y))
		}
		return
	})
}

// centreOf is Clusters.XY for a loop that knows the size of a record.
func centreOf(record []byte) (x, y int) {
	return int(binary.LittleEndian.Uint16(record)), int(binary.LittleEndian.Uint16(record[2:]))
}

// storedCentre returns the x and y for a 2×2 record. The record has no corner, so its reader takes
// the largest value for the centre. If that is another pixel with the centre's value, x and y move
// there. Otherwise the reader would put the square a whole pixel off.
func storedCentre[T cluster.Element](q []T, corner, x, y int) (int, int) {
	stored := storedCorner(q)
	if q[3-stored] != q[3-corner] {
		return x, y
	}
	movedX := x + corner%2 - stored%2
	movedY := y + corner/2 - stored/2
	if min(movedX, movedY) < 0 || max(movedX, movedY) > math.MaxUint16 {
		return x, y
	}
	return movedX, movedY
}
