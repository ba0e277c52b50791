package cli

import (
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/source"
	"github.com/photonflow/photonflow/ring"
)

func segmentsOf(name string) []string {
	paths, _ := filepath.Glob("/dev/shm/" + name + "*")
	return paths
}

func TestSendFailsIfItsOnlyReaderIsStopped(t *testing.T) {
	sh := newShell(t)
	sh.makeLongRun()
	for reader, signal := range map[string]syscall.Signal{
		"ring recv %s -o a.npy":                     syscall.SIGKILL,
		"ring recv %s -o b.npy":                     syscall.SIGTERM,
		"find ring://%s --dark dark.npy -o c.clust": syscall.SIGTERM,
	} {
		name := uniqueRing()
		sent := sh.start(t.Context(),
			"ring send long.npy "+name+" --device cpu --mode lossless --frames 3000 --rate 2000")
		cmd, _ := sh.process("", fmt.Sprintf(reader, name)+" --device cpu")
		_, output, _ := strings.Cut(reader, "-o ")
		sh.stop(cmd, output+".partial", 1000, signal)
		r, stderr := sent(exitFailed)
		sh.has(r, "finished", false, "frames", 3000)
		untaken := r.count("untaken_frames")
		if !strings.Contains(stderr, fmt.Sprintf("nobody took %d of the 3000", untaken)) {
			t.Errorf("%s: %d untaken\n%s", reader, untaken, stderr)
		}
		if output == "b.npy" {
			sh.has(sh.json("info b.npy.partial", "..."), "frames", 3000-untaken)
		}
	}
}

func TestAReaderMayWantOnlySomeFrames(t *testing.T) {
	sh, name := newShell(t), uniqueRing()
	sent := sh.start(t.Context(), "ring send data.npy "+name+" --device cpu --mode lossless")
	sh.ok("find ring://" + name + " --dark dark.npy --frames 100 --device cpu")
	r, stderr := sent(0)
	sh.has(r, "finished", true, "untaken_frames", 50)
	if !strings.Contains(stderr, "[untaken_frames]") {
		t.Errorf("no warning in %q", stderr)
	}
}

func TestALateReaderSaysSo(t *testing.T) {
	sh, name := newShell(t), uniqueRing()
	spec := ring.Spec{
		Name: name, Height: testRows, Width: testCols, DType: frame.Uint16, Stack: 50,
	}
	e, err := ring.NewExporter(device.CPU(), spec, ring.Policy{Mode: ring.Lossless})
	sh.must(err)
	defer e.Abort()
	s := &sender{shell: sh, Exporter: e}
	s.export("data.npy", 0, 100)
	find := sh.start(t.Context(), "find ring://"+name+" --dark dark.npy -o a.clust --device cpu")
	recv := sh.start(t.Context(), "ring recv "+name+" --device cpu")
	sh.must(e.WaitForImporters(t.Context(), 2))
	s.export("data.npy", 100, 150)
	sh.must(e.Close())
	find(0)
	r, stderr := recv(0)
	sh.has(r, "frames", 50, "earlier_frames", 100)
	for _, text := range []string{stderr, string(sh.read("a.clust.json"))} {
		if !strings.Contains(text, "joined_late") || !strings.Contains(text, "carried 100 ") {
			t.Errorf("no warning in %s", text)
		}
	}
}

func TestAHangUpLeavesNoSegment(t *testing.T) {
	sh := newShell(t)
	name := uniqueRing()
	line := "ring send data.npy " + name + " --device cpu --mode lossless"
	// A child inherits an ignored signal, as under nohup, but never a handled one.
	handled := make(chan os.Signal, 1)
	signal.Notify(handled, syscall.SIGHUP)
	defer signal.Stop(handled)
	cmd, stderr := sh.process("", line)
	status := sh.stop(cmd, "/dev/shm/"+name, 0, syscall.SIGHUP)
	if left := segmentsOf(name); status != 129 || len(left) > 0 {
		t.Errorf("status %d, and it left %v\n%s", status, left, stderr)
	}

	cmd, stderr = sh.process("trap '' HUP;", line)
	sh.must(cmd.Start())
	_, err := source.AwaitRing(t.Context(), name, report.Observer{})
	sh.must(err)
	sh.must(cmd.Process.Signal(syscall.SIGHUP))
	sh.ok("ring recv " + name + " --device cpu")
	if err := cmd.Wait(); err != nil {
		t.Errorf("under nohup: %v\n%s", err, stderr)
	}
}

func TestARingIsSharedWithAGroup(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can start a reader as another user")
	}
	sh := newShell(t)
	const stranger, group = 54321, 54322
	// That user must be able to reach the program.
	dir, err := os.MkdirTemp("", "photonflow-test-")
	sh.must(err)
	defer os.RemoveAll(dir)
	sh.must(os.Chmod(dir, 0o755))
	program := filepath.Join(dir, "photonflow")
	sh.must(os.WriteFile(program, sh.read(testBinary), 0o755))

	name := uniqueRing()
	sent := sh.start(t.Context(),
		fmt.Sprintf("ring send data.npy %s --device cpu --mode lossless --group %d", name, group))
	_, err = source.AwaitRing(t.Context(), name, report.Observer{})
	sh.must(err)
	for _, gid := range []uint32{stranger, group} {
		cmd := exec.CommandContext(t.Context(), program, "ring", "recv", name, "--device", "cpu")
		cmd.Dir, cmd.Env = dir, append(os.Environ(), "PHOTONFLOW_TEST_MAIN=1")
		user := &syscall.Credential{Uid: stranger, Gid: gid}
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: user}
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState == nil {
			t.Skipf("cannot start a reader as another user: %v", err)
		}
		want := map[uint32]string{stranger: "share it with a group", group: "150 of"}[gid]
		if !strings.Contains(string(out), want) {
			t.Fatalf("in group %d: %v\n%s", gid, err, out)
		}
	}
	sent(0)
	sh.fails(exitFailed, "ring send data.npy "+name+" --group no-such-group", "is not known")
}
