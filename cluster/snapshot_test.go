package cluster_test

import (
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
)

// heapBytes returns the bytes that do takes from the heap, freed or not.
func heapBytes(do func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	do()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestReadingASumCopiesThatSumAlone(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		s := flatScene(1024, 1024, 1)
		*s.at(0, 1000, 900) += 402
		f := s.finder(t, dev, cluster.Options{Spectrum: true})
		must(f.Find(t.Context(), s.stack()))
		const slack = 256 << 10 // an image of the smallest type has four times that
		var spectrum cluster.Spectrum
		if got := heapBytes(func() { spectrum = must(f.Spectrum()) }); got > 8*2048+slack || spectrum.Counts[100] != 1 {
			t.Errorf("the spectrum took %d bytes, and has %d counts at 400 ADU", got, spectrum.Counts[100])
		}
		var hits []uint64
		if got := heapBytes(func() { hits = must(f.HitMap()) }); got > 8*s.pixels()+slack || hits[900*1024+1000] != 1 {
			t.Errorf("the hit map took %d bytes, and has %d hits", got, hits[900*1024+1000])
		}
	})
}

// Each frame has the same two photons, far apart. So a sum that is read between two batches has equal counts for both,
// and those are a whole number of batches.
func TestSumsReadDuringASearchHaveWholeBatches(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		const batch, frames, side = 7, 70, 96
		s := flatScene(side, side, frames)
		for i := range frames {
			*s.at(i, 2, 1) += 402
			*s.at(i, 90, 94) += 802
		}
		f := s.finder(t, dev, cluster.Options{Spectrum: true, Batch: batch, Epoch: 5, Threads: 3})
		reads := map[string]func() (first, second int){
			"spectrum": func() (int, int) {
				counts := must(f.Spectrum()).Counts
				return int(counts[100]), int(counts[200])
			},
			"hit map": func() (int, int) {
				hits := must(f.HitMap())
				return int(hits[1*side+2]), int(hits[94*side+90])
			},
			"statistics": func() (int, int) {
				stats := must(f.Stats())
				return stats.Frames, stats.Clusters - stats.Frames
			},
		}
		var readers sync.WaitGroup
		var reading atomic.Int32
		for name, read := range reads {
			reading.Add(1)
			readers.Go(func() {
				defer reading.Add(-1)
				for last, changes := 0, 0; changes < 20 && !t.Failed(); runtime.Gosched() {
					first, second := read()
					if first != second || first%batch != 0 || first < last {
						t.Errorf("the %s has %d and %d, after %d", name, first, second, last)
					}
					if first != last {
						changes++
					}
					last = first
				}
			})
		}
		searched := 0
		for ; reading.Load() > 0; searched += frames {
			must(f.Find(t.Context(), s.stack()))
			must(f.TrackedPedestal())
		}
		readers.Wait()
		for name, read := range reads {
			if first, second := read(); first != searched || second != searched {
				t.Errorf("in the end the %s has %d and %d, want %d", name, first, second, searched)
			}
		}
	})
}

func TestRestartIsANewFinder(t *testing.T) {
	eachBackend(t, func(t *testing.T, dev *device.Device, opt cluster.Options) {
		opt.Epoch, opt.PedestalWindow, opt.TrackNoise, opt.Spectrum, opt.DType = 8, 64, true, true, frame.Float64
		s := roughScene(1, 21, 35, 45) // it ends within an epoch
		f := s.finder(t, dev, opt)
		must(f.Find(t.Context(), s.stack()))
		ok(t, f.Restart())
		if frames := must(f.Stats()).Frames; frames != 45 {
			t.Errorf("the statistics have %d frames after a restart", frames)
		}
		ok(t, f.ResetSums())
		same(t, outcomeOf(f, must(f.Find(t.Context(), s.stack()))), s.want(t, opt))
	})
}

func TestAnotherFinderGoesOnFromTheTrackedPedestal(t *testing.T) {
	eachBackend(t, func(t *testing.T, dev *device.Device, opt cluster.Options) {
		s := roughScene(2, 21, 35, 60)
		opt.Epoch, opt.PedestalWindow, opt.DType = 8, 64, frame.Float64
		for _, opt.TrackNoise = range []bool{false, true} {
			want := s.want(t, opt)
			first, second := s.finder(t, dev, opt), s.finder(t, dev, opt)
			trained := must(first.Pedestal().Mean())
			found := must(first.Find(t.Context(), must(s.stack().Slice(0, 24))))
			ok(t, second.SetPedestal(must(first.TrackedPedestal())))
			found = append(found, must(second.Find(t.Context(), must(s.stack().Slice(24, 60))))...)

			got := outcomeOf(second, found)
			got.HitMap, got.Stats = want.HitMap, want.Stats // those are of the second part alone
			same(t, got, want)
			if !slices.Equal(must(first.Pedestal().Mean()), trained) {
				t.Error("the trained pedestal has changed")
			}
		}
	})
}

func TestRecordsOnBoth(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		s := roughScene(3, 21, 35, 40)
		var want []byte
		for _, c := range s.want(t, cluster.Options{}).Found {
			want = append(want, c.Records...)
		}
		for _, placement := range []cluster.Placement{cluster.OnHost, cluster.OnDevice, cluster.OnBoth} {
			var fromHost, fromDevice []byte
			for batch, err := range s.finder(t, dev, cluster.Options{Records: placement, Batch: 9}).Views(t.Context(), s.stack()) {
				ok(t, err)
				host, resident := must(batch.Records()), must(batch.DeviceRecords())
				if host.OnGPU() != (dev.IsGPU() && placement == cluster.OnDevice) || resident.OnGPU() != (dev.IsGPU() && placement != cluster.OnHost) {
					t.Fatalf("placement %d gives %v and %v", placement, host, resident)
				}
				fromHost = append(fromHost, downloaded(host)...)
				fromDevice = append(fromDevice, downloaded(resident)...)
				batch.Release()
				wantErr(t, second(batch.DeviceRecords()), device.ErrReleased)
			}
			if len(want) == 0 || !slices.Equal(fromHost, want) || !slices.Equal(fromDevice, want) {
				t.Errorf("placement %d: the records differ from the reference's", placement)
			}
		}
	})
}

func downloaded(a frame.Array) []byte {
	onHost := must(a.To(device.CPU()))
	defer onHost.Release()
	return slices.Clone(onHost.Bytes())
}
