package cli

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/ops"
	"github.com/photonflow/photonflow/tesseract"
)

// writers makes the folder out, and returns a line for each command that writes there.
func (sh shell) writers() []string {
	server, err := ops.NewServer(device.CPU(), "double", tesseract.ServerOptions{})
	sh.must(err)
	web := httptest.NewServer(server)
	sh.Cleanup(func() { web.Close(); _ = server.Close() })
	saveNpy(sh, "x.npy", make([]float32, 9000), 9000)
	sh.ok("hist data.npy -o a.npy --bins 9 --frames 70")
	sh.ok("hist data.npy -o b.npy --range-from a.npy --frames 70:")
	sh.must(os.Mkdir("out", 0o777))
	return []string{
		findNpy + "--device cpu -o out/a.clust --spectrum out/s.csv --hist out/h.npy --hist-bins 9",
		"hist data.npy --device cpu -o out/h.npy --bins 9 --plot out/h.png",
		"merge -o out/h.npy a.npy b.npy",
		"pedestal dark.npy -o out/p.npz --write-mask out/m.npy",
		"convert data.npy out/c.npy",
		"simulate out --rows 40 --cols 48 --darks 9 --frames 1", // the data fits where the darks do not
		"call " + web.URL + " x=x.npy -o y=out/y.npy",
		"call " + web.URL + " x=x.npy --output-dir out",
	}
}

// finals lists the files in out whose names do not say that they are unfinished.
func (sh shell) finals() []string {
	return slices.DeleteFunc(strings.Fields(sh.list("out/*")), func(name string) bool { return filepath.Ext(name) == ".partial" })
}

func (sh shell) clearOut() {
	sh.must(os.RemoveAll("out"))
	sh.must(os.Mkdir("out", 0o777))
}

func TestFullDiskKeepsEarlierOutputs(t *testing.T) {
	sh := newShell(t)
	for _, line := range sh.writers() {
		sh.ok(line)
		names := sh.finals()
		for _, name := range names {
			sh.write(name, []byte("earlier"))
		}
		for _, blocks := range []string{"0", "12"} {
			cmd, stderr := sh.process("ulimit -f "+blocks+";", line+" --force")
			_ = cmd.Run()
			replaced := slices.ContainsFunc(names, func(name string) bool { return string(sh.read(name)) != "earlier" })
			if text := stderr.String(); cmd.ProcessState.ExitCode() != exitFailed || replaced || !strings.Contains(text, "out/") || !strings.Contains(text, "too large") {
				t.Errorf("%s in %s blocks: %v, replaced: %v\n%s", line, blocks, cmd.ProcessState, replaced, text)
			}
		}
		sh.ok(line + " --force")
		if left := sh.list("out/*.partial"); left != "" {
			t.Errorf("%s: %s outlived a whole run", line, left)
		}
		sh.clearOut()
	}
}

func TestUnwritableFolder(t *testing.T) {
	sh := newShell(t)
	lines := append(sh.writers(), "ring recv photonflow-test-none --device cpu -o out/r.npy")
	sh.must(os.Chmod("out", 0o555))
	// Root may write anywhere, so its commands run as nobody, from a copy that nobody can reach.
	var user *syscall.Credential
	binary := testBinary
	if os.Getuid() == 0 {
		user, binary = &syscall.Credential{Uid: 65534, Gid: 65534}, "./photonflow"
		sh.write(binary, sh.read(testBinary))
		for _, name := range append(strings.Fields(sh.list("*.*")), binary, ".", "..") {
			sh.must(os.Chmod(name, 0o755))
		}
	}
	for _, line := range lines {
		cmd, stderr := sh.process("", line)
		cmd.Args[3], cmd.SysProcAttr = binary, &syscall.SysProcAttr{Credential: user}
		if err := cmd.Start(); err != nil {
			t.Skipf("needs a user other than root: %v", err)
		}
		_ = cmd.Wait()
		if text := stderr.String(); cmd.ProcessState.ExitCode() != exitFailed || sh.list("out/*") != "" ||
			!strings.Contains(text, "cannot write out/") || !strings.Contains(text, "permission denied") {
			t.Errorf("%s: %v\n%s", line, cmd.ProcessState, text)
		}
	}
}

func TestKillLeavesNoFinalNameAndNoLock(t *testing.T) {
	sh := newShell(t)
	sh.makeLongRun()
	sh.must(os.Mkdir("out", 0o777))
	for _, c := range []struct{ line, long, short, watch string }{
		{"find --dark dark.npy --device cpu -o out/a.clust --hist out/h.npy --hist-bins 9 --hitmap out/m.png ", "long.npy", "data.npy", "m.png"},
		{"hist --device cpu -o out/h.npy --bins 9 ", "long.npy", "data.npy", "h.npy"},
		{"pedestal -o out/p.npz ", "long.npy", "dark.npy", "p.npz"},
		{"convert ", "long.npy out/c.npy", "data.npy out/c.npy", "c.npy"},
		{"simulate out --rows 40 --cols 48 --frames 9 --darks ", "1000000000000", "9", "data_d0_f0_0.raw"},
		{"simulate out --rows 40 --cols 48 --format npy --frames 9 --darks ", "1000000000000", "9", "data.npy"},
	} {
		cmd, stderr := sh.process("", c.line+c.long)
		if sh.stop(cmd, "out/"+c.watch+".partial", 0, syscall.SIGKILL); len(sh.finals()) > 0 {
			t.Errorf("%s: it left %v\n%s", c.line, sh.finals(), stderr)
		}
		sh.ok(c.line + c.short + " --force")
		if left := sh.list("out/*.partial"); left != "" {
			t.Errorf("%s: %s outlived a whole run", c.line, left)
		}
		sh.clearOut()
	}
}

func TestGPUOutOfMemory(t *testing.T) {
	dev := gputest.Open(t)
	if os.Getenv("PHOTONFLOW_REQUIRE_GPU") != "1" {
		t.Skip("takes all of the GPU's memory, so it needs PHOTONFLOW_REQUIRE_GPU=1")
	}
	sh := newShell(t)
	sh.must(os.Mkdir("out", 0o777))
	for _, line := range []string{findNpy + "-o out/a.clust --hist out/h.npy --hist-bins 4000", "hist data.npy --dark dark.npy -o out/h.npy --bins 4000"} {
		line += " --device cuda"
		sh.ok(line)
		want := map[string][]byte{}
		for _, name := range sh.finals() {
			want[name] = sh.read(name)
		}
		sh.clearOut()

		// Memory comes back a little at a time, so that one allocation after another is the first to fail.
		var small, rest []*device.Buffer
		take := func(held []*device.Buffer, size, most int) []*device.Buffer {
			for range most {
				b, err := dev.Alloc(size)
				if err != nil {
					break
				}
				held = append(held, b)
			}
			return held
		}
		small = take(small, 2<<20, 1024)
		for size := 1 << 30; size >= 2<<20; size /= 8 {
			rest = take(rest, size, 1024)
		}
		status, refusals := exitFailed, 0
		for freed := 0; status != 0 && freed < len(small); {
			var stderr string
			if status, _, stderr = sh.run(line + " --force"); status != 0 {
				if refusals++; status != exitFailed || !strings.Contains(stderr, "memory") || len(sh.finals()) > 0 {
					t.Errorf("%s with %d MiB: status %d, and it left %v\n%s", line, 2*freed, status, sh.finals(), stderr)
				}
			}
			for next := min(freed+1+freed/4, len(small)); freed < next; freed++ {
				small[freed].Release()
				small[freed] = nil
			}
		}
		for _, b := range append(small, rest...) {
			b.Release()
		}
		if status != 0 || refusals == 0 {
			t.Fatalf("%s: status %d after %d refusals", line, status, refusals)
		}
		for name, data := range want {
			if filepath.Ext(name) != ".json" && !bytes.Equal(sh.read(name), data) {
				t.Errorf("%s: %s differs when memory is short", line, name)
			}
		}
		sh.clearOut()
	}
}

// allocated returns the bytes that f takes from the heap, freed or not.
func allocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestAbsurdHeadersTakeNoMemory(t *testing.T) {
	sh := newShell(t)
	for _, shape := range [][]int{{1 << 40, testRows, testCols}, {1, 30_000, 30_000}, {1 << 30, 1 << 30}} {
		var b bytes.Buffer
		sh.must(npy.WriteHeader(&b, frame.Uint16, shape...))
		sh.write("huge.npy", append(b.Bytes(), 1, 2))
		for _, line := range []string{
			"find huge.npy --dark dark.npy", "find data.npy --dark huge.npy", findNpy + "--mask huge.npy", "find data.npy --pedestal huge.npy",
			"hist huge.npy -o o.npy --bins 9", "pedestal huge.npy -o o.npz", "convert huge.npy o.npy", "merge -o o.npy huge.npy data.npy",
		} {
			if n := allocated(func() { sh.fails(exitFailed, line, "huge.npy") }); n > 8<<20 {
				t.Errorf("%s with shape %v took %d bytes", line, shape, n)
			}
		}
	}
}

func TestRingRecvFailsCleanly(t *testing.T) {
	sh := newShell(t)
	sh.makeLongRun()
	sh.must(os.Mkdir("out", 0o777))
	for _, limit := range []string{"ulimit -f 12;", ""} {
		name := fmt.Sprintf("photonflow-test-%d-%d", os.Getpid(), len(limit))
		send, _ := sh.process("", "ring send long.npy "+name+" --device cpu --mode lossless --rate 1000")
		sh.must(send.Start())
		recv, stderr := sh.process(limit, "ring recv "+name+" --device cpu -o out/r.npy --force")
		if limit == "" {
			sh.stop(recv, "out/r.npy.partial", 20_000, syscall.SIGKILL)
		} else if _ = recv.Run(); recv.ProcessState.ExitCode() != exitFailed || !strings.Contains(stderr.String(), "cannot write out/r.npy") {
			t.Errorf("a full disk: %v\n%s", recv.ProcessState, stderr)
		}
		_ = send.Process.Signal(syscall.SIGINT)
		if _ = send.Wait(); len(sh.finals()) > 0 {
			t.Errorf("it left %v", sh.finals())
		}
	}
	sh.ok("convert data.npy out/r.npy --force") // no stale lock
}
