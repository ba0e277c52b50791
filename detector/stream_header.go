package detector

import (
	"bytes"
	"errors"
	"fmt"
	"image"
	"math"
	"strconv"
	"strings"
)

// streamHeader is what we use of the JSON before each image. Its texts lie in the parsed bytes.
type streamHeader struct {
	header
	json, bits, size           uint64
	cols, rows, across, down   uint64
	fileIndex, index           uint64  // index counts from the acquisition's first frame
	progress                   float64 // in percent, or 0
	sent                       uint64  // the frames that a Publisher went through, in its end message
	data, complete             bool
	name                       []byte
	replayed, lossless, adcRaw bool   // these four are a Publisher's, in addJsonHeader
	replayedGain               string // the gain setting, if a Publisher knows it
	unread                     []byte // x0 y0 x1 y1 of each part of the frame that was not read out
}

// headerScanner reads the receiver's JSON, which has no escapes in its strings and may have inf for a number.
type headerScanner struct {
	b   []byte
	err error
}

func skipSpace(b []byte) []byte {
	for len(b) > 0 && b[0] <= ' ' {
		b = b[1:]
	}
	return b
}

func (s *headerScanner) take(c byte) bool {
	if s.b = skipSpace(s.b); len(s.b) == 0 || s.b[0] != c {
		return false
	}
	s.b = s.b[1:]
	return true
}

func (s *headerScanner) fail(want string) {
	if s.err == nil {
		s.err = fmt.Errorf("want %s at %.24q", want, s.b)
	}
	s.b = nil
}

func (s *headerScanner) need(c byte) {
	if !s.take(c) {
		s.fail(string(rune(c)))
	}
}

// key returns a member's name, and passes its colon.
func (s *headerScanner) key() (name []byte, ok bool) {
	if ok = s.take('"'); ok {
		name, s.b, ok = bytes.Cut(s.b, []byte{'"'})
	}
	return name, ok && s.take(':')
}

// text reads a string, which ends at the first quote that the rest of an object could follow.
func (s *headerScanner) text() []byte {
	s.need('"')
	for i, c := range s.b {
		if c != '"' {
			continue
		}
		after := headerScanner{b: s.b[i+1:]}
		closed := after.take('}')
		after.take('}')
		end := closed && len(skipSpace(after.b)) == 0
		if after.take(',') {
			_, end = after.key()
		}
		if end {
			text := s.b[:i]
			s.b = s.b[i+1:]
			return text
		}
	}
	s.fail("the end of a string")
	return nil
}

func (s *headerScanner) number(most uint64) (n uint64) {
	s.b = skipSpace(s.b)
	i := 0
	for ; i < len(s.b) && '0' <= s.b[i] && s.b[i] <= '9'; i++ {
		digit := uint64(s.b[i] - '0')
		if digit > most || n > (most-digit)/10 {
			s.fail("a number up to " + strconv.FormatUint(most, 10))
			return 0
		}
		n = 10*n + digit
	}
	if i == 0 {
		s.fail("a whole number")
	}
	s.b = s.b[i:]
	return n
}

func (s *headerScanner) pair() (x, y uint64) {
	s.need('[')
	x = s.number(math.MaxInt32)
	s.need(',')
	y = s.number(math.MaxInt32)
	s.need(']')
	return x, y
}

// skip passes a string, a flat array or a bare word.
func (s *headerScanner) skip() {
	ends := ",}"
	if s.take('[') {
		ends = "]"
	} else if len(s.b) > 0 && s.b[0] == '"' {
		s.text()
		return
	}
	s.b = s.b[max(bytes.IndexAny(s.b, ends), 0):]
	s.take(']')
}

// parse reads a header. It allocates only for an error.
func (h *streamHeader) parse(b []byte) error {
	*h = streamHeader{complete: true, bits: 16, across: 1, down: 1}
	s := headerScanner{b: b}
	hasData, hasNumber := false, false
	s.need('{')
	for depth := 1; depth > 0 && s.err == nil; {
		if s.take('}') {
			depth--
			s.take(',')
			continue
		}
		key, ok := s.key()
		switch {
		case !ok:
			s.fail("a name")
		case s.take('{'):
			depth++
			continue
		case depth > 1:
			h.extra(&s, key)
		default:
			h.field(&s, key)
			hasData, hasNumber = hasData || string(key) == "data", hasNumber || string(key) == "frameNumber"
		}
		if !s.take(',') && (len(s.b) == 0 || s.b[0] != '}') {
			s.fail("a comma")
		}
	}
	switch {
	case s.err != nil:
		return s.err
	case h.json != 4 && h.json != 5:
		return fmt.Errorf("its jsonversion is %d, and only 4 and 5 are read (slsDetectorPackage 5 on)", h.json)
	case !hasData || h.data && !hasNumber:
		return errors.New("it lacks data or frameNumber")
	}
	return nil
}

func (h *streamHeader) field(s *headerScanner, key []byte) {
	const any64, any32 = math.MaxUint64, math.MaxUint32
	switch string(key) {
	case "jsonversion":
		h.json = s.number(any32)
	case "bitmode":
		h.bits = s.number(any32)
	case "size":
		h.size = s.number(any32)
	case "shape":
		h.cols, h.rows = s.pair()
	case "detshape":
		h.across, h.down = s.pair()
	case "fileIndex":
		h.fileIndex = s.number(any64)
	case "frameIndex":
		h.index = s.number(any64)
	case "frameNumber":
		h.number = s.number(any64)
	case "timestamp":
		h.time = s.number(any64)
	case "packetNumber":
		h.packets = uint32(s.number(any32))
	case "detSpec3", "debug":
		h.state = uint32(s.number(any32))
	case "detType":
		h.kind = uint8(s.number(math.MaxUint8))
	case "data":
		h.data = s.number(1) == 1
	case "completeImage":
		h.complete = s.number(1) == 1
	case "progress":
		before := s.b
		s.skip()
		h.progress, _ = strconv.ParseFloat(string(bytes.TrimSpace(before[:len(before)-len(s.b)])), 64)
	case "fname":
		h.name = s.text()
	default:
		s.skip()
	}
}

func (h *streamHeader) extra(s *headerScanner, key []byte) {
	switch string(key) {
	case "photonflowReplay":
		h.replayed, h.lossless = true, string(s.text()) == "lossless"
	case "photonflowOrder":
		h.adcRaw = string(s.text()) == "adc"
	case "photonflowGain":
		switch string(s.text()) {
		case NormalGain:
			h.replayedGain = NormalGain
		case HighGain:
			h.replayedGain = HighGain
		}
	case "photonflowFrames":
		h.sent, _ = strconv.ParseUint(string(s.text()), 10, 64)
	case "photonflowUnread":
		h.unread = s.text()
	default:
		s.skip()
	}
}

// sameRun reports whether two frames of one port could be of one acquisition.
func (h *streamHeader) sameRun(o *streamHeader) bool {
	return h.fileIndex == o.fileIndex && bytes.Equal(h.name, o.name) && h.sameShape(o)
}

func (h *streamHeader) sameShape(o *streamHeader) bool {
	return h.bits == o.bits && h.rows == o.rows && h.cols == o.cols && h.down == o.down && h.across == o.across
}

// maxUnread is the most rectangles that describe a mask.
const maxUnread = 1024

// describeMask returns the text of streamHeader.unread.
func describeMask(mask []uint8, cols int) (string, error) {
	var words []string
	for y, rows := 0, len(mask)/cols; y < rows; {
		row, top := mask[y*cols:][:cols], y
		for y < rows && bytes.Equal(row, mask[y*cols:][:cols]) {
			y++
		}
		for x := 0; x < cols; x++ {
			left := x
			for x < cols && row[x] != 0 {
				x++
			}
			if x > left {
				words = append(words, fmt.Sprint(left, top, x, y))
			}
		}
		if len(words) > maxUnread {
			return "", fmt.Errorf("the pixels that were not read out make over %d rectangles", maxUnread)
		}
	}
	return strings.Join(words, " "), nil
}

func (l *layout) maskUnread(text []byte) error {
	words := strings.Fields(string(text))
	for ; len(words) > 0; words = words[4:] {
		var r image.Rectangle
		_, err := fmt.Sscan(strings.Join(words[:min(4, len(words))], " "), &r.Min.X, &r.Min.Y, &r.Max.X, &r.Max.Y)
		if err != nil || r.Empty() || !r.In(image.Rect(0, 0, l.cols, l.rows)) || len(words) > 4*maxUnread {
			return fmt.Errorf("photonflowUnread is not a list of at most %d rectangles in the frame", maxUnread)
		}
		l.setMask(r, 1)
	}
	return nil
}
