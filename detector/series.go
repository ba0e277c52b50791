package detector

import (
	"os"
	"sort"
)

// series is the files of one port, as one row of records of equal size.
type series struct {
	tile
	headerBytes int
	files       []dataFile // those with a whole record
	records     int
	ahead       uint64 // how far its module counts ahead of the first, modulo 2^64
	blank       bool   // its writer left the headers at zero
	held        [2]int // the range of files that are open
}

type dataFile struct {
	path       string
	first, end int          // its records
	tornEnd    bool         // what follows its last whole record is no header
	f          *os.File     // while held
	hdf5       *hdf5Records // nil for a raw file
	acquired   bool         // hdf5 is held
}

func (s *series) recordBytes() int64 { return int64(s.headerBytes + s.bytes()) }

func (s *series) find(record int) int {
	return sort.Search(len(s.files), func(i int) bool { return s.files[i].end > record })
}

// locate returns the file that holds a record, and the offset in it.
func (s *series) locate(record int) (*dataFile, int64) {
	file := &s.files[s.find(record)]
	return file, int64(record-file.first) * s.recordBytes()
}

// hold keeps the file of this record and the next file open, and closes the others.
func (s *series) hold(record int) (err error) {
	from := s.find(record)
	to := min(from+2, len(s.files))
	for i := s.held[0]; i < s.held[1]; i++ {
		if i < from || i >= to {
			s.files[i].close()
		}
	}
	s.held = [2]int{from, to}
	for i := from; i < to && err == nil; i++ {
		err = s.files[i].open()
	}
	return err
}

func (file *dataFile) open() (err error) {
	switch {
	case file.hdf5 != nil && !file.acquired:
		err = file.hdf5.acquire()
		file.acquired = err == nil
	case file.hdf5 == nil && file.f == nil:
		file.f, err = os.Open(file.path)
	}
	return err
}

func (file *dataFile) close() {
	if file.acquired {
		file.hdf5.finish()
	}
	if file.f != nil {
		file.f.Close()
	}
	file.f, file.acquired = nil, false
}

func (s *series) close() { _ = s.hold(s.records) }

// read reads a record's header, and its image unless img is empty. It may run on several threads.
func (s *series) read(record int, head, img []byte) error {
	if s.blank {
		defer standIn(head, record)
	}
	file, offset := s.locate(record)
	if file.hdf5 != nil {
		return file.hdf5.readAt(head, img, offset)
	}
	if file.f != nil {
		return readPair(file.f, head, img, offset)
	}
	return readFileAt(file.path, head, img, offset)
}

func (s *series) header(record int) (header, error) {
	b := make([]byte, s.headerBytes)
	err := s.read(record, b, nil)
	return s.parse(b), err
}

// parse gives a header the number that the first port has for the same exposure.
func (s *series) parse(b []byte) header {
	h := parseHeader(b)
	if h.number != 0 { // zeros must not pass for the header of a frame with no packet
		h.number -= s.ahead
	}
	return h
}

func readFileAt(path string, a, b []byte, offset int64) error {
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	defer f.Close()
	return readPair(f, a, b, offset)
}

// finishPair reads what is left of a and then b after their first n bytes.
func finishPair(f *os.File, a, b []byte, offset int64, n int) error {
	if n < len(a) {
		if err := readAt(f, a[n:], offset+int64(n)); err != nil {
			return err
		}
		n = len(a)
	}
	return readAt(f, b[n-len(a):], offset+int64(n))
}
