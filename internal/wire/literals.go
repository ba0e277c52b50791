package wire

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/raw"
)

// literals gathers the leaves of a nested list, in the widest type that any of them needs, as NumPy does.
type literals struct {
	kind     frame.DType // Bool, Int64, Uint64, Float64 or Complex128
	words    []uint64    // one for each leaf, or two if complex
	shape    []int       // -1 until the first list of a level has ended
	rank     int         // of the leaves, plus one; 0 before the first
	negative bool
	spelled  bool // some leaf was a string or null
	problem  string
}

const ragged, notNumbers = "the lists are not all of one length and depth", "it contains non-numeric data"

// literals parses the list that is the buffer of an envelope, without a tree.
func (p *parser) literals(l *literals, depth, level int) error {
	c := p.peek()
	if c == '[' {
		n := 0
		err := p.items(depth, ']', func() error { n++; return p.literals(l, depth+1, level+1) })
		l.list(level, n)
		return err
	}
	if p.leaves++; p.leaves > p.opts.MaxElements {
		return tooManyElements(p.opts.MaxElements)
	}
	switch c {
	case '{':
		l.problem = notNumbers
		_, err := p.value(depth, nil)
		return err
	case '"':
		s, err := p.string()
		p.text -= len(s) // it is not kept
		l.spell(level, s)
		return err
	}
	word, err := p.word()
	if err == nil {
		l.word(level, word)
	}
	return err
}

// walk gathers a value of a tree.
func (l *literals) walk(v any, level int) {
	switch v := v.(type) {
	case []any:
		for _, item := range v {
			l.walk(item, level+1)
		}
		l.list(level, len(v))
	case json.Number:
		l.word(level, []byte(v))
	case bool:
		l.word(level, strconv.AppendBool(nil, v))
	case nil:
		l.word(level, []byte("null"))
	case string:
		l.spell(level, v)
	default:
		l.problem = notNumbers
	}
}

func (l *literals) list(level, n int) {
	for len(l.shape) <= level {
		l.shape = append(l.shape, -1)
	}
	if l.shape[level] >= 0 && l.shape[level] != n {
		l.problem = ragged
	}
	l.shape[level] = n
}

func (l *literals) word(level int, w []byte) {
	switch string(w) {
	case "true":
		l.add(level, frame.Bool, 1, 0)
		return
	case "false":
		l.add(level, frame.Bool, 0, 0)
		return
	case "null":
		l.spell(level, "nan")
		return
	}
	if bytes.IndexByte(w, '.') < 0 {
		if i, err := strconv.ParseInt(string(w), 10, 64); err == nil {
			l.negative = l.negative || i < 0
			l.add(level, frame.Int64, uint64(i), 0)
			return
		}
		if u, err := strconv.ParseUint(string(w), 10, 64); err == nil {
			l.add(level, frame.Uint64, u, 0)
			return
		}
	}
	f, err := strconv.ParseFloat(string(w), 64)
	if err != nil {
		l.problem = "a number is beyond the range of float64"
	}
	l.add(level, frame.Float64, math.Float64bits(f), 0)
}

// spell adds a number that JSON has no form for: "inf", "nan" or "1+2j".
func (l *literals) spell(level int, s string) {
	l.spelled = true
	s = strings.Trim(s, "()")
	body, complex := strings.CutSuffix(strings.ToLower(s), "j")
	re, im, kind := body, "0", frame.Float64
	if complex {
		re, im, kind = "0", body, frame.Complex128
		for i := len(body) - 1; i > 0; i-- {
			if (body[i] == '+' || body[i] == '-') && body[i-1] != 'e' {
				re, im = body[:i], body[i:]
				break
			}
		}
	}
	part := func(s string) uint64 {
		if s == "+nan" || s == "-nan" {
			s = "nan"
		}
		f, err := strconv.ParseFloat(s, 64)
		if err != nil {
			l.problem = notNumbers
		}
		return math.Float64bits(f)
	}
	l.add(level, kind, part(re), part(im))
}

func (l *literals) add(level int, kind frame.DType, re, im uint64) {
	if l.rank != 0 && l.rank != level+1 {
		l.problem = ragged
	}
	if l.rank = level + 1; l.problem != "" {
		return
	}
	if n := len(l.words); n+2 > cap(l.words) {
		if err := memory.CheckArray(3*8*n, "its numbers"); err != nil { // enough to widen them too
			l.problem = err.Error()
			return
		}
	}
	common := max(kind, l.kind)
	if common == frame.Uint64 && l.negative {
		common = frame.Float64
	}
	if common != l.kind {
		l.widen(common)
	}
	if common >= frame.Float64 {
		re = floatBits(kind, re)
	}
	if l.words = append(l.words, re); common == frame.Complex128 {
		l.words = append(l.words, im)
	}
}

func (l *literals) widen(kind frame.DType) {
	if kind >= frame.Float64 {
		for i, w := range l.words {
			l.words[i] = floatBits(l.kind, w)
		}
	}
	if kind == frame.Complex128 {
		pairs := make([]uint64, 2*len(l.words))
		for i, w := range l.words {
			pairs[2*i] = w
		}
		l.words = pairs
	}
	l.kind = kind
}

func floatBits(kind frame.DType, w uint64) uint64 {
	switch kind {
	case frame.Bool, frame.Int64:
		return math.Float64bits(float64(int64(w)))
	case frame.Uint64:
		return math.Float64bits(float64(w))
	}
	return w
}

// array returns the leaves, truth values as int64, or else says what is wrong with them.
func (l *literals) array() (frame.Array, string) {
	switch {
	case l.problem != "":
		return frame.Array{}, l.problem
	case l.rank != 0 && l.rank != len(l.shape)+1:
		return frame.Array{}, ragged
	}
	a, err := frame.FromBuffer(device.Wrap(raw.Bytes(l.words)), 0, max(l.kind, frame.Int64), l.shape...)
	if err != nil {
		return a, err.Error()
	}
	return a, ""
}
