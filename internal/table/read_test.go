package table

import (
	"bytes"
	"reflect"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/internal/input"
)

const cleanSpectrum = "lo_adu,hi_adu,count,below,above\n-0.5,1,1200,7,0\n1,2.5,0,0,0\n2.5,4,3,0,9\n"

func TestSpectrumFromASpreadsheet(t *testing.T) {
	want := cluster.Spectrum{Lo: -0.5, Hi: 4, Counts: []uint64{1200, 0, 3}, Below: 7, Above: 9}
	edit := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(cleanSpectrum) }
	for _, text := range []string{
		cleanSpectrum, "\uFEFF" + edit("\n", "\r\n"), edit("\n", "\r"), edit(",", ";", ".", ","), edit(",", "\t"), edit(",", " , "),
		`"` + strings.TrimSuffix(edit(",", `","`, "\n", "\"\n\""), `"`), "Run 7\n\n" + cleanSpectrum + ",,,,\n\n", edit("1200", "1200.00"),
		"\xff\xfe" + strings.Join(strings.Split(cleanSpectrum, ""), "\x00") + "\x00",
		"note,Count,above,below,hi_adu,lo_adu\nx,1200,0,7,1,-0.5\n,0,0,0,2.5,1\n,3,9,0,4,2.5",
	} {
		if got, _, err := parseSpectrum(input.DecodeText([]byte(text))); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for text, cause := range map[string]string{
		edit("1200", `"1,200"`): "line 2: count", edit("1200", "1.000"): "line 2: count", edit("1200", "1.2E+03"): "line 2: count",
		edit("1200", "1,200"): "line 2", edit("1200", "-1"): "line 2: count", edit("1,2.5,0,0,0\n", ""): "line 3: the bin starts at 2.5",
		edit("2.5", "3"): "equal bins", edit("-0.5", "nan"): "line 2: lo_adu", edit(",above", ""): "not a spectrum", "": "not a spectrum",
		"lo_adu,hi_adu,count,below,above\n": "no bins",
	} {
		if _, _, err := parseSpectrum([]byte(text)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q: got %v, want %q", text, err, cause)
		}
	}
}

// What is accepted must survive being written and read again.
func FuzzSpectrum(f *testing.F) {
	f.Add([]byte(cleanSpectrum))
	f.Add([]byte(strings.ReplaceAll(cleanSpectrum, "adu", "kev")))
	f.Add([]byte(strings.NewReplacer(",", ";", ".", ",", "\n", "\r\n").Replace(cleanSpectrum)))
	f.Fuzz(func(t *testing.T, text []byte) {
		s, unit, err := parseSpectrum(input.DecodeText(text))
		if err != nil {
			return
		}
		var b bytes.Buffer
		if err := WriteSpectrum(&b, s, unit); err != nil {
			t.Fatal(err)
		}
		if again, its, err := parseSpectrum(b.Bytes()); err != nil || !reflect.DeepEqual(again, s) || its != unit {
			t.Errorf("%v in %s became %v in %s, %v", s, unit, again, its, err)
		}
	})
}
