package photonflow_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/photonflow/photonflow"
	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// writeRuns stands in for a detector of 16×16 pixels. Its data has a photon of 1202 ADU in each of three frames.
func writeRuns(dir string) {
	write := func(name string, frames, noise, photon int) {
		pixels := make([]uint16, frames*256)
		for i := range pixels {
			pixels[i] = uint16(1000 + noise - 2*noise*((i/256+i/16+i)%2)) // above and below the pedestal in turn
		}
		for i := range frames {
			pixels[i*256+5*16+7] += uint16(photon)
		}
		stack, err := frame.StackOf(pixels, 16, 16, 1)
		check(err)
		w, err := detector.Create(filepath.Join(dir, name), detector.WriterOptions{Rows: 16, Cols: 16})
		check(err)
		check(w.Write(stack))
		check(w.Commit())
	}
	write("dark_master_0.json", 300, 5, 0)
	write("data_master_0.json", 3, 0, 1202)
}

// writeLitRuns stands in for a detector of 16×16 pixels under copper's Kα line, with a gain of about 150 ADU/keV.
func writeLitRuns(dir string) (dark, flat, data string) {
	sim, err := detector.NewSimulator(detector.Simulation{Rows: 16, Cols: 16, Occupancy: 0.01, GainSpread: 0.04, Seed: 1})
	check(err)
	write := func(name string, frames int, fill func([]uint16, int) error) string {
		pixels := make([]uint16, frames*256)
		check(fill(pixels, 0))
		stack, err := frame.StackOf(pixels, 16, 16, 1)
		check(err)
		path := filepath.Join(dir, name+"_master_0.json")
		w, err := detector.Create(path, detector.WriterOptions{Rows: 16, Cols: 16})
		check(err)
		check(w.Write(stack))
		check(w.Commit())
		return path
	}
	return write("dark", 500, sim.Dark), write("flat", 20000, sim.Flat), write("data", 2000, sim.Data)
}

func ExampleCalibrate() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	dark, flat, data := writeLitRuns(dir)

	ctx, gain := context.Background(), filepath.Join(dir, "gain.npz")
	c, err := photonflow.Calibrate(ctx, []string{flat}, 8.04, photonflow.Options{Dark: photonflow.Path(dark), Output: gain})
	check(err)
	fmt.Println(len(c.Gain), "gains, and", len(c.Warnings), "warnings")

	result, err := photonflow.Find(ctx, photonflow.Path(data), photonflow.Options{Dark: photonflow.Path(dark), Gain: gain})
	check(err)
	fmt.Printf("the line is at %.0f keV\n", result.Line.Position)
	// Output:
	// 256 gains, and 0 warnings
	// the line is at 8 keV
}

func ExampleEta() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	dark, flat, data := writeLitRuns(dir)

	ctx, eta := context.Background(), filepath.Join(dir, "eta.npz")
	tables, err := photonflow.Eta(ctx, []string{flat}, photonflow.Options{
		Dark:   photonflow.Path(dark),
		Energy: [][2]float64{{900, 1500}}, // in ADU, since there is no gain map
		Output: eta,
	})
	check(err)
	fmt.Println(len(tables.Photons), "table, and", len(tables.Warnings), "warnings")

	// The tables bring their window with them.
	result, err := photonflow.Find(ctx, photonflow.Path(data), photonflow.Options{Dark: photonflow.Path(dark), Eta: eta, Zoom: 4})
	check(err)
	fmt.Println("an image of", result.Image.Shape())
	// Output:
	// 1 table, and 0 warnings
	// an image of [64 64]
}

func ExampleFind_storedClusters() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	writeRuns(dir)
	ctx, stored := context.Background(), filepath.Join(dir, "run.clust")
	_, err = photonflow.Find(ctx, photonflow.Path(filepath.Join(dir, "data_master_0.json")), photonflow.Options{
		Dark:   photonflow.Path(filepath.Join(dir, "dark_master_0.json")),
		Output: stored,
	})
	check(err)

	// A .clust file needs no pedestal, and no new search.
	result, err := photonflow.Find(ctx, photonflow.Path(stored), photonflow.Options{Energy: [][2]float64{{500, 1000}, {1000, 1500}}})
	check(err)
	counts, err := frame.Data[uint32](result.Image)
	check(err)
	pixel := 5*result.Cols + 7
	fmt.Println(result.Image.Shape(), "with", counts[pixel], "and", counts[result.Rows*result.Cols+pixel], "at column 7, row 5")
	// Output: [2 16 16] with 0 and 3 at column 7, row 5
}

func ExampleFind() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	writeRuns(dir)

	result, err := photonflow.Find(context.Background(), photonflow.Path(filepath.Join(dir, "data_master_0.json")), photonflow.Options{
		Dark:   photonflow.Path(filepath.Join(dir, "dark_master_0.json")),
		Output: filepath.Join(dir, "run.clust"),
	})
	check(err)
	fmt.Println(result.Stats.Clusters, "clusters, and", len(result.Warnings), "warnings")
	fmt.Println(result.Spectrum.Counts[300], "from", result.Spectrum.Edges()[300], "ADU on")
	fmt.Println(result.HitMap[5*result.Cols+7], "at column 7, row 5")
	// Output:
	// 3 clusters, and 0 warnings
	// 3 from 1200 ADU on
	// 3 at column 7, row 5
}

func ExampleFind_clustersInMemory() {
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer os.RemoveAll(dir)
	writeRuns(dir)

	var frames []cluster.Clusters
	_, err = photonflow.Find(context.Background(), photonflow.Path(filepath.Join(dir, "data_master_0.json")), photonflow.Options{
		Dark: photonflow.Path(filepath.Join(dir, "dark_master_0.json")),
		OnClusters: func(batch *cluster.Batch) error {
			found, err := batch.Clone() // the batch itself is only borrowed
			frames = append(frames, found...)
			return err
		},
	})
	check(err)
	for _, c := range frames {
		x, y := c.XY(0)
		fmt.Printf("frame %d: %v ADU at column %d, row %d\n", c.Number, c.Sum(0), x, y)
	}
	// Output:
	// frame 1: 1202 ADU at column 7, row 5
	// frame 2: 1202 ADU at column 7, row 5
	// frame 3: 1202 ADU at column 7, row 5
}
