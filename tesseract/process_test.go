package tesseract_test

import (
	"bufio"
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/tesseract"
)

func TestStartExplainsAServerThatFails(t *testing.T) {
	_, err := tesseract.Start(t.Context(), childCommand("broken", "{port}"), tesseract.ClientOptions{})
	errorSays(t, err, "exit status 3", "no module named jax")
	_, err = tesseract.Start(t.Context(), childCommand("broken"), tesseract.ClientOptions{})
	errorSays(t, err, "needs {port}")
	_, err = tesseract.Start(t.Context(), exec.Command("./absent", "{port}"), tesseract.ClientOptions{})
	errorSays(t, err, "starting ./absent")

	cmd := childServer(device.CPU())
	c := startClient(t, cmd, tesseract.ClientOptions{})
	noError(t, cmd.Process.Kill())
	for err = nil; err == nil; {
		err = doubles(t.Context(), c, device.CPU(), []float32{1})
	}
	errorSays(t, err, "ended", "serving at")
}

func TestStartLeavesNothing(t *testing.T) {
	cancelled, cancel := context.WithCancel(t.Context())
	cancel()
	for _, ctx := range []context.Context{t.Context(), cancelled} {
		cmd := childServer(device.CPU())
		c, err := tesseract.Start(ctx, cmd, tesseract.ClientOptions{})
		if !errors.Is(err, ctx.Err()) {
			t.Fatalf("the error is %v", err)
		}
		if err == nil {
			noError(t, c.Close())
		}
		if _, err := os.Stat(cmd.Args[len(cmd.Args)-1]); err == nil || cmd.ProcessState == nil {
			t.Errorf("its directory: %v; the process: %v", err, cmd.ProcessState)
		}
	}
}

func TestServerEndsWithAKilledParent(t *testing.T) {
	if runtime.GOOS != "linux" && runtime.GOOS != "windows" {
		t.Skip("the system cannot tie a child to its parent")
	}
	parent := childCommand("parent", t.TempDir())
	_, err := parent.StdinPipe()
	noError(t, err)
	stdout, err := parent.StdoutPipe()
	noError(t, err)
	noError(t, parent.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	noError(t, errors.Join(err, parent.Process.Kill()))
	_ = parent.Wait()
	address, ok := strings.CutPrefix(strings.TrimSpace(line), "serving at ")
	if !ok {
		t.Fatalf("the server said %q", line)
	}
	for range 2000 {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return
		}
		conn.Close()
		time.Sleep(10 * time.Millisecond)
	}
	t.Error("the server still listens")
}
