package wire

import (
	"fmt"
	"io"
	"net"
	"testing"
)

// BenchmarkOneWay sends float32 over a loopback socket, from one array to another.
func BenchmarkOneWay(b *testing.B) {
	for _, f := range []Format{{Encoding: JSON}, {Encoding: Base64}, {Encoding: Binref}, {Encoding: Binref, Reuse: true}} {
		for _, n := range []int{1e3, 1e5, 1e6, 1e8} {
			if f.Encoding == JSON && n > 1e5 {
				continue
			}
			b.Run(fmt.Sprintf("%s/reuse=%v/%d", f.Encoding, f.Reuse, n), func(b *testing.B) { benchmarkOneWay(b, f, n) })
		}
	}
}

func benchmarkOneWay(b *testing.B, f Format, n int) {
	c, data := newCodec(b, Options{}), make([]float32, n)
	for i := range data {
		data[i] = float32(i) / 7
	}
	f.Dir = openDir(b, memoryDir(b), DirOptions{})
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	out, in := must(net.Dial("tcp", listener.Addr().String())), must(listener.Accept())
	defer out.Close()
	defer in.Close()
	size := int64(len(encode(c, of(data, n), f)))
	once := func() {
		body := must(c.Encode(of(data, n), f))
		defer body.Release()
		go func() { must(body.WriteTo(out)) }()
		m := must(c.Parse(io.LimitReader(in, size), size))
		m.Dir, m.Consume = f.Dir, !f.Reuse
		must(m.Array(m.Root, 0)).Release()
		m.Release()
	}
	once()
	b.SetBytes(int64(4 * n))
	b.ReportAllocs()
	for b.Loop() {
		once()
	}
}
