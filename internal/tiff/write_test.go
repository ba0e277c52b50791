package tiff

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	xtiff "golang.org/x/image/tiff"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

func encode(a frame.Array) []byte {
	var b bytes.Buffer
	must(0, Write(&b, a))
	return b.Bytes()
}

func TestAnotherReaderGetsTheValues(t *testing.T) {
	values := []uint16{1, 2, 300, 40000, 5, 65535}
	img := must(xtiff.Decode(bytes.NewReader(encode(must(frame.Of(values, 2, 3))))))
	if size := img.Bounds().Size(); size.X != 3 || size.Y != 2 {
		t.Fatalf("the size is %v", size)
	}
	for i, want := range values {
		if got, _, _, _ := img.At(i%3, i/3).RGBA(); got != uint32(want) {
			t.Errorf("value %d is %d, want %d", i, got, want)
		}
	}
}

// The reader is held to other programs' files, so it can judge the writer.
func TestEveryTypeReadsBack(t *testing.T) {
	for dtype := range sampleFormats {
		a := must(frame.New(device.CPU(), dtype, 3, 19, 21))
		copy(a.Bytes(), pattern(dtype, 3))
		asBig := append(must(describe(a)).head(big), a.Bytes()...)
		for _, file := range [][]byte{encode(a), asBig} {
			got, err := readBytes(file)
			if err != nil || got.DType() != dtype || !slices.Equal(got.Shape(), a.Shape()) || !bytes.Equal(got.Bytes(), a.Bytes()) {
				t.Errorf("%v in version %d became %v, or other values: %v", a, file[2], got, err)
			}
		}
	}
}

func TestOnlyFilesOver4GiBAreBig(t *testing.T) {
	if (stack{frame.Uint8, 1, 65536, 65535}).variant() != classic {
		t.Error("a file of 64 KiB under 4 GiB is a BigTIFF")
	}
	if (stack{frame.Uint8, 1, 65537, 65535}).variant() != big {
		t.Error("the samples alone fit into 4 GiB, but the file does not, and is no BigTIFF")
	}
}

func TestWriteRefusals(t *testing.T) {
	for want, a := range map[string]frame.Array{
		"none given":        {},
		"bool":              must(frame.Of([]bool{true}, 1, 1)),
		"shape [2]":         must(frame.Of([]uint8{1, 2}, 2)),
		"shape [0 4]":       must(frame.Of([]uint8{}, 0, 4)),
		"shape [1 1 1 1]: ": must(frame.Of([]uint8{1}, 1, 1, 1, 1)),
	} {
		if err := Write(io.Discard, a); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, want %q", err, want)
		}
	}
	r, w := io.Pipe()
	r.Close()
	if err := Write(w, must(frame.Of([]uint8{1}, 1, 1))); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a failed write gives %v", err)
	}
}
