package gains

import (
	"cmp"
	"slices"

	"github.com/photonflow/photonflow/internal/geometry"
	"github.com/photonflow/photonflow/internal/parallel"
	"github.com/photonflow/photonflow/internal/raw"
)

// tilePixels is a thread's job. Its constants and sums stay in the cache through all frames of a step. It is a
// multiple of a module's row, so no run of a layout crosses from one tile to the next.
const tilePixels = 4 * geometry.ModuleCols

// host is the back end on the CPU, for frames of T. Frames that are to be added are converted to Wide first.
type host[T, Wide Value] struct {
	opt            Options
	table          *table
	pixels, placed int // in a raw frame, and in a converted one
	narrow         kernels[T]
	wide           kernels[Wide]

	sum, image []float64
	gaps       [][2]int // ranges of squares
	workers    []worker[T, Wide]
}

type worker[T, Wide Value] struct {
	values  []T
	wide    []Wide
	scratch [tilePixels / block]uint16
	counts  Counts
}

func newCPU[T, Wide Value](pixels int, opt Options, vector bool) *host[T, Wide] {
	c := &host[T, Wide]{opt: opt, pixels: pixels, placed: pixels, narrow: plain[T](), wide: plain[Wide]()}
	if vector {
		c.narrow, c.wide = fastest[T](), fastest[Wide]()
	}
	if opt.Layout != nil {
		c.placed, c.gaps = len(opt.Layout.Source), gapsOf(opt.Layout)
	}
	if opt.Sum > 1 {
		c.sum = make([]float64, pixels)
	}
	if opt.Image {
		c.image = make([]float64, c.placed)
	}
	c.workers = make([]worker[T, Wide], parallel.Threads(opt.Threads))
	return c
}

func gapsOf(l *geometry.Layout) (gaps [][2]int) {
	for i, source := range l.Source {
		switch last := len(gaps) - 1; {
		case source != geometry.Gap:
		case last >= 0 && gaps[last][1] == i:
			gaps[last][1]++
		default:
			gaps = append(gaps, [2]int{i, i + 1})
		}
	}
	return gaps
}

func (c *host[T, Wide]) name() string { return c.narrow.name }

func (c *host[T, Wide]) setTable(t *table) error {
	c.table = t
	return nil
}

func (c *host[T, Wide]) start(s step) (func() error, error) {
	var out []T
	if s.out != nil {
		out = raw.As[T](s.out.Bytes())
	}
	tiles := (c.pixels + tilePixels - 1) / tilePixels
	parallel.For(c.opt.Threads, tiles, func(worker, tile int) { c.doTile(&c.workers[worker], s, tile, out) })
	if out != nil && c.gaps != nil {
		parallel.For(c.opt.Threads, s.count, func(_, i int) { c.markGaps(out[i*c.placed:]) })
	}
	return func() error { return nil }, nil
}

func (c *host[T, Wide]) markGaps(frame []T) {
	bad, _ := marks[T]()
	for _, gap := range c.gaps {
		squares := frame[gap[0]:gap[1]]
		for i := range squares {
			squares[i] = bad
		}
	}
}

// doTile takes the pixels of one tile through all frames of a step.
func (c *host[T, Wide]) doTile(w *worker[T, Wide], s step, tile int, out []T) {
	if w.values == nil {
		w.values, w.wide = make([]T, tilePixels), make([]Wide, tilePixels)
	}
	from := tile * tilePixels
	n := min(tilePixels, c.pixels-from)
	runs := c.runsOf(from, from+n)
	made := 0
	// emit makes the tile's part of the next output frame, from the values that fill gives.
	emit := func(fill func(values []T)) {
		var frame []T
		values := w.values[:n]
		if out != nil {
			frame = out[made*c.placed:][:c.placed]
		}
		if frame != nil && runs == nil {
			values = frame[from:][:n]
		}
		fill(values)
		if runs != nil {
			c.place(frame, values, from, runs, s.index+made)
		} else if c.image != nil {
			c.narrow.add(c.image[from:], values)
		}
		made++
	}
	endSum := func(values []T) {
		sums := c.sum[from:][:n]
		for i, x := range sums {
			values[i] = narrow[T](x, &w.counts)
		}
		clear(sums)
	}

	for f := range s.n {
		words := raw.As[uint16](s.raw.Bytes())[f*c.pixels+from:][:n]
		if c.sum == nil {
			emit(func(values []T) { c.narrow.convert(c.table, from, values, words, w.scratch[:], &w.counts) })
			continue
		}
		c.wide.convert(c.table, from, w.wide[:n], words, w.scratch[:], &w.counts)
		c.wide.add(c.sum[from:], w.wide[:n])
		if (s.open+f+1)%c.opt.Sum == 0 {
			emit(endSum)
		}
	}
	if s.flush {
		emit(endSum)
	}
}

// runsOf returns the runs of a range of raw pixels, or nil if there is no layout.
func (c *host[T, Wide]) runsOf(from, to int) []geometry.Run {
	if c.opt.Layout == nil {
		return nil
	}
	runs := c.opt.Layout.Runs
	byStart := func(run geometry.Run, pixel int) int { return cmp.Compare(int(run.From), pixel) }
	first, _ := slices.BinarySearchFunc(runs, from, byStart)
	end, _ := slices.BinarySearchFunc(runs, to, byStart)
	return runs[first:end]
}

// place puts the values of the raw pixels from first on into a frame, which may be nil, and adds them to the image.
func (c *host[T, Wide]) place(frame, values []T, first int, runs []geometry.Run, index int) {
	bad, saturated := marks[T]()
	for _, run := range runs {
		source, to := values[int(run.From)-first:][:run.Len], int(run.To)
		if run.Step == 1 && run.Share == geometry.Whole {
			if frame != nil {
				copy(frame[to:], source)
			}
			if c.image != nil {
				c.narrow.add(c.image[to:], source)
			}
			continue
		}
		for _, v := range source {
			if run.Share != geometry.Whole {
				v = part(v, run.Share, index)
			}
			if frame != nil {
				frame[to] = v
			}
			if c.image != nil {
				c.image[to] += widen(v, bad, saturated)
			}
			to += int(run.Step)
		}
	}
}

func (c *host[T, Wide]) read(image []float64) error {
	copy(image, c.image)
	return nil
}

func (c *host[T, Wide]) write(image []float64) error {
	copy(c.image, image)
	return nil
}

func (c *host[T, Wide]) counts() (all Counts, _ error) {
	for i := range c.workers {
		all.add(c.workers[i].counts)
	}
	return all, nil
}

func (c *host[T, Wide]) reset() error {
	clear(c.sum)
	clear(c.image)
	for i := range c.workers {
		c.workers[i].counts = Counts{}
	}
	return nil
}

func (*host[T, Wide]) close() {}

// kernels are the inner loops, in one of their forms.
type kernels[T Value] struct {
	name string
	// convert takes at most a tile of words, of the pixels from first on, which is a multiple of block.
	convert func(t *table, first int, dst []T, words, scratch []uint16, counts *Counts)
	// add adds values to the start of sums.
	add func(sums []float64, values []T)
}

func plain[T Value]() kernels[T] {
	return kernels[T]{name: "go", convert: convertPlain[T], add: addPlain[T]}
}

func convertPlain[T Value](t *table, first int, dst []T, words, _ []uint16, counts *Counts) {
	for i, word := range words {
		dst[i] = convertPixel[T](t, first+i, word, counts)
	}
}

func addPlain[T Value](sums []float64, values []T) {
	bad, saturated := marks[T]()
	sums = sums[:len(values)]
	for i, v := range values {
		sums[i] += widen(v, bad, saturated)
	}
}
