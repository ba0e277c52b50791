package steady

import (
	"errors"
	"fmt"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/internal/track"
)

// The pixels that one ADC reads, as rows and columns.
var (
	MoenchBlock   = [2]int{200, 25}
	JungfrauBlock = [2]int{256, 64}
)

// ReadoutBlock returns the block of a JUNGFRAU for frames that have gain bits, and otherwise that which divides the
// frames. If none does it returns MOENCH's, and false.
func ReadoutBlock(rows, cols int, gainBits bool) (block [2]int, known bool) {
	divides := func(b [2]int) bool { return rows%b[0] == 0 && cols%b[1] == 0 }
	if gainBits || divides(JungfrauBlock) {
		return JungfrauBlock, true
	}
	return MoenchBlock, divides(MoenchBlock)
}

// A Shape is a block as users name it: one of the constants, or ROWSxCOLS. The empty one is no block.
type Shape string

// The shapes that have names.
const (
	Frame Shape = "frame"
	Rows  Shape = "rows"
	Cols  Shape = "cols"
	ADC   Shape = "adc" // the readout block
)

// ShapeForm lists the shapes, for help texts.
const ShapeForm = "frame|rows|cols|adc|ROWSxCOLS"

// Check refuses a text that is no shape.
func (s Shape) Check() error {
	_, err := s.Block(1, 1, MoenchBlock)
	return err
}

// Block returns the shape's rows and columns in frames of that size, with that readout block.
func (s Shape) Block(rows, cols int, readout [2]int) ([2]int, error) {
	named := map[Shape][2]int{"": {}, Frame: {rows, cols}, Rows: {1, cols}, Cols: {rows, 1}, ADC: readout}
	block, found := named[s]
	if !found {
		height, width, _ := strings.Cut(strings.NewReplacer("×", "x", "X", "x").Replace(string(s)), "x")
		var errs [2]error
		block[0], errs[0] = strconv.Atoi(height)
		block[1], errs[1] = strconv.Atoi(width)
		if errors.Join(errs[:]...) != nil || track.CheckShape(block[0], block[1]) != nil {
			return [2]int{}, errors.New("want frame, rows, cols, adc, or a block as ROWSxCOLS, such as 200x25")
		}
	}
	return Clip(block, rows, cols), nil
}

// ShapeOf returns the simplest name of a block in such frames.
func ShapeOf(block [2]int, rows, cols int, gainBits bool) Shape {
	readout, known := ReadoutBlock(rows, cols, gainBits)
	for _, name := range []Shape{"", Frame, Rows, Cols, ADC} {
		if named, _ := name.Block(rows, cols, readout); named == Clip(block, rows, cols) && (known || name != ADC) {
			return name
		}
	}
	block = Clip(block, rows, cols)
	return Shape(fmt.Sprintf("%dx%d", block[0], block[1]))
}
