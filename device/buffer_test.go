package device_test

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
)

func contents(t testing.TB, b *device.Buffer) []byte {
	t.Helper()
	data := make([]byte, b.Len())
	check(t, device.Copy(device.Wrap(data), 0, b, 0, b.Len()))
	return data
}

func random(n int) []byte {
	data := make([]byte, n)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(data)
	return data
}

func TestAlloc(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		for _, n := range []int{0, 1, 4097} {
			own, host := must(dev.Alloc(n)), must(dev.AllocHost(n))
			if own.Len() != n || (own.GPU() != nil) != dev.IsGPU() || (own.Bytes() == nil) != dev.IsGPU() {
				t.Errorf("Alloc(%d): %d bytes on %v", n, own.Len(), own.GPU())
			}
			if len(host.Bytes()) != n || host.GPU() != nil {
				t.Errorf("AllocHost(%d): %d bytes on %v", n, len(host.Bytes()), host.GPU())
			}
			if n > 0 && (own.Addr()|host.Addr())%64 != 0 {
				t.Errorf("addresses %#x and %#x are not on a cache line", own.Addr(), host.Addr())
			}
			own.Release()
			host.Release()
		}
		wantErrs(t, nil, map[string]error{"own": errOf(dev.Alloc(-1)), "host": errOf(dev.AllocHost(-1))})
	})
}

func TestOutOfMemoryIsSurvived(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		n := 1 << 50
		if dev.IsGPU() {
			n = dev.Info().Memory + 1<<30
		}
		wantErrs(t, device.ErrOutOfMemory, map[string]error{"too much": errOf(dev.Alloc(n))})
		check(t, dev.Err())
		must(dev.Alloc(1)).Release()
	})
}

func TestCopiesMatchAModel(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		const size = 100_000
		buffers := []*device.Buffer{device.Wrap(make([]byte, size)), must(dev.AllocHost(size)), must(dev.Alloc(size)), must(dev.Alloc(size))}
		model := random(len(buffers) * size)
		for i, b := range buffers {
			defer b.Release()
			check(t, device.Copy(b, 0, device.Wrap(model), i*size, size))
		}
		rng := rand.New(rand.NewPCG(1, 2))
		for range 200 {
			pair, n := rng.Perm(len(buffers)), rng.IntN(size/4)
			to, from := rng.IntN(size-n+1), rng.IntN(size-n+1)
			check(t, device.Copy(buffers[pair[0]], to, buffers[pair[1]], from, n))
			copy(model[pair[0]*size+to:][:n], model[pair[1]*size+from:])
		}
		for i, b := range buffers {
			if !bytes.Equal(contents(t, b), model[i*size:][:size]) {
				t.Errorf("buffer %d differs", i)
			}
		}
		a, b := buffers[0], buffers[2]
		wantErrs(t, nil, map[string]error{
			"past the destination": device.Copy(b, 1, a, 0, size), "past the source": device.Copy(b, 0, a, size, 1),
			"negative offset": device.Copy(b, -1, a, 0, 1), "negative length": device.Copy(b, 0, a, 0, -1),
			"no buffer": device.Copy(nil, 0, a, 0, 1), "slice": errOf(b.Slice(size, 1, nil)),
		})
	})
}

func TestSlicesCountReferences(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		whole := must(dev.Alloc(6))
		check(t, device.Copy(whole, 0, device.Wrap([]byte("abcdef")), 0, 6))
		done := 0
		outer := must(whole.Slice(1, 4, func() { done++ }))
		inner := must(outer.Slice(1, 2, nil))
		whole.Release()
		outer.Release()
		var wg sync.WaitGroup
		for range 4 {
			wg.Go(func() {
				for range 1000 {
					if err := inner.Retain(); err != nil {
						t.Error(err)
					}
					inner.Release()
				}
			})
		}
		wg.Wait()
		if got := string(contents(t, inner)); got != "cd" || done != 0 {
			t.Fatalf("the slice holds %q, and done ran %d times", got, done)
		}

		inner.Release()
		inner.Release()
		// Plain Go memory is not counted.
		if done != 1 || !outer.Released() || whole.Released() != dev.IsGPU() || inner.Bytes() != nil || inner.Arg() != 0 {
			t.Errorf("done ran %d times; released: outer %v, whole %v", done, outer.Released(), whole.Released())
		}
		other := device.Wrap(make([]byte, 1))
		wantErrs(t, device.ErrReleased, map[string]error{
			"retain": inner.Retain(), "slice": errOf(inner.Slice(0, 1, nil)),
			"read": device.Copy(other, 0, inner, 0, 1), "write": device.Copy(inner, 0, other, 0, 1),
		})
	})
}

func TestPin(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		const mib = 1 << 20
		all := random(3 * mib)
		data := all[mib : 2*mib]
		want := func(what string, data []byte, pinned bool) {
			t.Helper()
			if got := dev.IsPinned(data); got != (pinned && dev.IsGPU()) {
				t.Errorf("%s: IsPinned is %v", what, got)
			}
		}
		want("before Pin", data, false)
		for range 2 { // the second Pin fails if the first was not undone
			pinned, own := must(dev.Pin(data)), must(dev.Alloc(mib))
			want("all", data, true)
			part := must(pinned.Slice(100, 5000, nil))
			if part.Pinned() != dev.IsGPU() || own.Pinned() {
				t.Errorf("Pinned is %v for a slice of pinned memory, and %v after Alloc", part.Pinned(), own.Pinned())
			}
			part.Release()
			want("a part", data[100:5000], true)
			want("past the end", all[mib:], false)
			want("before the start", all[:2*mib], false)
			check(t, device.Copy(own, 0, pinned, 0, mib))
			if !bytes.Equal(contents(t, own), data) {
				t.Error("the copy differs")
			}
			own.Release()
			pinned.Release()
			want("after the release", data, false)
		}
		host := must(dev.AllocHost(mib))
		defer host.Release()
		want("from AllocHost", host.Bytes(), true)
		if host.Pinned() != dev.IsGPU() {
			t.Errorf("Pinned is %v after AllocHost", host.Pinned())
		}
		want("nothing", nil, false)
	})
}

func TestBorrow(t *testing.T) {
	dev := gputest.Open(t)
	const size = 4 << 20
	data := random(size)
	owner, host := must(dev.Alloc(size)), must(dev.AllocHost(size))
	defer owner.Release()
	defer host.Release()
	check(t, device.Copy(owner, 0, device.Wrap(data), 0, size))

	done := 0
	loan := must(dev.Borrow(owner.Addr()+16, size-16, func() { done++ }))
	if !bytes.Equal(contents(t, loan), data[16:]) {
		t.Error("the loan holds other bytes")
	}
	loan.Release()
	if done != 1 || !bytes.Equal(contents(t, owner), data) {
		t.Errorf("done ran %d times, or the owner's bytes changed", done)
	}
	wantErrs(t, nil, map[string]error{
		"past the end":    errOf(dev.Borrow(owner.Addr()+16, size-15, nil)),
		"negative length": errOf(dev.Borrow(owner.Addr(), -1, nil)),
		"pinned memory":   errOf(dev.Borrow(host.Addr(), 1, nil)),
		"Go memory":       errOf(dev.Borrow(device.Wrap(data).Addr(), 1, nil)),
	})
}

func TestReleaseGivesGPUMemoryBack(t *testing.T) {
	dev := gputest.Open(t)
	const size = 128 << 20
	before := must(dev.FreeMemory())
	for range 16 {
		b := must(dev.Alloc(size))
		part := must(b.Slice(0, 1, nil))
		b.Release()
		part.Release()
	}
	// The margin is for other users of the card; a leak would be four times as much.
	if lost := before - must(dev.FreeMemory()); lost > 4*size {
		t.Errorf("%d bytes are gone", lost)
	}
}
