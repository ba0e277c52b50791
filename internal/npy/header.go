// Package npy reads and writes NumPy's .npy files, versions 1 to 3, and .npz archives of them.
//
// A file is the magic string, two version bytes, the length of the header (2 bytes in version 1, else 4), the
// header as a Python dict with the keys descr, fortran_order and shape, and then the elements.
package npy

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/frame"
)

// Magic is how a .npy file begins.
const Magic = "\x93NUMPY"

const maxHeader = 1 << 20

var codes = map[frame.DType]string{
	frame.Bool: "b1", frame.Int8: "i1", frame.Int16: "i2", frame.Int32: "i4", frame.Int64: "i8",
	frame.Uint8: "u1", frame.Uint16: "u2", frame.Uint32: "u4", frame.Uint64: "u8",
	frame.Float16: "f2", frame.Float32: "f4", frame.Float64: "f8", frame.Complex64: "c8", frame.Complex128: "c16",
}

// Header describes the elements of a file.
type Header struct {
	DType              frame.DType
	Shape              []int
	Fortran, BigEndian bool
	Offset             int64 // of the first element
}

// ReadHeader reads up to the first element and no further. The size in bytes of the shape that it gives fits an int.
func ReadHeader(r io.Reader) (Header, error) {
	var start [12]byte
	if err := fill(r, start[:8]); err != nil {
		return Header{}, err
	}
	if string(start[:6]) != Magic {
		return Header{}, errors.New(`not a .npy file: it does not begin with \x93NUMPY`)
	}
	if start[6] < 1 || start[6] > 3 {
		return Header{}, fmt.Errorf(".npy version %d.%d: want 1 to 3", start[6], start[7])
	}
	prefix := 12
	if start[6] == 1 {
		prefix = 10
	}
	if err := fill(r, start[8:prefix]); err != nil {
		return Header{}, err
	}
	n := binary.LittleEndian.Uint32(start[8:])
	if n > maxHeader {
		return Header{}, fmt.Errorf(".npy header of %d bytes, and the most is %d", n, maxHeader)
	}
	text := make([]byte, n)
	if err := fill(r, text); err != nil {
		return Header{}, err
	}
	h, err := parseDict(string(text))
	if err == nil {
		_, err = frame.ByteSize(h.DType, h.Shape...)
	}
	if err != nil {
		return Header{}, fmt.Errorf(".npy header: %w", err)
	}
	h.Offset = int64(prefix) + int64(n)
	return h, nil
}

func fill(r io.Reader, b []byte) error {
	_, err := io.ReadFull(r, b)
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the file is too short for a .npy header")
	}
	return err
}

// literal is the unread part of a Python literal.
type literal struct{ rest string }

func (l *literal) take(token string) (ok bool) {
	l.rest, ok = strings.CutPrefix(strings.TrimLeft(l.rest, " \t\r\n"), token)
	return ok
}

func (l *literal) want(what string) error { return fmt.Errorf("want %s at %.24q", what, l.rest) }

func (l *literal) text() (string, error) {
	l.take("u") // Python 2
	for _, quote := range []string{"'", `"`} {
		if l.take(quote) {
			if s, rest, ok := strings.Cut(l.rest, quote); ok {
				l.rest = rest
				return s, nil
			}
		}
	}
	return "", l.want("a string")
}

func (l *literal) tuple() ([]int, error) {
	if !l.take("(") {
		return nil, l.want("a tuple")
	}
	shape := []int{}
	for more := true; !l.take(")"); more = l.take(",") {
		rest := strings.TrimLeft(l.rest, "0123456789")
		n, err := strconv.Atoi(l.rest[:len(l.rest)-len(rest)])
		if err != nil || !more {
			return nil, l.want("a dimension")
		}
		shape, l.rest = append(shape, n), rest
		l.take("L") // Python 2
	}
	return shape, nil
}

func parseDict(text string) (h Header, err error) {
	l := literal{text}
	if !l.take("{") {
		return h, l.want("a dict")
	}
	hasOrder := false
	for more := true; !l.take("}"); more = l.take(",") {
		if !more {
			return h, l.want("a comma")
		}
		key, err := l.text()
		if err != nil {
			return h, err
		}
		switch {
		case !l.take(":"):
			err = l.want("a colon")
		case key == "descr":
			h.DType, h.BigEndian, err = l.descr()
		case key == "shape":
			h.Shape, err = l.tuple()
		case key == "fortran_order":
			if h.Fortran, hasOrder = l.take("True"), true; !h.Fortran && !l.take("False") {
				err = l.want("True or False")
			}
		default:
			err = fmt.Errorf("unknown key %.24q", key)
		}
		if err != nil {
			return h, err
		}
	}
	if h.DType == 0 || h.Shape == nil || !hasOrder {
		return h, errors.New("want the keys descr, fortran_order and shape")
	}
	return h, nil
}

func (l *literal) descr() (dtype frame.DType, bigEndian bool, err error) {
	if l.take("[") {
		return 0, false, errors.New("the elements are records with fields; save a plain numeric array")
	}
	descr, err := l.text()
	if err != nil {
		return 0, false, err
	}
	for dtype, code := range codes {
		if order, ok := strings.CutSuffix(descr, code); ok && len(order) <= 1 && strings.Contains("<>|=", order) {
			return dtype, order == ">" && dtype.Size() > 1, nil
		}
	}
	return 0, false, fmt.Errorf("element type %.24q is not a Boolean, an integer, a float of up to 64 bits or a complex of those", descr)
}

// WriteHeader writes the header of a little-endian array in C order, as NumPy does. Its length does not depend on
// shape[0], so a caller can write it, stream the frames, and write it again over the first with the true count.
func WriteHeader(w io.Writer, dtype frame.DType, shape ...int) error {
	if _, err := frame.ByteSize(dtype, shape...); err != nil {
		return err
	}
	code, ok := codes[dtype]
	if !ok {
		return fmt.Errorf(".npy has no element type %v", dtype)
	}
	order := "<"
	if dtype.Size() == 1 {
		order = "|"
	}
	return writeHeader(w, "'"+order+code+"'", shape)
}

// writeHeader takes the element type as the Python literal that the file has.
func writeHeader(w io.Writer, descr string, shape []int) error {
	dims := make([]string, len(shape))
	for i, d := range shape {
		dims[i] = strconv.Itoa(d)
	}
	tuple := strings.Join(dims, ", ")
	if len(shape) == 1 {
		tuple += ","
	}
	text := fmt.Sprintf("{'descr': %s, 'fortran_order': False, 'shape': (%s), }", descr, tuple)
	const countDigits, prefix, align = 21, 10, 64
	if len(shape) > 0 {
		text += strings.Repeat(" ", countDigits-len(dims[0]))
	}
	text += strings.Repeat(" ", align-(prefix+len(text)+1)%align) + "\n"
	_, err := w.Write(append(binary.LittleEndian.AppendUint16([]byte(Magic+"\x01\x00"), uint16(len(text))), text...))
	return err
}
