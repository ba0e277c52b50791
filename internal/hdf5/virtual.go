package hdf5

import (
	"errors"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"unsafe"
)

// The library would read a virtual dataset's sources through its own filters, and would fill in
// for a source that is missing. So we follow the mappings ourselves.

var (
	h5PgetVirtualCount    = declare("H5Pget_virtual_count")
	h5PgetVirtualSpace    = declare("H5Pget_virtual_vspace")
	h5PgetVirtualSrcSpace = declare("H5Pget_virtual_srcspace")
	h5PgetVirtualFile     = declare("H5Pget_virtual_filename")
	h5PgetVirtualDataset  = declare("H5Pget_virtual_dsetname")
	h5PfillValueDefined   = declare("H5Pfill_value_defined")
	h5PgetFillValue       = declare("H5Pget_fill_value")
)

const (
	maxDepth       = 8  // of virtual datasets whose sources are virtual
	maxIdleSources = 64 // that stay open after a read that did not use them
	maxMappings    = 1 << 22
	maxPlaneSize   = 1 << 28
)

// sourceName is a dataset as a mapping names it.
type sourceName struct{ file, dataset string }

// A mapping takes a selection of a source to one of the virtual dataset.
type mapping struct {
	source     sourceName
	from, to   selection // to is bounded
	first, end int       // the planes of the virtual dataset that it spans
	area       int       // its index in virtual.areas
}

// virtual is the state of a virtual dataset. Dataset.mu guards its maps.
type virtual struct {
	mappings []mapping
	areas    []selection // the different parts of a plane that mappings fill
	gaps     []uint8     // not 0 where none of them does, or nil
	fill     []byte      // the element in the gaps, in the file's byte order

	areaIndex map[string]int
	complete  map[string]bool // whether a set of areas leaves nothing but the gaps
	open      map[sourceName]*Dataset
	used      map[sourceName]bool // by the read in progress
}

func newVirtual() *virtual {
	return &virtual{areaIndex: map[string]int{}, complete: map[string]bool{},
		open: map[sourceName]*Dataset{}, used: map[sourceName]bool{}}
}

func (c *calls) loadVirtual(d *Dataset, plist id) *virtual {
	v := newVirtual()
	if rows, cols := d.plane(); rows*cols > maxPlaneSize {
		c.fail(fmt.Errorf("a virtual plane of %dx%d is too large", rows, cols))
	}
	var count, defined int
	c.do(h5PgetVirtualCount, plist, uintptr(unsafe.Pointer(&count)))
	for i := uintptr(0); int(i) < count && c.err == nil; i++ {
		name := sourceName{c.name(h5PgetVirtualFile, plist, i), c.name(h5PgetVirtualDataset, plist, i)}
		toSpace := c.open(h5PgetVirtualSpace, plist, i)
		to, takes := c.selection(toSpace)
		c.release(toSpace)
		if takes {
			fromSpace := c.open(h5PgetVirtualSrcSpace, plist, i)
			from, _ := c.selection(fromSpace)
			c.release(fromSpace)
			c.fail(v.addPattern(d, name, from, to))
		}
	}
	v.fill = make([]byte, d.elemBytes, d.elemBytes+8)
	c.do(h5PfillValueDefined, plist, uintptr(unsafe.Pointer(&defined)))
	if defined != 0 && d.DType != 0 {
		c.do(h5PgetFillValue, plist, c.temp(h5DgetType, d.id), uintptr(unsafe.Pointer(&v.fill[0])))
	}
	if c.err == nil {
		v.gaps = uncovered(d, v.areas)
	}
	return v
}

// name calls a function that gives a mapping's name.
func (c *calls) name(get *symbol, plist id, index uintptr) string {
	b := make([]byte, c.long(get, plist, index, 0, 0)+1)
	c.long(get, plist, index, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
	return beforeZero(b)
}

// addPattern adds a mapping. If its names have %b, each block of an unlimited axis has a
// source of its own.
func (v *virtual) addPattern(d *Dataset, name sourceName, from, to selection) error {
	expand := func(block int) sourceName {
		r := strings.NewReplacer("%%", "%", "%b", strconv.Itoa(block))
		return sourceName{r.Replace(name.file), r.Replace(name.dataset)}
	}
	axis := slices.IndexFunc(to, func(s span) bool { return s.count == unlimited })
	axis += len(d.dims) - len(to)
	numbered := slices.ContainsFunc(to, func(s span) bool { return s.count == unlimited }) &&
		expand(0) != expand(1)
	to, ok := to.bounded(d.dims)
	switch {
	case !ok:
		return errors.New("a mapping has another rank than the dataset")
	case !numbered:
		return v.add(d, expand(0), from, to)
	}
	// The library ends the dataset at the first source that it does not find.
	if _, err := locate(d.file, expand(to[axis].count+1).file); err == nil {
		if _, err := locate(d.file, expand(to[axis].count).file); err != nil {
			return err
		}
	}
	for block := range to[axis].count {
		one := slices.Clone(to)
		one[axis] = solid(to[axis].start+block*to[axis].stride, to[axis].block)
		if err := v.add(d, expand(block), from, one); err != nil {
			return err
		}
	}
	return nil
}

func (v *virtual) add(d *Dataset, name sourceName, from, to selection) error {
	if len(v.mappings) == maxMappings {
		return fmt.Errorf("it has over %d mappings", maxMappings)
	}
	if slices.Contains(to.lens(), 0) {
		return nil
	}
	lead := len(to) - 2
	first, last := make([]int, len(to)), make([]int, len(to))
	for i, axis := range to {
		first[i], last[i] = axis.at(0), axis.at(axis.len()-1)
		if i > 0 && last[i] >= d.dims[i] || i == lead && last[i] >= d.dims[i] {
			return fmt.Errorf("the mapping of %s reaches past the shape %v", name.file, d.Shape)
		}
	}
	key := fmt.Sprint(to[lead:])
	area, known := v.areaIndex[key]
	if !known {
		area = len(v.areas)
		v.areaIndex[key], v.areas = area, append(v.areas, to[lead:])
	}
	v.mappings = append(v.mappings, mapping{name, from, to,
		flatten(first[:lead], d.dims), flatten(last[:lead], d.dims) + 1, area})
	return nil
}

// uncovered returns a plane that is 1 outside the areas, or nil if they cover it.
func uncovered(d *Dataset, areas []selection) []uint8 {
	rows, cols := d.plane()
	plane := slices.Repeat([]uint8{1}, rows*cols)
	for _, area := range areas {
		runs := pair(area[1], area[1])
		for k := range area[0].len() {
			for _, r := range runs {
				clear(plane[area[0].at(k)*cols+r.dst:][:r.n])
			}
		}
	}
	if !slices.Contains(plane, 1) {
		return nil
	}
	return plane
}

// Gaps returns nil, or a plane that is not 0 where no source of a virtual dataset ever lies.
// Those elements read as the fill value. The caller must not change it.
func (d *Dataset) Gaps() []uint8 {
	if d.Check() != nil || d.virtual == nil {
		return nil
	}
	return d.virtual.gaps
}

// planeIndex returns how many of the mapping's planes come before this one, if it is one of them.
func (m *mapping) planeIndex(plane int, dims []int) (index int, ok bool) {
	if plane < m.first || plane >= m.end {
		return 0, false
	}
	for i, place := range unflatten(plane, dims[:len(dims)-2]) {
		k, ok := m.to[i].index(place)
		if !ok {
			return 0, false
		}
		index = index*m.to[i].len() + k
	}
	return index, true
}

// addVirtual plans the parts of d's sources that make up these parts of d.
func (p *plan) addVirtual(d *Dataset, parts []part, depth int) error {
	if depth == maxDepth {
		return fmt.Errorf("%v: over %d virtual datasets in a row; they may form a loop", d, maxDepth)
	}
	v := d.virtual
	filled := make([][]int, len(parts)) // the areas of each part that have a source
	for i := range v.mappings {
		m := &v.mappings[i]
		if m.end <= parts[0].plane || m.first > parts[len(parts)-1].plane {
			continue
		}
		var own []part // with their planes counted within the mapping
		for j, part := range parts {
			if index, ok := m.planeIndex(part.plane, d.dims); ok {
				part.plane = index
				own, filled[j] = append(own, part), append(filled[j], m.area)
			}
		}
		if len(own) == 0 {
			continue
		}
		if err := p.addMapped(d, m, own, depth); err != nil {
			return err
		}
	}
	for j, part := range parts {
		if !v.isComplete(d, filled[j]) {
			return fmt.Errorf("%v: no source is mapped to frame %d, or to a part of it", d, part.plane)
		}
		if err := p.fillGaps(d, part); err != nil {
			return err
		}
	}
	return nil
}

// addMapped plans the parts that one mapping gives.
func (p *plan) addMapped(d *Dataset, m *mapping, parts []part, depth int) error {
	source, err := d.source(m.source)
	if err != nil {
		return err
	}
	from, ok := m.from.bounded(source.dims)
	lead := len(source.dims) - 2
	if !ok || !slices.Equal(from[lead:].lens(), d.virtual.areas[m.area].lens()) {
		return fmt.Errorf("%v: its mapping of %v, of shape %v, changes the shape of a frame, "+
			"which is not read", d, source, source.Shape)
	}
	area, lens := d.virtual.areas[m.area], from[:lead].lens()
	rows, cols := pair(from[lead], area[0]), pair(from[lead+1], area[1])
	var mapped []part
	for _, own := range parts {
		inside := own.plane < product(lens)
		var point []int
		if inside {
			point = unflatten(own.plane, lens)
			for i, k := range point {
				point[i] = from[i].at(k)
			}
			lastRow, lastCol := from[lead].at(area[0].len()-1), from[lead+1].at(area[1].len()-1)
			for i, last := range append(point, lastRow, lastCol) {
				inside = inside && last < source.dims[i]
			}
		}
		if !inside {
			return fmt.Errorf("%v: its source %v has the shape %v, which is less than is mapped; "+
				"the run may have been stopped early", d, source, source.Shape)
		}
		own = part{flatten(point, source.dims), compose(rows, own.rows), compose(cols, own.cols), own.out}
		if len(own.rows) > 0 && len(own.cols) > 0 {
			mapped = append(mapped, own)
		}
	}
	if len(mapped) == 0 {
		return nil
	}
	return p.add(source, mapped, depth+1)
}

// isComplete reports whether these areas leave nothing of a plane but the gaps.
func (v *virtual) isComplete(d *Dataset, areas []int) bool {
	slices.Sort(areas)
	if areas = slices.Compact(areas); len(areas) == 0 || len(areas) == len(v.areas) {
		return len(areas) > 0
	}
	key := fmt.Sprint(areas)
	if _, known := v.complete[key]; !known {
		var list []selection
		for _, i := range areas {
			list = append(list, v.areas[i])
		}
		v.complete[key] = slices.Equal(uncovered(d, list), v.gaps)
	}
	return v.complete[key]
}

// fillGaps gives a whole part the fill value, if d has gaps. The sources are read over it later.
func (p *plan) fillGaps(d *Dataset, part part) error {
	if d.virtual.gaps == nil {
		return nil
	}
	size := p.root.elemBytes
	var storedRoom, valueRoom buffer
	own, value := storedRoom.get(d.elemBytes), valueRoom.get(size)
	copy(own, d.virtual.fill)
	if d.bigEndian {
		slices.Reverse(own)
	}
	if d.DType == p.root.DType {
		value = own
	} else if err := convert(value, p.root.DType, own, d.DType); err != nil {
		return fmt.Errorf("%v: the fill value: %w", d, err)
	}
	line := slices.Repeat(value, p.outCols)
	for _, rows := range part.rows {
		for y := rows.dst; y < rows.dst+rows.n; y++ {
			for _, cols := range part.cols {
				copy(part.out[(y*p.outCols+cols.dst)*size:], line[:cols.n*size])
			}
		}
	}
	return nil
}

// source opens a source of d, or returns the one that is open.
func (d *Dataset) source(name sourceName) (*Dataset, error) {
	v := d.virtual
	if v.open[name] == nil {
		var source *Dataset
		err := locked(func(c *calls) {
			source = c.dataset(c.find(c.enter(d.file, name.file), name.dataset))
		})
		if errors.Is(err, ErrNotFound) {
			err = fmt.Errorf("its source %s::%s: %w", name.file, name.dataset, err)
		}
		if err != nil {
			return nil, fmt.Errorf("%v: %w", d, err)
		}
		v.open[name] = source
	}
	v.used[name] = true
	source := v.open[name]
	if source.DType == 0 || d.DType == 0 {
		return nil, fmt.Errorf("%v: the elements of it or of its source %v are not numbers", d, source)
	}
	return source, source.Check()
}

// closeIdle ends a read. It closes the sources that it did not use, if there are many.
func (v *virtual) closeIdle() {
	if v == nil {
		return
	}
	crowded := len(v.open)-len(v.used) > maxIdleSources
	for name, source := range v.open {
		if source.virtual.closeIdle(); crowded && !v.used[name] {
			source.Close()
			delete(v.open, name)
		}
	}
	clear(v.used)
}

// Files returns the dataset's file, and those that it names as sources. It returns those that it
// found even if one is missing that the planes from:to need.
func (d *Dataset) Files(from, to int) (files []string, err error) {
	found := map[string]bool{d.file: true}
	if err = d.Check(); err != nil || d.virtual == nil {
		return []string{d.file}, err
	}
	missing := map[string]error{}
	for _, m := range d.virtual.mappings {
		why, seen := missing[m.source.file]
		if !seen {
			var path string
			if path, why = locate(d.file, m.source.file); why == nil {
				found[path] = true
			}
			missing[m.source.file] = why
		}
		if why != nil && err == nil && m.first < to && from < m.end {
			err = fmt.Errorf("%v: %w", d, why)
		}
	}
	return slices.Sorted(maps.Keys(found)), err
}

// Join returns stacks of equal frames as one dataset, which is called name in messages.
func (f *File) Join(name string, stacks []string) (*Dataset, error) {
	joined := &Dataset{file: f.path, name: name, virtual: newVirtual()}
	for _, stack := range stacks {
		d, err := f.Dataset(stack)
		if err != nil {
			return nil, err
		}
		d.Close()
		if joined.Shape == nil && len(d.Shape) == 3 {
			joined.Shape = []int{0, d.Shape[1], d.Shape[2]}
			joined.dims, joined.DType, joined.elemBytes = joined.Shape, d.DType, d.elemBytes
		}
		if len(d.Shape) != 3 || !slices.Equal(d.Shape[1:], joined.Shape[1:]) {
			return nil, fmt.Errorf("%v: the shape %v is not a stack of the run's frames", d, d.Shape)
		}
		path, err := filepath.Abs(d.file)
		if err != nil {
			return nil, err
		}
		to := selection{solid(joined.Shape[0], d.Shape[0]), solid(0, d.Shape[1]), solid(0, d.Shape[2])}
		joined.Shape[0] += d.Shape[0]
		if err := joined.virtual.add(joined, sourceName{path, d.name}, nil, to); err != nil {
			return nil, err
		}
	}
	joined.checked.Do(func() {})
	return joined, nil
}
