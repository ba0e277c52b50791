package cli

import (
	"slices"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
)

// awaitImage waits until a feed shows so many times the counts of a file.
func awaitImage[T uint32 | uint64](b *beamline, feed, path string, times int) {
	b.Helper()
	want := loadNpy[T](b.shell, path)
	b.until(feed+" to show "+path, func() bool {
		return slices.EqualFunc(feedOf[float32](b, feed), want, func(got float32, n T) bool { return got == float32(times)*float32(n) })
	})
}

func TestLiveImagesEqualThoseOfFind(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := newImagingShell(t)
		const cuts = " --gain gain.npy --roi 2:40,0:33 --isolated"
		const flags = cuts + " --eta eta.npz --zoom 3 --image i.npy --photons p.npy --spectrum s.csv --write-eta e.npz"
		found := sh.json(findRaw + "-o want.clust --device cpu" + flags)
		sh.ok(findRaw + "--energy 12:20 --hitmap pileup.npy --device cpu" + cuts)
		const dragged = "energy-image?lo=12.01&hi=19.99" // the nearest edges of the slices are 12 and 20

		r := sh.newReceiver("data_master_0.json")
		b := sh.startLive(dev, r.Address()+" --dark dark_master_0.json -o out --acquisitions 4"+flags)
		for i, times := range []int{1, 2, 1} {
			if i == 2 {
				b.press("reset-sums", "")
				awaitImage[uint32](b, "feed/image", "i.npy", 0)
			}
			r.replay("data_master_0.json", "run")
			b.await(uint64(150*(i+1)), 0)
			awaitImage[uint32](b, "feed/image", "i.npy", times)
			awaitImage[uint64](b, dragged, "pileup.npy", times)
		}
		r.replay("data_master_0.json", "run")
		sh.has(b.summary(0), "clusters", 4*found.count("clusters"), "last_acquisition.cuts", found["cuts"], "last_acquisition.line", found["line"])

		for _, stem := range []string{"out/acq_000001", "out/acq_000003"} {
			sh.same("want.clust", stem+".clust")
			for _, name := range []string{"i.npy", "p.npy", "s.csv"} {
				sh.same(name, stem+"_"+name)
			}
		}
		sh.json("merge -o sum.npy i.npy out/acq_000002_i.npy")
		sh.has(sh.json("merge -o sum.npz e.npz out/acq_000002_e.npz"), "eta.photons", []int{2 * found.count("clusters")})
	})
}
