package photon

import (
	"encoding/binary"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/raw"
)

type element = cluster.Element

// cpuKernels are the inner loops of the CPU back end. Each is described at its portable form, whose name ends in Go.
type cpuKernels struct {
	name string

	centres        func(b *block)
	columns        func(b *block, planes *[4]floatPlane, valueOffset, factorOffset int)
	energies       func(b *block, size int)
	count          func(plane *intPlane, value int32) uint64
	slots          func(b *block, bins *binning)
	windows        func(b *block)
	shares         func(b *block, first, axis int)
	offsets        func(b *block, axis int)
	offsetElements func(b *block)
	locate         func(b *block)

	pick       func(l *list, entries *intPlane, firstRecord int32, own share)
	increment  func(low []uint8, l *list) (wrapped int)
	addMoments func(moments []PixelMoments, l *list, cores []byte, recordSize, rowBytes int)
}

func portableKernels(t frame.DType) cpuKernels {
	return cpuKernels{
		name:           "go",
		centres:        centresGo,
		columns:        forType(t, columnsGo[int16], columnsGo[int32], columnsGo[float32], columnsGo[float64]),
		energies:       energiesGo,
		count:          countGo,
		slots:          slotsGo,
		windows:        windowsGo,
		shares:         sharesGo,
		offsets:        offsetsGo,
		offsetElements: offsetElementsGo,
		locate:         locateGo,
		pick:           pickGo,
		increment:      incrementGo,
		addMoments: forType(t,
			addMomentsGo[int16], addMomentsGo[int32], addMomentsGo[float32], addMomentsGo[float64]),
	}
}

func forType[F any](t frame.DType, forInt16, forInt32, forFloat32, forFloat64 F) F {
	switch t {
	case frame.Int16:
		return forInt16
	case frame.Int32:
		return forInt32
	case frame.Float32:
		return forFloat32
	}
	return forFloat64
}

// centresGo reads the centres, and starts each fate as stray, outsideROI or 0.
func centresGo(b *block) {
	for i := range blockSize {
		xy := binary.LittleEndian.Uint32(b.records[i*b.recordSize:])
		x, y := int32(xy&0xffff), int32(xy>>16)
		switch {
		case x >= b.cols || y >= b.rows:
			x, y = 0, 0
			b.fate[i] = stray
		case x < b.roi[0] || y < b.roi[1] || x >= b.roi[2] || y >= b.roi[3]:
			b.fate[i] = outsideROI
		default:
			b.fate[i] = 0
		}
		b.x[i], b.y[i] = x, y
		b.pixel[i] = y*b.cols + x
		b.corner[i] = (y*b.factorPitch + x) & b.cornerMask
	}
}

// columnsGo loads four values that lie side by side in each record, and multiplies them by their factors.
func columnsGo[T element](b *block, planes *[4]floatPlane, valueOffset, factorOffset int) {
	all, stride := raw.As[T](b.records[valueOffset:]), b.recordSize/sizeOf[T]()
	for i, corner := range &b.corner {
		values, factors := all[i*stride:][:4], b.factor[int(corner)+factorOffset:][:4]
		planes[0][i] = float32(values[0]) * factors[0]
		planes[1][i] = float32(values[1]) * factors[1]
		planes[2][i] = float32(values[2]) * factors[2]
		planes[3][i] = float32(values[3]) * factors[3]
	}
}

// energiesGo adds up size×size values: each row, and then the rows.
func energiesGo(b *block, size int) {
	b.energy = floatPlane{}
	for r := range size {
		row := b.values[r][1]
		for c := 1; c < size; c++ {
			for i, v := range &b.values[r][1+c] {
				row[i] += v
			}
		}
		for i, total := range &row {
			b.energy[i] += total
		}
	}
}

// countGo returns how many entries of a plane have that value.
func countGo(plane *intPlane, value int32) (n uint64) {
	for _, v := range plane {
		if v == value {
			n++
		}
	}
	return n
}

// slotsGo bins the energies. The clusters that are already removed get the slot after the one for above.
func slotsGo(b *block, bins *binning) {
	a := axis.Axis[float64]{Bins: int(bins.bins), Lo: bins.lo, Hi: bins.hi, Scale: bins.scale}
	for i, energy := range &b.energy {
		b.slot[i] = int32(slot(a, energy))
		if b.fate[i] < 0 {
			b.slot[i] = bins.bins + 2
		}
	}
}

// windowsGo gives each cluster that is left its window, and lists the pixels of those that are kept.
func windowsGo(b *block) {
	for i, energy := range &b.energy {
		if b.fate[i] == 0 {
			b.fate[i] = windowOf(b.ranges, energy)
		}
		b.hit[i] = b.pixel[i]
		if b.fate[i] < 0 {
			b.hit[i] = noElement
		}
	}
}

// sharesGo works out the side shares along an axis, 0 for x. The central 3×3 starts at row and column first.
func sharesGo(b *block, first, axis int) {
	var v [3][3]*floatPlane
	for r := range 3 {
		for c := range 3 {
			if plane := &b.values[first+r][1+first+c]; axis == 0 {
				v[r][c] = plane
			} else {
				v[c][r] = plane
			}
		}
	}
	for i := range blockSize {
		b.low[axis][i], b.high[axis][i] = sideShares(
			v[0][0][i], v[0][1][i], v[0][2][i], v[1][0][i], v[1][1][i], v[1][2][i], v[2][0][i], v[2][1][i], v[2][2][i])
	}
}

// offsetsGo works out the raw offsets along an axis.
func offsetsGo(b *block, axis int) {
	for i := range blockSize {
		b.position[axis][i] = rawOffset(b.low[axis][i], b.high[axis][i], b.low[1-axis][i]+b.high[1-axis][i])
	}
}

// offsetElementsGo lists the kept clusters' bins of raw offsets. A negative fate makes a negative entry.
func offsetElementsGo(b *block) {
	for i, fate := range &b.fate {
		b.offset[i] = (fate*OffsetBins+offsetBin(b.position[0][i]))*OffsetBins + offsetBin(b.position[1][i])
	}
}

// locateGo turns the raw offsets into positions, and lists the elements of the image.
func locateGo(b *block) {
	rows, cols := b.rows*b.zoom, b.cols*b.zoom
	for i, fate := range &b.fate {
		x, y := b.tables[max(fate, 0)].place(b.position[0][i], b.position[1][i])
		b.position[0][i], b.position[1][i] = x, y
		col, row := b.x[i]*b.zoom+(x*b.zoom)>>16, b.y[i]*b.zoom+(y*b.zoom)>>16
		switch {
		case fate < 0:
			b.image[i] = noElement
		case col < 0 || col >= cols || row < 0 || row >= rows:
			b.image[i] = offSensor
		default:
			b.image[i] = (fate*rows+row)*cols + col
		}
	}
}
