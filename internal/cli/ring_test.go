package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/ring"
)

func uniqueRing() string { return fmt.Sprintf("photonflow-test-%d-%x", os.Getpid(), rand.Uint64()) }

// start runs a line beside the test. Its result wants that status, and returns the summary and standard error.
func (sh shell) start(ctx context.Context, line string) (result func(status int) (reply, string)) {
	var out, errs bytes.Buffer
	done := make(chan int, 1)
	go func() { done <- execute(ctx, strings.Fields(line+" --json"), &out, &errs) }()
	return func(want int) (r reply, stderr string) {
		sh.Helper()
		select {
		case status := <-done:
			if err := json.Unmarshal(out.Bytes(), &r); err != nil || status != want {
				sh.Fatalf("%s: status %d, want %d; %v\n%s%s", line, status, want, err, &out, &errs)
			}
		case <-time.After(time.Minute):
			sh.Fatalf("%s did not end", line)
		}
		return r, errs.String()
	}
}

// through sends to a lossless ring, and returns the summary of the line that reads it, in which NAME stands for it.
func (sh shell) through(send, read string) reply {
	sh.Helper()
	name := uniqueRing()
	sent := sh.start(sh.Context(), "ring send "+send+" "+name+" --mode lossless")
	r, _ := sh.start(sh.Context(), strings.ReplaceAll(read, "NAME", name)+" --force")(0)
	sent(0)
	return r
}

func TestRingSendToRecv(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh, on := newShell(t), " --device "+dev.Info().ID
		random := rand.New(rand.NewPCG(1, 2))
		rgba, signed := make([]uint8, 9*5*7*4), make([]int16, 9*5*7)
		for i := range rgba {
			rgba[i], signed[i/4] = uint8(random.Uint32()), int16(random.Uint32())
		}
		saveNpy(sh, "rgba.npy", rgba, 9, 5, 7, 4)
		saveNpy(sh, "part.npy", rgba[2*140:6*140], 4, 5, 7, 4)
		saveNpy(sh, "signed.npy", signed, 9, 5, 7)
		counts := make([]int32, 9*5*7)
		for i := range counts {
			counts[i] = int32(random.Uint32())
		}
		saveNpy(sh, "counts.npy", counts, 9, 5, 7)
		saveNpy(sh, "wide.npy", []int32{1, 2, 65535, 4}, 1, 2, 2)
		saveNpy(sh, "raw.npy", []uint16{1, 2, 65535, 4}, 1, 2, 2)
		sh.fails(exitFailed, "ring send signed.npy unused --int32", "not a .npy file of int32")
		for send, want := range map[string]string{
			"counts.npy --int32 --stack 4": "counts.npy", "counts.npy --int32 --protocol v0.6": "counts.npy",
			"wide.npy":           "raw.npy",
			"data.npy --slots 1": "data.npy", "data_master_0.json --stack 16 --protocol v0.6": "data.npy",
			"rgba.npy --rate 1000": "rgba.npy", "rgba.npy --frames 2:6 --stack 3": "part.npy", "signed.npy": "signed.npy",
		} {
			sh.has(sh.through(send+on, "ring recv NAME -o got.npy"+on), "finished", true, "missed_frames", 0)
			sh.same("got.npy", want)
		}
	})
}

func TestRingAsDataEqualsTheFile(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh, on := newShell(t), " --device "+dev.Info().ID
		sh.saveFrames("both.npy", slices.Concat(loadNpy[uint16](sh, "dark.npy"), loadNpy[uint16](sh, "data.npy")))
		sh.ok("pedestal dark.npy -o p.npz")
		for _, c := range []struct{ data, ring, line, out string }{
			{"data_master_0.json", "--stack 32" + on, "find %s --dark dark.npy", ".clust"},
			{"data.npy", "--slots 1" + on, "find %s --pedestal p.npz --frames 100 --hist h.npy --hist-bins 8", ".clust"},
			{"data.npy", "--stack 7 --device cpu", "find %s --dark dark.npy --frames 10:120 --batch 3", ".clust"},
			{"both.npy", "--stack 48 --slots 2" + on, "find %s --dark-frames 200 --frames 210:", ".clust"},
			{"both.npy", "--stack 7 --slots 2" + on, "hist %s --dark-frames 200 --bins 32", ".npy"},
			{"data.npy", "--slots 1" + on, "hist %s --bins 32", ".npy"},
		} {
			want := sh.json(fmt.Sprintf(c.line, c.data)+" --force -o want"+c.out, "...")
			got := sh.through(c.data+" "+c.ring, fmt.Sprintf(c.line, "ring://NAME")+on+" -o got"+c.out)
			sh.same("got"+c.out, "want"+c.out)
			sh.has(got, "finished", true, "frames", want["frames"], "settings", want["settings"], "source.dropped", 0)
		}
	})
}

func TestRingWriterIsLost(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh, on, name := newShell(t), " --device "+dev.Info().ID, uniqueRing()
		find := sh.start(t.Context(), "find ring://"+name+" --dark dark.npy -o got.clust --spectrum s.csv"+on)
		recv := sh.start(t.Context(), "ring recv "+name+" -o got.npy"+on)
		e, err := ring.NewExporter(dev, ring.Spec{Name: name, Height: testRows, Width: testCols, DType: frame.Uint16, Stack: 50}, ring.Policy{Mode: ring.Lossless})
		sh.must(err)
		defer e.Abort()
		sh.must(e.WaitForImporters(t.Context(), 2))
		sh.has(sh.json("ring info "+name), "protocol", "v0.5", "mode", "lossless", "stack", 50, "importers", 2)
		sh.ok("ring list", name)
		pixels := loadNpy[uint16](sh, "data.npy")[:50*testPixels]
		sh.saveFrames("want.npy", pixels)
		frames, err := frame.StackOf(pixels, testRows, testCols, 0)
		sh.must(err)
		sh.must(e.Export(t.Context(), frames.Array, nil, ring.Meta{Numbers: frames.Numbers}))
		sh.must(e.Drain(t.Context()))
		e.Abort()

		for _, result := range []func(int) (reply, string){find, recv} {
			r, stderr := result(exitFailed)
			if sh.has(r, "finished", false, "frames", 50); !strings.Contains(stderr, "without closing") {
				t.Errorf("the cause is not in %q", stderr)
			}
		}
		sh.same("got.npy.partial", "want.npy")
		sh.ok("find want.npy --dark dark.npy -o want.clust")
		sh.same("got.clust", "want.clust")
		sh.has(sh.json("info got.clust", "unfinished"), "finished", false)
		if got := sh.list("s.csv*") + " " + sh.list("got.npy*"); got != "s.csv.partial got.npy.partial" {
			t.Errorf("left %s", got)
		}
	})
}

func TestLatestRingAccountsForEveryFrame(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		sh, on, name := newShell(t), " --device "+dev.Info().ID, uniqueRing()
		find := sh.start(t.Context(), "find ring://"+name+" --dark dark.npy"+on)
		sh.start(t.Context(), "ring send data.npy "+name+" --readers 1"+on)(0)
		r, stderr := find(0)
		if dropped := r.count("source.dropped"); r.count("frames")+dropped != 150 || dropped > 0 != strings.Contains(stderr, "[dropped_frames]") {
			t.Errorf("%d frames searched and %d dropped, of 150\n%s", r.count("frames"), dropped, stderr)
		}
	})
}

func TestInterruptedSendAborts(t *testing.T) {
	sh, name := newShell(t), uniqueRing()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	sent := sh.start(ctx, "ring send data.npy "+name+" --mode lossless --rate 0.01 --device cpu")
	src, err := ring.OpenSource(t.Context(), device.CPU(), name)
	sh.must(err)
	defer src.Close()
	room, err := frame.New(device.CPU(), frame.Uint16, 1, testRows, testCols)
	sh.must(err)
	first, err := src.Read(t.Context(), room)
	sh.must(err)
	first.Release()
	cancel()
	r, _ := sent(130)
	sh.has(r, "finished", false, "frames", 1)
	if _, err := src.Read(t.Context(), room); !errors.Is(err, ring.ErrExporterLost) {
		t.Errorf("the reader got %v", err)
	}
}

func TestRingRefusalsDoNotWaitForAWriter(t *testing.T) {
	sh, name := newShell(t), uniqueRing()
	sh.write("old.npy", nil)
	saveNpy(sh, "wide.npy", make([]float64, 8), 2, 2, 2)
	sh.fails(exitFailed, "ring recv "+name+" -o old.npy", "old.npy")
	sh.fails(exitFailed, "hist ring://"+name+" --bins 4 -o old.npy", "old.npy")
	sh.fails(exitFailed, "find ring://"+name+" --pedestal none.npz", "none.npz")
	sh.fails(exitFailed, "ring info "+name, "no ring")
	sh.fails(exitFailed, "ring send wide.npy "+name, "float64")
	sh.fails(exitUsage, "ring send data.npy "+name+" --slots 11", "1 to 10")
}
