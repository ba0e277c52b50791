package cli

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// startEndlessScan returns once a scan has finished two runs, and is at work on a third that lasts for minutes. The
// runs are a1.npy, a2.npy and a3.npy, and end signals the process and returns its status.
func (sh shell) startEndlessScan(line string) (end func(syscall.Signal) (status int, stderr string)) {
	data := loadNpy[uint16](sh, "data.npy")
	sh.saveFrames("a1.npy", data[:40*testPixels])
	sh.saveFrames("a2.npy", data[40*testPixels:100*testPixels])
	sh.makeLongRun()
	sh.must(os.Rename("long.npy", "a3.npy"))
	cmd, stderr := sh.process("", line)
	sh.must(cmd.Start())
	under := func() bool {
		records, _ := filepath.Glob("out/a2-*/photonflow.json")
		clusters, err := os.Stat(sh.list("out/a3-*/clusters.clust.partial"))
		return err == nil && clusters.Size() > 0 && sh.jsonFile(records[0])["summary"] != nil
	}
	for deadline := time.Now().Add(time.Minute); !under(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			sh.Fatal("the scan did not reach its third run")
		}
	}
	return func(signal syscall.Signal) (int, string) {
		sh.must(cmd.Process.Signal(signal))
		_ = cmd.Wait()
		return cmd.ProcessState.ExitCode(), stderr.String()
	}
}

const endlessScan = "scan a1.npy a2.npy a3.npy -o out --dark dark.npy --epoch 10 --dtype float64 --batch 10 --clusters --carry-pedestal"

// wantScanToGoOn gives the third run its true length, and wants a rerun to end as if nothing had happened.
func (sh shell) wantScanToGoOn() {
	sh.Helper()
	sh.saveFrames("a3.npy", loadNpy[uint16](sh, "data.npy")[100*testPixels:])
	r := sh.json(endlessScan)
	sh.wantEach(r, "skipped", true, true, false)
	sh.ok(findNpy + "--epoch 10 --dtype float64 --spectrum all.csv --hitmap all.npy --save-pedestal all.npz")
	sh.same("all.csv", "out/spectrum.csv")
	sh.same("all.npy", "out/hitmap.npy")
	sh.same("all.npz", filesOf(r, "pedestal.npz")[2])
	if left := sh.list("out/*.partial") + sh.list("out/*/*.partial"); left != "" {
		sh.Errorf("the rerun left %s", left)
	}
}

func TestScanGoesOnAfterASignal(t *testing.T) {
	for signal, want := range map[syscall.Signal]int{syscall.SIGKILL: -1, syscall.SIGINT: 130} {
		t.Run(signal.String(), func(t *testing.T) {
			sh := newShell(t)
			status, stderr := sh.startEndlessScan(endlessScan)(signal)
			told := strings.Contains(stderr, "run 3 of 3; the same command goes on")
			if status != want || told != (signal == syscall.SIGINT) {
				t.Errorf("status %d\n%s", status, stderr)
			}
			if sums := sh.list("out/*.csv") + sh.list("out/*.npy"); sums != "" {
				t.Errorf("a scan that did not end left %s", sums)
			}
			sh.wantScanToGoOn()
		})
	}
}

func TestSecondScanStaysOutOfTheFolder(t *testing.T) {
	sh := newShell(t)
	end := sh.startEndlessScan(endlessScan)
	before := sh.list("out/*") + sh.list("out/*/*")
	sh.fails(exitFailed, "scan data.npy -o out --dark dark.npy --force", "already being written")
	if after := sh.list("out/*") + sh.list("out/*/*"); after != before {
		t.Errorf("the folder had %s, and has %s", before, after)
	}
	if status, stderr := end(syscall.SIGINT); status != 130 {
		t.Errorf("the first scan ended with %d\n%s", status, stderr)
	}
	sh.wantScanToGoOn()
}
