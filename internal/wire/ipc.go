package wire

import (
	"encoding/base64"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

// Tests replace share, since only other libraries make GPU memory that has no handle.
var share = (*device.Buffer).Share

// export writes "uuid:handle:offset:size" for an array where it lies or, if that memory has no handle, for a copy.
func (e *encoder) export(a frame.Array) error {
	if a.Size() == 0 {
		e.add(`"` + a.Buffer().GPU().Info().UUID + `::0:0"`)
		return nil
	}
	handle, offset, size, err := share(a.Buffer())
	if err == nil {
		err = a.Retain()
	} else if e.dev.IsGPU() {
		if a, err = e.memory.clone(a, nil); err == nil {
			if handle, offset, size, err = share(a.Buffer()); err != nil {
				a.Release()
			}
		}
	}
	if err != nil {
		return fmt.Errorf("sharing GPU memory: %w", err)
	}
	e.body.shared = append(e.body.shared, a.Buffer())
	e.add(`"` + a.Buffer().GPU().Info().UUID + ":")
	e.text = fmt.Appendf(base64.StdEncoding.AppendEncode(e.text, handle[:]), `:%d:%d"`, offset+a.Offset(), size)
	return nil
}

// An ipcRef is the buffer of a cuda_ipc array. The size that it claims is not used.
type ipcRef struct {
	uuid   string
	handle device.Handle
	offset int
}

func parseIPC(buffer string, empty bool) (ref ipcRef, err error) {
	fields := strings.SplitN(buffer, ":", 4)
	if len(fields) != 4 || len(fields[0]) != 36 {
		return ref, errors.New("the buffer must be uuid:handle:offset:size")
	}
	offset, err1 := strconv.ParseUint(fields[2], 10, 62)
	_, err2 := strconv.ParseUint(fields[3], 10, 62)
	if err1 != nil || err2 != nil {
		return ref, errors.New("the offset and size must be numbers of bytes")
	}
	handle, err := base64.StdEncoding.DecodeString(fields[1])
	if !empty && (err != nil || len(handle) != len(ref.handle)) {
		return ref, errors.New("the handle must be 64 bytes in base64")
	}
	ref.uuid, ref.offset = fields[0], int(offset)
	copy(ref.handle[:], handle)
	return ref, nil
}

func (m *Message) fromGPU(e envelope) (frame.Array, error) {
	c := m.codec
	ref, err := parseIPC(e.buffer.(string), e.Size() == 0)
	switch {
	case err != nil:
		return frame.Array{}, undecodable(CUDAIPC, "%v", err)
	case !m.IPC || !c.dev.IsGPU():
		return frame.Array{}, undecodable(CUDAIPC, "GPU transport 'cuda_ipc' is not enabled")
	case ref.uuid != c.dev.Info().UUID:
		return frame.Array{}, undecodable(CUDAIPC, "the array is on GPU %q, and this process uses %s", ref.uuid, c.dev.Info().UUID)
	case e.Size() == 0:
		return c.New(e.DType(), e.Shape()...)
	}
	var a frame.Array
	buf, err := c.mappings.borrow(ref.handle, ref.offset, e.ByteSize())
	if err == nil {
		a, err = over(buf, e.DType(), e.Shape())
	}
	if err != nil && c.dev.Err() == nil {
		err = undecodable(CUDAIPC, "%v", err)
	}
	return a, err
}

// mappings keeps other processes' allocations open, because opening one takes up to milliseconds. An allocation
// made anew has a new handle, even at the same address. A mapping keeps the memory from being given back, which
// is why an idle one goes soon.
type mappings struct {
	open     func(device.Handle) (*device.Buffer, error)
	maxBytes int64
	maxIdle  time.Duration

	mu     sync.Mutex // also keeps the opening and closing of one handle apart
	all    map[device.Handle]*mapping
	bytes  int64
	timer  *time.Timer // set while a sweep is due
	closed bool
}

type mapping struct {
	buf   *device.Buffer
	users int
	used  time.Time
}

// charge is at least the driver's block, which bounds the number of mappings too.
func (m *mapping) charge() int64 { return int64(max(m.buf.Len(), gpuBlock)) }

func newMappings(open func(device.Handle) (*device.Buffer, error), maxBytes int64, maxIdle time.Duration) *mappings {
	return &mappings{open: open, maxBytes: maxBytes, maxIdle: maxIdle, all: map[device.Handle]*mapping{}}
}

// borrow returns n bytes of an allocation, checked against the size that the driver reports.
func (c *mappings) borrow(h device.Handle, offset, n int) (*device.Buffer, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.all[h]
	if m != nil && m.users == 0 && n > m.buf.Len()-offset {
		c.drop(h) // a small allocation may have grown within its block
		m = nil
	}
	if m == nil {
		buf, err := c.open(h)
		if err != nil && len(c.all) > 0 {
			c.trim(0) // an old mapping may be in the way
			buf, err = c.open(h)
		}
		if err != nil {
			return nil, err
		}
		m = &mapping{buf: buf, used: time.Now()}
		c.all[h], c.bytes = m, c.bytes+m.charge()
	}
	buf, err := m.buf.Slice(offset, n, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		m.users, m.used = m.users-1, time.Now()
		c.settle()
	})
	if err != nil {
		err = fmt.Errorf("%d bytes at offset %d do not fit the allocation of %d bytes", n, offset, m.buf.Len())
	} else {
		m.users++
	}
	c.settle()
	return buf, err
}

// settle keeps to the bound of bytes now, and to that of time later.
func (c *mappings) settle() {
	if c.closed {
		c.trim(0)
		return
	}
	for c.bytes > c.maxBytes {
		var oldest *mapping
		var handle device.Handle
		for h, m := range c.all {
			if m.users == 0 && (oldest == nil || m.used.Before(oldest.used)) {
				oldest, handle = m, h
			}
		}
		if oldest == nil {
			break
		}
		c.drop(handle)
	}
	if c.timer == nil && len(c.all) > 0 {
		c.timer = time.AfterFunc(c.maxIdle/4, func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			c.timer = nil
			c.trim(c.maxIdle)
			c.settle()
		})
	}
}

func (c *mappings) trim(idle time.Duration) {
	for h, m := range c.all {
		if m.users == 0 && time.Since(m.used) >= idle {
			c.drop(h)
		}
	}
}

func (c *mappings) drop(h device.Handle) {
	c.bytes -= c.all[h].charge()
	c.all[h].buf.Release()
	delete(c.all, h)
}

func (c *mappings) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.timer != nil {
		c.timer.Stop()
	}
	c.closed = true
	c.trim(0)
}
