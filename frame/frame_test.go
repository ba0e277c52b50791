package frame_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"unsafe"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

func must[T any](x T, err error) T {
	if err != nil {
		panic(err)
	}
	return x
}

func errOf[T any](_ T, err error) error { return err }

func matchesGo[T frame.Element](t *testing.T) {
	t.Helper()
	var x T
	if d := frame.DTypeOf[T](); d.String() != fmt.Sprintf("%T", x) || d.Size() != int(unsafe.Sizeof(x)) {
		t.Errorf("%T is %v, of %d bytes", x, d, d.Size())
	}
}

func TestDTypes(t *testing.T) {
	for _, check := range []func(*testing.T){
		matchesGo[bool], matchesGo[int8], matchesGo[int16], matchesGo[int32], matchesGo[int64], matchesGo[uint8],
		matchesGo[uint16], matchesGo[uint32], matchesGo[uint64], matchesGo[float32], matchesGo[float64],
		matchesGo[complex64], matchesGo[complex128],
	} {
		check(t)
	}
	for d := frame.Bool; d <= frame.Complex128; d++ {
		var back frame.DType
		if err := json.Unmarshal(must(json.Marshal(d)), &back); err != nil || back != d {
			t.Errorf("%v came back as %v: %v", d, back, err)
		}
	}
	if frame.Float16.Size() != 2 || frame.BFloat16.Size() != 2 || frame.DType(99).Size() != 0 || frame.DType(99).String() != "DType(99)" {
		t.Error("a type that Go lacks has the wrong size or name")
	}
}

func TestShapes(t *testing.T) {
	for _, c := range []struct {
		shape []int
		size  int
	}{{nil, 1}, {[]int{0}, 0}, {[]int{3, 0, 2}, 0}, {[]int{2, 3, 4}, 24}} {
		a := must(frame.New(device.CPU(), frame.Float32, c.shape...))
		if a.Size() != c.size || len(a.Bytes()) != 4*c.size || len(must(frame.Data[float32](a))) != c.size {
			t.Errorf("%v: %d elements in %d bytes", c.shape, a.Size(), len(a.Bytes()))
		}
	}
}

func TestRefusals(t *testing.T) {
	a := must(frame.Of(make([]uint16, 12), 3, 2, 2))
	s := must(frame.NewStack(a, 0))
	short := frame.Stack{Array: a, Numbers: s.Numbers[:1]}
	for i, c := range []struct {
		want string
		err  error
	}{
		{"want one of", errOf(frame.ParseDType("none"))},
		{"not an element type", errOf(frame.ByteSize(0, 1))},
		{"negative", errOf(frame.ByteSize(frame.Uint8, 0, -1))},
		{"too large", errOf(frame.ByteSize(frame.Uint16, math.MaxInt/2+1))},
		{"too large", errOf(frame.ByteSize(frame.Uint8, 0, 1<<32, 1<<32))},
		{"65 dimensions", errOf(frame.ByteSize(frame.Uint8, make([]int, 65)...))},
		{"do not make the shape", errOf(frame.Of(make([]int32, 5), 2, 2))},
		{"no buffer", errOf(frame.FromBuffer(nil, 0, frame.Uint8))},
		{"does not fit", errOf(frame.FromBuffer(a.Buffer(), 2, frame.Uint16, 12))},
		{"not aligned", errOf(frame.FromBuffer(a.Buffer(), 1, frame.Uint16, 1))},
		{"uint16, not int16", errOf(frame.Data[int16](a))},
		{"none given", errOf(frame.Data[int16](frame.Array{}))},
		{"not within", errOf(a.Slice(2, 4))},
		{"not within", errOf(a.Slice(2, 1))},
		{"not within", errOf(must(frame.Of([]bool{true})).Slice(0, 0))},
		{"cannot become", errOf(a.Reshape(5))},
		{"(frames, rows, cols)", errOf(frame.NewStack(must(a.Reshape(12)), 0))},
		{"0×2 pixels", errOf(frame.StackOf([]uint16{}, 0, 2, 0))},
		{"do not make the shape", errOf(frame.StackOf(make([]uint16, 5), 2, 2, 0))},
		{"want uint16 frames of 1×4", s.Check(frame.Uint16, 1, 4)},
		{"want int16", s.Check(frame.Int16, 2, 2)},
		{"1 numbers for 3 frames", short.Check(frame.Uint16, 2, 2)},
		{"1 numbers for 3 frames", errOf(short.Slice(0, 2))},
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.want) {
			t.Errorf("case %d: error %v, want %q", i, c.err, c.want)
		}
	}
}

func TestImageIsOneFrame(t *testing.T) {
	s := must(frame.NewStack(must(frame.Of(make([]uint16, 6), 2, 3)), 7))
	if err := s.Check(frame.Uint16, 2, 3); err != nil || !slices.Equal(s.Numbers, []uint64{7}) {
		t.Errorf("numbers %v, error %v", s.Numbers, err)
	}
}

func TestSlicesOfSlicesMatchGo(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		rng := rand.New(rand.NewPCG(1, 2))
		for range 30 {
			n, rows, cols := rng.IntN(20), 1+rng.IntN(4), 1+rng.IntN(4)
			want := make([]int32, n*rows*cols)
			for i := range want {
				want[i] = rng.Int32()
			}
			whole := must(must(frame.Of(want, n, rows, cols)).To(dev))
			s, first := must(frame.NewStack(whole, 50)), 50
			for range 3 {
				to := rng.IntN(s.Len() + 1)
				from := rng.IntN(to/2 + 1)
				s, want, first = must(s.Slice(from, to)), want[from*rows*cols:to*rows*cols], first+from
				got := must(frame.Data[int32](must(s.To(device.CPU()))))
				if !slices.Equal(got, want) || s.Check(frame.Int32, rows, cols) != nil || s.Len() > 0 && s.Numbers[0] != uint64(first) {
					t.Fatalf("%d:%d gives %v numbered %v, want %v from %d", from, to, got, s.Numbers, want, first)
				}
			}
			if whole.Shape()[0] != n || whole.OnGPU() != dev.IsGPU() || (errOf(frame.Data[int32](whole)) != nil) != dev.IsGPU() {
				t.Errorf("the whole is now %v, on the GPU: %v", whole, whole.OnGPU())
			}
			whole.Release()
		}
	})
}

func TestViewsShareOneReference(t *testing.T) {
	loan := must(device.Wrap(make([]byte, 4)).Slice(0, 4, nil))
	a := must(frame.FromBuffer(loan, 0, frame.Uint8, 4))
	view := must(must(a.Reshape(2, 2)).Slice(1, 2))
	view.Bytes()[0] = 9
	if err := view.Retain(); err != nil {
		t.Fatal(err)
	}
	a.Release()
	if got := a.Bytes(); !slices.Equal(got, []byte{0, 0, 9, 0}) {
		t.Errorf("the array holds %v", got)
	}
	view.Release()
	for _, err := range []error{a.Err(), a.Retain(), errOf(frame.Data[uint8](view)), errOf(a.To(device.CPU()))} {
		if !errors.Is(err, device.ErrReleased) {
			t.Errorf("after the release: error %v", err)
		}
	}
}
