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
