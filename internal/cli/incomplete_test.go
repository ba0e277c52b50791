package cli

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"image"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/zmtp"
	"github.com/photonflow/photonflow/pedestal"
)

// A MOENCH03's packet has 8 rows of 400 pixels.
const lossyRows, lossyCols, lossyFrames = 48, 400, 150

// lossyShell has a whole run in whole/, and in lossy/ the same without a packet of some frames; -1 is none.
func lossyShell(t *testing.T, lost func(frame int) int) shell {
	t.Chdir(t.TempDir())
	sh := shell{t}
	for _, folder := range []string{"whole", "lossy"} {
		sh.ok(fmt.Sprintf("simulate %s --rows %d --cols %d --darks 200 --frames %d --format raw", folder, lossyRows, lossyCols, lossyFrames))
	}
	const path, packetBytes, size = "lossy/data_d0_f0_0.raw", 6400, 112 + 2*lossyRows*lossyCols
	b := sh.read(path)
	for i := range lossyFrames {
		if record, packet := b[i*size:], lost(i); packet >= 0 {
			record[12]--
			record[48] &^= 1 << packet
			copy(record[112+packet*packetBytes:], bytes.Repeat([]byte{0xff}, packetBytes))
		}
	}
	sh.write(path, b)
	return sh
}

func everyThird(frame int) int {
	if frame%3 != 1 {
		return -1
	}
	return frame / 3 % 6
}

const (
	wholeRun = "whole/data_master_0.json --dark whole/dark_master_0.json "
	lossyRun = "lossy/data_master_0.json --dark whole/dark_master_0.json --keep-incomplete "
)

// With a fixed pedestal the clusters are those of the whole run, less those that reach a lost row.
func TestKeepIncomplete(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh := lossyShell(t, everyThird)
		for _, size := range []int{3, 9} {
			flags := fmt.Sprintf("--epoch 0 --force --size %d --batch %[1]d --device %s ", size, dev.Info().ID)
			sh.json("find "+wholeRun+flags+"-o whole.clust", "...")
			r := sh.json("find "+lossyRun+flags+"-o kept.clust --hitmap hits.npy", "salvaged_frames", "unchecked_pedestal")
			kept, hits, clusters := sh.clusters("kept.clust"), make([]uint64, lossyRows*lossyCols), 0
			for f, all := range sh.clusters("whole.clust") {
				var want []byte
				lost := image.Rect(0, 8*everyThird(f), lossyCols, 8*everyThird(f)+8)
				for i := range all.Len() {
					if x, y := all.XY(i); everyThird(f) < 0 || !image.Pt(x, y).In(lost.Inset(-size/2)) {
						want = append(want, all.Records[i*all.RecordSize():][:all.RecordSize()]...)
						hits[y*lossyCols+x]++
						clusters++
					}
				}
				if !bytes.Equal(kept[f].Records, want) {
					t.Fatalf("size %d: frame %d has %d clusters, want %d", size, f, kept[f].Len(), len(want)/all.RecordSize())
				}
			}
			sh.has(r, "frames", lossyFrames, "skipped_frames", 0, "clusters", clusters, "settings.keep_incomplete", true,
				"source.salvaged", 50, "source.lost_pixels", 50*8*lossyCols, "clusters_at_lost_rows", r.count("stats.clusters")-clusters)
			if !slices.Equal(loadNpy[uint64](sh, "hits.npy"), hits) || r.count("clusters_at_lost_rows") == 0 {
				t.Errorf("size %d: the hit map is not that of the clusters, or none was removed", size)
			}
		}
		sh.json("find " + wholeRun + "--keep-incomplete -o a.clust")
		sh.json("find " + wholeRun + "-o b.clust")
		sh.same("a.clust", "b.clust")
		sh.fails(2, "find a.clust --keep-incomplete", "--keep-incomplete is for frames")
	})
}

func TestKeepIncompleteWithCures(t *testing.T) {
	sh := lossyShell(t, func(int) int { return 2 })
	sh.fails(2, "find "+lossyRun+"--common-mode adc", "--keep-incomplete cannot go with --common-mode")
	want := sh.json("find "+lossyRun+"--epoch 0 -o up.clust", "...").count("stats.clusters")
	sh.has(sh.json("find "+lossyRun+"--relock", "..."), "stats.relocks", 0)

	const size = 112 + 2*lossyRows*lossyCols
	for _, path := range []string{"lossy/data_d0_f0_0.raw", "whole/dark_d0_f0_0.raw"} {
		b := sh.read(path)
		for at := 0; at < len(b); at += 2 {
			if word := binary.LittleEndian.Uint16(b[at:]); at%size >= 112 && word != 0xffff {
				binary.LittleEndian.PutUint16(b[at:], 16000-word)
			}
		}
		sh.write(path, b)
	}
	r := sh.json("find "+lossyRun+"--epoch 0 --negative", "salvaged_frames", "unchecked_pedestal")
	if got := r.count("stats.clusters"); got < want*99/100 || got > want*101/100 {
		t.Errorf("%d clusters were found in the mirrored run, and %d in the run", got, want)
	}
}

func TestLostRowsReachNoPedestalOrHistogram(t *testing.T) {
	sh := lossyShell(t, func(int) int { return 2 })
	sh.ok("pedestal whole/dark_master_0.json -o trained.npz")
	sh.json("find "+lossyRun+"--save-pedestal tracked.npz", "salvaged_frames", "unchecked_pedestal")
	mean := func(path string) []float64 {
		p, err := pedestal.Load(path, pedestal.Options{})
		sh.must(err)
		values, err := p.Mean()
		sh.must(err)
		return values
	}
	trained, tracked := mean("trained.npz"), mean("tracked.npz")
	for y := range lossyRows {
		if same := slices.Equal(trained[y*lossyCols:][:lossyCols], tracked[y*lossyCols:][:lossyCols]); same != (y/8 == 2) {
			t.Errorf("row %d: is its pedestal unchanged? %t", y, same)
		}
	}

	sh = lossyShell(t, everyThird)
	const line = "find lossy/data_master_0.json --dark-frames 40 --epoch 0 --hist-bins 20 --batch 7 "
	sh.json(line+"--keep-incomplete --hist kept.npy --save-pedestal kept.npz", "frames_not_counted", "...")
	sidecar := string(sh.read("kept.npy.json"))
	sh.ok(line + "--hist-range -200:3000 --keep-incomplete --hist kept.npy --force")
	sh.ok(line + "--hist-range -200:3000 --hist skipped.npy --save-pedestal skipped.npz")
	sh.same("kept.npy", "skipped.npy")
	if !slices.Equal(mean("kept.npz"), mean("skipped.npz")) {
		t.Error("incomplete frames were trained on")
	}
	var lo float64
	if _, err := fmt.Sscan(strings.SplitN(strings.Split(sidecar, `"lo":`)[1], ",", 2)[0], &lo); err != nil || lo < -1500 {
		t.Errorf("the range begins at %v, as if it were taken from lost rows; %v", lo, err)
	}
}

func TestKeepIncompleteInScanAndLive(t *testing.T) {
	sh := lossyShell(t, everyThird)
	clusters := sh.json("find "+lossyRun+"-o find.clust", "...").count("clusters")
	sh.has(sh.json("scan "+lossyRun+"-o scanned", "..."), "frames", lossyFrames, "clusters", clusters)

	run, err := detector.Open("lossy/data_master_0.json", detector.Options{})
	sh.must(err)
	defer run.Close()
	pub, err := detector.Listen("127.0.0.1:0", run)
	sh.must(err)
	defer pub.Close()
	b := sh.startLive(device.CPU(), pub.Address()+" --dark whole/dark_master_0.json --keep-incomplete --acquisitions 1 -o live")
	sh.must(pub.Replay(context.Background(), run, detector.ReplayOptions{}))
	sh.has(b.summary(0), "account.processed", lossyFrames, "account.incomplete", 0)
	sh.same("find.clust", "live/acq_000001.clust")
}

// twoPorts stands in for the receivers of two ports of 4×6 pixels.
type twoPorts struct {
	shell
	listeners [2]net.Listener
	conns     [2]*zmtp.Conn
}

func newTwoPorts(t *testing.T) *twoPorts {
	t.Chdir(t.TempDir())
	r := &twoPorts{shell: shell{t}}
	for r.listeners[1] == nil {
		first, err := net.Listen("tcp", "127.0.0.1:0")
		r.must(err)
		t.Cleanup(func() { first.Close() })
		if second, err := net.Listen("tcp", fmt.Sprint("127.0.0.1:", first.Addr().(*net.TCPAddr).Port+1)); err == nil {
			r.listeners = [2]net.Listener{first, second}
			t.Cleanup(func() { second.Close() })
		}
	}
	return r
}

func (r *twoPorts) startLive(flags string) *beamline {
	b := r.shell.startLive(device.CPU(), fmt.Sprintf("tcp://%s --udp-ports 2 %s", r.listeners[0].Addr(), flags))
	for port, l := range r.listeners {
		c, err := l.Accept()
		r.must(err)
		r.Cleanup(func() { c.Close() })
		r.conns[port], err = zmtp.Publish(c)
		r.must(err)
	}
	return b
}

func (r *twoPorts) send(port int, parts ...[]byte) {
	for i, part := range parts {
		_, err := r.conns[port].Write(append(zmtp.AppendPart(nil, len(part), i+1 < len(parts)), part...))
		r.must(err)
	}
}

func (r *twoPorts) end(port int) { r.send(port, []byte(`{"jsonversion":5, "data":0}`)) }

// frames sends dark frames of the acquisition that begins at origin.
func (r *twoPorts) frames(port, origin int, indexes ...int) {
	for _, i := range indexes {
		head := fmt.Appendf(nil, `{"jsonversion":5, "data":1, "detshape":[1, 2], "shape":[6, 4], "detType":5, "packetNumber":1, `+
			`"fileIndex":%d, "frameIndex":%d, "frameNumber":%d}`, origin, i, origin+i)
		r.send(port, head, bytes.Repeat(binary.LittleEndian.AppendUint16(nil, uint16(3000+i%2*4)), 4*6))
	}
}

func TestLiveTellsAtOnceOfPortsThatPickDifferentFrames(t *testing.T) {
	r := newTwoPorts(t)
	b := r.startLive("--dark-frames 4")
	r.frames(0, 1, 0, 50, 101, 151, 202)
	r.frames(1, 1, 0, 51, 102, 153, 204)
	b.until("the note", func() bool { return strings.Contains(b.stderr.String(), "set rx_zmqfreq 1") })
	b.interrupt()
}

func TestLiveKeepsAPortMaskedThatHadNoDarks(t *testing.T) {
	r := newTwoPorts(t)
	b := r.startLive("--dark-frames 4 --acquisitions 2")
	r.end(1)
	r.frames(0, 1, 0, 1, 2, 3, 4, 5)
	r.end(0)
	b.await(2, 4)
	for port := range 2 {
		r.frames(port, 100, 0, 1, 2)
		r.end(port)
	}
	r.has(b.summary(0), "account.processed", 5, "clusters", 0)
	if told := b.stderr.String(); !strings.Contains(told, "[silent_ports]") || !strings.Contains(told, "24 pixels stay masked") {
		t.Errorf("live has told:\n%s", told)
	}
}
