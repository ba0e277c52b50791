package detector

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/setting"
)

// grid is how many ports a detector has, down and across.
type grid struct{ down, across int }

// moduleShape returns the pixels of one module. It has one port, or two that lie one above the other.
func moduleShape(detector string) (rows, cols int) {
	if detector == Jungfrau {
		return jungfrauRows, jungfrauCols
	}
	return moenchSide, moenchSide
}

// portsPerModule returns 0 if no port of the detector has this shape.
func portsPerModule(detector string, portRows, portCols int) int {
	if rows, cols := moduleShape(detector); portCols == cols && (portRows == rows || portRows == rows/2) {
		return rows / portRows
	}
	return 0
}

// headerGrid returns the number of ports, and the grid that their headers claim. Some firmware has that wrong, and
// users can set it, so it is the last resort.
func headerGrid(files map[int][]numberedFile) (ports int, claimed grid) {
	ports = 1
	for port, list := range files {
		ports = max(ports, port+1)
		for _, h := range firstHeaders(list[0], 1, 0) {
			claimed = grid{max(claimed.down, int(h.row)+1), max(claimed.across, int(h.column)+1)}
		}
	}
	return ports, claimed
}

// guessGrid completes a master that has no geometry, from the frame's shape if that is given, or else the headers.
func (m *master) guessGrid(files map[int][]numberedFile, rows, cols int) {
	ports, g := headerGrid(files)
	if m.PortRows > 0 && m.PortCols > 0 {
		if given := (grid{rows / m.PortRows, cols / m.PortCols}); given.down*given.across == ports {
			g = given
		}
	}
	if g.down*g.across != ports || g.down%max(portsPerModule(m.Detector, m.PortRows, m.PortCols), 1) != 0 {
		g = grid{ports, 1}
	}
	m.PortsDown, m.PortsAcross = g.down, g.across
}

// guess stands in for the master of a run that has none, from the shape and the first headers. Lack says why it has none.
func (m *master) guess(files map[int][]numberedFile, rows, cols int, lack string) error {
	if len(files) == 0 {
		return errors.New("the run has no data files")
	}
	first := files[slices.Min(slices.Collect(maps.Keys(files)))][0]
	heads := firstHeaders(first, 1, 0)
	if len(heads) == 0 {
		return fmt.Errorf("%s, and no frame header can be read from the first data file", lack)
	}
	if m.Detector = heads[0].detector(); m.Detector != "" {
		if err := checkDetector(m.Detector); err != nil {
			return err
		}
	}
	if rows == 0 {
		return setting.Errorf("%s; give the shape of a frame, as with %v ROWSxCOLS", lack, setting.Name("shape"))
	}
	if cols%jungfrauCols == 0 {
		m.Detector = cmp.Or(m.Detector, Jungfrau)
	}
	m.Detector, m.DType, m.DynamicRange = cmp.Or(m.Detector, Moench), frame.Uint16, 16
	if m.Detector == Jungfrau && cols%jungfrauCols != 0 && rows%jungfrauCols == 0 {
		return errSwappedShape(rows, cols)
	}
	if err := m.share(files, rows, cols, int(heads[0].packets)); err != nil {
		return err
	}
	if m.Detector == Moench && m.PortRows == moenchSide && m.PortCols == moenchSide {
		// The old kind sends 40 or 239 packets. The new sends 50, or central ones if it reads fewer rows.
		heads = append(heads, firstHeaders(first, probe, headerBytes+2*moenchSide*moenchSide)...)

		h := slices.MaxFunc(heads, func(a, b header) int { return cmp.Compare(a.packets, b.packets) })
		m.tenGiga = h.packets == 40 && h.mask.has(0)
		m.ADCOrder = m.tenGiga || h.packets > 50
	}
	return nil
}

// share divides a frame among the ports. Packets are those of one port's image.
func (m *master) share(files map[int][]numberedFile, rows, cols, packets int) error {
	ports, claimed := headerGrid(files)
	height, width := moduleShape(m.Detector)
	halves := ports%2 == 0 && packets == packetsPerImage(m.Detector, false, false, height/2, width)
	var possible []grid // the tallest first
	for across := 1; across <= ports; across++ {
		g := grid{ports / across, across}
		if g.down*across != ports || rows%g.down != 0 || cols%across != 0 {
			continue
		}
		if cols/across == width { // no other grid has ports as wide as a module
			possible = []grid{g}
			break
		}
		if !halves || g.down%2 == 0 {
			possible = append(possible, g)
		}
	}
	if len(possible) == 0 {
		return fmt.Errorf("the shape %dx%d cannot be shared among the run's %d ports", rows, cols, ports)
	}
	g := possible[max(slices.Index(possible, claimed), 0)]
	m.PortsDown, m.PortsAcross, m.PortRows, m.PortCols = g.down, g.across, rows/g.down, cols/g.across
	m.gridAssumed = len(possible) > 1

	// A wrong shape of the right size would pass every other check.
	pixels, perModule := m.PortRows*m.PortCols, portsPerModule(m.Detector, m.PortRows, m.PortCols)
	uncropped := pixels == height*width || pixels == height*width/2
	tooLarge := m.PortRows > height || m.PortCols > width || halves && m.PortRows > height/2
	if perModule == 0 && uncropped && tooLarge || perModule == 2 && g.across > 1 && g.down%2 != 0 {
		return fmt.Errorf("the shape %dx%d cannot be made of %s modules, which have %d rows and %d columns",
			rows, cols, m.Detector, height, width)
	}
	return nil
}
