package cluster

import (
	"encoding/binary"
	"math"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/track"
)

// narrowTwins are the narrow kernels in plain Go. Without vectors they gain nothing, so only tests
// run them. They also show the race detector what the assembly touches.
func narrowTwins(dtype frame.DType) *narrowKernels {
	convert := func(dst []byte, windows []int32) int { return convertGo(dst, windows, dtype) }
	return &narrowKernels{"go16", prepareGo, siftGo, confirmGo, switchedGo, drainNarrowGo, convert}
}

func held16(x int32) int16 { return int16(min(max(x, math.MinInt16), math.MaxInt16)) }

func addHeld(a, b int16) int16 { return held16(int32(a) + int32(b)) }

// baseOf and cutOf return the block of a pixel, and its lane. The halo's rows are −1 and rows.
func (a *narrowArgs) baseOf(x, y int) (*baseBlock, int) {
	return &a.bases[((y+1)*a.stride+x)/blockPixels], x % blockPixels
}

func (a *narrowArgs) cutOf(x, y int) (*cutBlock, int) {
	return &a.cuts[x/blockPixels*a.rows+y], x % blockPixels
}

func (a *narrowArgs) rawAt(x, y int) uint16  { return a.raw[(y+1)*a.cols+x+1] }
func (a *narrowArgs) levelAt(x, y int) int32 { return a.level[(y+1)*a.stride+x+1] }

func prepareGo(a *narrowArgs) (largest int) {
	for y := -1; y <= a.rows; y++ {
		for x := range a.stride {
			b, lane := a.baseOf(x, y)
			b.base[lane], b.live[lane] = held16((a.levelAt(x, y)+255-0x8000<<8)>>8), -1
			if a.levelAt(x, y) == cpuIgnored {
				b.live[lane] = 0
			}
		}
	}
	for i, t := range a.t {
		x, y := i%a.stride, i/a.stride
		var fractions int32
		for k := range 9 {
			fractions += -a.levelAt(x+k%3-1, y+k/3-1) & 255
		}
		c, lane := a.cutOf(x, y)
		c.peak[lane], c.total[lane] = held16(t>>8), held16((a.u[i]-fractions)>>8)
		if a.levelAt(x, y) != cpuIgnored {
			largest = max(largest, int(t>>8))
		}
	}
	return largest
}

func siftGo(a *narrowArgs) {
	whole := func(x, y int) *int16 { return &a.whole[blockPixels+(y+1)*a.stride+x] }
	for y := -1; y <= a.rows; y++ {
		for x := range a.stride {
			b, lane := a.baseOf(x, y)
			*whole(x, y) = held16(int32(a.rawAt(x, y))-0x8000-int32(b.base[lane])) & b.live[lane]
		}
	}
	for i := range a.t {
		x, y := i%a.stride, i/a.stride
		d := *whole(x, y)
		far, total := -d-1, int16(0)
		for row := y - 1; row <= y+1; row++ {
			left, middle, right := *whole(x-1, row), *whole(x, row), *whole(x+1, row)
			far = max(far, left, middle, right)
			total = addHeld(total, addHeld(addHeld(left, middle), right))
		}
		c, lane := a.cutOf(x, y)
		quiet := far < c.peak[lane] && total <= c.total[lane]
		if quiet {
			c.sum[lane] += d
			c.count[lane]--
		}
		a.marks[i/64] &^= 1 << (i % 64)
		if far == c.peak[lane] || far == d && !quiet {
			a.marks[i/64] |= 1 << (i % 64)
		}
	}
}

func confirmGo(a *narrowArgs) (centres int) {
	for _, i := range a.listed {
		x, y := int(i)%a.stride, int(i)/a.stride
		window := [windowWords]int32{int32(x | (a.top+y)<<16)}
		peak, total := int32(math.MinInt32), int32(0)
		for k := range 9 {
			v := valueAbove(a.rawAt(x+k%3-1, y+k/3-1), a.levelAt(x+k%3-1, y+k/3-1))
			window[1+k], peak, total = v, max(peak, v), total+v
		}
		v, lit := window[5], peak > a.t[i] || total > a.u[i]
		if lit && v == peak {
			copy(a.windows[centres*a.step/4:], window[:])
			a.hits[i]++
			a.totals[centres] = total
			centres++
			continue
		}
		a.marks[i/64] &^= 1 << (i % 64)
		if c, lane := a.cutOf(x, y); !lit && v >= -a.t[i] {
			c.sum[lane] += int16(v >> 8)
			c.count[lane]--
		}
	}
	return centres
}

func switchedGo(a *narrowArgs) (n int) {
	for i := range a.t {
		x, y := i%a.stride, i/a.stride
		if b, lane := a.baseOf(x, y); b.live[lane] != 0 && a.rawAt(x, y)&track.GainBits != 0 {
			n++
		}
	}
	return n
}

func drainNarrowGo(a *narrowArgs) {
	for i := range a.count {
		b, lane := a.baseOf(i%a.stride, i/a.stride)
		c, _ := a.cutOf(i%a.stride, i/a.stride)
		if k := -int32(c.count[lane]); b.live[lane] != 0 {
			a.count[i] += k
			a.sum[i] += int32(c.sum[lane]) + k*(int32(b.base[lane])+0x8000)
			a.quiet[i] += uint64(k)
		}
		c.sum[lane], c.count[lane] = 0, 0
	}
}

func convertGo(dst []byte, windows []int32, dtype frame.DType) (saturated int) {
	le, out := binary.LittleEndian, dst[:0]
	for i, v := range windows {
		adu := float64(v) / track.Scale
		switch whole := int32(math.Round(adu)); {
		case i%windowWords == 0 && dtype == frame.Float64:
			out = le.AppendUint64(out, uint64(v))
		case i%windowWords == 0:
			out = le.AppendUint32(out, uint32(v))
		case dtype == frame.Int16:
			if int32(held16(whole)) != whole {
				saturated++
			}
			out = le.AppendUint16(out, uint16(held16(whole)))
		case dtype == frame.Int32:
			out = le.AppendUint32(out, uint32(whole))
		case dtype == frame.Float32:
			out = le.AppendUint32(out, math.Float32bits(float32(adu)))
		default:
			out = le.AppendUint64(out, math.Float64bits(adu))
		}
	}
	return saturated
}
