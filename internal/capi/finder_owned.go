package capi

import (
	"math/bits"
	"sync"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

// spareRoom has the *device.Buffer of large results that Python has dropped. Fresh memory costs a
// page fault for each page, which takes longer than the search. The collector empties the pools.
// There is one for each power of two, so that a call's short last chunk displaces no long one.
var spareRoom [bits.UintSize + 1]sync.Pool

// ownedRoom returns n bytes for a result that Python keeps as long as it likes.
func ownedRoom(n int) (*device.Buffer, error) {
	const large = 1 << 20
	if n < large {
		return device.CPU().Alloc(n)
	}
	spare := &spareRoom[bits.Len(uint(n))]
	room, _ := spare.Get().(*device.Buffer)
	if room == nil || room.Len() < n {
		var err error
		if room, err = device.CPU().Alloc(n + n/8); err != nil {
			return nil, err
		}
	}
	return room.Slice(0, n, func() { spare.Put(room) })
}

// giveCopy hands Python a copy of records on the host, as bytes.
func giveCopy(records frame.Array, threads int) (*givenArray, error) {
	room, err := ownedRoom(records.ByteSize())
	if err != nil {
		return nil, err
	}
	copied, err := frame.FromBuffer(room, 0, frame.Uint8, room.Len())
	if err == nil {
		err = copyRecords(room.Bytes(), records, threads)
	}
	if err != nil {
		room.Release()
		return nil, err
	}
	return new(give(copied)), nil
}
