package setting

import (
	"encoding/json"
	"fmt"
	"image"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestRegionHasOneOrder(t *testing.T) {
	for text, valid := range map[string]bool{
		`"1:5,2:9"`: true, `"1:5, 2:9"`: true, `[1, 5, 2, 9]`: true, `[[1, 5], [2, 9]]`: true,
		`"1,5:2,9"`: false, `"1,5,2,9"`: false, `"1:5:2:9"`: false, `"1:5"`: false, `"5:1,2:9"`: false, `"-1:5,2:9"`: false,
		`[1, 5, 2]`: false, `[1, 5, 2, 9, 9]`: false, `[1, null, 2, 9]`: false, `[1.5, 5, 2, 9]`: false, `[]`: false,
	} {
		var got image.Rectangle
		if err := Region(&got).decode(json.RawMessage(text)); (err == nil) != valid || valid && got != image.Rect(1, 2, 5, 9) {
			t.Errorf("%s: got %v, %v", text, got, err)
		}
	}
}

// Each text is tried as a flag and as JSON. What is accepted must be valid, and the same when it is written out.
func FuzzRegion(f *testing.F) {
	f.Add("1:5,2:9")
	f.Add("[[1, 5], [2, 9]]")
	f.Fuzz(func(t *testing.T, text string) {
		var r, again image.Rectangle
		asFlag := Region(&r).Set(text) == nil
		if !asFlag && Region(&r).decode(json.RawMessage(text)) != nil {
			return
		}
		err := Region(&again).Set(fmt.Sprintf("%d:%d,%d:%d", r.Min.X, r.Max.X, r.Min.Y, r.Max.Y))
		if err != nil || again != r || r.Empty() || asFlag && strings.Count(text, ":") != 2 {
			t.Errorf("%q gave %v, and then %v, %v", text, r, again, err)
		}
	})
}

func FuzzRanges(f *testing.F) {
	f.Add("-6.5:1e1")
	f.Add("[[6, 10], [12, 20.5]]")
	f.Fuzz(func(t *testing.T, text string) {
		var windows, again [][2]float64
		if Ranges(&windows).Set(text) != nil && Ranges(&windows).decode(json.RawMessage(text)) != nil {
			return
		}
		for _, w := range windows {
			if err := Ranges(&again).Set(fmt.Sprintf("%v:%v", w[0], w[1])); err != nil || !(w[0] < w[1]) || math.IsInf(w[1]-w[0], 0) {
				t.Errorf("%q gave %v, %v", text, w, err)
			}
		}
		if !slices.Equal(again, windows) {
			t.Errorf("%q gave %v, and then %v", text, windows, again)
		}
	})
}
