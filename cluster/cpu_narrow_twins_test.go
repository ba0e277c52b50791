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
	convert := func(dst []byte, windows []int32, _ int) int { return convertGo(dst, windows, dtype) }
	return &narrowKernels{
		"go16", prepareGo, func([]uint16) {}, siftGo, confirmGo, switchedGo, drainNarrowGo,
		widenGo, convert,
	}
}

func held16(x int32) int16 { return int16(min(max(x, math.MinInt16), math.MaxInt16)) }

func addHeld(a, b int16) int16 { return held16(int32(a) + int32(b)) }

// baseOf and cutOf return the block of a pixel, and its lane. The halo's rows are −1 and rows,
// and the bases' columns run from −1 to stride.
func (a *narrowArgs) baseOf(x, y int) (*baseBlock, int) {
	x += blockPixels - 1
	return &a.bases[x/blockPixels*(a.rows+2)+y+1], x % blockPixels
}

func (a *narrowArgs) cutOf(x, y int) (*cutBlock, int) {
	return &a.cuts[x/blockPixels*a.rows+y], x % blockPixels
}

func (a *narrowArgs) rawAt(x, y int) uint16  { return a.raw[(y+1)*a.cols+x+1] }
func (a *narrowArgs) levelAt(x, y int) int32 { return a.level[(y+1)*a.stride+x+1] }

func prepareGo(a *narrowArgs) (largest int) {
	for y := -1; y <= a.rows; y++ {
		for x := 1 - blockPixels; x <= a.stride; x++ {
			level := a.levelAt(max(x, -(x&1)), y)
			b, lane := a.baseOf(x, y)
			b.base[lane], b.live[lane] = held16((level+255-0x8000<<8)>>8), -1
			if level == cpuIgnored {
				b.base[lane], b.live[lane] = 0, 0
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
	for k := range a.frames {
		one := *a
		one.raw, one.marks = a.raw[k*a.pixels:], a.marks[k*a.words:]
		siftFrameGo(&one)
	}
}

func siftFrameGo(a *narrowArgs) {
	whole := func(x, y int) int16 {
		b, lane := a.baseOf(x, y)
		return held16((int32(a.rawAt(x, y))-0x8000)&int32(b.live[lane]) - int32(b.base[lane]))
	}
	for i := range a.t {
		x, y := i%a.stride, i/a.stride
		d := whole(x, y)
		far, total := -d-1, int16(0)
		for row := y - 1; row <= y+1; row++ {
			left, middle, right := whole(x-1, row), whole(x, row), whole(x+1, row)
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
		window := [windowWords]int32{int32(a.place + int(i) + y*a.placeSkip)}
		peak, total := int32(math.MinInt32), int32(0)
		for k := range 9 {
			word, level := a.rawAt(x+k%3-1, y+k/3-1), a.levelAt(x+k%3-1, y+k/3-1)
			window[1+k] = int32(word)*track.Scale - level
			peak, total = max(peak, valueAbove(word, level)), total+valueAbove(word, level)
		}
		v, lit := window[5], peak > a.t[i] || total > a.u[i]
		if lit && v == peak {
			copy(a.windows[centres*a.step/4:], window[:])
			a.newHits[i]++
			if len(a.totals) > 0 {
				a.totals[centres] = total
			}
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
		live := a.live[i/blockPixels]>>(i%blockPixels)&1 != 0
		if live && a.rawAt(i%a.stride, i/a.stride)&track.GainBits != 0 {
			n++
		}
	}
	return n
}

func drainNarrowGo(a *narrowArgs) {
	for i := range a.count {
		c, lane := a.cutOf(i%a.stride, i/a.stride)
		if level := a.levelAt(i%a.stride, i/a.stride); level != cpuIgnored {
			k := -int32(c.count[lane])
			a.count[i] += k
			a.sum[i] += int32(c.sum[lane]) + k*((level+255)>>8)
			a.newQuiet[i] += uint16(k)
		}
		c.sum[lane], c.count[lane] = 0, 0
	}
}

func widenGo(dst []uint64, src []uint16) {
	for i, n := range src {
		dst[i] += uint64(n)
	}
	clear(src)
}

func convertGo(dst []byte, windows []int32, dtype frame.DType) (saturated int) {
	le, out := binary.LittleEndian, dst[:0]
	for i, v := range windows {
		if v < leastValue {
			v = 0
		}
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
