package flat

import (
	"fmt"
	"math"
	"testing"
)

// A line that is accepted is an energy, which gives the same line when it is written out.
func FuzzLine(f *testing.F) {
	for _, text := range []string{"Cu", " mo", "8.04", "nan", "-1", "1e999"} {
		f.Add(text)
	}
	read := func(text string) (float64, error) {
		spec := NewSpec()
		err := spec.CalibrateSettings().Lookup("line").Value.Set(text)
		return spec.Line, err
	}
	f.Fuzz(func(t *testing.T, text string) {
		keV, err := read(text)
		if err != nil {
			return
		}
		if again, err := read(fmt.Sprint(keV)); err != nil || again != keV || !(keV > 0) || math.IsInf(keV, 0) {
			t.Errorf("%q gave %v, and then %v, %v", text, keV, again, err)
		}
	})
}
