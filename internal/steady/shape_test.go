package steady

import (
	"regexp"
	"strconv"
	"testing"
)

func FuzzShape(f *testing.F) {
	for _, text := range []string{
		"", "frame", "rows", "cols", "adc", "200x25", "7X9", "7×9", "999x999", "+4x04",
		"0x5", "-1x5", "5x", "x", "4x4x4", " 4x4", "32768x1", "99999999999999999999x1", "row",
	} {
		f.Add(text)
	}
	const rows, cols = 400, 300
	named := map[string][2]int{
		"": {}, "frame": {rows, cols}, "rows": {1, cols}, "cols": {rows, 1}, "adc": {200, 25},
	}
	form := regexp.MustCompile(`^\+?0*([1-9]\d{0,4})[xX×]\+?0*([1-9]\d{0,4})$`)
	f.Fuzz(func(t *testing.T, text string) {
		want, valid := named[text]
		if numbers := form.FindStringSubmatch(text); numbers != nil {
			height, _ := strconv.Atoi(numbers[1])
			width, _ := strconv.Atoi(numbers[2])
			want = [2]int{min(height, rows), min(width, cols)}
			valid = max(height, width) <= 32767
		}
		got, err := Shape(text).Block(rows, cols, MoenchBlock)
		if valid != (err == nil) || valid != (Shape(text).Check() == nil) || valid && got != want {
			t.Fatalf("%q gives %v and the error %v; want %v, valid %v", text, got, err, want, valid)
		}
		name := ShapeOf(got, rows, cols, false)
		if again, err := name.Block(rows, cols, MoenchBlock); err != nil || again != got {
			t.Fatalf("%v is named %q, which gives %v and the error %v", got, name, again, err)
		}
	})
}
