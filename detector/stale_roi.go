package detector

import "slices"

// staleROI reports whether the master names an ROI that the data files do not have. After rx_clearroi,
// slsDetectorPackage up to 9.2.1 writes whole images, and the last ROI in the master.
func (m *master) staleROI(files map[int][]numberedFile) bool {
	whole, cropped := *m, *m
	whole.ROIs = nil
	all, err := newLayout(&whole)
	if m.ROIs == nil || err != nil || !all.fits(files, m.Detector) {
		return false
	}
	part, err := newLayout(&cropped)
	if err != nil || !part.fits(files, m.Detector) {
		return true
	}
	// An ROI of whole ports crops nothing. The other ports' files tell, if they cannot be an older run's: a count that
	// begins at 1 could be any run's.
	first := func(t tile) uint64 { return firstHeaders(files[t.port][0], 1, 0)[0].number }
	ours := first(part.tiles[0])
	return len(part.tiles) < len(all.tiles) && ours > 1 && !slices.ContainsFunc(all.tiles, func(t tile) bool { return first(t) != ours })
}

// fits reports whether each port's first file begins with a record of the size that the layout gives it.
func (l *layout) fits(files map[int][]numberedFile, detector string) bool {
	for _, t := range l.tiles {
		if len(files[t.port]) == 0 {
			return false
		}
		f, size := files[t.port][0], headerBytes+t.bytes()
		switch heads := firstHeaders(f, 2, size); {
		case len(heads) == 0 || f.size < int64(size) || !f.holds(t):
			return false
		case len(heads) == 2 && !(heads[1].valid(detector) && heads[1].number-heads[0].number < farAhead):
			return false
		}
	}
	return true
}
