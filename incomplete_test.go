package photonflow_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/photonflow/photonflow"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
)

func TestKeepIncomplete(t *testing.T) {
	const rows, cols, frames = 16, 400, 6
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	master := filepath.Join(t.TempDir(), "run_master_0.json")
	w, err := detector.Create(master, detector.WriterOptions{Rows: rows, Cols: cols})
	check(err)
	pixels := make([]uint16, frames*rows*cols)
	for i := range pixels {
		pixels[i] = uint16(3000 + i/(rows*cols)%2*4)
	}
	for _, y := range []int{3, 7} { // the second is beside the rows that are lost
		pixels[((frames-1)*rows+y)*cols+20] += 500
	}
	stack, err := frame.StackOf(pixels, rows, cols, 1)
	check(err)
	check(w.Write(stack))
	check(w.Commit())
	data := strings.Replace(master, "master_0.json", "d0_f0_0.raw", 1)
	b, err := os.ReadFile(data)
	check(err)
	last := b[len(b)/frames*(frames-1):]
	last[12], last[48] = 1, 1 // it has only its first packet
	check(os.WriteFile(data, b, 0o666))

	r, err := photonflow.Find(t.Context(), photonflow.Path(master), photonflow.Options{DarkFrames: 4, KeepIncomplete: true})
	check(err)
	if r.Stats.Frames != 2 || r.Clusters != 1 || r.Source.Salvaged != 1 {
		t.Errorf("%d frames, %d clusters and %+v", r.Stats.Frames, r.Clusters, r.Source)
	}
	run, err := detector.Open(master, detector.Options{Salvage: true})
	check(err)
	defer run.Close()
	if _, err := photonflow.Find(t.Context(), photonflow.Frames(run), photonflow.Options{DarkFrames: 4}); err == nil {
		t.Error("lost rows were searched as if they had come")
	}
}
