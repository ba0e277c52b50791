package hdf5

import (
	"errors"
	"maps"
	"slices"
	"unsafe"
)

var (
	h5SgetSelectType   = declare("H5Sget_select_type")
	h5SgetSelectPoints = declare("H5Sget_select_npoints")
	h5SisRegular       = declare("H5Sis_regular_hyperslab")
	h5SgetRegular      = declare("H5Sget_regular_hyperslab")
	h5SgetBlockCount   = declare("H5Sget_select_hyper_nblocks")
	h5SgetBlockList    = declare("H5Sget_select_hyper_blocklist")
)

// unlimited is H5S_UNLIMITED.
const unlimited = -1

// A span is the places that a selection takes on one axis: count blocks that are stride apart,
// or those in list if that is not nil.
type span struct {
	start, stride, count, block int
	list                        []int
}

func solid(start, n int) span { return span{start: start, stride: max(n, 1), count: 1, block: n} }

func (s span) len() int {
	if s.list != nil {
		return len(s.list)
	}
	return s.count * s.block
}

// at returns the span's place number k.
func (s span) at(k int) int {
	if s.list != nil {
		return s.list[k]
	}
	return s.start + k/s.block*s.stride + k%s.block
}

// index is the inverse of at. It reports false for a place that is not selected.
func (s span) index(place int) (int, bool) {
	if s.list != nil {
		return slices.BinarySearch(s.list, place)
	}
	block, inside := (place-s.start)/s.stride, (place-s.start)%s.stride
	return block*s.block + inside, place >= s.start && block < s.count && inside < s.block
}

// A selection has a span for each axis, and takes all their combinations. Nil takes everything.
type selection []span

// bounded returns a selection with the rank of dims, in which what was unlimited ends with dims.
// It reports false if the ranks differ.
func (s selection) bounded(dims []int) (selection, bool) {
	out := make(selection, len(dims))
	for i, n := range dims {
		out[i] = solid(0, n)
	}
	if len(s) > len(dims) || s != nil && max(len(s), 2) < len(dims) {
		return nil, false
	}
	copy(out[len(dims)-len(s):], s)
	for i, axis := range out {
		left := max(dims[i]-axis.start, 0)
		switch {
		case axis.block == unlimited:
			out[i] = solid(axis.start, left)
		case axis.count == unlimited:
			out[i].count = (left + axis.stride - 1) / axis.stride
		}
	}
	return out, true
}

// lens returns the number of places on each axis.
func (s selection) lens() []int {
	lens := make([]int, len(s))
	for i, axis := range s {
		lens[i] = axis.len()
	}
	return lens
}

// selection reads that of a dataspace. It reports false if it takes nothing.
func (c *calls) selection(space id) (selection, bool) {
	const none, hyperslabs, all = 0, 2, 3
	switch kind := c.do(h5SgetSelectType, space); {
	case kind == all:
		return nil, true
	case kind == none:
		return nil, false
	case kind != hyperslabs:
		c.fail(errors.New("a mapping selects single points, which is not read"))
	}
	s := make(selection, c.do(h5SgetDims, space, 0, 0))
	if c.do(h5SisRegular, space) == 0 {
		c.listPlaces(s, space)
		return s, c.err == nil
	}
	var start, stride, count, block [maxRank]int
	c.do(h5SgetRegular, space, uintptr(unsafe.Pointer(&start)), uintptr(unsafe.Pointer(&stride)),
		uintptr(unsafe.Pointer(&count)), uintptr(unsafe.Pointer(&block)))
	const most = 1 << 40 // keeps the arithmetic from overflowing
	for i := range s {
		s[i] = span{start: start[i], stride: stride[i], count: count[i], block: block[i]}
		if count[i] == 0 || block[i] == 0 {
			return nil, false
		}
		if count[i] == 1 {
			s[i].stride = max(block[i], 1)
		}
		if start[i] < 0 || start[i] > most || min(count[i], block[i]) < unlimited ||
			s[i].stride < max(block[i], 1) || count[i] > most/s[i].stride {
			c.fail(errors.New("a mapping's selection is damaged"))
		}
	}
	return s, c.err == nil
}

// listPlaces fills s from a union of blocks, such as a list of frames.
func (c *calls) listPlaces(s selection, space id) {
	const most = 1 << 24
	rank, blocks := len(s), c.long(h5SgetBlockCount, space)
	irregular := errors.New("a mapping's selection is not the same in each frame, which is not read")
	if blocks == 0 || blocks > most || rank == 0 {
		c.fail(irregular)
		return
	}
	corners := make([]int, 2*rank*blocks) // each block's first and last
	c.do(h5SgetBlockList, space, 0, uintptr(blocks), uintptr(unsafe.Pointer(&corners[0])))
	for i := range s {
		ends := map[int]int{}
		for block := range slices.Chunk(corners, 2*rank) {
			ends[block[i]] = max(ends[block[i]], block[rank+i]+1)
		}
		next := 0
		for _, first := range slices.Sorted(maps.Keys(ends)) {
			for next = max(next, first); next < ends[first] && len(s[i].list) < most; next++ {
				s[i].list = append(s[i].list, next)
			}
		}
	}
	if product(s.lens()) != c.long(h5SgetSelectPoints, space) {
		c.fail(irregular)
	}
}

// pair returns the runs that take the places of src to those of dst, which has as many.
func pair(src, dst span) (runs []run) {
	for k := range dst.len() {
		from, to := src.at(k), dst.at(k)
		if last := len(runs) - 1; last >= 0 &&
			runs[last].src+runs[last].n == from && runs[last].dst+runs[last].n == to {
			runs[last].n++
		} else {
			runs = append(runs, run{from, to, 1})
		}
	}
	return runs
}

// compose returns the runs that go through inner and then through outer.
func compose(inner, outer []run) (runs []run) {
	for _, in := range inner {
		for _, out := range clip(outer, in.dst, in.dst+in.n) {
			out = out.within(in.dst, in.dst+in.n)
			runs = append(runs, run{in.src + out.src, out.dst, out.n})
		}
	}
	return runs
}
