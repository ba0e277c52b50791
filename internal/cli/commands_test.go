package cli

import (
	"bytes"
	"image/png"
	"math"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/internal/demo"
	"github.com/photonflow/photonflow/pedestal"
)

func TestPedestalCommand(t *testing.T) {
	sh := newShell(t)
	saveNpy(sh, "tiny.npy", []uint16{9, 9, 10, 20, 14, 20, 9, 9}, 4, 1, 2)
	sh.has(sh.json("pedestal tiny.npy --frames 1:3 --threads 1 -o tiny.npz", "..."), "frames", 2, "rows", 1, "cols", 2)
	p, err := pedestal.Load("tiny.npz", pedestal.Options{})
	sh.must(err)
	mean, _ := p.Mean()
	noise, _ := p.Noise()
	if got := append(mean, noise...); !slices.Equal(got, []float64{12, 20, 2, 0}) {
		t.Errorf("mean and noise are %v", got)
	}

	sh.ok("pedestal dark_master_0.json -o p.npz --pedestal-window 80", "200 used, 0 skipped", "p.npz")
	sh.has(sh.json("find data.npy --pedestal p.npz -o a.clust"), "settings.pedestal_window", 80, "settings.epoch", 10)
	sh.json(findNpy + "--pedestal-window 80 -o b.clust")
	sh.same("a.clust", "b.clust")
	sh.has(sh.json("find data.npy --pedestal p.npz --pedestal-window 500"), "settings.pedestal_window", 500)

	sh.fails(exitUsage, "pedestal dark.npy -o p.npy", ".npz")
	sh.fails(exitUsage, "pedestal dark.npy --write-mask dark.npy --force", "would replace the input")
	sh.fails(exitFailed, "pedestal dark.npy -o p.npz", "--force")
	sh.fails(exitFailed, "pedestal dark.npy -o q.npz --frames 1", "at least 2")
	sh.ok("pedestal dark.npy -o p.npz --force")
}

func TestPedestalWithNoOutputOnlyChecks(t *testing.T) {
	sh := newShell(t)
	before := sh.list("*")
	sh.has(sh.json("pedestal dark.npy"), "frames", 200, "outputs", []int{})
	sh.json("pedestal dark.npy --frames 50", "few_darks")
	if after := sh.list("*"); after != before {
		t.Errorf("the folder had %s, and now has %s", before, after)
	}
}

func TestInfoCommand(t *testing.T) {
	sh := newShell(t)
	sh.has(sh.json("info dark.npy"), "format", "npy", "frames", 200, "rows", testRows, "cols", testCols, "warnings", []int{})
	sh.has(sh.json("info data_master_0.json"), "format", "raw", "detector", "Moench", "frames", 150)
	sh.ok("info data_d0_f0_0.raw", "40x48", "exposure 10µs")
	sh.fails(exitFailed, "info absent.clust", "absent.clust")

	total := sh.json(findNpy + "--size 5 -o found").count("clusters")
	sh.ok("info found", "5×5 int32", "dark: dark.npy")
	whole := sh.read("found")
	sh.write("bare.clust", whole)
	sh.fails(exitFailed, "info bare.clust", "not 3×3 int32")
	sh.has(sh.json("info bare.clust --size 5 --dtype int32"), "clusters", total, "sidecar", nil, "finished", nil)
	sh.fails(exitFailed, "info found --dtype float32", "its sidecar says")
	for _, name := range []string{"found", "bare.clust", "bare.clust.partial"} {
		sh.write(name, whole[:len(whole)-1])
	}
	sh.fails(exitFailed, "info found", "cut")
	sh.fails(exitFailed, "info bare.clust --size 5", "cut short")
	sh.has(sh.json("info bare.clust.partial --size 5", "partial_file"), "frames", 149, "finished", false)

	sh.write("data_master_0.json", bytes.Replace(sh.read("data_master_0.json"), []byte(`"Moench"`), []byte(`"Eiger"`), 1))
	sh.has(sh.json("info data_master_0.json", "unreadable"), "detector", "Eiger")
	sh.fails(exitFailed, findRaw, "count")
}

func TestTextFromFilesCannotSteerTheTerminal(t *testing.T) {
	sh := newShell(t)
	sh.json(findNpy + "-o a.clust")
	sh.write("a.clust.json", bytes.Replace(sh.read("a.clust.json"), []byte("dark.npy"), []byte(`\u001b[2J\nfake`), 1))
	sh.ok("info a.clust", "dark:  [2J fake")
}

func TestConvertCommand(t *testing.T) {
	sh := newShell(t)
	sh.has(sh.json("convert data_master_0.json a.npy"), "frames", 150, "finished", true, "dtype", "uint16")
	sh.same("a.npy", "data.npy")
	sh.fails(exitFailed, "convert data_master_0.json a.npy", "--force")
	sh.ok("convert data_master_0.json a.npy --force --frames 3:5 --threads 1 --shape 40x48", "2 of 40x48 uint16")
	if !slices.Equal(loadNpy[uint16](sh, "a.npy"), loadNpy[uint16](sh, "data.npy")[3*testPixels:5*testPixels]) {
		t.Error("--frames 3:5 gave other frames")
	}
	sh.must(os.Rename("a.npy", "a.npy.partial"))
	sh.fails(exitUsage, "convert a.npy.partial a.npy --force", "would replace the input")
	sh.fails(exitUsage, "convert data.npy data.npy --force", "would replace the input")
	sh.fails(exitUsage, "convert data.npy out.tif", ".npy or .h5 or .nxs")
	sh.fails(exitUsage, "convert data.npy", "OUT is missing")
}

func TestSimulateCommand(t *testing.T) {
	sh := newShell(t)
	const small = " --rows 40 --cols 48 --darks 200 --frames 150 --format npy "
	sh.ok("simulate a/b"+small+"--threads 1", "150 frames")
	sh.same("a/b/data.npy", "data.npy")
	sh.same("a/b/truth.npy", "truth.npy")
	for _, flag := range []string{"--seed 2", "--drift 3000", "--occupancy 0.001"} {
		if sh.ok("simulate c --force" + small + flag); bytes.Equal(sh.read("c/data.npy"), sh.read("data.npy")) {
			t.Errorf("%s changed nothing", flag)
		}
	}

	// At this low flux, nearly every true photon has a cluster of its own.
	sh.ok("find c/data.npy --dark c/dark.npy -o c.clust")
	found, truth, matched := sh.clusters("c.clust"), loadNpy[float64](sh, "c/truth.npy"), 0
	for p := range slices.Chunk(truth, 4) {
		for c, i := found[int(p[0])], 0; i < c.Len(); i++ {
			if x, y := c.XY(i); math.Abs(float64(x)+0.5-p[1]) < 1 && math.Abs(float64(y)+0.5-p[2]) < 1 {
				matched++
				break
			}
		}
	}
	if photons := len(truth) / 4; photons < 200 || photons > 400 || matched < photons*95/100 {
		t.Errorf("%d of %d photons were found; about 288 were asked for", matched, photons)
	}

	sh.has(sh.json("simulate j --detector jungfrau --darks 1 --frames 2"), "rows", 512, "cols", 1024, "darks", 1)
	sh.has(sh.json("info j/data_master_0.json"), "detector", "Jungfrau", "frames", 2)
	sh.fails(exitFailed, "simulate .", "--force")
	sh.must(os.Remove("truth.npy"))
	sh.fails(exitFailed, "simulate .", "--force")
	for _, flag := range []string{"--frames 0", "--rows 0", "--detector eiger", "--format h5", "--occupancy -1", "--drift NaN"} {
		sh.fails(exitUsage, "simulate d "+flag, strings.Fields(flag)[0][2:])
	}
}

func TestDemoRunsTwice(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("TMPDIR", ".")
	sh := shell{t}
	sh.ok("demo --frames 3 --device cpu", "frames/s", "spectrum.png")
	r := sh.json("demo --frames 20")
	if perFrame := r.count("clusters") / 20; perFrame < 2200 || perFrame > 2450 {
		t.Errorf("%d clusters a frame", perFrame)
	}
	_, err := png.Decode(bytes.NewReader(sh.read(r["outputs"].([]any)[0].(string))))
	sh.must(err)
	if left := sh.list("*"); left != demo.Dir {
		t.Errorf("the demo left %s", left)
	}
}

func TestDevicesCommand(t *testing.T) {
	sh := shell{t}
	sh.ok("devices", "cpu ", "cuda")
	r := sh.json("devices")
	list := r["devices"].([]any)
	sh.has(list[0].(map[string]any), "id", "cpu")
	if (len(list) == 1) != (r["no_gpu"] != nil) {
		t.Errorf("%d devices, and no_gpu is %v", len(list), r["no_gpu"])
	}
}
