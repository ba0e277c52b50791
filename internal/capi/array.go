package capi

import (
	"errors"
	"fmt"
	"sync"
	"unsafe"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/cuda"
	"github.com/photonflow/photonflow/internal/fault"
)

// A lentArray is C-contiguous memory of Python's, which Python keeps alive until Go returns the loan.
type lentArray struct {
	Loan    uint64
	Address uintptr
	DType   string // parsed late, so that the loan of a type that we lack is returned too
	Shape   []int
	GPU     *int     // its ordinal; -1 if the driver must be asked
	Stream  *uintptr // whose work so far makes the contents
}

type loanBook struct {
	mu       sync.Mutex
	returned []uint64
}

var loans loanBook

func (b *loanBook) giveBack(loan uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.returned = append(b.returned, loan)
}

func (b *loanBook) takeReturned() (returned []uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	returned, b.returned = b.returned, nil
	return returned
}

// borrowAll returns every loan in the end, also those that it refuses.
func borrowAll(lent map[string]lentArray) (arrays map[string]frame.Array, release func(), err error) {
	arrays = make(map[string]frame.Array, len(lent))
	for name, l := range lent {
		var buf *device.Buffer
		dtype, borrowErr := frame.ParseDType(l.DType)
		if borrowErr == nil {
			borrowErr = fault.Catch(func() (err error) {
				buf, err = l.borrow(dtype)
				return err
			})
		}
		if borrowErr != nil {
			loans.giveBack(l.Loan)
		} else if arrays[name], borrowErr = frame.FromBuffer(buf, 0, dtype, l.Shape...); borrowErr != nil {
			buf.Release()
		}
		if borrowErr != nil {
			err = errors.Join(err, fmt.Errorf("%s: %w", name, borrowErr))
		}
	}
	return arrays, func() {
		for _, a := range arrays {
			a.Release()
		}
	}, err
}

func (l lentArray) borrow(dtype frame.DType) (*device.Buffer, error) {
	size, err := frame.ByteSize(dtype, l.Shape...)
	if err != nil {
		return nil, err
	}
	if l.GPU == nil {
		if size > 0 && l.Address == 0 {
			return nil, fmt.Errorf("%d bytes at the address 0 are no array", size)
		}
		var data []byte
		if size > 0 {
			data = unsafe.Slice((*byte)(cuda.Pointer(l.Address)), size)
		}
		return device.Wrap(data).Slice(0, size, func() { loans.giveBack(l.Loan) })
	}
	dev, err := l.device(size)
	if err != nil {
		return nil, err
	}
	ready, err := eventAfter(dev, l.Stream)
	if err != nil {
		return nil, err
	}
	buf, err := dev.Borrow(l.Address, size, func() {
		_ = ready.Close()
		loans.giveBack(l.Loan)
	})
	if err != nil {
		_ = ready.Close()
		return nil, err
	}
	buf.SetReady(ready)
	return buf, nil
}

func gpuName(ordinal int) deviceName { return deviceName(fmt.Sprintf("cuda:%d", ordinal)) }

// device finds the GPU that has the memory. The CUDA array interface does not name it.
func (l lentArray) device(size int) (*device.Device, error) {
	if *l.GPU >= 0 || size == 0 {
		return gpuName(max(*l.GPU, 0)).open()
	}
	ordinal, err := cuda.OrdinalOf(l.Address)
	if err != nil {
		return nil, err
	}
	return gpuName(ordinal).open()
}

// eventAfter returns an event for the work now on another library's stream, or nil for no stream.
func eventAfter(dev *device.Device, stream *uintptr) (*device.Event, error) {
	if stream == nil {
		return nil, nil
	}
	s, err := dev.BorrowStream(*stream)
	if err != nil {
		return nil, err
	}
	defer s.Close()
	e, err := dev.NewEvent()
	if err == nil {
		err = s.Record(e)
	}
	if err != nil {
		_ = e.Close()
		return nil, err
	}
	return e, nil
}

// A givenArray is memory of Go's, complete, which stays until Python releases the handle.
type givenArray struct {
	Handle   handle      `json:"$array"`
	Address  uintptr     `json:"address"`
	DType    frame.DType `json:"dtype"`
	Shape    []int       `json:"shape"`
	GPU      *int        `json:"gpu"`
	ReadOnly bool        `json:"read_only"`
}

// give hands Python the caller's reference to a.
func give(a frame.Array) givenArray {
	g := givenArray{Address: a.Buffer().Addr() + uintptr(a.Offset()), DType: a.DType(), Shape: append([]int{}, a.Shape()...)}
	gpu := a.Buffer().GPU()
	if gpu == nil {
		g.Handle = keep(a, a.Release)
		return g
	}
	// PyTorch and CuPy drop an array while their kernels are still queued on it, on streams that we do not know.
	g.GPU, g.Handle = new(gpu.Info().Ordinal), keep(a, func() {
		go fault.Log(func() {
			defer a.Release()
			_ = gpu.Synchronize()
		})
	})
	return g
}

// giveSlice hands Python a Go slice. With no shape it is a vector.
func giveSlice[T frame.Element](data []T, shape ...int) (givenArray, error) {
	if shape == nil {
		shape = []int{len(data)}
	}
	a, err := frame.Of(data, shape...)
	if err != nil {
		return givenArray{}, err
	}
	return give(a), nil
}

// pin locks an array of Python's, and keeps it, until the handle's release.
func pin(dev *device.Device, a frame.Array) (any, error) {
	pinned := device.Wrap(nil)
	if dev.IsGPU() && !dev.IsPinned(a.Bytes()) {
		var err error
		if pinned, err = dev.Pin(a.Bytes()); err != nil {
			return nil, fmt.Errorf("cannot pin the array: %w", err)
		}
	}
	if err := a.Retain(); err != nil {
		pinned.Release()
		return nil, err
	}
	return owned(a, func() {
		if dev.IsGPU() {
			_ = dev.Synchronize() // a copy may still be using it
		}
		pinned.Release()
		a.Release()
	}), nil
}

// importStreams has a stream for each GPU, which a DLPack producer makes wait for its own work.
var importStreams sync.Map

func init() {
	quick("array.import_stream", func(_ request, a struct{ GPU int }) (any, error) {
		s, ok := importStreams.Load(a.GPU)
		if !ok {
			dev, err := gpuName(a.GPU).open()
			if err != nil {
				return nil, err
			}
			fresh, err := dev.NewStream()
			if err != nil {
				return nil, err
			}
			if s, ok = importStreams.LoadOrStore(a.GPU, fresh); ok {
				_ = fresh.Close()
			}
		}
		return s.(*device.Stream).ID(), nil
	})
	// share returns a second handle to the memory, for a DLPack tensor to own.
	quick("array.share", func(_ request, a struct{ Array ref[frame.Array] }) (any, error) {
		if err := a.Array.v.Retain(); err != nil {
			return nil, err
		}
		return ownedHandle{give(a.Array.v).Handle}, nil
	})
	slow("array.copy", func(r request, a struct{ Device deviceName }) (any, error) {
		dev, err := a.Device.open()
		if err != nil {
			return nil, err
		}
		copied, err := r.arrays["array"].To(dev)
		if err != nil {
			return nil, err
		}
		return give(copied), nil
	})
}
