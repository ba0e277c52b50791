package pixelhist

import (
	"bytes"
	"math"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/report"
)

const cleanSidecar = `{"format_version": 1, "rows": 2, "cols": 3, "axis": {"bins": 4, "lo": 0.1, "hi": 9, "dtype": "float32"},
"count_type": "uint8", "frames": 18446744073709551615, "below": 1, "above": 2, "nan": 3, "finished": true}`

func TestHistSidecar(t *testing.T) {
	if s, err := parseSidecar([]byte(cleanSidecar)); err != nil || s.Frames != math.MaxUint64 || s.Axis.Lo != float64(float32(0.1)) || s.NaN != 3 {
		t.Errorf("got %+v, %v", s, err)
	}
	for _, c := range [][3]string{
		{`version": 1`, `version": 2`, "format_version is 2"}, {`"lo": 0.1,`, "", `"lo" is missing`}, {`"nan": 3`, `"nan": null`, `"nan" is missing`},
		{"uint8", "int8", "count_type"}, {"float32", "uint16", "dtype of the axis"}, {`"hi": 9`, `"hi": 0`, "low end"},
		{`"below": 1`, `"below": -1`, "below"}, {`"rows": 2`, `"rows": 0`, "one pixel"}, {"true}", "true", "not a JSON object"},
	} {
		if _, err := parseSidecar([]byte(strings.Replace(cleanSidecar, c[0], c[1], 1))); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("%q: got %v", c, err)
		}
	}
}

// What is accepted must survive being written and read again.
func FuzzHistSidecar(f *testing.F) {
	f.Add([]byte(cleanSidecar))
	f.Fuzz(func(t *testing.T, text []byte) {
		s, err := parseSidecar(input.DecodeText(text))
		if err != nil {
			return
		}
		var b bytes.Buffer
		if err := report.WriteJSON(&b, s); err != nil {
			t.Fatal(err)
		}
		if again, err := parseSidecar(b.Bytes()); err != nil || again.contents != s.contents {
			t.Errorf("%+v became %+v, %v", s, again, err)
		}
	})
}
