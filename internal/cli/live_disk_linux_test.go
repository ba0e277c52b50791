package cli

import (
	"fmt"
	"testing"

	"github.com/photonflow/photonflow/detector"
)

// liveProcess starts live as a process of its own, after some commands of the shell.
func (sh shell) liveProcess(before, line string) *beamline {
	cmd, _ := sh.process(before, "live "+line+" --json --listen 127.0.0.1:0 --device cpu")
	b := &beamline{shell: sh, done: make(chan struct{})}
	cmd.Stdout, cmd.Stderr = &b.stdout, &b.stderr
	sh.must(cmd.Start())
	go func() {
		defer close(b.done)
		_ = cmd.Wait()
		b.exit = cmd.ProcessState.ExitCode()
	}()
	sh.Cleanup(func() { <-b.done })
	b.findPage()
	return b
}

func TestLiveCountsWhatAFullDiskHolds(t *testing.T) {
	const hist = "--hist p.npy --hist-bins 64 --hist-range -100:3000"
	for name, c := range map[string]struct {
		blocks int // of 512 bytes; the clusters of all frames take about 330
		flags  string
		whole  bool
	}{
		"in the first batch": {blocks: 20},
		"in a later batch":   {blocks: 150},
		"with a cut":         {blocks: 150, flags: "--energy 900:1500"},
		"in another output":  {blocks: 500, flags: hist, whole: true},
	} {
		t.Run(name, func(t *testing.T) {
			sh := newShell(t)
			r := sh.newReceiver("data.npy")
			b := sh.liveProcess(fmt.Sprintf("ulimit -f %d;", c.blocks),
				r.Address()+" --dark dark.npy -o out --batch 25 --threads 2 "+c.flags)
			go func() { // the replay may wait for a subscriber that has left
				<-b.done
				_ = r.Close()
			}()
			_ = r.Replay(t.Context(), sh.open("data.npy"), detector.ReplayOptions{})
			<-b.done
			summary := b.summary(1)

			const path = "out/acq_000001.clust.partial"
			held := sh.json("info "+path, "partial_file")
			frames, clusters := held.count("frames"), held.count("clusters")
			if frames == 0 || (frames == 150) != c.whole {
				t.Fatalf("the file has %d frames", frames)
			}
			sh.has(summary, "acquisitions", 0, "frames", frames, "account.processed", frames,
				"clusters", clusters,
				"failed_acquisition", map[string]any{
					"frames": frames, "clusters": clusters, "file": path,
				})
			dropped := summary.count("account.dropped")
			if (dropped == 0) != c.whole || frames+dropped > 150 {
				t.Errorf("%d frames are written, and %d dropped", frames, dropped)
			}
		})
	}
}
