package capi

import (
	"context"
	"errors"
	"slices"
	"unsafe"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/cuda"
	"github.com/photonflow/photonflow/internal/fault"
)

// A leftover is what FindOne could not return: records that were too long, or an error.
type leftover struct {
	records []byte
	err     error
}

// FindOne searches the frame at a host address, and copies its records into room. It returns their
// length, or -1 if the operation "finder.leftover" has the answer. It is for programs that make a
// call for each frame, which would spend a quarter of their time on the JSON of Call.
func FindOne(h uint64, address uintptr, number uint64, room []byte) int {
	f, err := lookup[*finder](handle(h))
	if err != nil {
		return -1 // the operation fails in the same way
	}
	left, length := new(leftover), -1
	left.err = fault.Catch(func() error {
		pixels := unsafe.Slice((*uint16)(cuda.Pointer(address)), f.rows*f.cols)
		return f.findOne(pixels, number, func(records []byte) {
			if len(records) <= len(room) {
				length = copy(room, records)
			} else {
				left.records = slices.Clone(records)
			}
		})
	})
	if length < 0 {
		f.leftover.Store(left)
	}
	return length
}

func (f *finder) findOne(pixels []uint16, number uint64, take func(records []byte)) error {
	stack, err := frame.StackOf(pixels, f.rows, f.cols, number)
	if err != nil {
		return err
	}
	f.turn <- struct{}{}
	defer func() { <-f.turn }()
	ticket, err := f.Submit(stack)
	if err != nil {
		return err
	}
	defer f.drop(ticket)
	v, err := f.CollectView(context.Background(), ticket)
	if err != nil {
		return err
	}
	defer v.Release()
	if f.onDevice {
		owned, err := v.Clone()
		if err == nil {
			take(owned[0].Records)
		}
		return err
	}
	found, err := v.Frame(0)
	if err == nil {
		take(found.Records)
	}
	return err
}

func init() {
	quick("finder.leftover", func(_ request, a struct{ Finder ref[*finder] }) (any, error) {
		switch left := a.Finder.v.leftover.Swap(nil); {
		case left == nil:
			return nil, errors.New("no search has left anything")
		case left.err != nil:
			return nil, left.err
		default:
			return giveSlice(left.records)
		}
	})
}
