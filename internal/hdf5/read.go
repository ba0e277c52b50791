package hdf5

import (
	"fmt"
	"slices"
	"sort"
	"sync"

	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/parallel"
)

// A dataset of any rank is read as a row of planes, which its last two axes span. A read is first
// planned: virtual datasets are resolved, and what is wanted is sorted by the chunks that hold it.
// The threads then take a chunk each.

const (
	// maxKeptBytes bounds the chunks that are kept because the next read will want them too.
	maxKeptBytes = 1 << 30
	// maxPlanes is the most that are planned at once. It bounds the source files that are open.
	maxPlanes = 256
)

// A run is n elements along an axis, which lie at src in a dataset and at dst in the output.
// Lists of runs are sorted by both.
type run struct{ src, dst, n int }

func whole(n int) []run { return []run{{0, 0, n}} }

// clip returns the runs that reach into from:to of the dataset. The first and last may reach out.
func clip(runs []run, from, to int) []run {
	first := sort.Search(len(runs), func(i int) bool { return runs[i].src+runs[i].n > from })
	end := sort.Search(len(runs), func(i int) bool { return runs[i].src >= to })
	return runs[first:max(first, end)]
}

// within returns the part of r in from:to, with src counted from there.
func (r run) within(from, to int) run {
	start := max(r.src, from)
	return run{start - from, r.dst + start - r.src, min(r.src+r.n, to) - start}
}

// A part is what one plane of the output takes from one plane of a dataset.
type part struct {
	plane      int
	rows, cols []run
	out        []byte
}

// A layer is the chunks that hold the same planes of a dataset.
type layer struct {
	*Dataset
	origin []int  // of those planes, on the axes before the last two
	parts  []part // with their planes counted within a chunk
	// The rows and columns of chunks that the parts reach.
	top, bottom, left, right int
	reachesEnd               bool // a part takes the chunks' last plane
	firstJob                 int
}

type layerKey struct {
	dataset *Dataset
	plane   int // the first
}

type chunkKey struct {
	layerKey
	row, col int
}

// plan is one read.
type plan struct {
	root    *Dataset
	outCols int
	layers  []*layer
	byKey   map[layerKey]*layer

	mu        sync.Mutex
	kept      map[chunkKey][]byte // for the next read
	keptBytes int
}

// Planes returns how many planes the dataset has: the product of all its axes but the last two.
func (d *Dataset) Planes() int { return product(d.dims[:len(d.dims)-2]) }

// Read fills dst with whole planes from first on, as little-endian numbers of the dataset's type.
// It unpacks on so many threads, or on all cores for 0. Several goroutines may call it.
func (d *Dataset) Read(dst []byte, first, threads int) error {
	rows, cols := d.plane()
	size := rows * cols * d.elemBytes
	if size == 0 || len(dst)%size != 0 || first < 0 || first+len(dst)/size > d.Planes() {
		return fmt.Errorf("%v: cannot read %d bytes at plane %d of %v", d, len(dst), first, d.Shape)
	}
	parts := make([]part, 0, min(len(dst)/size, maxPlanes))
	allRows, allCols := whole(rows), whole(cols)
	for len(dst) > 0 {
		for parts = parts[:0]; len(dst) > 0 && len(parts) < maxPlanes; first++ {
			parts = append(parts, part{first, allRows, allCols, dst[:size]})
			dst = dst[size:]
		}
		if err := d.readParts(parts, cols, threads); err != nil {
			return err
		}
	}
	return nil
}

func (d *Dataset) readParts(parts []part, outCols, threads int) error {
	if err := d.Check(); err != nil {
		return err
	}
	keeps := !d.ReadsOverlap()
	if keeps {
		d.mu.Lock()
		defer d.mu.Unlock()
	}
	p := &plan{root: d, outCols: outCols, byKey: map[layerKey]*layer{}}
	err := p.add(d, parts, 0)
	if err == nil {
		err = p.run(threads)
	}
	if keeps {
		d.kept = p.kept
		d.virtual.closeIdle()
	}
	return err
}

// ReadsOverlap reports whether several goroutines' reads run at once. They take turns if the
// dataset keeps sources or chunks from one read to the next.
func (d *Dataset) ReadsOverlap() bool {
	return d.Check() == nil && d.virtual == nil && d.chunkPlanes() == 1
}

func (d *Dataset) chunkPlanes() int { return product(d.storage.chunk[:len(d.dims)-2]) }

// add plans parts of d. Depth counts the virtual datasets that have led to it.
func (p *plan) add(d *Dataset, parts []part, depth int) error {
	if d.virtual != nil {
		return p.addVirtual(d, parts, depth)
	}
	lead := len(d.dims) - 2
	chunk := d.storage.chunk
	for _, part := range parts {
		origin := unflatten(part.plane, d.dims[:lead])
		inside, last := make([]int, lead), true
		for i, x := range origin {
			inside[i] = x % chunk[i]
			origin[i] -= inside[i]
			last = last && (inside[i] == chunk[i]-1 || x == d.dims[i]-1)
		}
		part.plane = flatten(inside, chunk)
		key := layerKey{d, flatten(origin, d.dims)}
		top, bottom := reach(part.rows, chunk[lead])
		left, right := reach(part.cols, chunk[lead+1])
		l := p.byKey[key]
		if l == nil {
			l = &layer{Dataset: d, origin: origin, top: top, left: left}
			p.byKey[key], p.layers = l, append(p.layers, l)
		}
		l.top, l.bottom = min(l.top, top), max(l.bottom, bottom)
		l.left, l.right = min(l.left, left), max(l.right, right)
		l.reachesEnd = l.reachesEnd || last
		l.parts = append(l.parts, part)
	}
	return nil
}

// reach returns the half-open range of chunks that runs reach.
func reach(runs []run, chunk int) (from, to int) {
	last := runs[len(runs)-1]
	return runs[0].src / chunk, (last.src+last.n-1)/chunk + 1
}

var workers = sync.Pool{New: func() any { return new(worker) }}

// run reads the chunks, and returns the error of the first that has one.
func (p *plan) run(threads int) (first error) {
	jobs := 0
	for _, l := range p.layers {
		l.firstJob = jobs
		jobs += (l.bottom - l.top) * (l.right - l.left)
	}
	failed := jobs
	parallel.For(threads, jobs, func(_, job int) {
		next := sort.Search(len(p.layers), func(i int) bool { return p.layers[i].firstJob > job })
		l := p.layers[next-1]
		index, across := job-l.firstJob, l.right-l.left
		w := workers.Get().(*worker)
		defer workers.Put(w)
		if err := p.readChunk(w, l, l.top+index/across, l.left+index%across); err != nil {
			p.mu.Lock()
			defer p.mu.Unlock()
			if job < failed {
				failed, first = job, err
			}
		}
	})
	return first
}

// readChunk gives the parts of a layer what they take from one of its chunks.
func (p *plan) readChunk(w *worker, l *layer, row, col int) error {
	lead := len(l.origin)
	height, width := l.storage.chunk[lead], l.storage.chunk[lead+1]
	y, x := row*height, col*width
	var wanted []part
	for _, part := range l.parts {
		part.rows, part.cols = clip(part.rows, y, y+height), clip(part.cols, x, x+width)
		if len(part.rows) > 0 && len(part.cols) > 0 {
			wanted = append(wanted, part)
		}
	}
	if len(wanted) == 0 {
		return nil
	}
	origin := append(slices.Clip(l.origin), y, x)
	size := p.root.elemBytes
	if part := wanted[0]; len(wanted) == 1 && l.chunkPlanes() == 1 && l.DType == p.root.DType {
		rows, cols := part.rows[0].within(y, y+height), part.cols[0].within(x, x+width)
		if rows.n == height && cols.n == width && width == p.outCols {
			return l.load(w, part.out[rows.dst*width*size:][:height*width*size], origin)
		}
	}
	chunk, err := p.chunk(w, l, origin)
	if err != nil {
		return err
	}
	for _, part := range wanted {
		plane := chunk[part.plane*height*width*size:]
		for _, rows := range part.rows {
			rows = rows.within(y, y+height)
			for i := range rows.n {
				src, dst := plane[(rows.src+i)*width*size:], part.out[(rows.dst+i)*p.outCols*size:]
				for _, cols := range part.cols {
					cols = cols.within(x, x+width)
					copy(dst[cols.dst*size:], src[cols.src*size:][:cols.n*size])
				}
			}
		}
	}
	return nil
}

// chunk returns a chunk in the output's type. It is kept if it has planes after those being read.
func (p *plan) chunk(w *worker, l *layer, origin []int) ([]byte, error) {
	lead := len(l.origin)
	key := chunkKey{layerKey{l.Dataset, flatten(l.origin, l.dims)}, origin[lead], origin[lead+1]}
	data, had := p.root.kept[key]
	if !had {
		data = w.chunk.get(l.storage.chunkBytes)
		if l.DType != p.root.DType {
			clear(data) // what lies past the dataset's edge is converted too
		}
		if err := l.load(w, data, origin); err != nil {
			return nil, err
		}
	}
	if !had && l.DType != p.root.DType {
		converted := w.converted.get(len(data) / l.elemBytes * p.root.elemBytes)
		if err := convert(converted, p.root.DType, data, l.DType); err != nil {
			return nil, fmt.Errorf("%v: %w, the type of %v", l.Dataset, err, p.root)
		}
		data = converted
	}
	if !l.reachesEnd && p.reserve(len(data)) {
		if !had {
			data = slices.Clone(data)
		}
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.kept == nil {
			p.kept = map[chunkKey][]byte{}
		}
		p.kept[key] = data
	}
	return data, nil
}

func (p *plan) reserve(n int) bool {
	const overhead = 100 // of an entry in the map
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keptBytes += n + overhead
	return p.keptBytes <= maxKeptBytes+overhead
}

// load fills dst with a chunk, in little-endian order.
func (d *Dataset) load(w *worker, dst []byte, origin []int) error {
	if err := d.fetch(w, dst, origin); err != nil {
		what := "the data"
		if d.storage.layout == layoutChunked {
			what = "the chunk"
		}
		return fmt.Errorf("%v: %s at %v: %w", d, what, origin[d.padding():], err)
	}
	if d.bigEndian {
		npy.Swap(dst, d.DType)
	}
	return nil
}
