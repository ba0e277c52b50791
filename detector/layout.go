package detector

import (
	"errors"
	"fmt"
	"image"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"sync"

	"github.com/photonflow/photonflow/internal/raw"
)

// layout says where the ports' images lie in a frame.
type layout struct {
	rows, cols    int
	crop          frame.Crop
	tiles         []tile
	holes         []image.Rectangle // parts of the frame that no port gives
	mask          []uint8           // the holes and the rows that were not read out, or nil
	adcOrder      bool
	sparseNumbers bool // a gap in the frame numbers is no loss
	packets       int  // in each port's image of a complete frame
	// The bytes in a packet, or 0 if it is not known which rows a packet carries; and those in a row of a whole port.
	packetBytes, portRowBytes int
}

// tile is the part of a frame that one port gives.
type tile struct {
	port int
	image.Rectangle
	read image.Rectangle // the part of it that is read out
	top  int             // the row of the frame where the port begins, which an ROI may put above the tile
}

func (t tile) bytes() int { return 2 * t.Dx() * t.Dy() }

// tileOf reports false for a port that gives nothing.
func (l *layout) tileOf(port int) (tile, bool) {
	if i := slices.IndexFunc(l.tiles, func(t tile) bool { return t.port == port }); i >= 0 {
		return l.tiles[i], true
	}
	return tile{}, false
}

// newLayout places the ports by their index, down each column of the grid in turn, because the row and column in a
// frame's header can be wrong. The frame is the smallest rectangle that holds every ROI.
func newLayout(m *master) (*layout, error) {
	ports := m.PortsDown * m.PortsAcross
	if ports > maxPorts || len(m.ROIs) > maxPorts {
		return nil, fmt.Errorf("%d ports and %d ROIs, and the most is %d of each", ports, len(m.ROIs), maxPorts)
	}
	all := image.Rect(0, 0, m.PortsAcross*m.PortCols, m.PortsDown*m.PortRows)
	if err := checkShape(all.Dy(), all.Dx()); err != nil {
		return nil, err
	}
	rois, bounds := []image.Rectangle{}, image.Rectangle{}
	for _, r := range m.ROIs {
		roi := image.Rect(r.XMin, r.YMin, r.XMax, r.YMax)
		if !roi.In(all) {
			return nil, fmt.Errorf("the ROI of x %d to %d and y %d to %d is not within the detector's %dx%d pixels", r.XMin, r.XMax-1, r.YMin, r.YMax-1, all.Dy(), all.Dx())
		}
		rois, bounds = append(rois, roi), bounds.Union(roi)
	}
	if len(rois) == 0 || len(rois) == 1 && bounds == all {
		rois, bounds, m.ROIs = []image.Rectangle{all}, all, nil
	}
	if m.ADCOrder && (m.PortRows != moenchSide || m.PortCols != moenchSide || m.ROIs != nil) {
		return nil, errors.New("an old MOENCH03 is in ADC order, and only its whole 400x400 image, with no ROI, can be put in order")
	}
	l := &layout{rows: bounds.Dy(), cols: bounds.Dx(), adcOrder: m.ADCOrder}
	if bounds != all {
		l.crop = frame.Crop{
			Row: bounds.Min.Y, Col: bounds.Min.X, DetectorRows: all.Dy(), DetectorCols: all.Dx(),
		}
	}
	for port := range ports {
		whole := image.Rect(0, 0, m.PortCols, m.PortRows).Add(image.Pt(port/m.PortsDown*m.PortCols, port%m.PortsDown*m.PortRows))
		var part image.Rectangle
		for _, roi := range rois {
			if roi.Overlaps(whole) && !part.Empty() {
				return nil, fmt.Errorf("two ROIs lie on port %d, and a receiver writes at most one for a port", port)
			}
			part = part.Union(roi.Intersect(whole))
		}
		if slices.Contains(m.DisabledPorts, port) {
			part = image.Rectangle{}
		}
		if !part.Empty() {
			placed := part.Sub(bounds.Min)
			l.tiles = append(l.tiles, tile{port: port, Rectangle: placed, read: placed, top: whole.Min.Y - bounds.Min.Y})
		}
		if share := whole.Intersect(bounds); share != part {
			l.holes = append(l.holes, share.Sub(bounds.Min))
		}
	}
	if len(l.tiles) == 0 {
		return nil, errors.New("every port is disabled")
	}
	l.maskHoles()
	l.packets = packetsPerImage(m.Detector, m.ADCOrder, m.tenGiga, m.PortRows, m.PortCols)
	if !m.ADCOrder && l.packets < maxPackets {
		l.packetBytes, l.portRowBytes = packetSize(m.Detector, false, false), 2*m.PortCols
	}
	if height := m.PortRows * min(m.interfaces, m.PortsDown); 0 < m.RowsRead && m.RowsRead < height {
		l.packets = max(l.packets*m.RowsRead/height, 1)
		first := (height - m.RowsRead) / 2
		for i, t := range l.tiles {
			y := t.top - (t.top+bounds.Min.Y)%height + first
			l.tiles[i].read = t.Intersect(image.Rect(0, y, l.cols, y+m.RowsRead))
		}
		for y := range l.rows {
			if row := (y + bounds.Min.Y) % height; row < first || row >= first+m.RowsRead {
				l.setMask(image.Rect(0, y, l.cols, y+1), 1)
			}
		}
	}
	return l, nil
}

func (l *layout) maskHoles() {
	for _, hole := range l.holes {
		l.setMask(hole, 1)
	}
	if l.mask != nil {
		for _, t := range l.tiles {
			l.setMask(t.Rectangle, 0)
		}
	}
}

func (l *layout) setMask(r image.Rectangle, value uint8) {
	if l.mask == nil {
		l.mask = make([]uint8, l.rows*l.cols)
	}
	for y := r.Min.Y; y < r.Max.Y; y++ {
		for x := r.Min.X; x < r.Max.X; x++ {
			l.mask[y*l.cols+x] = value
		}
	}
}

func (l *layout) frameBytes() int { return 2 * l.rows * l.cols }

func (l *layout) row(frame []byte, r image.Rectangle, y int) []byte {
	return frame[2*(y*l.cols+r.Min.X) : 2*(y*l.cols+r.Max.X)]
}

// isDirect reports whether the port's image, as it comes, is a run of the frame's bytes.
func (l *layout) isDirect(t tile) bool { return !l.adcOrder && t.Dx() == l.cols }

// direct returns those bytes, or nil if the image needs place.
func (l *layout) direct(frame []byte, t tile) []byte {
	if !l.isDirect(t) {
		return nil
	}
	return frame[2*t.Min.Y*l.cols:][:t.bytes()]
}

// place copies a port's image into the frame.
func (l *layout) place(frame []byte, t tile, img []byte) {
	for y := range t.Dy() {
		row := l.row(frame, t.Rectangle, t.Min.Y+y)
		if !l.adcOrder {
			copy(row, img[y*len(row):])
			continue
		}
		dst, src := raw.As[uint16](row), raw.As[uint16](img)
		for x, k := range adcOrder()[y*moenchSide:][:len(dst)] {
			dst[x] = src[k]
		}
	}
}

// pad gives a port the value of lost packets.
func (l *layout) pad(frame []byte, t tile) {
	for y := t.Min.Y; y < t.Max.Y; y++ {
		row := l.row(frame, t.Rectangle, y)
		for i := range row {
			row[i] = 0xff
		}
	}
}

// clearHoles zeroes the pixels of the frame that no port gives.
func (l *layout) clearHoles(frame []byte) {
	for _, hole := range l.holes {
		var keep image.Rectangle // a hole surrounds at most one tile
		for _, t := range l.tiles {
			keep = keep.Union(t.Intersect(hole))
		}
		for y := hole.Min.Y; y < hole.Max.Y; y++ {
			row := l.row(frame, hole, y)
			if keep.Min.Y <= y && y < keep.Max.Y {
				clear(row[2*(keep.Max.X-hole.Min.X):])
				row = row[:2*(keep.Min.X-hole.Min.X)]
			}
			clear(row)
		}
	}
}

const moenchSide = 400

// adcOrder gives the place in an old MOENCH03's stream of each pixel. Its 32 ADCs take turns, and each reads a
// block 25 pixels wide from the middle of the chip outwards.
var adcOrder = sync.OnceValue(func() []uint32 {
	table := make([]uint32, moenchSide*moenchSide)
	for k := range table {
		sample, adc := k/32, k%32
		row := 200 + sample/25
		if adc/4%2 == 0 {
			row = 199 - sample/25
		}
		table[row*moenchSide+100*(3-adc/8)+25*(adc%4)+sample%25] = uint32(k)
	}
	return table
})
