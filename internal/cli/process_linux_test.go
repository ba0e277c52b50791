package cli

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/npy"
)

var testBinary, _ = os.Executable()

// process prepares a command line as a process of its own, after some commands of the shell.
func (sh shell) process(before, line string) (*exec.Cmd, *bytes.Buffer) {
	cmd := exec.CommandContext(sh.Context(), "sh", append([]string{"-c", before + ` exec "$0" "$@"`, testBinary}, strings.Fields(line)...)...)
	cmd.Env = append(os.Environ(), "PHOTONFLOW_TEST_MAIN=1", "TERM=xterm")
	stderr := new(bytes.Buffer)
	cmd.Stderr = stderr
	return cmd, stderr
}

// makeLongRun writes long.npy: the frames of data.npy, and then a hole in the file that reads as far more.
func (sh shell) makeLongRun() {
	const frames = 20_000_000
	var b bytes.Buffer
	sh.must(npy.WriteHeader(&b, frame.Uint16, frames, testRows, testCols))
	data := sh.read("data.npy")
	size := int64(b.Len()) + 2*frames*testPixels
	sh.write("long.npy", append(b.Bytes(), data[len(data)-2*150*testPixels:]...))
	sh.must(os.Truncate("long.npy", size))
}

// stop signals the process once it has written that much of a file, and returns its status.
func (sh shell) stop(cmd *exec.Cmd, path string, size int, signal syscall.Signal) int {
	sh.must(cmd.Start())
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(time.Millisecond) {
		if info, err := os.Stat(path); err == nil && info.Size() >= int64(size) {
			break
		} else if time.Now().After(deadline) {
			sh.Fatalf("%s did not grow", path)
		}
	}
	sh.must(cmd.Process.Signal(signal))
	_ = cmd.Wait()
	return cmd.ProcessState.ExitCode()
}

func TestSignalLeavesTheFinishedFrames(t *testing.T) {
	sh := newShell(t)
	sh.makeLongRun()
	total := sh.json(findNpy + "--size 5 -o want.clust").count("clusters")
	want := sh.read("want.clust")
	const line = "find long.npy --dark dark.npy --size 5 --batch 10 -o a.clust --hitmap h.npy --force"
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGTERM} {
		cmd, stderr := sh.process("", line)
		if status := sh.stop(cmd, "a.clust.partial", len(want), signal); status != 128+int(signal) || !strings.Contains(stderr.String(), "interrupted: ") {
			t.Fatalf("%v: status %d\n%s", signal, status, stderr)
		}
		r := sh.json("info a.clust", "unfinished")
		sh.has(r, "finished", false)
		hits := 0
		for _, n := range loadNpy[uint64](sh, "h.npy.partial") {
			hits += int(n)
		}
		if !bytes.HasPrefix(sh.read("a.clust"), want) || hits != r.count("clusters") || sh.list("[ah].*") != "a.clust a.clust.json h.npy.partial" {
			t.Errorf("%v: %d hits for %d clusters, in %s", signal, hits, r.count("clusters"), sh.list("[ah].*"))
		}
	}

	cmd, _ := sh.process("", line)
	sh.stop(cmd, "a.clust.partial", len(want), syscall.SIGKILL)
	if r := sh.json("info a.clust.partial", "partial_file"); r.count("size") != 5 || r.count("clusters") < total {
		t.Errorf("after kill -9: %v", r)
	}
	sh.json(findNpy + "--size 5 -o a.clust --force") // no stale lock
	sh.same("a.clust", "want.clust")
}

func TestStoppedHistKeepsItsCounts(t *testing.T) {
	sh := newShell(t)
	sh.makeLongRun()
	// No file grows while a histogram fills, so wait longer until the stop comes after the first frames.
	for wait := 50 * time.Millisecond; sh.list("h.*") == ""; wait *= 2 {
		ctx, cancel := context.WithCancel(t.Context())
		time.AfterFunc(wait, cancel)
		var stderr bytes.Buffer
		if status := execute(ctx, strings.Fields("hist long.npy -o h.npy --bins 20 --plot h.png"), io.Discard, &stderr); status != 130 {
			t.Fatalf("status %d\n%s", status, &stderr)
		}
	}
	r := sh.sidecar("h.npy")
	if r.get("finished") != false || sh.values("h.npy") != r.count("frames")*testPixels || sh.list("h.*") != "h.npy h.npy.json h.png.partial" {
		t.Errorf("%d values in %s: %v", sh.values("h.npy"), sh.list("h.*"), r)
	}
	sh.ok("hist data.npy -o rest.npy --range-from h.npy")
	sh.json("merge -o sum.npy rest.npy h.npy", "unfinished", "outside_range")
	sh.has(sh.sidecar("sum.npy"), "finished", false, "frames", r.count("frames")+150)
}

func TestSignalStopsOtherWork(t *testing.T) {
	sh := newShell(t)
	sh.makeLongRun()
	for line, watch := range map[string]string{
		"find data.npy --dark long.npy -o out.clust":              "out.clust.json.partial",
		"hist data.npy --dark long.npy -o out.npy --bins 9":       "out.npy.json.partial",
		"pedestal long.npy -o out.npz":                            "out.npz.partial",
		"simulate out --rows 40 --cols 48 --darks 1000000000000 ": "out/truth.npy.partial",
	} {
		cmd, stderr := sh.process("", line)
		if status, left := sh.stop(cmd, watch, 0, syscall.SIGINT), sh.list("out.*")+sh.list("out/*"); status != 130 || left != "" {
			t.Errorf("%s: status %d, and it left %q\n%s", line, status, left, stderr)
		}
	}
	cmd, stderr := sh.process("", "convert long.npy out.npy")
	if status := sh.stop(cmd, "out.npy.partial", 1000, syscall.SIGINT); status != 130 || sh.list("out.*") != "out.npy.partial" {
		t.Fatalf("convert: status %d\n%s", status, stderr)
	}
	sh.json("info out.npy.partial") // whole, with nothing after it
}

func TestFullDiskLeavesNoFinalName(t *testing.T) {
	sh := newShell(t)
	for _, c := range [][2]string{
		{findNpy + "-o out.clust --spectrum out.csv", "out.clust.json.partial out.clust.partial"},
		{findNpy + "--frames 2 -o out.clust --hitmap out.npy", "out.clust.json.partial out.clust.partial"},
		{findNpy + "--spectrum out.csv --spectrum-bins 2 --hitmap out.npy", ""},
		{"pedestal dark.npy -o out.npz", ""},
		{"convert data.npy out.npy", ""},
		{"simulate out --rows 40 --cols 48", ""},
		{"simulate out --rows 40 --cols 48 --format npy", ""},
	} {
		cmd, stderr := sh.process("ulimit -f 12;", c[0])
		_ = cmd.Run()
		if left := sh.list("out.*") + sh.list("out/*"); cmd.ProcessState.ExitCode() != exitFailed || left != c[1] || !strings.Contains(stderr.String(), "too large") {
			t.Errorf("%s: %v, and it left %q\n%s", c[0], cmd.ProcessState, left, stderr)
		}
		if c[1] != "" {
			if sh.json("info out.clust.partial", "partial_file").count("frames") == 0 {
				t.Errorf("%s: the frames that did fit were lost", c[0])
			}
			for name := range strings.FieldsSeq(c[1]) {
				sh.must(os.Remove(name))
			}
		}
	}
}

func TestProgressBarOnATerminal(t *testing.T) {
	sh := newShell(t)
	sh.makeLongRun()
	screen, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	if err != nil {
		t.Skipf("needs a pseudo-terminal: %v", err)
	}
	defer screen.Close()
	sh.must(unix.IoctlSetPointerInt(int(screen.Fd()), unix.TIOCSPTLCK, 0))
	sh.must(unix.IoctlSetWinsize(int(screen.Fd()), unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 120}))
	n, err := unix.IoctlGetInt(int(screen.Fd()), unix.TIOCGPTN)
	sh.must(err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", n), os.O_RDWR|unix.O_NOCTTY, 0)
	sh.must(err)
	cmd, _ := sh.process("", "find long.npy --dark dark.npy")
	cmd.Stderr = terminal
	sh.must(cmd.Start())
	sh.must(terminal.Close())
	var shown []byte
	for b := make([]byte, 4096); !bytes.Contains(shown, []byte("/20000000")); {
		n, err := screen.Read(b)
		if shown = append(shown, b[:n]...); err != nil {
			t.Fatalf("no bar in %q", shown)
		}
	}
	sh.must(cmd.Process.Signal(syscall.SIGINT))
	rest, _ := io.ReadAll(screen) // it ends with an error when the process does
	_ = cmd.Wait()
	if all := string(shown) + string(rest); !strings.Contains(all, "frames/s") || !strings.Contains(all, " left") || cmd.ProcessState.ExitCode() != 130 {
		t.Errorf("%v: %q", cmd.ProcessState, all)
	}
}
