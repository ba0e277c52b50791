package tesseract

import (
	"os"
	"os/exec"
	"syscall"
)

// startTied starts a child that ends with the calling thread. It has a process group of its own, so that its
// workers can be stopped with it, and so that Ctrl-C leaves the order of things to this process.
func startTied(cmd *exec.Cmd) (untie func(), err error) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = new(syscall.SysProcAttr)
	}
	cmd.SysProcAttr.Setpgid, cmd.SysProcAttr.Pgid = !cmd.SysProcAttr.Setsid, 0
	cmd.SysProcAttr.Pdeathsig = syscall.SIGTERM
	return func() {}, cmd.Start()
}

func signalServer(p *os.Process, force bool) {
	signal := syscall.SIGTERM
	if force {
		signal = syscall.SIGKILL
	}
	_ = syscall.Kill(-p.Pid, signal)
}

// memoryDirectory returns a directory in memory that has room for large arrays, or "".
func memoryDirectory() string {
	const dir, room, writable = "/dev/shm", 1 << 30, 2
	var fs syscall.Statfs_t
	if syscall.Access(dir, writable) != nil || syscall.Statfs(dir, &fs) != nil || fs.Bavail*uint64(fs.Bsize) < room {
		return ""
	}
	return dir
}
