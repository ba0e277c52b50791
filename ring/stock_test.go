package ring

import (
	"os"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/shm"
)

// offsets are cuda-link's, for three slots, written out apart from the product's.
var offsets = map[Protocol]struct {
	magic                                  string
	slots, version, slot, step, flag, size int
}{
	V05: {"DPIC", 12, 4, 20, 128, 404, 433},
	V06: {"6PIC", 4, 8, 24, 160, 504, 528},
}

// stockHeader is a ring of three slots of uint16 frames, 64 wide.
func stockHeader(p Protocol, height int, session uint64) []byte {
	at := offsets[p]
	b := make([]byte, at.size)
	copy(b, at.magic)
	le.PutUint32(b[at.slots:], 3)
	le.PutUint64(b[at.version:], session)
	le.PutUint32(b[at.flag+1:], 64)
	le.PutUint32(b[at.flag+5:], uint32(height))
	le.PutUint32(b[at.flag+9:], 1)
	b[at.flag+13], b[at.flag+14] = 1, 16
	le.PutUint32(b[at.flag+17:], uint32(64*height*2))
	return b
}

// segment makes the ring's name hold these bytes.
func (r *rig) segment(data []byte) []byte {
	s := must(shm.Create(r.spec.Name, len(data)))
	r.Cleanup(func() { s.Close(); _ = shm.Remove(r.spec.Name) })
	copy(s.Data, data)
	return s.Data[:len(data)]
}

// A stock is a mock of cuda-link's exporter. On a GPU a child lends it slots. On the CPU, where no handle can be
// opened, they are planted in the importer.
type stock struct {
	*rig
	protocol Protocol
	data     []byte
	index    int
	lender   *child
	handles  [][2]device.Handle
	host     []frame.Array
}

func (r *rig) stock(p Protocol) *stock {
	s := &stock{rig: r, protocol: p, data: r.segment(make([]byte, offsets[p].size))}
	if r.dev.IsGPU() {
		s.lender = r.start(job{Role: "lend"}).ready()
		s.lender.hear(&s.handles)
	}
	for range 3 {
		s.host = append(s.host, must(frame.New(cpu, frame.Uint16, 1, 64, 64)))
	}
	s.begin(64, 1)
	return s
}

func (s *stock) begin(height int, session uint64) {
	at := offsets[s.protocol]
	copy(s.data, stockHeader(s.protocol, height, session))
	for i, h := range s.handles {
		copy(s.data[at.slot+i*at.step:], h[0][:])
		copy(s.data[at.slot+i*at.step+64:], h[1][:])
	}
	s.index = 0
}

func (s *stock) attach(in *Importer) {
	if s.lender == nil {
		in.conn = newConnection(must(openSegments(s.spec.Name)))
		for _, a := range s.host {
			in.conn.slots.add(a.Buffer(), nil)
		}
	}
	if info := must(in.Connect(ctx, patience)); !info.Stock || info.Protocol != s.protocol || !info.OnGPU {
		s.Fatalf("connected to %+v", info)
	}
}

func (s *stock) publish(n int) {
	for range n {
		at, slot := offsets[s.protocol], s.index%3
		if s.index++; s.lender != nil {
			s.lender.do(order{Frames: s.index, Slot: slot, Delay: 5 * time.Millisecond})
		} else {
			s.fill(s.host[slot], uint64(s.index))
		}
		if meta := s.data[at.slot+slot*at.step+128:]; s.protocol == V06 {
			le.PutUint64(meta[8:], uint64(s.index))
			le.PutUint64(meta[16:], 777)
			le.PutUint32(meta[24:], 9)
		}
		le.PutUint32(s.data[16:], uint32(s.index))
	}
}

func TestStockExporter(t *testing.T) {
	each(t, func(r *rig) {
		for p := range offsets {
			r.run(p, func(r *rig) {
				in := r.importer()
				s := r.stock(p)
				s.attach(in)
				r.expect(in, 0, NoFrame, nil)
				s.publish(1)
				r.take(in, 1, 0)
				r.expect(in, time.Millisecond, NoFrame, nil)

				s.publish(4)
				f := r.view(in, 5, 3)
				if p == V06 && (f.SourceTime != 777 || f.StreamID != 9) {
					r.Errorf("got %+v", f.Meta)
				}
				s.publish(1) // of three slots, one more frame is safe
				check(r, f.Release(r.stream))
				f = r.view(in, 6, 0)
				s.publish(2) // and after two the exporter may be at work on ours
				wantErr(r, f.Release(r.stream), ErrOverwritten)

				f = r.view(in, 8, 1)
				s.begin(32, 2)
				wantErr(r, f.Release(r.stream), ErrOverwritten)
				r.expect(in, patience, Reconnecting, nil)
				s.attach(in)
				s.publish(2)
				if f = r.view(in, 2, 1); f.Array.Shape()[1] != 32 {
					r.Errorf("after the restart got %v", f.Array)
				}
				check(r, f.Release(r.stream))

				s.data[offsets[p].flag] = 1
				r.expect(in, patience, Shutdown, nil)
				r.expect(in, 0, Reconnecting, nil)
				if got := in.Stats(); got.Frames != 5 || got.Missed != 5 || got.Overwritten != 2 {
					r.Errorf("got %+v", got)
				}
			})
		}
	})
}

func TestLiveStockExporterKeepsItsName(t *testing.T) {
	r := newRig(t, cpu)
	data := r.segment(stockHeader(V06, 64, 1))
	le.PutUint32(data[20:], uint32(os.Getpid()))
	wantErr(t, errOf(NewExporter(cpu, r.spec, Policy{})), ErrNameTaken)
	if _, err := NewImporter(cpu, r.spec.Name, ImporterOptions{}); err == nil {
		t.Error("the CPU attached to a ring on a GPU")
	}
	data[offsets[V06].flag] = 1
	check(t, r.exporter(Policy{Protocol: V06}).Close())
}
