package scan

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/simulate"
)

// BenchmarkFurtherRun times scans of 200 MOENCH runs of one frame. Set TMPDIR=/dev/shm to leave the disk out.
func BenchmarkFurtherRun(b *testing.B) {
	const runs = 200
	dir, simulation := b.TempDir(), simulate.NewSpec()
	simulation.Darks, simulation.Frames = 100, 1
	made, err := simulate.Write(b.Context(), simulation, dir, report.Observer{})
	for i := 1; i < runs && err == nil; i++ {
		for _, name := range []string{"data_master_%d.json", "data_d0_f0_%d.raw"} {
			err = os.Link(filepath.Join(dir, fmt.Sprintf(name, 0)), filepath.Join(dir, fmt.Sprintf(name, i)))
		}
	}
	if err != nil {
		b.Fatal(err)
	}
	for _, carry := range []bool{false, true} {
		b.Run(fmt.Sprint("carry=", carry), func(b *testing.B) {
			for b.Loop() {
				spec := NewSpec("find")
				spec.Dark, spec.Carry, spec.Force = made.Dark, carry, true
				if _, err := Run(b.Context(), spec, []string{dir}, filepath.Join(dir, "out"), job.Hooks{}); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(b.Elapsed().Seconds()*1000/float64(b.N*runs), "ms/run")
		})
	}
}
