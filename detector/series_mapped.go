package detector

import (
	"fmt"

	"github.com/photonflow/photonflow/internal/mapfile"
)

// leastMappedBytes is the shortest read that maps its files. Its frames would leave the cache
// before anyone took them, so they are written past it.
const leastMappedBytes = 32 << 20

// A mappedRecords is some records of one raw file, which are read without system calls.
type mappedRecords struct {
	window mapfile.Window
	file   *dataFile
	end    int64
}

// mapRecords maps the next n records that one file has, if that is in memory. It follows hold.
func (s *series) mapRecords(record, n int) {
	if n == 0 {
		return
	}
	if file, offset := s.locate(record); file.f != nil {
		size := int64(min(n, file.end-record)) * s.recordBytes()
		s.mapped = mappedRecords{mapfile.Map(file.f, offset, int(size), false), file, offset + size}
	}
}

// read reports whether it has read a record.
func (m *mappedRecords) read(file *dataFile, head, img []byte, offset int64) bool {
	record := m.window.Bytes(offset, len(head)+len(img))
	return file == m.file && record != nil && mapfile.Try(func() {
		copy(head, record)
		mapfile.Stream(img, record[len(head):])
	})
}

// close fails if the file was cut meanwhile, since the rest of its last page then read as zeros.
func (m *mappedRecords) close() error {
	file, end := m.file, m.end
	m.window.Close()
	if *m = (mappedRecords{}); file == nil {
		return nil
	}
	info, err := file.f.Stat()
	if err == nil && info.Size() < end {
		return fmt.Errorf("%s: the file became shorter while it was being read", file.path)
	}
	return err
}
