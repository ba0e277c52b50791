package device

import (
	"errors"
	"fmt"
	"math"

	"github.com/photonflow/photonflow/internal/cuda"
)

// Module is PTX compiled for one GPU.
type Module struct{ handle }

// Load compiles PTX. The driver keeps the result on disk, so only the first load on a machine is slow.
func (d *Device) Load(ptx string) (*Module, error) {
	m := new(Module)
	if err := m.open(d, func() (uintptr, error) { return d.ctx.LoadModule(ptx) }, d.ctx.UnloadModule); err != nil {
		return nil, fmt.Errorf("device %s: loading PTX: %w", d.info.ID, err)
	}
	return m, nil
}

// emptyPTX has the version and the target of the project's kernels.
const emptyPTX = `.version 8.4
.target sm_70
.address_size 64
.visible .entry nothing()
{
	ret;
}
`

// checkCompiler fails where a GPU opens and PTX does not load, as in a container that has the
// driver's library and not its compiler's.
func (d *Device) checkCompiler() error {
	m, err := d.Load(emptyPTX)
	if err != nil {
		return err
	}
	return m.Close()
}

// Close unloads the module, which may be nil. Its kernels must have finished.
func (m *Module) Close() error {
	if m == nil {
		return nil
	}
	return m.close()
}

// Kernel is an entry point of a module.
type Kernel struct {
	module *Module
	name   string
	id     uintptr
}

// Kernel finds an entry point by name.
func (m *Module) Kernel(name string) (*Kernel, error) {
	if err := m.check(); err != nil {
		return nil, err
	}
	id, err := m.dev.ctx.Function(m.id, name)
	if err != nil {
		return nil, fmt.Errorf("device: kernel %q: %w", name, err)
	}
	return &Kernel{m, name, id}, nil
}

// Grid is the shape of a launch. A dimension left at 0 counts as 1.
type Grid struct {
	Blocks       [3]int
	Threads      [3]int // in each block
	SharedMemory int    // bytes of dynamic shared memory for each block, up to Info.SharedMemory
}

// Arg is one argument of a kernel, of up to 8 bytes. An integer or an address converts directly: Arg(n).
type Arg uint64

// Float32 returns x as an argument.
func Float32(x float32) Arg { return Arg(math.Float32bits(x)) }

// Float64 returns x as an argument.
func Float64(x float64) Arg { return Arg(math.Float64bits(x)) }

// Arg returns the buffer's address as an argument. A nil or released buffer is a null pointer.
func (b *Buffer) Arg() Arg {
	if b == nil || b.Released() {
		return 0
	}
	return Arg(b.addr)
}

// Launch queues a kernel, with at most 32 arguments.
func (s *Stream) Launch(k *Kernel, g Grid, args ...Arg) error {
	if k == nil {
		return errors.New("device: no kernel to launch")
	}
	if err := errors.Join(s.check(), k.module.check()); err != nil {
		return err
	}
	if len(args) > cuda.MaxArgs {
		return fmt.Errorf("device: kernel %q: %d arguments, and the most is %d", k.name, len(args), cuda.MaxArgs)
	}
	for i := range g.Blocks {
		g.Blocks[i], g.Threads[i] = max(g.Blocks[i], 1), max(g.Threads[i], 1)
	}
	var err error
	if g.SharedMemory > 32<<10 { // with the kernel's static share, this may pass the default limit
		err = s.dev.ctx.AllowSharedMemory(k.id, g.SharedMemory)
	}
	if err == nil {
		err = cuda.Launch(s.dev.ctx, k.id, g.Blocks, g.Threads, g.SharedMemory, s.id, args)
	}
	if err != nil {
		return fmt.Errorf("device: kernel %q: %w", k.name, err)
	}
	return nil
}
