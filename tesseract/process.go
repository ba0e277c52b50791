package tesseract

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Start runs a server as a child process, waits until it is healthy or ctx ends, and returns its client. The server
// stops when the client is closed, and on Linux and Windows also when this process is killed.
//
// In the arguments of cmd, {port} becomes a free port of 127.0.0.1, and {input} and {output} become the directories
// for binref, which are temporary unless opt names them. A stock server gets those, and whether to use cuda_ipc,
// from its environment:
//
//	photonflow serve double --listen 127.0.0.1:{port} --input-path {input} --output-path {output}
//	tesseract-runtime serve --port {port}
//
// If the server dies, the error has the end of its output.
func Start(ctx context.Context, cmd *exec.Cmd, opt ClientOptions) (*Client, error) {
	if cmd == nil || !slices.ContainsFunc(cmd.Args, func(arg string) bool { return strings.Contains(arg, "{port}") }) {
		return nil, errors.New("tesseract: the server's command needs {port} in an argument")
	}
	if err := opt.check(); err != nil {
		return nil, err
	}
	p := &process{cmd: cmd, exited: make(chan struct{})}
	temporary := opt.OutputPath == ""
	url, err := p.prepare(&opt)
	if err == nil {
		err = p.start()
	}
	if err != nil {
		p.removeScratch()
		return nil, fmt.Errorf("tesseract: starting %s: %w", cmd.Args[0], err)
	}
	r, err := newRemote(url, opt)
	if err != nil {
		return nil, errors.Join(err, p.stop())
	}
	if r.child = p; temporary {
		// A stock server leaves a folder of logs for each run, and nobody will read these.
		r.link.base.RawQuery = "run_id=client"
	}
	return r.connect(ctx)
}

// A process is a server that this one started.
type process struct {
	cmd     *exec.Cmd
	scratch string // the temporary directory, if there is one
	output  outputTail
	exited  chan struct{}
}

// prepare fills in the command and the directories, and returns where the server will listen.
func (p *process) prepare(opt *ClientOptions) (url string, err error) {
	for name, dir := range map[string]*string{"input": &opt.InputPath, "output": &opt.OutputPath} {
		if *dir == "" {
			*dir, err = p.makeScratch(name)
		} else {
			*dir, err = filepath.Abs(*dir)
		}
		if err != nil {
			return "", err
		}
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	address := listener.Addr().(*net.TCPAddr)
	_ = listener.Close()

	fill := strings.NewReplacer("{port}", strconv.Itoa(address.Port), "{input}", opt.InputPath, "{output}", opt.OutputPath)
	p.cmd.Args = slices.Clone(p.cmd.Args)
	for i, arg := range p.cmd.Args {
		p.cmd.Args[i] = fill.Replace(arg)
	}
	settings := []string{"INPUT_PATH=" + opt.InputPath, "OUTPUT_PATH=" + opt.OutputPath}
	if opt.wantsIPC() {
		settings = append(settings, "GPU_TRANSPORT=cuda_ipc")
	}
	p.cmd.Env = p.cmd.Environ()
	for _, setting := range settings {
		// A stock server has two names for each, and an inherited one must not win.
		p.cmd.Env = append(p.cmd.Env, "TESSERACT_"+setting, "TESSERACT_RUNTIME_"+setting)
	}
	return "http://" + address.String(), nil
}

// makeScratch prefers memory to a disk, unless there is as little of it as a container has by default.
func (p *process) makeScratch(name string) (dir string, err error) {
	if p.scratch == "" {
		if p.scratch, err = os.MkdirTemp(memoryDirectory(), "photonflow-binref-"); err != nil {
			return "", err
		}
	}
	dir = filepath.Join(p.scratch, name)
	return dir, os.Mkdir(dir, 0o700)
}

func (p *process) removeScratch() {
	if p.scratch != "" {
		_ = os.RemoveAll(p.scratch)
	}
}

func (p *process) start() error {
	for _, w := range []*io.Writer{&p.cmd.Stdout, &p.cmd.Stderr} {
		if *w == nil {
			*w = &p.output
		} else {
			*w = &teeWriter{&p.output, *w}
		}
	}
	p.cmd.WaitDelay = time.Second // a grandchild may keep the pipes open
	started := make(chan error)
	go func() {
		// Linux signals the child when the thread that started it ends, so that thread stays.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		untie, err := startTied(p.cmd)
		if started <- err; err == nil {
			_ = p.cmd.Wait() // ProcessState says how it ended
			untie()
			close(p.exited)
		}
	}()
	return <-started
}

// await polls health until it succeeds.
func (p *process) await(ctx context.Context, health func(context.Context) error) error {
	for nap := time.Millisecond; ; nap = min(2*nap, 20*time.Millisecond) {
		attempt, cancel := context.WithTimeout(ctx, 2*time.Second)
		err := health(attempt)
		cancel()
		if status, ok := errors.AsType[*StatusError](err); err == nil || ok && status.Status < 500 {
			return err
		}
		select {
		case <-p.exited:
			return p.death()
		case <-ctx.Done():
			return fmt.Errorf("%s is not healthy yet: %w; its output: %s", p.cmd.Args[0], ctx.Err(), p.output.String())
		case <-time.After(nap):
		}
	}
}

// explain returns the server's death if that is behind a broken connection, and otherwise err.
func (p *process) explain(err error) error {
	select {
	case <-p.exited:
		return p.death()
	case <-time.After(500 * time.Millisecond):
		return err
	}
}

func (p *process) death() error {
	return fmt.Errorf("the server %s ended (%v); its output: %s", p.cmd.Args[0], p.cmd.ProcessState, p.output.String())
}

// stop asks the server to end, and then insists.
func (p *process) stop() error {
	const patience = 10 * time.Second
	defer p.removeScratch()
	for _, force := range []bool{false, true} {
		select {
		case <-p.exited:
			return nil
		default:
			signalServer(p.cmd.Process, force)
		}
		select {
		case <-p.exited:
			return nil
		case <-time.After(patience):
		}
	}
	return fmt.Errorf("tesseract: the server %s, process %d, does not stop", p.cmd.Args[0], p.cmd.Process.Pid)
}

// An outputTail keeps the end of what is written to it.
type outputTail struct {
	mu   sync.Mutex
	text []byte
}

func (t *outputTail) Write(b []byte) (int, error) { return (&teeWriter{t, io.Discard}).Write(b) }

func (t *outputTail) String() string {
	t.mu.Lock()
	defer t.mu.Unlock()
	if text := oneLine(string(t.text)); text != "" {
		return text
	}
	return "none"
}

// A teeWriter also writes to the caller's writer, under the tail's lock, since both streams may share that writer.
type teeWriter struct {
	tail *outputTail
	also io.Writer
}

func (w *teeWriter) Write(b []byte) (int, error) {
	const most = 2000
	t := w.tail
	t.mu.Lock()
	defer t.mu.Unlock()
	t.text = append(t.text, b[max(len(b)-most, 0):]...)
	t.text = slices.Delete(t.text, 0, max(len(t.text)-most, 0))
	return w.also.Write(b)
}
