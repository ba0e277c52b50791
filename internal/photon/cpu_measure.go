package photon

import "unsafe"

// A cpuWorker is the memory of one thread.
type cpuWorker struct {
	block
	backend *cpuBackend

	loads                   []columnLoad
	valueRows               int // of block.values that the loads fill, and as many columns
	coreOffset, rowBytes    int // in a record
	spectrumBins, sliceBins binning

	tail    []byte // room for a last block that is not full
	outputs []output
	centres centreMap

	counts   Counts
	strays   bool
	spectrum []uint64 // the sum's slots, and one for the clusters that are left out
}

// A columnLoad is one call of the kernel that loads four values of each cluster.
type columnLoad struct {
	planes       *[4]floatPlane
	valueOffset  int // bytes into the record
	factorOffset int // from block.corner
}

func newWorker(b *cpuBackend, settings blockSettings) *cpuWorker {
	w := &cpuWorker{
		backend:      b,
		valueRows:    b.energySize(),
		rowBytes:     b.Format.Size * b.Format.DType.Size(),
		coreOffset:   b.valueOffset(-1, -1),
		spectrumBins: newBinning(b.spectrumAxis),
		sliceBins:    newBinning(b.sliceAxis),
		tail:         make([]byte, blockSize*settings.recordSize),
		spectrum:     make([]uint64, b.SpectrumBins+3),
	}
	w.blockSettings = settings
	w.planLoads()
	w.planOutputs()
	w.recordsStep = 1 // measure sets it after the first block
	if b.Isolated {
		w.centres = newCentreMap(b.config)
	}
	return w
}

// planLoads covers the values that make up the energy. No load reads beyond the end of its record.
func (w *cpuWorker) planLoads() {
	size, reach := w.valueRows, w.valueRows/2
	for row := range size {
		for col := 0; col < size; col += 4 {
			first := min(col, size-4)
			if row == 0 {
				first = max(first, 0) // as a float the centre is often denormal, and so slow to multiply
			}
			dx, dy := first-reach, row-reach
			w.loads = append(w.loads, columnLoad{
				planes:       (*[4]floatPlane)(w.values[row][1+first:]),
				valueOffset:  w.backend.valueOffset(dx, dy),
				factorOffset: (factorMargin+dy)*int(w.factorPitch) + factorMargin + dx,
			})
		}
	}
}

// measure lists the first jobBlocks of the blocks, for that many threads to add. It prefetches the block that follows.
func (w *cpuWorker) measure(all span, blocks []int32, threads int) {
	w.lastImage = 0
	if c := w.backend.counters[imageSum]; c != nil && threads == 1 {
		w.lastImage = address(c.low)
	}
	for i := range min(len(blocks), jobBlocks) {
		next := int(blocks[min(i+1, len(blocks)-1)])
		start := address(all.records[next*blockSize*all.recordSize:])
		w.nextRecords = start
		part := all.part(int(blocks[i])*blockSize, blockSize)
		w.load(part)
		w.cut(part)
		w.place(part.photons != nil)
		w.list(blocks[i]*blockSize, threads)
		w.fillPhotons(part.photons)

		// The kernels will take as many steps through the next block. Let those steps cover exactly one block's records.
		if steps := (w.nextRecords - start) / w.recordsStep; steps > 0 {
			w.recordsStep = uintptr(len(w.tail))/steps + 1
		}
	}
	w.records = nil
}

func address(b []byte) uintptr { return uintptr(unsafe.Pointer(unsafe.SliceData(b))) }

// load reads the centres and the values, and adds up the energies.
func (w *cpuWorker) load(part span) {
	k := &w.backend.kernels
	w.records = part.records
	if len(part.records) < len(w.tail) {
		w.records = w.tail
		for at := copy(w.tail, part.records); at < len(w.tail); at += w.recordSize {
			w.tail[at+1] = 0xff // an x beyond every sensor: the padding is strays
		}
	}
	k.centres(&w.block)
	for _, l := range w.loads {
		k.columns(&w.block, l.planes, l.valueOffset, l.factorOffset)
	}
	k.energies(&w.block, w.valueRows)
}

// cut settles each cluster's fate, and counts the energies on the way.
func (w *cpuWorker) cut(part span) {
	b, k := w.backend, &w.backend.kernels
	clusters := blockSize - k.count(&w.fate, stray)
	w.strays = w.strays || clusters < uint64(part.len())

	c := Counts{Clusters: clusters}
	if mask := b.Ignored; mask != nil {
		for i, pixel := range &w.pixel {
			if mask[pixel] != 0 && w.fate[i] != stray {
				w.fate[i] = ignored
			}
		}
		c.Ignored = k.count(&w.fate, ignored)
	}
	c.OutsideROI = k.count(&w.fate, outsideROI)
	if part.crowded != nil {
		for i, crowded := range part.crowded {
			fate := w.fate[i]
			if crowded {
				fate = min(fate, overlapping) // an earlier cut has a lower number
			}
			w.fate[i] = fate
		}
		c.Overlapping = k.count(&w.fate, overlapping)
	}
	w.countEnergies()
	k.windows(&w.block)
	c.OutsideWindows = k.count(&w.fate, outsideWindows)
	c.Kept = clusters - c.Ignored - c.OutsideROI - c.Overlapping - c.OutsideWindows
	w.counts.add(c)
}

// countEnergies adds to the spectrum, and leaves the elements of the slices in the slot plane.
func (w *cpuWorker) countEnergies() {
	b, k := w.backend, &w.backend.kernels
	if b.SpectrumBins > 0 {
		k.slots(&w.block, &w.spectrumBins)
		spectrum := w.spectrum
		for _, slot := range &w.slot {
			spectrum[slot]++
		}
	}
	if b.Slices > 0 {
		k.slots(&w.block, &w.sliceBins)
		slices, pixels := int32(b.Slices), int32(b.pixels())
		for i, slice := range &w.slot {
			element := slice*pixels + w.pixel[i]
			if slice >= slices {
				element = noElement
			}
			w.slot[i] = element
		}
	}
}

// place works out as much of the positions as is needed.
func (w *cpuWorker) place(wantPhotons bool) {
	b, k := w.backend, &w.backend.kernels
	byTables := b.Tables != nil && (b.Zoom > 0 || wantPhotons)
	if byTables || b.Offsets {
		first := w.valueRows/2 - 1
		for axis := range 2 {
			k.shares(&w.block, first, axis)
		}
		for axis := range 2 {
			k.offsets(&w.block, axis)
		}
	}
	if b.Offsets {
		k.offsetElements(&w.block)
	}
	switch {
	case byTables:
		k.locate(&w.block)
		if b.Zoom > 0 {
			w.counts.OffSensor += k.count(&w.image, offSensor)
		}
	case b.Zoom > 0:
		pixels := int32(b.pixels())
		for i, hit := range &w.hit {
			w.image[i] = max(w.fate[i], 0)*pixels + hit
		}
	}
}

func (w *cpuWorker) fillPhotons(photons []Photon) {
	placed := w.tables != nil
	for i := range photons {
		p := Photon{X: middle, Y: middle, Energy: canonical(w.energy[i]), Window: max(w.fate[i], -1)}
		if w.fate[i] == stray {
			p = strayPhoton
		} else if placed && p.Window >= 0 {
			p.X, p.Y = w.position[0][i], w.position[1][i]
		}
		photons[i] = p
	}
}
