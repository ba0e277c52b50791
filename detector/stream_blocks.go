package detector

import (
	"context"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
)

// streamShape is how a source's frames go over the sockets.
type streamShape struct {
	rows, cols, down, across int // a port's pixels, and the grid
	kind                     uint8
	adcOrder                 bool
}

func (s streamShape) ports() int      { return s.down * s.across }
func (s streamShape) imageBytes() int { return 2 * s.rows * s.cols }
func (s streamShape) frameBytes() int { return s.ports() * s.imageBytes() }

// blockFrames is how many frames are read at once.
func (s streamShape) blockFrames() int { return max(1, min(64, 4<<20/s.frameBytes())) }

func shapeOf(src frame.Source) (streamShape, error) {
	info := src.Info()
	s := streamShape{rows: info.Rows, cols: info.Cols, down: 1, across: 1, kind: map[string]uint8{Moench: typeMoench, Jungfrau: typeJungfrau}[info.Detector]}
	if r := recorded(src); r != nil {
		m := r.meta
		s.rows, s.cols, s.down, s.across, s.adcOrder = m.PortRows, m.PortCols, m.PortsDown, m.PortsAcross, m.ADCOrder
	}
	if info.DType != frame.Uint16 {
		return s, fmt.Errorf("%s: the frames are %v, and a receiver sends only uint16", info.Name, info.DType)
	} else if err := checkShape(info.Rows, info.Cols); err != nil {
		return s, fmt.Errorf("%s: %w", info.Name, err)
	}
	return s, nil
}

// recorded returns src if its files hold just what a receiver streamed.
func recorded(src frame.Source) *Run {
	if r, ok := src.(*Run); ok && r.meta.PortsDown > 0 && len(r.meta.ROIs) == 0 && len(r.meta.DisabledPorts) == 0 {
		return r
	}
	return nil
}

// block is some frames, which stay in memory until every subscriber has them.
type block struct {
	pixels []uint16
	held   *frame.Stack // what a source lent
	frames []blockFrame
	shares []share // of each frame, for each port
	refs   int
}

type blockFrame struct {
	number uint64
	sent   bool
}

type share struct {
	header
	complete    bool
	head, image []byte // the image is nil if the port lacks the frame
}

// add appends a frame, and returns its shares with the buffers that they last had.
func (b *block) add(number uint64, ports int) []share {
	b.frames = append(b.frames, blockFrame{number: number})
	b.shares = slices.Grow(b.shares, ports)[:len(b.shares)+ports]
	return b.shares[len(b.shares)-ports:]
}

// fill reads the next frames of any source, as one port.
func (b *block) fill(ctx context.Context, src frame.Source, s streamShape) error {
	into, err := frame.Of(b.pixels, s.blockFrames(), s.rows, s.cols)
	if err != nil {
		return err
	}
	stack, err := src.Read(ctx, into)
	if err != nil {
		return err
	}
	b.held = &stack
	if err := stack.Check(frame.Uint16, s.rows, s.cols); err != nil {
		return fmt.Errorf("%s: %w", src.Info().Name, err)
	} else if stack.OnGPU() {
		return fmt.Errorf("%s: the frames are on a GPU, and only those in host memory can be published", src.Info().Name)
	}
	h := header{packets: uint32(packetsPerImage(header{kind: s.kind}.detector(), false, false, s.rows, s.cols))}
	if s.kind == typeJungfrau {
		h.state = 15 << 8 // the usual storage cell
		if src.Info().GainSetting == HighGain {
			h.state |= 1
		}
	}
	for i, number := range stack.Numbers {
		sh := &b.add(number, 1)[0]
		sh.header, sh.complete, sh.image = h, true, stack.Bytes()[i*s.imageBytes():][:s.imageBytes()]
	}
	return nil
}

// fillRecords reads the next records of a run as they are, incomplete ones too. It may give frames with an error.
func (b *block) fillRecords(run *Run, s streamShape) error {
	run.mu.Lock()
	defer run.mu.Unlock()
	if run.err != nil {
		return run.err
	} else if run.at >= run.opt.To {
		return io.EOF
	}
	r, n := run.reader.(*recordReader), min(s.blockFrames(), run.opt.To-run.at)
	image := func(port, i int) []byte {
		return raw.Bytes(b.pixels)[(i*s.ports()+port)*s.imageBytes():][:s.imageBytes()]
	}
	for _, p := range r.ports {
		p.size, p.used = min(n, p.records-p.next), 0
		p.window = slices.Grow(p.window[:0], (n+1)*headerBytes)[:(n+1)*headerBytes]
		if err := p.hold(p.next); err != nil {
			return err
		}
	}
	err := spread(r.threads(n), (n+1)*len(r.ports), func(_, job int) error {
		switch i, p := job/len(r.ports), r.ports[job%len(r.ports)]; {
		case p.next+i >= p.records:
			return nil
		case i == n:
			return p.read(p.next+i, p.headerAt(i), nil)
		default:
			return p.read(p.next+i, p.headerAt(i), image(p.port, i))
		}
	})
	if err != nil {
		return err
	}
	err = b.joinRecords(r, image)
	run.at += r.lead.used
	for _, p := range r.ports {
		p.next += p.used
	}
	return err
}

// joinRecords goes through the windows as recordReader.join does.
func (b *block) joinRecords(r *recordReader, image func(port, i int) []byte) error {
	var unused tally
	for r.lead.used < r.lead.size {
		number := uint64(math.MaxUint64)
		for _, p := range r.ports {
			if ready, err := r.peek(p, &unused); !ready {
				return err
			}
			if p.has {
				number = min(number, p.head.number)
			}
		}
		if r.lead.repeated { // a fault of the file's writer, which the stream did not have
			r.lead.used++
			continue
		}
		shares := b.add(number, len(r.ports))
		for i, p := range r.ports {
			sh := &shares[i]
			sh.header, sh.complete, sh.image = header{}, false, nil
			if p.has && p.head.number == number {
				_, short := r.appendLost(nil, p.tile, &p.head)
				sh.header, sh.complete, sh.image = p.head, !short, image(i, p.used)
				p.used, p.last, p.hasLast = p.used+1, number, true
			}
		}
	}
	return nil
}
