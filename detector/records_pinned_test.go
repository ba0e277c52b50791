package detector

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/raw"
)

// readInPieces reads a batch as for a GPU. The CPU has no pinned memory, so there it goes around Read.
func readInPieces(t *testing.T, r *Run, into frame.Array) []uint64 {
	t.Helper()
	records := r.reader.(*recordReader)
	if into.Buffer().Pinned() {
		stack := must(r.Read(t.Context(), into))
		defer stack.Release()
		if !records.pinned {
			t.Error("pinned memory was read like any other")
		}
		return stack.Numbers
	}
	records.pinned = true
	numbers := make([]uint64, min(into.Shape()[0], r.opt.To-r.at))
	positions, frames, err := records.read(into.Bytes(), numbers, r.at, &r.tally)
	if err != nil {
		t.Fatal(err)
	}
	r.at += positions
	return numbers[:frames]
}

func TestPinnedMemoryGetsEveryPixel(t *testing.T) {
	cases := []struct{ rows, cols, down, across int }{
		{512, 1024, 1, 1}, {256, 1024, 2, 1}, {257, 511, 1, 1}, {3, 5, 2, 1}, {130, 512, 1, 2},
	}
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		for seed, c := range cases {
			t.Run(fmt.Sprint(c), func(t *testing.T) {
				random := rand.New(rand.NewPCG(uint64(seed), 1))
				const last = 12
				lost := 2 + random.Uint64N(last-2) // by the last port, which puts the ports out of step
				f, ports := newFixture(t, "Jungfrau", c.rows, c.cols, c.down, c.across), c.down*c.across
				want := slices.DeleteFunc(upTo(1, last), func(n uint64) bool { return n == lost })
				for port := range ports {
					numbers := upTo(1, last)
					if port == ports-1 {
						numbers = want
					}
					y, x := port%c.down*c.rows, port/c.down*c.cols
					f.port(port, y, x, c.rows, c.cols, complete(maxPackets, numbers...))
				}
				master, rows, cols := f.master(nil), c.down*c.rows, c.across*c.cols
				for _, batch := range []int{1, 4, 11} {
					r := open(t, master, Options{Threads: 1 + random.IntN(5)})
					into := must(frame.NewHost(dev, frame.Uint16, batch, rows, cols))
					defer into.Release()
					var got []uint64
					for r.Tell() < r.Info().Frames {
						copy(into.Bytes(), bytes.Repeat([]byte{0xab}, into.ByteSize()))
						numbers := readInPieces(t, r, into)
						for i, v := range raw.As[uint16](into.Bytes())[:len(numbers)*rows*cols] {
							if n, y, x := numbers[i/(rows*cols)], i/cols%rows, i%cols; v != pixel(n, y, x) {
								t.Fatalf("batches of %d: frame %d, row %d, column %d is %d, want %d",
									batch, n, y, x, v, pixel(n, y, x))
							}
						}
						got = append(got, numbers...)
					}
					if !slices.Equal(got, want) {
						t.Errorf("batches of %d: got frames %v, want %v", batch, got, want)
					}
				}
			})
		}
	})
}
