package main

import (
	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	. "github.com/mmcloughlin/avo/reg"
)

// An imageFetcher prefetches the elements of the image that the previous block has listed. Shares and offsets run
// twice each, and each run takes a quarter of them.
type imageFetcher struct {
	image, list GPVirtual
	at          Register
}

// newImageFetcher takes lanes first and first+1 of each vector for the x axis, and the next two for y.
func newImageFetcher(b block, axis Register, first int) imageFetcher {
	f := imageFetcher{get(b.field("lastImage")), GP64(), b.at}
	LEAQ(b.field("image").Offset(4*first).Idx(axis, 8), f.list)
	return f
}

func (f imageFetcher) fetch(label string, i int) {
	TESTQ(f.image, f.image)
	JZ(LabelRef(label))
	element := GP64()
	MOVLQSX(Mem{Base: f.list, Index: f.at, Scale: 1, Disp: 4 * i}, element)
	PREFETCHT1(Mem{Base: f.image, Index: element, Scale: 1})
	Label(label)
}

// ofAxis returns the current vector of one plane of a pair, by the pair's name.
func ofAxis(b block, axis Register) func(name string) Mem {
	base := GP64()
	IMUL3Q(U32(planeBytes), axis, base)
	ADDQ(b.base, base)
	return block{base, b.at}.plane
}

func shares() {
	const row = rowPlanes * planeBytes
	TEXT("sharesAVX2", NOSPLIT, "func(b *struct{}, first, axis int)")
	b, axis := blockArgument(), Load(Param("axis"), GP64())
	result, image := ofAxis(b, axis), newImageFetcher(b, axis, 0)

	// Along x a line is a row, and along y a column.
	start, toLine, toValue := GP64(), get(U32(row)), get(U32(planeBytes))
	IMUL3Q(U32(row+planeBytes), Load(Param("first"), GP64()), start)
	LEAQ(b.field("values").Offset(planeBytes).Idx(start, 1), start)
	TESTQ(axis, axis)
	JZ(LabelRef("ready"))
	XCHGQ(toLine, toValue)
	Label("ready")

	zero, least, most := splatFloat(0), splatFloat(-0.25), splatFloat(2)
	b.each(4*lanes, func() {
		image.fetch("fetched0", 0)
		line := GP64()
		LEAQ(Mem{Base: start, Index: b.at, Scale: 1}, line)
		var p [3]VecVirtual
		for i := range 3 {
			at := Mem{Base: line}
			v := [3]VecVirtual{do(load, at), do(load, at.Idx(toValue, 1)), do(load, at.Idx(toValue, 2))}
			ADDQ(toLine, line)
			weight := do(VMAXPS, do(VADDPS, v[2], do(VADDPS, v[1], v[0])), zero)
			for c := range p {
				if product := do(VMULPS, v[c], weight); i == 0 {
					p[c] = product
				} else {
					p[c] = do(VADDPS, product, p[c])
				}
			}
		}
		image.fetch("fetched1", 1)
		charged := do(VCMPPS, greater, zero, p[1])
		share := func(side Register) VecVirtual {
			return do(and, charged, do(VMINPS, most, do(VMAXPS, least, do(VDIVPS, p[1], side))))
		}
		VMOVDQU(share(p[0]), result("low"))
		VMOVDQU(share(p[2]), result("high"))
	})
}

func offsets() {
	TEXT("offsetsAVX2", NOSPLIT, "func(b *struct{}, axis int)")
	b, axis := blockArgument(), Load(Param("axis"), GP64())
	otherAxis := get(axis)
	XORQ(U8(1), otherAxis)
	own, other, image := ofAxis(b, axis), ofAxis(b, otherAxis), newImageFetcher(b, axis, 4)
	zero, eighth, one, four, sixteen := splatFloat(0), splatFloat(0.125), splatFloat(1), splatFloat(4), splatFloat(16)
	pixel, middle := splatFloat(1<<16), splatInt(1<<15)
	b.each(4*lanes, func() {
		image.fetch("fetched0", 0)
		low, high := do(load, own("low")), do(load, own("high"))
		near, far := do(VMAXPS, low, high), do(VMINPS, low, high)
		backwards := do(VCMPPS, greaterEqual, high, low)
		gap := do(VSUBPS, far, near)
		pull := do(VADDPS, gap, do(VMULPS, far, do(VMINPS, one, do(VMULPS, four, gap))))
		width := do(VADDPS, do(VADDPS, far, far), do(VADDPS, other("high"), do(load, other("low"))))
		width = do(VMINPS, eighth, do(VMAXPS, zero, width))
		k := do(VMAXPS, zero, do(VSUBPS, near, one))
		square := do(VMULPS, k, k)
		spread := do(VMULPS, do(VMULPS, square, square), do(VMULPS, sixteen, width))
		divisor := do(VMULPS, do(VADDPS, one, spread), do(VADDPS, one, near))
		steps := do(VCVTTPS2DQ, do(VMULPS, pixel, do(VDIVPS, divisor, pull)))
		image.fetch("fetched1", 1)
		VMOVDQU(do(VPADDD, middle, do(xor, backwards, steps)), own("position")) // ^steps is -1 - steps
	})
}

func rawOffsets(b block, axis int) VecVirtual {
	return do(load, b.plane("position").Offset(axis*planeBytes))
}

func offsetBin(raw Register) VecVirtual { return do(VPSRLD, U8(16+7), do(VPSLLD, U8(16), raw)) }

func offsetElements() {
	TEXT("offsetElementsAVX2", NOSPLIT, "func(b *struct{})")
	b := blockArgument()
	b.each(4*lanes, func() {
		element := do(load, b.plane("fate"))
		for axis := range 2 {
			element = do(or, offsetBin(rawOffsets(b, axis)), do(VPSLLD, U8(9), element))
		}
		VMOVDQU(element, b.plane("offset"))
	})
}

// locate goes through the block several times, since one long chain of loads would leave the processor waiting.
func locate() {
	const edges = offsetBins + 1
	TEXT("locateAVX2", NOSPLIT, "func(b *struct{})")
	b := blockArgument()
	tables, zero := get(b.setting("tables")), splatInt(0)
	tableLength, stripLength := splatInt((1+tableStrips)*edges), splatInt(edges)
	table := func() VecVirtual { return do(VPMADDWD, tableLength, do(VPMAXSD, b.plane("fate"), zero)) }
	b.loop("findX", 4*lanes, func() {
		VMOVDQU(do(VPADDD, table(), offsetBin(rawOffsets(b, 0))), b.plane("edge"))
	})

	low16, low7, one := splatInt(0xffff), splatInt(127), splatInt(1)
	// interpolate replaces an axis's raw offsets by positions, and returns the edges of their bins.
	interpolate := func(axis int) (lo, hi VecVirtual) {
		pair := gather(func(lane int) Mem {
			return Mem{Base: tables, Index: get32(b.plane("edge").Offset(4 * lane)), Scale: 2}
		})
		lo, hi = do(and, low16, pair), do(VPSRLD, U8(16), pair)
		raw := rawOffsets(b, axis)
		odd := do(or, one, do(VPSLLD, U8(1), do(and, low7, raw)))
		within := do(VPSRAD, U8(8), do(VPMULLD, odd, do(VPSUBD, lo, hi)))
		position := do(VPADDD, within, do(or, lo, do(andNot, raw, low16)))
		VMOVDQU(position, b.plane("position").Offset(axis*planeBytes))
		return lo, hi
	}
	b.loop("placeX", 4*lanes, func() {
		lo, hi := interpolate(0)
		strip := do(VPMADDWD, stripLength, do(VPSRLD, U8(12), do(VPADDD, lo, hi)))
		firstStrip := do(VPADDD, stripLength, table())
		VMOVDQU(do(VPADDD, strip, do(VPADDD, firstStrip, offsetBin(rawOffsets(b, 1)))), b.plane("edge"))
	})
	b.loop("placeY", 4*lanes, func() { interpolate(1) })

	zoom, off := splat(b.setting("zoom")), splatInt(offSensor)
	rows, cols := do(VPMULLD, splat(b.setting("rows")), zoom), do(VPMULLD, splat(b.setting("cols")), zoom)
	zoomed := func(centre string, axis int) VecVirtual {
		within := do(VPSRAD, U8(16), do(VPMULLD, b.plane("position").Offset(axis*planeBytes), zoom))
		return do(VPADDD, within, do(VPMADDWD, b.plane(centre), zoom))
	}
	b.each(4*lanes, func() {
		col, row, fate := zoomed("x", 0), zoomed("y", 1), do(load, b.plane("fate"))
		beforeEnd := do(and, do(VPCMPGTD, col, cols), do(VPCMPGTD, row, rows))
		onSensor := do(andNot, beforeEnd, do(or, col, row))
		element := do(VPADDD, col, do(VPMULLD, cols, do(VPADDD, row, do(VPMULLD, fate, rows))))
		VMOVDQU(do(or, do(VPSRAD, U8(31), fate), choose(onSensor, element, off)), b.plane("image"))
	})
}
