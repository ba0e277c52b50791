package stage

import (
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/raw"
)

// Memory is the GPU buffers that a back end keeps for life. After a failure it hands out nil, and Wait says why.
type Memory struct {
	dev     *device.Device
	stream  *device.Stream
	buffers []*device.Buffer
	err     error
}

// NewMemory returns an empty set, whose buffers are used on stream.
func NewMemory(dev *device.Device, stream *device.Stream) *Memory {
	return &Memory{dev: dev, stream: stream}
}

func (m *Memory) alloc(n int, fill func(*device.Buffer) error) (buf *device.Buffer) {
	if m.err != nil {
		return nil
	}
	if buf, m.err = m.dev.Alloc(n); m.err == nil {
		m.buffers, m.err = append(m.buffers, buf), fill(buf)
	}
	return buf
}

// Zeros adds n bytes of zeros.
func (m *Memory) Zeros(n int) *device.Buffer { return m.alloc(n, m.stream.Zero) }

// Filled adds a copy of data.
func Filled[T any](m *Memory, data []T) *device.Buffer {
	return m.alloc(len(raw.Bytes(data)), func(b *device.Buffer) error { return Write(b, data) })
}

// Wait returns when the stream is done with the buffers, or with the first failure.
func (m *Memory) Wait() error {
	if m.err != nil {
		return m.err
	}
	return m.stream.Synchronize()
}

// Close waits for the stream and frees the buffers.
func (m *Memory) Close() {
	_ = m.stream.Synchronize()
	for _, b := range m.buffers {
		b.Release()
	}
	m.buffers = nil
}

// Write copies data to the start of dst, and waits.
func Write[T any](dst *device.Buffer, data []T) error {
	src := device.Wrap(raw.Bytes(data))
	return device.Copy(dst, 0, src, 0, src.Len())
}

// Read fills data from the start of src, and waits.
func Read[T any](data []T, src *device.Buffer) error {
	dst := device.Wrap(raw.Bytes(data))
	return device.Copy(dst, 0, src, 0, dst.Len())
}

// LoadKernels compiles PTX and looks up kernels by name.
func LoadKernels(dev *device.Device, ptx string, kernels map[string]**device.Kernel) (*device.Module, error) {
	module, err := dev.Load(ptx)
	if err != nil {
		return nil, err
	}
	for name, kernel := range kernels {
		if *kernel, err = module.Kernel(name); err != nil {
			_ = module.Close()
			return nil, err
		}
	}
	return module, nil
}

// Line is a launch of that many blocks, of that many threads each.
func Line(blocks, threads int) device.Grid {
	return device.Grid{Blocks: [3]int{blocks}, Threads: [3]int{threads}}
}

// Ceil is n / d, rounded up.
func Ceil(n, d int) int { return (n + d - 1) / d }

// Flag is a Boolean as a kernel's int.
func Flag(on bool) device.Arg {
	if on {
		return 1
	}
	return 0
}
