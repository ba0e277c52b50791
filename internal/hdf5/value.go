package hdf5

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"
	"unsafe"

	"github.com/photonflow/photonflow/internal/raw"
)

var (
	h5Aexists          = declare("H5Aexists")
	h5Aopen            = declare("H5Aopen")
	h5Aread            = declare("H5Aread")
	h5AgetSpace        = declare("H5Aget_space")
	h5AgetType         = declare("H5Aget_type")
	h5TgetNative       = declare("H5Tget_native_type")
	h5TisVariableStr   = declare("H5Tis_variable_str")
	h5TgetNmembers     = declare("H5Tget_nmembers")
	h5TgetMemberName   = declare("H5Tget_member_name")
	h5TgetMemberOffset = declare("H5Tget_member_offset")
	h5TgetMemberType   = declare("H5Tget_member_type")
	h5Treclaim         = declare("H5Treclaim", "H5Dvlen_reclaim")
	h5freeMemory       = declare("H5free_memory")
)

const maxValueBytes = 1 << 20

// Value reads a small dataset. A number is a float64, a text is a string, and a compound is a
// map[string]any. A dataset that is not a scalar gives a flat []any of those.
func (f *File) Value(name string) (value any, err error) {
	err = locked(func(c *calls) {
		at := c.find(f.root(), name)
		space, stored := c.temp(h5DgetSpace, at.id), c.temp(h5DgetType, at.id)
		value = c.value(space, stored, func(t id, dst []byte) {
			c.do(h5Dread, at.id, t, defaults, defaults, defaults, uintptr(unsafe.Pointer(&dst[0])))
		})
	})
	if err != nil {
		return nil, fmt.Errorf("%s::%s: %w", f.path, name, err)
	}
	return value, nil
}

// Attribute reads an attribute of a group or a dataset, as Value reads a dataset.
func (f *File) Attribute(object, name string) (value any, err error) {
	err = locked(func(c *calls) {
		at := c.find(f.root(), object)
		if c.do(h5Aexists, at.id, c.text(name)) == 0 {
			c.fail(ErrNotFound)
		}
		a := c.temp(h5Aopen, at.id, c.text(name), defaults)
		value = c.value(c.temp(h5AgetSpace, a), c.temp(h5AgetType, a), func(t id, dst []byte) {
			c.do(h5Aread, a, t, uintptr(unsafe.Pointer(&dst[0])))
		})
	})
	if err != nil {
		return nil, fmt.Errorf("%s::%s, attribute %s: %w", f.path, object, name, err)
	}
	return value, nil
}

func (c *calls) value(space, stored id, read func(t id, dst []byte)) any {
	const anyDirection = 0
	t := c.temp(h5TgetNative, stored, anyDirection)
	shape, size := c.shape(space), c.long(h5TgetSize, t)
	count := product(shape)
	if size <= 0 || count > maxValueBytes/size {
		c.fail(errors.New("too large for a setting"))
	}
	if c.err != nil || count == 0 {
		return []any{}
	}
	data := make([]byte, count*size)
	if read(t, data); c.err != nil {
		return nil
	}
	defer func() { c.raw(h5Treclaim, t, space, defaults, uintptr(unsafe.Pointer(&data[0]))) }()
	var list []any
	for element := range slices.Chunk(data, size) {
		list = append(list, c.element(t, element))
	}
	if len(shape) == 0 {
		return list[0]
	}
	return list
}

// element returns nil for a type that is not read.
func (c *calls) element(t id, b []byte) any {
	var aligned [1]uint64
	copy(raw.Bytes(aligned[:]), b)
	switch c.do(h5TgetClass, t) {
	case classString:
		if c.do(h5TisVariableStr, t) != 0 {
			return goString(uintptr(aligned[0]))
		}
		return strings.TrimRight(beforeZero(b), " ")
	case classCompound:
		members := map[string]any{}
		for i := range uintptr(c.do(h5TgetNmembers, t)) {
			member := c.temp(h5TgetMemberType, t, i)
			from, size := c.long(h5TgetMemberOffset, t, i), c.long(h5TgetSize, member)
			if c.err == nil && from+size <= len(b) {
				name := c.raw(h5TgetMemberName, t, i)
				members[goString(name)] = c.element(member, b[from:from+size])
				c.raw(h5freeMemory, name)
			}
		}
		return members
	}
	dtype, _ := c.numberType(t)
	number := []float64{math.NaN()}
	if dtype == 0 {
		return nil
	}
	_ = convertTo(number, raw.Bytes(aligned[:])[:dtype.Size()], dtype) // a large integer is rounded
	return number[0]
}
