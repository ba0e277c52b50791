package hdf5

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"unsafe"

	"github.com/photonflow/photonflow/frame"
)

// The symbols that only writing needs.
var writing = struct {
	fileCreate, fileFlush, fileClose                           *symbol
	groupCreate, datasetCreate, datasetWrite, objectOpen       *symbol
	attributeCreate, attributeWrite, spaceCreate, objectClose  *symbol
	listCreate, fileAccess, fileCreation, datasetCreation      *symbol
	setVersions, setLocking, setTimes, setChunk, setFilter     *symbol
	typeCopy, typeSetSize, typeSetCharset, cString, groupProps *symbol
	setExtent, writeChunk                                      *symbol
}{
	fileCreate:      declare("H5Fcreate"),
	fileFlush:       declare("H5Fflush"),
	fileClose:       declare("H5Fclose"),
	groupCreate:     declare("H5Gcreate2"),
	datasetCreate:   declare("H5Dcreate2"),
	datasetWrite:    declare("H5Dwrite"),
	objectOpen:      declare("H5Oopen"),
	objectClose:     declare("H5Oclose"),
	attributeCreate: declare("H5Acreate2"),
	attributeWrite:  declare("H5Awrite"),
	spaceCreate:     declare("H5Screate_simple"),
	listCreate:      declare("H5Pcreate"),
	fileAccess:      declare("H5P_CLS_FILE_ACCESS_ID_g"),
	fileCreation:    declare("H5P_CLS_FILE_CREATE_ID_g"),
	datasetCreation: declare("H5P_CLS_DATASET_CREATE_ID_g"),
	groupProps:      declare("H5P_CLS_GROUP_CREATE_ID_g"),
	setVersions:     declare("H5Pset_libver_bounds"),
	setLocking:      declareOptional("H5Pset_file_locking"), // from 1.10.7 on
	setTimes:        declare("H5Pset_obj_track_times"),
	setChunk:        declare("H5Pset_chunk"),
	setFilter:       declare("H5Pset_filter"),
	typeCopy:        declare("H5Tcopy"),
	typeSetSize:     declare("H5Tset_size"),
	typeSetCharset:  declare("H5Tset_cset"),
	cString:         declare("H5T_C_S1_g"),
	setExtent:       declare("H5Dset_extent"),
	writeChunk:      declare("H5Dwrite_chunk"),
}

// Attrs are attributes by name. A value is a string, a bool, an int, int64, uint64 or float64, a
// []string or []float64, or a frame.Array on the host.
type Attrs map[string]any

// A Writer makes a file that libhdf5 1.10 can read. Objects are named by their path from the root.
// After an error its methods do nothing, and Err, Flush and Close return that error.
//
// One goroutine uses it at a time. The same calls give the same bytes.
type Writer struct {
	id       id
	datasets []id // the chunked ones, which stay open
	err      error
}

// Create makes a file, or empties one. It asks the library to take no lock, so that the caller can
// hold one. Versions before 1.10.7 lock it anyway, as all do if HDF5_USE_FILE_LOCKING says so.
func Create(path string) (*Writer, error) {
	const (
		truncate          = 2
		earliest, v1dot10 = 0, 2 // of H5F_libver_t
	)
	w := new(Writer)
	w.do(func(c *calls) {
		access := c.temp(writing.listCreate, writing.fileAccess.value())
		c.do(writing.setVersions, access, earliest, v1dot10)
		if writing.setLocking.addr != 0 {
			c.do(writing.setLocking, access, 0, 1)
		}
		creation := c.timeless(writing.fileCreation)
		w.id = c.open(writing.fileCreate, c.text(path), truncate, creation, access)
	})
	if w.err != nil {
		return nil, w.err
	}
	return w, nil
}

func (w *Writer) do(f func(c *calls)) {
	if w.err == nil {
		w.err = locked(f)
	}
}

// Err returns the first error.
func (w *Writer) Err() error { return w.err }

// timeless returns the creation properties of an object that records no times.
func (c *calls) timeless(class *symbol) id {
	list := c.temp(writing.listCreate, class.value())
	c.do(writing.setTimes, list, 0)
	return list
}

// Group makes a group in one that exists.
func (w *Writer) Group(name string, attrs Attrs) {
	w.do(func(c *calls) {
		properties := c.timeless(writing.groupProps)
		c.attach(c.temp(writing.groupCreate, w.id, c.text(name), defaults, properties, defaults), attrs)
	})
}

// Attach adds attributes to an object.
func (w *Writer) Attach(name string, attrs Attrs) {
	w.do(func(c *calls) { c.attach(c.temp(writing.objectOpen, w.id, c.text(name), defaults), attrs) })
}

func (c *calls) attach(object id, attrs Attrs) {
	for _, name := range slices.Sorted(maps.Keys(attrs)) {
		v := c.describeValue(attrs[name])
		attribute := c.temp(writing.attributeCreate, object, c.text(name), v.dtype, v.space,
			defaults, defaults)
		c.do(writing.attributeWrite, attribute, v.dtype, uintptr(v.data))
	}
}

// Write makes a dataset with no chunks, of any value that Attrs takes.
func (w *Writer) Write(name string, value any, attrs Attrs) {
	w.do(func(c *calls) {
		v := c.describeValue(value)
		dataset := c.open(writing.datasetCreate, w.id, c.text(name), v.dtype, v.space,
			defaults, c.timeless(writing.datasetCreation), defaults)
		c.do(writing.datasetWrite, dataset, v.dtype, defaults, defaults, defaults, uintptr(v.data))
		c.attach(dataset, attrs)
		c.closeWritten(writing.objectClose, dataset) // a small dataset is written only now
	})
}

// closeWritten closes an object even after an error, and reports a failure to write it.
func (c *calls) closeWritten(closer *symbol, object id) {
	if object != 0 {
		c.check(closer, int(int32(c.raw(closer, object))))
	}
}

// Flush makes the file readable as it is now. It does not wait for the disk.
func (w *Writer) Flush() error {
	const thisFile = 0
	w.do(func(c *calls) { c.do(writing.fileFlush, w.id, thisFile) })
	return w.err
}

// Close ends the file, also after an error. It may be called again.
func (w *Writer) Close() error {
	if w.id == 0 {
		return w.err
	}
	err := locked(func(c *calls) {
		for _, dataset := range w.datasets {
			c.closeWritten(writing.objectClose, dataset)
		}
		c.closeWritten(writing.fileClose, w.id)
	})
	w.id, w.datasets, w.err = 0, nil, cmp.Or(w.err, err)
	return w.err
}

// A writtenValue is a Go value as the library takes it, until locked returns.
type writtenValue struct {
	dtype, space id
	data         unsafe.Pointer
}

func (c *calls) describeValue(value any) writtenValue {
	number := func(dtype frame.DType, data unsafe.Pointer, shape ...int) writtenValue {
		return writtenValue{c.storedType(dtype), c.newSpace(shape, shape), data}
	}
	switch v := value.(type) {
	case string:
		return c.describeStrings([]string{v})
	case []string:
		return c.describeStrings(v, len(v))
	case bool:
		return number(frame.Uint8, unsafe.Pointer(&v))
	case int:
		return c.describeValue(int64(v))
	case int64:
		return number(frame.Int64, unsafe.Pointer(&v))
	case uint64:
		return number(frame.Uint64, unsafe.Pointer(&v))
	case float64:
		return number(frame.Float64, unsafe.Pointer(&v))
	case []float64:
		return number(frame.Float64, unsafe.Pointer(unsafe.SliceData(v)), len(v))
	case frame.Array:
		return number(v.DType(), unsafe.Pointer(unsafe.SliceData(v.Bytes())), v.Shape()...)
	}
	c.fail(fmt.Errorf("HDF5 cannot hold a %T", value))
	return writtenValue{}
}

// describeStrings gives them a variable length and UTF-8, as h5py does.
func (c *calls) describeStrings(texts []string, shape ...int) writtenValue {
	const variable, utf8 = ^uintptr(0), 1
	dtype := c.temp(writing.typeCopy, writing.cString.value())
	c.do(writing.typeSetSize, dtype, variable)
	c.do(writing.typeSetCharset, dtype, utf8)
	pointers := make([]uintptr, len(texts)+1)
	for i, text := range texts {
		pointers[i] = c.text(text)
	}
	return writtenValue{dtype, c.newSpace(shape, shape), unsafe.Pointer(&pointers[0])}
}

// newSpace makes a dataspace. A most of -1 is no limit.
func (c *calls) newSpace(shape, most []int) id {
	return c.temp(writing.spaceCreate, uintptr(len(shape)),
		uintptr(unsafe.Pointer(unsafe.SliceData(shape))), uintptr(unsafe.Pointer(unsafe.SliceData(most))))
}

var storedTypes = map[frame.DType]*symbol{
	frame.Int8: declare("H5T_STD_I8LE_g"), frame.Uint8: declare("H5T_STD_U8LE_g"),
	frame.Int16: declare("H5T_STD_I16LE_g"), frame.Uint16: declare("H5T_STD_U16LE_g"),
	frame.Int32: declare("H5T_STD_I32LE_g"), frame.Uint32: declare("H5T_STD_U32LE_g"),
	frame.Int64: declare("H5T_STD_I64LE_g"), frame.Uint64: declare("H5T_STD_U64LE_g"),
	frame.Float32: declare("H5T_IEEE_F32LE_g"), frame.Float64: declare("H5T_IEEE_F64LE_g"),
}

// CanWrite reports whether a Writer takes elements of this type.
func CanWrite(dtype frame.DType) bool { return storedTypes[dtype] != nil }

func (c *calls) storedType(dtype frame.DType) id {
	if !CanWrite(dtype) {
		c.fail(fmt.Errorf("elements of %v cannot be written to HDF5", dtype))
		return 0
	}
	return storedTypes[dtype].value()
}
