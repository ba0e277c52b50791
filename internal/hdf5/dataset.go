package hdf5

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"
	"unsafe"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

var (
	h5IincRef       = declare("H5Iinc_ref")
	h5DgetSpace     = declare("H5Dget_space")
	h5DgetType      = declare("H5Dget_type")
	h5SgetDims      = declare("H5Sget_simple_extent_dims")
	h5SgetPoints    = declare("H5Sget_simple_extent_npoints")
	h5TgetClass     = declare("H5Tget_class")
	h5TgetSize      = declare("H5Tget_size")
	h5TgetSign      = declare("H5Tget_sign")
	h5TgetOrder     = declare("H5Tget_order")
	h5TgetSuper     = declare("H5Tget_super")
	h5TgetPrecision = declare("H5Tget_precision")
)

// The values of H5T_class_t that we read.
const classInteger, classFloat, classString, classCompound, classEnum = 0, 1, 3, 6, 8

// maxRank is H5S_MAX_RANK.
const maxRank = 32

// Dataset is an open dataset.
type Dataset struct {
	Shape []int
	DType frame.DType // 0 unless the elements are plain numbers

	file, name string // where it is, after all links
	id         id
	dims       []int // Shape, with 1s in front if it has fewer than two axes
	elemBytes  int
	bigEndian  bool
	opaque     bool // the elements are neither numbers nor texts of a fixed length

	checked    sync.Once
	unreadable error
	storage    storage
	virtual    *virtual

	mu   sync.Mutex
	kept map[chunkKey][]byte // from the last read
}

// Dataset opens a dataset.
func (f *File) Dataset(name string) (d *Dataset, err error) {
	if err = locked(func(c *calls) { d = c.dataset(c.find(f.root(), name)) }); err != nil {
		return nil, fmt.Errorf("%s::%s: %w", f.path, name, err)
	}
	return d, nil
}

func (c *calls) dataset(at place) *Dataset {
	if c.do(h5IgetType, at.id) != kindDataset {
		c.fail(errors.New("a group, and not a dataset"))
	}
	d := &Dataset{file: at.file, name: at.name, id: at.id}
	d.Shape = c.shape(c.temp(h5DgetSpace, at.id))
	d.dims = append(slices.Repeat([]int{1}, max(2-len(d.Shape), 0)), d.Shape...)
	t := c.temp(h5DgetType, at.id)
	d.DType, d.bigEndian = c.numberType(t)
	d.elemBytes = c.long(h5TgetSize, t)
	d.opaque = d.DType == 0 && (c.do(h5TgetClass, t) != classString || c.do(h5TisVariableStr, t) != 0)
	c.do(h5IincRef, at.id)
	return d
}

// shape returns the dimensions of a dataspace, and (0) for one that is null.
func (c *calls) shape(space id) []int {
	var dims [maxRank]int
	shape := dims[:c.do(h5SgetDims, space, uintptr(unsafe.Pointer(&dims)), 0)]
	if _, err := frame.ByteSize(frame.Float64, shape...); err != nil {
		c.fail(fmt.Errorf("the shape %v is too large", shape))
	}
	if len(shape) == 0 && c.long(h5SgetPoints, space) == 0 {
		return []int{0}
	}
	return shape
}

// numberType returns 0 for a type that is not a plain number. An enum counts as its integer.
func (c *calls) numberType(t id) (dtype frame.DType, bigEndian bool) {
	class := c.do(h5TgetClass, t)
	if class == classEnum {
		return c.numberType(c.temp(h5TgetSuper, t))
	}
	if c.err != nil || class != classInteger && class != classFloat {
		return 0, false
	}
	bits := 8 * min(c.long(h5TgetSize, t), math.MaxInt16)
	kind := "float"
	if class == classInteger {
		kind = "uint"
		if c.do(h5TgetSign, t) != 0 {
			kind = "int"
		}
	}
	if c.long(h5TgetPrecision, t) == bits {
		dtype, _ = frame.ParseDType(fmt.Sprint(kind, bits))
	}
	return dtype, c.do(h5TgetOrder, t) == 1
}

// String returns FILE::/PATH.
func (d *Dataset) String() string { return d.file + "::" + d.name }

// File returns the path of the file that holds the dataset, after all links.
func (d *Dataset) File() string { return d.file }

// padding returns how many axes dims has before those of Shape.
func (d *Dataset) padding() int { return len(d.dims) - len(d.Shape) }

func (d *Dataset) plane() (rows, cols int) { return d.dims[len(d.dims)-2], d.dims[len(d.dims)-1] }

// Check returns why the dataset cannot be read at all, if it cannot.
func (d *Dataset) Check() error {
	d.checked.Do(func() {
		err := errors.New("the elements are not plain numbers")
		if !d.opaque && d.elemBytes > 0 {
			err = locked(func(c *calls) { c.loadStorage(d) })
		}
		if err != nil {
			d.unreadable = fmt.Errorf("%v: %w", d, err)
		}
	})
	return d.unreadable
}

// Close closes the dataset, which must not be in a read.
func (d *Dataset) Close() {
	if d.virtual != nil {
		for _, source := range d.virtual.open {
			source.Close()
		}
		clear(d.virtual.open)
	}
	if d.storage.file != nil {
		d.storage.file.Close()
	}
	d.kept = nil
	_ = locked(func(c *calls) { c.release(d.id) })
	d.id = 0
}

// Exists reports whether the file at path has a dataset or a group of this name.
func Exists(path, name string) (bool, error) {
	f, err := Open(path)
	if err != nil {
		return false, err
	}
	defer f.Close()
	return f.Has(name), nil
}

// maxArrayBytes is the most that ReadArray reads: ten times the gains of the largest JUNGFRAU.
const maxArrayBytes = 8 << 30

// ReadArray reads a whole dataset of numbers into host memory, in its own type and shape.
func ReadArray(path, dataset string) (frame.Array, error) {
	f, err := Open(path)
	if err != nil {
		return frame.Array{}, err
	}
	defer f.Close()
	d, err := f.Dataset(dataset)
	if err != nil {
		return frame.Array{}, err
	}
	defer d.Close()
	if d.DType == 0 {
		return frame.Array{}, fmt.Errorf("%v: the elements are not plain numbers", d)
	}
	if n, _ := frame.ByteSize(d.DType, d.Shape...); n > maxArrayBytes {
		return frame.Array{}, fmt.Errorf("%v: %v %v takes %d bytes, and the most is %d",
			d, d.DType, d.Shape, n, maxArrayBytes)
	}
	a, err := frame.New(device.CPU(), d.DType, d.Shape...)
	if err != nil || a.Size() == 0 {
		return a, err
	}
	if err := d.Read(a.Bytes(), 0, 0); err != nil {
		a.Release()
		return frame.Array{}, err
	}
	return a, nil
}
