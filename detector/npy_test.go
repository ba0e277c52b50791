package detector

import (
	"encoding/binary"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/photonflow/photonflow/frame"
)

func npyBytes(descr string, fortran bool, shape string, data any) []byte {
	text := fmt.Sprintf("{'descr': '%s', 'fortran_order': %s, 'shape': (%s)}\n", descr, map[bool]string{true: "True", false: "False"}[fortran], shape)
	b := append(binary.LittleEndian.AppendUint16([]byte("\x93NUMPY\x01\x00"), uint16(len(text))), text...)
	if descr[0] == '>' {
		return must(binary.Append(b, binary.BigEndian, data))
	}
	return must(binary.Append(b, binary.LittleEndian, data))
}

type number interface {
	int8 | uint8 | int16 | uint16 | int32 | uint32 | int64 | uint64 | float32 | float64
}

// checkNpy saves frames as In in each byte and index order, and expects them back as Out.
func checkNpy[In, Out number](t *testing.T, code string, frames, rows, cols int) {
	want, c, fortran := make([]Out, frames*rows*cols), make([]In, frames*rows*cols), make([]In, frames*rows*cols)
	for i := range want {
		want[i], c[i] = Out(i%127), In(i%127)
		fortran[i/(rows*cols)+frames*(i/cols%rows+rows*(i%cols))] = c[i]
	}
	shape := fmt.Sprintf("%d, %d, %d", frames, rows, cols)
	if frames == 1 {
		shape = shape[3:]
	}
	for _, order := range []string{"<", ">"} {
		for isFortran, data := range map[bool][]In{false: c, true: fortran} {
			r := open(t, write(t, filepath.Join(t.TempDir(), "a.npy"), npyBytes(order+code, isFortran, shape, data)), Options{Threads: 3})
			for _, from := range []int{frames / 2, 0} {
				must(0, r.Seek(from))
				numbers, got, err := drain[Out](r, 3)
				if err != nil || !slices.Equal(got, want[from*rows*cols:]) || !slices.Equal(numbers, upTo(uint64(from), uint64(frames-1))) {
					t.Errorf("%s%s (%s), Fortran %v, from %d: wrong frames, or error %v", order, code, shape, isFortran, from, err)
				}
			}
		}
	}
}

func TestNpy(t *testing.T) {
	checkNpy[uint16, uint16](t, "u2", 4, 300, 301)
	checkNpy[uint16, uint16](t, "u2", 1, 5, 3)
	checkNpy[int8, uint16](t, "i1", 7, 5, 3)
	checkNpy[uint8, uint16](t, "u1", 7, 5, 3)
	checkNpy[int16, uint16](t, "i2", 7, 5, 3)
	checkNpy[int32, uint16](t, "i4", 4, 200, 201)
	checkNpy[uint32, uint16](t, "u4", 7, 5, 3)
	checkNpy[int64, uint16](t, "i8", 1100, 9, 2) // in Fortran order, a read for each pixel
	checkNpy[uint64, uint16](t, "u8", 7, 5, 3)
	checkNpy[float32, float32](t, "f4", 7, 5, 3)
	checkNpy[float64, float64](t, "f8", 7, 5, 3)
}

func TestBadNpy(t *testing.T) {
	path, six := filepath.Join(t.TempDir(), "a.npy"), []uint16{1, 2, 3, 4, 5, 6}
	for _, v := range []int32{-1, 65536} {
		_, _, err := drain[uint16](open(t, write(t, path, npyBytes("<i4", false, "2, 1, 2", []int32{0, 65535, 2, v})), Options{}), 2)
		expectError(t, err, path, fmt.Sprintf("frame 1 has %d at row 0, column 1", v))
	}
	for shape, want := range map[string]string{"3, 2, 2": "1 0 0 0 truncated_file", "1, 2, 2": "1 0 0 0 trailing_data"} {
		r := open(t, write(t, path, npyBytes("<u2", false, shape, six)), Options{})
		expect(t, r, 2, []uint64{0}, func(_ uint64, y, x int) uint16 { return six[2*y+x] })
		expectSummary(t, r, want)
	}
	for want, data := range map[string][]byte{
		"not (frames, rows, cols)":  npyBytes("<u2", false, "6,", six),
		"no frames":                 npyBytes("<u2", false, "0, 2, 3", six),
		"too large":                 npyBytes("<u2", false, "1, 100000, 100000", six),
		"needs 4000000000000000000": npyBytes("<u2", false, "1000000000000000000, 1, 2", six),
		"needs 24 bytes":            npyBytes("<u2", true, "3, 2, 2", six),
		"float16":                   npyBytes("<f2", false, "2, 3", six),
		"too short":                 nil,
	} {
		refused(t, write(t, path, data), Options{}, want)
	}
}

// The file is sparse, so it takes no room.
func TestOffsetsOver32Bits(t *testing.T) {
	const frames, rows, cols = 40000, 256, 256
	head := npyBytes("<u2", false, fmt.Sprint(frames, ",", rows, ",", cols), []uint16{})
	if os.PathSeparator != '/' {
		t.Skip("files are not sparse here")
	}
	f := must(os.Create(filepath.Join(t.TempDir(), "a.npy")))
	defer f.Close()
	must(f.Write(head))
	must(f.WriteAt(datRecords(rows, cols, frames-1)[16:], int64(len(head))+(frames-1)*rows*cols*2))
	expect(t, open(t, f.Name(), Options{From: frames - 1}), 2, []uint64{frames - 1}, pixel)
}

func FuzzNpy(f *testing.F) {
	f.Add(npyBytes("<u2", false, "2, 1, 2", []uint16{1, 2, 3, 4}))
	f.Add(npyBytes(">i4", true, "2, 2, 1", []int32{1, 2, 3, 4}))
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := Open(write(t, filepath.Join(t.TempDir(), "a.npy"), data), Options{})
		if err != nil {
			return
		}
		defer r.Close()
		if r.Info().DType != frame.Uint16 {
			return
		}
		if numbers, _, err := drain[uint16](r, 2); err == nil && len(numbers) != r.Info().Frames {
			t.Errorf("%d frames of %d", len(numbers), r.Info().Frames)
		}
	})
}
