package detector

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"sort"
	"sync"

	"github.com/photonflow/photonflow/internal/hdf5"
)

// hdf5Records shows frames in HDF5, with the lists beside them, as a raw file's records. All that
// is done for raw files then applies to them. A slot is an index in the datasets.
type hdf5Records struct {
	path       string
	frames     string // the dataset
	names      headerColumns[string]
	rows, cols int
	slots      int
	order      []slotRun
	common     header // what all the records share
	diskBytes  int64
	whole      bool // the headers have the otherFields too

	mu      sync.Mutex
	users   int
	images  *hdf5.Dataset // while there are users
	columns headerColumns[*hdf5.Dataset]
	others  [len(otherFields)]*hdf5.Dataset
	blocks  []headerBlock // the latest few
}

// headerColumns are the lists that make up the headers. Any may be absent.
type headerColumns[T any] struct{ number, packets, time, state, good, mask T }

func (c *headerColumns[T]) all() []*T {
	return []*T{&c.number, &c.packets, &c.time, &c.state, &c.good, &c.mask}
}

// otherFields are those of a receiver's header that only a caller who asks for the headers needs.
// Each value is a chunk of its own, so they take long to read. The second names are the older ones.
var otherFields = [...]struct {
	offset, size int
	names        []string
}{
	{8, 4, []string{"exp length or sub exposure time"}},
	{16, 8, []string{"detector specific 1", "bunch id"}},
	{32, 2, []string{"mod id"}},
	{38, 2, []string{"detector specific 2", "reserved"}},
	{44, 2, []string{"detector specific 4", "round robin number"}},
}

// wantWholeHeaders must come before the file is held.
func (h *hdf5Records) wantWholeHeaders() { h.whole, h.blocks = true, nil }

// A slotRun is the records from first up to end, which lie in a row from slot on.
type slotRun struct{ first, end, slot int }

type headerBlock struct {
	slot    int // the first
	headers []byte
}

const (
	blockHeaders = 128
	keptBlocks   = 4
)

func (h *hdf5Records) records() int {
	if len(h.order) == 0 {
		return 0
	}
	return h.order[len(h.order)-1].end
}

func (h *hdf5Records) recordBytes() int64 { return int64(headerBytes + 2*h.rows*h.cols) }

// numbered returns the raw file that the records would make.
func (h *hdf5Records) numbered(number int) numberedFile {
	return numberedFile{h.path, number, int64(h.records()) * h.recordBytes(), h}
}

// acquire keeps the file open until release.
func (h *hdf5Records) acquire() (err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.users == 0 {
		if err := h.open(); err != nil {
			h.closeAll()
			return err
		}
	}
	h.users++
	return nil
}

func (h *hdf5Records) open() error {
	f, err := hdf5.Open(h.path)
	if err != nil {
		return err
	}
	defer f.Close()
	if h.images, err = f.Dataset(h.frames); err != nil {
		return err
	}
	if _, rows, cols, _ := frameShape(h.images.Shape); rows != h.rows || cols != h.cols {
		return fmt.Errorf("%s: the file changed while it was being read", h.path)
	}
	for i, name := range h.names.all() {
		if *name == "" {
			continue
		}
		if *h.columns.all()[i], err = f.Dataset(*name); err != nil {
			return err
		}
	}
	for i := 0; h.whole && i < len(otherFields); i++ {
		h.others[i] = firstColumn(f, "/", h.slots, otherFields[i].names...)
	}
	return nil
}

func (h *hdf5Records) release() {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.users--; h.users == 0 {
		h.closeAll()
	}
}

// finish is release for a file whose headers will not be wanted again.
func (h *hdf5Records) finish() {
	h.release()
	h.mu.Lock()
	defer h.mu.Unlock()
	h.blocks = nil
}

func (h *hdf5Records) closeAll() {
	all := append(h.columns.all(), &h.images)
	for i := range h.others {
		all = append(all, &h.others[i])
	}
	for _, d := range all {
		if *d != nil {
			(*d).Close()
			*d = nil
		}
	}
}

// readAt reads the header of the record at an offset, and its image unless img is empty.
// It may run on several threads.
func (h *hdf5Records) readAt(head, img []byte, offset int64) error {
	record := int(offset / h.recordBytes())
	if offset%h.recordBytes() != 0 || record >= h.records() {
		return fmt.Errorf("%s: its frames of %dx%d pixels are not those of the run",
			h.path, h.rows, h.cols)
	}
	run := h.order[sort.Search(len(h.order), func(i int) bool { return h.order[i].end > record })]
	slot := run.slot + record - run.first
	cached := h.copyHeader(head, slot)
	if cached && len(img) == 0 {
		return nil
	}
	if err := h.acquire(); err != nil {
		return err
	}
	defer h.release()
	if !cached {
		if err := h.loadHeader(head, slot); err != nil {
			return err
		}
	}
	if len(img) == 0 {
		return nil
	}
	err := h.images.Read(img, slot, 1)
	if errors.Is(err, hdf5.ErrUnwritten) && parseHeader(head).packets == 0 {
		for i := range img {
			img[i] = 0xff // as a receiver pads a frame that never came
		}
		return nil
	}
	return err
}

func (h *hdf5Records) copyHeader(head []byte, slot int) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.copyKept(head, slot)
}

func (h *hdf5Records) copyKept(head []byte, slot int) bool {
	for _, b := range h.blocks {
		if b.slot == slot-slot%blockHeaders {
			copy(head, b.headers[slot%blockHeaders*headerBytes:][:headerBytes])
			return true
		}
	}
	return false
}

// loadHeader reads the block of headers around a slot.
func (h *hdf5Records) loadHeader(head []byte, slot int) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.copyKept(head, slot) { // another thread was first
		return nil
	}
	first := slot - slot%blockHeaders
	headers, err := h.readHeaders(first, min(blockHeaders, h.slots-first))
	if err != nil {
		return err
	}
	h.blocks = append(h.blocks[max(len(h.blocks)+1-keptBlocks, 0):], headerBlock{first, headers})
	h.copyKept(head, slot)
	return nil
}

func (h *hdf5Records) readHeaders(first, n int) (_ []byte, err error) {
	// read gives absent(i) for each slot i if there is no such list.
	read := func(d *hdf5.Dataset, absent func(slot int) int) []uint64 {
		values := make([]uint64, n)
		if d != nil {
			err = cmp.Or(err, d.ReadIntegers(values, first))
			return values
		}
		for i := range values {
			values[i] = uint64(absent(first + i))
		}
		return values
	}
	zero := func(int) int { return 0 }
	c := h.columns
	numbers := read(c.number, func(slot int) int { return slot })
	packets := read(cmp.Or(c.packets, c.good), func(int) int { return flagged })
	times, states := read(c.time, zero), read(c.state, zero)
	const maskBytes = maxPackets / 8
	masks := make([]byte, n*maskBytes)
	if c.mask != nil && c.mask.ElementBytes() == maskBytes {
		err = cmp.Or(err, c.mask.ReadColumn(masks, first))
	}
	headers := make([]byte, n*headerBytes)
	for i := range n {
		own, b := h.common, headers[i*headerBytes:][:headerBytes]
		own.number, own.state, own.version = numbers[i], uint32(states[i]), headerVersion
		own.put(b, 0, 0, times[i])
		if c.good != nil {
			packets[i] = min(packets[i], flagged)
		}
		binary.LittleEndian.PutUint32(b[12:], uint32(min(packets[i], maxPackets)))
		copy(b[headerBytes-maskBytes:], masks[i*maskBytes:][:maskBytes])
	}
	for j, field := range otherFields {
		for i, value := range read(h.others[j], zero) {
			var b [8]byte
			binary.LittleEndian.PutUint64(b[:], value)
			copy(headers[i*headerBytes+field.offset:], b[:field.size])
		}
	}
	return headers, err
}
