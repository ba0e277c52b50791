package photon

import (
	"encoding/binary"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

var usual = cluster.Format{Size: 3, DType: frame.Int32}

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func open(t testing.TB, dev *device.Device, opt Options) *Engine {
	t.Helper()
	e, err := New(dev, opt)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = e.Close() })
	return e
}

// appendRecord appends a cluster, whose values are given row by row.
func appendRecord(dst []byte, f cluster.Format, x, y int, values ...float64) []byte {
	put := func(v any) { dst = must(binary.Append(dst, binary.LittleEndian, v)) }
	put([]uint16{uint16(x), uint16(y)})
	if f.DType == frame.Float64 {
		put(uint32(0))
	}
	for _, v := range values {
		switch f.DType {
		case frame.Int16:
			put(int16(v))
		case frame.Int32:
			put(int32(v))
		case frame.Float32:
			put(float32(v))
		default:
			put(v)
		}
	}
	return dst
}

func asArray(f cluster.Format, records []byte) frame.Array {
	return must(frame.Of(records, len(records)/f.RecordSize(), f.RecordSize()))
}
