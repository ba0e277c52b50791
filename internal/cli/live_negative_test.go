package cli

import (
	"slices"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/ring"
)

func TestLiveShowsNegativeSignalsAsPositive(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		// A saved pedestal turns the flag on by itself.
		for _, origin := range []string{
			"--dark dark.npy --negative", "--pedestal p.npz",
			"--pedestal p.npz --detector jungfrau",
		} {
			t.Chdir(t.TempDir())
			sh := shell{t}
			sh.saveFrames("dark.npy", darkBoard.frames(200))
			sh.ok("pedestal dark.npy --negative -o p.npz")
			in, out := liveRingName("in"), liveRingName("out")
			b := sh.startLive(dev, "ring://"+in+" --epoch 0 --acquisitions 1 "+
				"--export-subtracted --export "+out+" "+origin)
			s := b.newSender()
			lit := darkBoard
			lit.photon, lit.atPixel = -500, 3*testCols+5
			s.sendBoard(lit, 50)
			b.await(50, 0)
			reader, err := ring.NewImporter(dev, out, ring.ImporterOptions{})
			sh.must(err)
			b.awaitSum("pixel?x=5&y=3", 0)
			s.sendBoard(lit, 50)
			b.await(100, 0)

			var want []float64
			for _, value := range lit.frames(2)[testPixels:] {
				want = append(want, float64(lit.level-int(value)))
			}
			b.watchImage("the mirrored frame", "feed/frame", want)
			// The bins are 4 ADU wide, from -512.5.
			if got := feedOf[float64](b, "pixel?x=5&y=3"); got[(496+512)/4] != 25 ||
				got[(504+512)/4] != 25 {
				t.Errorf("%s: the pixel's histogram has no peaks at 500 ± 4: %v", origin, got)
			}
			f, outcome, err := reader.NextOnHost(t.Context(), 30*time.Second)
			if outcome != ring.NewFrame {
				t.Fatalf("%s: %v, %v", origin, outcome, err)
			}
			got := raw.As[float32](f.Array.Bytes())
			equal := func(a float32, b float64) bool { return float64(a) == b }
			if !slices.EqualFunc(got, want, equal) {
				t.Errorf("%s: the exported signal is %v, want %v",
					origin, got[lit.atPixel], want[lit.atPixel])
			}
			sh.must(f.Release(nil))
			sh.must(reader.Close())
			sh.must(s.Close())
			sh.has(b.summary(0), "clusters", 100)
		}
	})
}
