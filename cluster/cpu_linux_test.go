package cluster

import (
	"os"
	"runtime/debug"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/photonflow/photonflow/internal/raw"
)

// The kernels read whole vectors and halos, so the caller's frames are put against pages that cannot be read.
func TestCPUReadsOnlyItsFrames(t *testing.T) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	page := os.Getpagesize()
	mapped, err := unix.Mmap(-1, 0, 3*page, unix.PROT_NONE, unix.MAP_ANON|unix.MAP_PRIVATE)
	cpuMust(t, err)
	defer func() { cpuMust(t, unix.Munmap(mapped)) }()
	cpuMust(t, unix.Mprotect(mapped[page:2*page], unix.PROT_READ|unix.PROT_WRITE))
	room := raw.As[uint16](mapped[page : 2*page])
	for size := 3; size <= 9; size += 2 {
		for cols := 1; cols <= 33; cols++ {
			s := newCPUScene(4, 1+3*(cols%7), cols, cpuUsualPixel)
			s.photons = 0.2
			c := newCPUTrio(t, s, Options{Size: size, Threads: 1 + cols%3})
			data := s.frames(3)
			for _, placed := range [][]uint16{room[:len(data)], room[len(room)-len(data):]} {
				copy(placed, data)
				c.search(placed)
			}
			c.finish()
		}
	}
}
