package wire

import (
	"bytes"
	"math"
	"slices"
	"strconv"

	"github.com/photonflow/photonflow/frame"
)

// A printer writes a host array as nested JSON lists, a piece at a time.
type printer struct {
	a    frame.Array
	next int // leaf
}

// outer returns the dimensions before the first empty one. The leaves of an empty array are empty lists.
func (p *printer) outer() []int {
	if i := slices.Index(p.a.Shape(), 0); i >= 0 {
		return p.a.Shape()[:i]
	}
	return p.a.Shape()
}

func (p *printer) leaves() int {
	n := 1
	for _, d := range p.outer() {
		n *= d
	}
	// An empty array can claim any number of empty lists. Readers reshape, so one will do.
	if p.a.Size() == 0 && n > 1<<10 {
		return 1
	}
	return n
}

func (p *printer) done() bool { return p.next == p.leaves() }

// append adds leaves until the text is limit bytes long.
func (p *printer) append(text []byte, limit int) []byte {
	shape, n, data, dtype := p.outer(), p.leaves(), p.a.Bytes(), p.a.DType()
	if len(data) == 0 && n == 1 {
		p.next = n
		return append(text, "[]"...)
	}
	// brackets adds one for each dimension that has a boundary before leaf i.
	brackets := func(i int, c byte) {
		for d := len(shape) - 1; d >= 0 && i%shape[d] == 0; d-- {
			text, i = append(text, c), i/shape[d]
		}
	}
	for ; p.next < n && len(text) < limit; p.next++ {
		if p.next > 0 {
			text = append(text, ',')
		}
		if brackets(p.next, '['); len(data) == 0 {
			text = append(text, "[]"...)
		} else {
			text = appendElement(text, dtype, data[p.next*dtype.Size():][:dtype.Size()])
		}
		brackets(p.next+1, ']')
	}
	return text
}

func one[W wide](t frame.DType, b []byte) W {
	var w [1]W
	return widen(w[:], t, b)[0]
}

// appendElement writes an infinity as a string, which NumPy converts back, and NaN as the stock null.
func appendElement(text []byte, t frame.DType, b []byte) []byte {
	switch {
	case t == frame.Bool:
		return strconv.AppendBool(text, b[0] != 0)
	case t <= frame.Int64:
		return strconv.AppendInt(text, one[int64](t, b), 10)
	case t <= frame.Uint64:
		return strconv.AppendUint(text, one[uint64](t, b), 10)
	case isComplex(t):
		re, im := one[float64](partOf(t), b[:len(b)/2]), one[float64](partOf(t), b[len(b)/2:])
		if text = appendFloat(append(text, '"'), re); !math.Signbit(im) || math.IsNaN(im) {
			text = append(text, '+')
		}
		return append(appendFloat(text, im), `j"`...)
	}
	f := one[float64](t, b)
	switch {
	case math.IsNaN(f):
		return append(text, "null"...)
	case math.IsInf(f, 0):
		return append(appendFloat(append(text, '"'), f), '"')
	}
	return appendFloat(text, f)
}

// appendFloat writes all the digits of a float64, since readers go through one, and never looks like an integer.
func appendFloat(text []byte, f float64) []byte {
	switch {
	case math.IsNaN(f):
		return append(text, "nan"...)
	case math.IsInf(f, 1):
		return append(text, "inf"...)
	case math.IsInf(f, -1):
		return append(text, "-inf"...)
	}
	at := len(text)
	if text = strconv.AppendFloat(text, f, 'g', -1, 64); !bytes.ContainsAny(text[at:], ".e") {
		text = append(text, ".0"...)
	}
	return text
}
