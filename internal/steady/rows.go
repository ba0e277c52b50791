package steady

import (
	"math"

	"github.com/photonflow/photonflow/internal/track"
)

const (
	lanes = 8
	// mostRun is the most dark values that one int32 sums, along a row or down a column.
	mostRun = 1024
	// unusable stands in for the value of a pixel that is masked or too low.
	unusable = math.MinInt32
)

// rowKernels are the inner loops. Each takes the columns from to to−1 of one row.
type rowKernels struct {
	lanes    int // to−from must be a multiple of it, and not 0
	judge    func(a *rowArgs) (deep int)
	addDark  func(a *rowArgs) (sum, count int)
	subtract func(a *rowArgs)
}

var portableKernels = rowKernels{1, judgeGo, addDarkGo, subtractGo}

// rowArgs has an element for each column in each of its slices.
type rowArgs struct {
	from, to int
	top      int32
	phase    int32 // the dither of column 0
	raw, out []uint16
	gate     []uint16
	level    []int32
	offset   []int32 // of the column's block: the rough one for judge
	dither   []int32 // that of row 0

	// Flags are 0 or −1.
	older, old   []int32 // which pixels of the last two rows are hot
	near         []int32 // whether the column has a hot pixel in those rows or this one; it has one more at each end
	value, ready []int32 // less the rough offset, or unusable: of this row, and of the last
	sum, count   []int32 // of the column's dark pixels
}

// judgeGo fills value and near, and replaces older with this row's flags. It counts the pixels far under their gate.
func judgeGo(a *rowArgs) (deep int) {
	for x := a.from; x < a.to; x++ {
		raw, gate := int32(a.raw[x]), int32(a.gate[x])*track.Scale
		e := raw*track.Scale - a.level[x] - a.offset[x]
		live := -gate >> 31 // signs stand in for branches, which photons would make hard to predict
		hot := ((gate - e) | (a.top - raw)) >> 31 & live
		a.near[x+1] = a.older[x] | a.old[x] | hot
		a.older[x] = hot
		usable := ^(e + gate) >> 31 & live
		a.value[x] = e&usable | unusable&^usable
		deep -= int((e + 2*gate) >> 31 & live)
	}
	return deep
}

// addDarkGo adds the dark pixels of ready to their columns, and returns their totals.
func addDarkGo(a *rowArgs) (sum, count int) {
	for x := a.from; x < a.to; x++ {
		e, dark := a.ready[x], ^(a.near[x] | a.near[x+1] | a.near[x+2])
		if e == unusable {
			dark = 0
		}
		a.sum[x] += e & dark
		a.count[x] -= dark
		sum += int(e & dark)
		count -= int(dark)
	}
	return sum, count
}

// subtractGo writes raw less offset into out.
func subtractGo(a *rowArgs) {
	for x := a.from; x < a.to; x++ {
		word := int32(a.raw[x])
		if word <= a.top {
			word = min(max(word-(a.offset[x]+(a.dither[x]+a.phase)&255)>>8, 0), a.top)
		}
		a.out[x] = uint16(word)
	}
}

func mirrorGo(dst, src []uint16, top int32) {
	dst = dst[:len(src)]
	for i, word := range src {
		if int32(word) <= top {
			word = uint16(top) - word
		}
		dst[i] = word
	}
}

// A rowMeter goes through a frame row by row, with all its scratch in the nearest cache.
type rowMeter struct {
	*grid
	kernels rowKernels
	args    rowArgs
	noGates []uint16 // for the row below the last
}

func newRowMeter(g *grid, top int32, kernels rowKernels) *rowMeter {
	row := func() []int32 { return make([]int32, g.cols) }
	m := &rowMeter{grid: g, kernels: kernels, noGates: make([]uint16, g.cols), args: rowArgs{
		top: top, offset: row(), dither: row(), older: row(), old: row(), near: make([]int32, g.cols+2),
		value: row(), ready: row(), sum: row(), count: row(),
	}}
	for x := range m.args.dither {
		m.args.dither[x] = dither(x, 0)
	}
	return m
}

// next moves the arguments on to the next part of a row, and returns its kernels: nil at the row's end. What is left
// of a whole vector goes to the portable ones.
func (m *rowMeter) next() *rowKernels {
	a := &m.args
	a.from = a.to
	left := m.cols - a.from
	switch {
	case left == 0:
		a.to = 0
		return nil
	case left < m.kernels.lanes:
		a.to = m.cols
		return &portableKernels
	}
	a.to += min(left&^(m.kernels.lanes-1), mostRun)
	return &m.kernels
}

// spread gives each column the offset of its block, in the row of blocks that starts with block first.
func (m *rowMeter) spread(first int, offsetOf func(b int) int32) {
	for k := range m.across {
		offset, columns := offsetOf(first+k), m.args.offset[k*m.width:min((k+1)*m.width, m.cols)]
		for x := range columns {
			columns[x] = offset
		}
	}
}

// eachRow calls done for each row, once near and ready are that row's. It returns what judge has counted.
func (m *rowMeter) eachRow(frame []uint16, levels Levels, gates []uint16, rough func(b int) int32, done func(y int)) (deep int) {
	a := &m.args
	clear(a.older)
	clear(a.old)
	for y := range m.rows + 1 {
		a.gate = m.noGates
		if y < m.rows {
			a.raw, a.gate, a.level = frame[y*m.cols:][:m.cols], gates[y*m.cols:][:m.cols], levels.Values[y*levels.Stride:][:m.cols]
		}
		if y < m.rows && y%m.height == 0 {
			m.spread(y/m.height*m.across, rough)
		}
		for k := m.next(); k != nil; k = m.next() {
			deep += k.judge(a)
		}
		if y > 0 {
			done(y - 1)
		}
		a.older, a.old = a.old, a.older
		a.value, a.ready = a.ready, a.value
	}
	return deep
}

func (m *rowMeter) measure(frame []uint16, levels Levels, gates []uint16, tallies []tally, survey Survey) {
	m.startTallies(frame, levels, tallies, survey)
	surveys := survey.words != nil
	byRow := m.across == 1 && !surveys // the columns' sums are then of no use, and may overflow
	deep := m.eachRow(frame, levels, gates, func(b int) int32 { return tallies[b].rough }, func(y int) {
		for k := m.next(); k != nil; k = m.next() {
			sum, count := k.addDark(&m.args)
			if surveys {
				survey.rowLines().add(y, int32(sum), int32(count))
			} else if byRow {
				tallies[y/m.height].sum += int64(sum)
				tallies[y/m.height].count += int64(count)
			}
		}
		if end := y + 1; !byRow && (end%m.height == 0 || end%mostRun == 0 || end == m.rows) {
			m.emptyColumns(y/m.height, tallies, survey)
		}
	})
	if surveys {
		*survey.deep() = int32(deep)
	}
}

// emptyColumns moves the columns' sums into the tallies of one row of blocks.
func (m *rowMeter) emptyColumns(blockRow int, tallies []tally, survey Survey) {
	a := &m.args
	for k := range m.across {
		t := &tallies[blockRow*m.across+k]
		for x := k * m.width; x < min((k+1)*m.width, m.cols); x++ {
			t.sum += int64(a.sum[x])
			t.count += int64(a.count[x])
		}
	}
	if survey.words != nil {
		columns := survey.columnLines()
		for x, sum := range a.sum {
			columns.add(blockRow*m.cols+x, sum, a.count[x])
		}
	}
	clear(a.sum)
	clear(a.count)
}

func (m *rowMeter) subtract(dst, src []uint16, offsets []int32) {
	a := &m.args
	for y := range m.rows {
		if y%m.height == 0 {
			m.spread(y/m.height*m.across, func(b int) int32 { return offsets[b] })
		}
		a.raw, a.out, a.phase = src[y*m.cols:][:m.cols], dst[y*m.cols:][:m.cols], dither(0, y)
		for k := m.next(); k != nil; k = m.next() {
			k.subtract(a)
		}
	}
}

func (m *rowMeter) mirror(dst, src []uint16) { mirrorFast(dst, src, m.args.top) }

// markLit replaces each unmasked pixel that is not dark, about an offset of 0, with the word notDark.
func (m *rowMeter) markLit(frame []uint16, levels Levels, gates []uint16) {
	a := &m.args
	m.eachRow(frame, levels, gates, func(int) int32 { return 0 }, func(y int) {
		row, gate := frame[y*m.cols:][:m.cols], gates[y*m.cols:][:m.cols]
		for x, e := range a.ready {
			if gate[x] != 0 {
				row[x] |= uint16(a.near[x] | a.near[x+1] | a.near[x+2])
				if e == unusable {
					row[x] = notDark
				}
			}
		}
	})
}

const notDark = math.MaxUint16
