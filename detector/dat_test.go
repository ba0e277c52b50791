package detector

import (
	"encoding/binary"
	"path/filepath"
	"testing"
)

func datRecords(rows, cols int, numbers ...uint64) (b []byte) {
	for _, n := range numbers {
		b = append(binary.LittleEndian.AppendUint64(b, n), make([]byte, 8)...)
		for p := range rows * cols {
			b = binary.LittleEndian.AppendUint16(b, pixel(n, p/cols, p%cols))
		}
	}
	return b
}

func TestDat(t *testing.T) {
	for _, shape := range [][2]int{{512, 1024}, {256, 1024}, {256, 256}} {
		rows, cols, dir := shape[0], shape[1], t.TempDir()
		first := write(t, filepath.Join(dir, "cal_1_000009.dat"), datRecords(rows, cols, 4, 5))
		write(t, filepath.Join(dir, "cal_1_000010.dat"), datRecords(rows, cols, 6))
		r := open(t, first, Options{})
		expect(t, r, 2, upTo(4, 6), pixel)
		expectSummary(t, r, "3 0 0 0")
		refused(t, first, Options{Rows: 1024, Cols: 512}, "try 512x1024")
		refused(t, first, Options{Rows: 400, Cols: 400}, "not the 400x400")

		cut := write(t, filepath.Join(dir, "cut.dat"), datRecords(rows, cols, 1, 2)[:3*rows*cols])
		refused(t, cut, Options{}, "--shape")
		r = open(t, cut, Options{Rows: rows, Cols: cols})
		expect(t, r, 2, upTo(1, 1), pixel)
		expectSummary(t, r, "1 0 0 0 truncated_file")
		refused(t, write(t, cut, nil), Options{}, "empty")
	}
}
