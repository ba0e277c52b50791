//go:build !linux && !windows

package tesseract

import (
	"os"
	"os/exec"
	"syscall"
)

func startTied(cmd *exec.Cmd) (untie func(), err error) { return func() {}, cmd.Start() }

func signalServer(p *os.Process, force bool) {
	if force || p.Signal(syscall.SIGTERM) != nil {
		_ = p.Kill()
	}
}

func memoryDirectory() string { return "" }
