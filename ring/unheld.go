package ring

import (
	"errors"

	"github.com/photonflow/photonflow/frame"
)

// Unheld returns the array of a view with a reference of its own, which keeps the memory mapped and does not hold the
// slot: once the view is released the contents move on. It is for code that cannot be made to forget an address,
// such as an interpreter's. Call it before the next call for a frame, and release the result.
func (r *Importer) Unheld(view *Frame) (frame.Array, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if c, a := r.conn, view.Array; c != nil && a.Err() == nil {
		for _, slot := range c.slots.buffers {
			if slot.Addr() != a.Buffer().Addr() {
				continue
			}
			buf, err := slot.Slice(0, a.ByteSize(), c.leave)
			if err != nil {
				return frame.Array{}, named(r.name, err)
			}
			c.users.Add(1)
			return frame.FromBuffer(buf, 0, a.DType(), a.Shape()...)
		}
	}
	return frame.Array{}, named(r.name, errors.New("the frame is not a view of the present session"))
}
