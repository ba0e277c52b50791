package ring

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"os"
	"slices"
	"testing"
	"unsafe"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/shm"
)

// The bytes of v0.5 are those that cuda-link 1.1.0 leaves after five frames of this form.
func TestWireBytes(t *testing.T) {
	each(t, func(r *rig) {
		r.spec = Spec{Name: r.spec.Name, Height: 6, Width: 10, Channels: 4, DType: frame.Float16}
		for p, head := range map[Protocol]string{V05: "4450494301000000000000000300000005000000", V06: "3650494303000000010000000000000005000000"} {
			e, before := r.exporter(Policy{Protocol: p}), shm.Now()
			for i := range uint64(5) {
				check(r, e.Export(ctx, r.frames(1, 1), r.stream, Meta{[]uint64{100 + i}, 200, 300}))
			}
			s, at, want := must(shm.Open(r.spec.Name)), offsets[p], must(hex.DecodeString(head))
			b, stamp := s.Data, at.flag+21
			if !r.dev.IsGPU() {
				copy(want, p[3:]+"HFP")
			}
			if !bytes.Equal(b[:20], want) || hex.EncodeToString(b[at.flag:][:21]) != "000a000000060000000400000002100000e0010000" || shm.Removable && len(b) != at.size {
				r.Errorf("%s: got % x", p, b)
			}
			for i := range 6 {
				handle := b[at.slot+i/2*at.step+i%2*64:][:64]
				if bytes.Equal(handle, make([]byte, 64)) == r.dev.IsGPU() {
					r.Errorf("%s: handle %d is % x", p, i, handle)
				}
			}
			if p == V06 {
				stamp = 24 + 160 + 128 // the fifth frame is in slot 1
				if m := b[stamp:]; int(le.Uint32(b[20:])) != os.Getpid() || le.Uint64(m[8:]) != 104 || le.Uint64(m[16:]) != 200 || le.Uint64(m[24:]) != 300 {
					r.Errorf("%s: got % x", p, b)
				}
			}
			if when := math.Float64frombits(le.Uint64(b[stamp:])); when < before || when > shm.Now() {
				r.Errorf("%s: the time is %v, and the export began at %v", p, when, before)
			}
			if check(r, e.Close()); b[at.flag] != 1 || b[16] != 5 {
				r.Errorf("%s: after Close got % x", p, b)
			}
			s.Close()
		}
	})
}

func TestElementTypes(t *testing.T) {
	r := newRig(t, cpu)
	for dtype, want := range map[frame.DType][4]byte{
		frame.Uint8: {1, 8, 4}, frame.Uint16: {1, 16, 4}, frame.Int8: {0, 8, 4}, frame.Int16: {0, 16, 4},
		frame.Float16: {2, 16, 4}, frame.BFloat16: {2, 16, 5}, frame.Float32: {2, 32, 4},
		frame.Int32: {0, 32, 4},
	} {
		r.spec.DType, r.spec.Flags = dtype, 4
		e := r.exporter(Policy{})
		if got, info := [4]byte(e.wire.data[404+13:]), must(Describe(r.spec.Name)); got != want || info.Spec != r.spec {
			t.Errorf("%v: wrote % x, and read %+v", dtype, got, info.Spec)
		}
		check(t, e.Close())
	}
}

// A stock reader would take int32 for float32, so it must fail at the magic number.
func TestInt32HasNoStockMagic(t *testing.T) {
	spec := Spec{Name: "counts", Height: 64, Width: 64, Channels: 1, DType: frame.Int32, Slots: 3, Stack: 1}
	for p, l := range layouts {
		onGPU := newWire(l, spec, false)
		onGPU.data = make([]byte, l.size(3))
		onGPU.begin(spec, 1, 1, make([]device.Handle, 3), make([]device.Handle, 3))
		read := must(parseWire(onGPU.data))
		if magic := string(onGPU.data[:4]); magic != string(p[3:])+"GFP" || read.onHost {
			t.Errorf("%s: the magic number is %q, and on the host is %v", p, magic, read.onHost)
		}
		if got := must(read.spec(spec.Name)); got != spec {
			t.Errorf("%s: read %+v", p, got)
		}
	}
}

func TestInt32TakesOverAndHandsBackAName(t *testing.T) {
	each(t, func(r *rig) {
		for _, dtype := range []frame.DType{frame.Uint16, frame.Int32, frame.Uint16} {
			r.spec.DType = dtype
			e := r.exporter(Policy{})
			isStock := string(e.wire.data[:4]) == offsets[V05].magic
			info := must(Describe(r.spec.Name))
			if isStock != (r.dev.IsGPU() && dtype != frame.Int32) || info.DType != dtype || info.Stock {
				r.Errorf("%v: the magic number is %q, in %+v", dtype, e.wire.data[:4], info)
			}
			check(r, e.Close())
		}
	})
}

func TestDamagedHeaders(t *testing.T) {
	put := func(at int, n uint32) func([]byte) []byte {
		return func(b []byte) []byte { le.PutUint32(b[at:], n); return b }
	}
	for name, damage := range map[string]func([]byte) []byte{
		"magic": put(0, 1), "obsolete": put(0, 0x43495043), "no slots": put(12, 0), "11 slots": put(12, 11), "slots past the end": put(12, 10),
		"no width": put(405, 0), "huge width": put(405, math.MaxUint32), "kind": put(417, 0x1003), "bits": put(417, 0x4002), "size": put(421, 8193),
		"int32 from a stock writer": func(b []byte) []byte { return put(417, 0x2000)(put(421, 4*64*64)(b)) },
		"cut short":                 func(b []byte) []byte { return b[:432] }, "a stub": func(b []byte) []byte { return b[:3] },
	} {
		t.Run(name, func(t *testing.T) {
			if name == "cut short" && !shm.Removable {
				t.Skip("a segment has whole pages")
			}
			t.Parallel()
			r := newRig(t, cpu)
			r.segment(damage(stockHeader(V05, 64, 1)))
			wantErr(t, errOf(Describe(r.spec.Name)), ErrDamaged)
			wantErr(t, errOf(NewImporter(cpu, r.spec.Name, ImporterOptions{})), ErrDamaged)
		})
	}
}

func TestDamagedSideSegment(t *testing.T) {
	for name, damage := range map[string]func(*control){
		"magic": func(c *control) { c.magic.Store(1) }, "mode": func(c *control) { c.mode = 2 },
		"no stack": func(c *control) { c.stack = 0 }, "odd stack": func(c *control) { c.stack = 3 },
	} {
		r := newRig(t, cpu)
		damage(r.exporter(Policy{}).side.control)
		if _, err := Describe(r.spec.Name); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got the error %v", name, err)
		}
	}
	for name, damage := range map[string]func(*slotState){
		"count": func(s *slotState) { s.count = 1 << 40 }, "sequence": func(s *slotState) { s.sequence.Store(9) },
	} {
		r := newRig(t, cpu)
		e, in := r.exporter(Policy{Mode: Lossless}), r.importer()
		check(t, r.export(e, 1))
		damage(&e.side.slots[0])
		if _, _, err := in.Next(ctx, 0); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got the error %v", name, err)
		}
	}
}

// aligned copies data as if into a mapping, which nothing may reach beyond.
func aligned(data []byte) []byte {
	out := raw.Bytes(make([]uint64, len(data)/8+1))
	return slices.Clip(out[:copy(out, data)])
}

func FuzzHeaders(f *testing.F) {
	seed := make([]byte, unsafe.Sizeof(control{})+99)
	controlOf(seed).magic.Store(sideMagic)
	controlOf(seed).stack = 2
	f.Add(stockHeader(V05, 64, 1), seed)
	f.Add(stockHeader(V06, 2, 1), seed)
	tiny := stockHeader(V06, 2, 1)
	copy(tiny, "6HFP")
	f.Add(tiny, append(seed, make([]byte, 4*pageSize)...))
	f.Fuzz(func(t *testing.T, main, second []byte) {
		var spec Spec
		w, err := parseWire(aligned(main))
		if err == nil {
			w.shutDown()
			w.exporterPID()
			w.note(w.slotOf(w.index().Load()))
			w.handles(w.nSlots - 1)
			spec, err = w.spec("fuzz")
		}
		if second = aligned(second); err == nil {
			spec, err = parseSide(second, spec, w.onHost)
		}
		if err != nil {
			if !errors.Is(err, ErrDamaged) && !errors.Is(err, errNotReady) {
				t.Fatal(err)
			}
			return
		}
		check(t, spec.check())
		s := side{controlOf(second), &shm.Segment{Data: second}, spec}
		if len(s.numbers(spec.Slots-1)) != spec.Stack || w.onHost && len(s.pixels(spec.Slots-1)) != spec.slotBytes() {
			t.Errorf("the last slot does not fit %+v", spec)
		}
	})
}
