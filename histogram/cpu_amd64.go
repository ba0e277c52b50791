package histogram

import "golang.org/x/sys/cpu"

//go:generate go run -C _generate . -out ../cpu_amd64.s

func fastestKernels(c *config) cpuKernels {
	if !cpu.X86.HasAVX2 || !cpu.X86.HasPOPCNT {
		return portableKernels(c)
	}
	return cpuKernels{
		name:   "avx2",
		gather: gatherAVX2,
		list:   chooseList(c, listUint16AVX2, listTrackedAVX2, listFloat32AVX2, listFloat64AVX2),
		fold:   foldAVX2,
		add:    chooseAdd(c, paced(add8), paced(add16), paced(add32), paced(add64)),
	}
}

const offsetsPerPrefetch = 4

// paced has add fetch all of the next strip's counts as it goes: that stream costs less than a miss for each photon.
func paced(add func(counts []byte, offsets []uint32, pace int)) func([]byte, []uint32) {
	return func(counts []byte, offsets []uint32) {
		add(counts, offsets, len(counts)/(len(offsets)/offsetsPerPrefetch+1)+1)
	}
}

// setBits has, for each byte, the positions of its set bits: the permutation that packs those lanes together.
//
//nolint:unused // the assembly reads it
var setBits = func() (table [256][cpuLanes]uint8) {
	for mask := range table {
		lanes := table[mask][:0]
		for i := range uint8(cpuLanes) {
			if mask>>i&1 != 0 {
				lanes = append(lanes, i)
			}
		}
	}
	return table
}()

// gatherAVX2 is gatherGo.
//
//go:noescape
func gatherAVX2(tile, frames []byte, frameBytes int)

// listUint16AVX2 and the next three are their namesakes in Go.
//
//go:noescape
func listUint16AVX2(a *listArgs) (n int)

//go:noescape
func listTrackedAVX2(a *listArgs) (n int)

//go:noescape
func listFloat32AVX2(a *listArgs) (n int)

//go:noescape
func listFloat64AVX2(a *listArgs) (n int)

// foldAVX2 is foldGo.
//
//go:noescape
func foldAVX2(p *stripPedestal, window float64)

// add8 and the next three are addGo, each for counts of that many bits. They prefetch what follows counts,
// pace bytes on for every offsetsPerPrefetch. If that would skip lines, they prefetch their own counters instead.
//
//go:noescape
func add8(counts []byte, offsets []uint32, pace int)

//go:noescape
func add16(counts []byte, offsets []uint32, pace int)

//go:noescape
func add32(counts []byte, offsets []uint32, pace int)

//go:noescape
func add64(counts []byte, offsets []uint32, pace int)
