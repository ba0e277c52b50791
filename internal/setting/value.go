package setting

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"image"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"
)

// A Value checks what a user gives, and stores it in a variable. The library reads a zero as "the default", so the
// check is also what keeps a zero that was given from becoming one. It is a pflag.Value.
type Value struct {
	form  string // as the help shows it, such as "LO:HI"
	text  string // what was given last, or else the default
	parse func(text string) error
	get   func() any // nil for a value that is not stored

	joint   string                     // between the two parts of a pair
	respell func(joined string) string // if set, turns a joined list into the text of the flag
	repeats bool                       // it may be given several times
}

// Func returns a value that parse checks and stores. Get, which may be nil, returns what is stored.
func Func(form string, parse func(text string) error, get func() any) *Value {
	return &Value{form: form, parse: parse, get: get}
}

// WithDefault sets the text that the help shows as the default.
func (v *Value) WithDefault(text string) *Value {
	v.text = text
	return v
}

// At returns a get for Func.
func At[T any](p *T) func() any { return func() any { return *p } }

func (v *Value) String() string { return v.text }

// Type returns the form of the value, for the help.
func (v *Value) Type() string { return v.form }

// IsSwitch reports whether the flag needs no value.
func (v *Value) IsSwitch() bool { return v.form == "bool" }

// Set takes the text of a flag.
func (v *Value) Set(text string) error {
	v.text = text
	return v.parse(text)
}

// decode takes JSON: a number, a string, a Boolean, a pair as a list, or a list of those for a value that repeats.
func (v *Value) decode(text json.RawMessage) error {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber()
	var given any
	if err := decoder.Decode(&given); err != nil {
		return err
	}
	items, isList := given.([]any)
	isPair := v.joint != "" && slices.ContainsFunc(items, isNumber)
	if !isList || isPair || !v.repeats {
		items = []any{given}
	}
	for _, item := range items {
		if err := v.decodeOne(item); err != nil {
			return err
		}
	}
	return nil
}

func isNumber(item any) bool {
	_, ok := item.(json.Number)
	return ok
}

func (v *Value) decodeOne(given any) error {
	switch given := given.(type) {
	case map[string]any:
	case []any:
		if v.respell != nil {
			return v.Set(v.respell(join(given, v.joint)))
		}
		if v.joint != "" {
			return v.Set(join(given, v.joint))
		}
	default:
		return v.Set(fmt.Sprint(given))
	}
	return errors.New("want a single value")
}

// join leaves a null empty, as the open end of a range is written.
func join(parts []any, joint string) string {
	texts := make([]string, len(parts))
	for i, part := range parts {
		if inner, isList := part.([]any); isList {
			texts[i] = join(inner, joint)
		} else if part != nil {
			texts[i] = fmt.Sprint(part)
		}
	}
	return strings.Join(texts, joint)
}

// Switch is on or off.
func Switch(p *bool) *Value {
	return &Value{form: "bool", text: strconv.FormatBool(*p), get: At(p), parse: func(text string) (err error) {
		if *p, err = strconv.ParseBool(text); err != nil {
			return errors.New("want true or false")
		}
		return nil
	}}
}

// Text is any text, with *p as its default.
func Text(p *string, form string) *Value {
	return &Value{form: form, text: *p, get: At(p), parse: func(text string) error {
		*p = text
		return nil
	}}
}

// Int has *p as its default, which the help shows unless it is 0.
func Int(p *int, least, most int) *Value {
	return &Value{form: "N", text: strconv.Itoa(*p), get: At(p), parse: func(text string) (err error) {
		if *p, err = strconv.Atoi(text); err == nil && *p >= least && *p <= most {
			return nil
		}
		if most == math.MaxInt {
			return fmt.Errorf("want a whole number, at least %d", least)
		}
		return fmt.Errorf("want a whole number from %d to %d", least, most)
	}}
}

// Positive is a finite number above 0.
func Positive(p *float64) *Value {
	return &Value{form: "X", text: fmt.Sprint(*p), get: At(p), parse: func(text string) (err error) {
		if *p, err = strconv.ParseFloat(text, 64); err != nil || !(*p > 0) || math.IsInf(*p, 0) {
			return errors.New("want a finite number above 0")
		}
		return nil
	}}
}

// Duration has *p as its default, which the help shows unless it is 0.
func Duration(p *time.Duration, zeroAllowed bool) *Value {
	initial := ""
	if *p != 0 {
		initial = p.String()
	}
	return &Value{form: "TIME", text: initial, get: At(p), parse: func(text string) (err error) {
		if *p, err = time.ParseDuration(text); err == nil && (*p > 0 || *p == 0 && zeroAllowed) {
			return nil
		}
		if zeroAllowed {
			return errors.New("want a time of 0 or more, such as 500ms")
		}
		return errors.New("want a time above 0, such as 30s")
	}}
}

// Choice takes one of the choices, as fmt prints it and in any case.
func Choice[T comparable](p *T, choices ...T) *Value {
	names, initial := make([]string, len(choices)), ""
	for i, c := range choices {
		names[i] = strings.ToLower(fmt.Sprint(c))
		if c == *p {
			initial = names[i]
		}
	}
	return &Value{form: strings.Join(names, "|"), text: initial, get: At(p), parse: func(text string) error {
		i := slices.Index(names, strings.ToLower(text))
		if i < 0 {
			return fmt.Errorf("want one of %s", strings.Join(names, ", "))
		}
		*p = choices[i]
		return nil
	}}
}

// Shape is the rows and columns of a frame.
func Shape(rows, cols *int) *Value {
	get := func() any { return [2]int{*rows, *cols} }
	return &Value{form: "ROWSxCOLS", joint: "x", get: get, parse: func(text string) error {
		r, c, _ := strings.Cut(strings.ToLower(text), "x")
		*rows, _ = strconv.Atoi(r)
		*cols, _ = strconv.Atoi(c)
		if *rows < 1 || *cols < 1 {
			return errors.New("want ROWSxCOLS, such as 400x400")
		}
		return nil
	}}
}

// Positions takes N, A:B, A: or :B. A to of 0 is the end.
func Positions(from, to *int) *Value {
	get := func() any { return [2]int{*from, *to} }
	return &Value{form: "N|A:B", joint: ":", get: get, parse: func(text string) error {
		a, b, ranged := strings.Cut(text, ":")
		if !ranged {
			a, b = "", a
		}
		*from, *to = 0, 0
		var errA, errB error
		if a != "" {
			*from, errA = strconv.Atoi(a)
		}
		if b != "" {
			*to, errB = strconv.Atoi(b)
		}
		if text == "" || errA != nil || errB != nil || *from < 0 || b != "" && *to <= *from {
			return errors.New("want a count of at least 1, or positions A:B with 0 <= A < B")
		}
		return nil
	}}
}

// Range is two finite numbers in rising order.
func Range(p *[2]float64) *Value {
	initial := ""
	if p[0] < p[1] {
		initial = fmt.Sprintf("%v:%v", p[0], p[1])
	}
	return &Value{form: "LO:HI", text: initial, joint: ":", get: At(p), parse: func(text string) error {
		a, b, _ := strings.Cut(text, ":")
		lo, errLo := strconv.ParseFloat(a, 64)
		hi, errHi := strconv.ParseFloat(b, 64)
		if errLo != nil || errHi != nil || !(lo < hi) || math.IsInf(hi-lo, 0) {
			return errors.New("want finite numbers LO:HI with LO below HI")
		}
		*p = [2]float64{lo, hi}
		return nil
	}}
}

// Ranges is Range for a value that may repeat.
func Ranges(p *[][2]float64) *Value {
	var one [2]float64
	v := Range(&one)
	parseOne := v.parse
	v.repeats, v.get = true, At(p)
	v.parse = func(text string) error {
		if err := parseOne(text); err != nil {
			return err
		}
		*p = append(*p, one)
		return nil
	}
	return v
}

// Region is a rectangle of pixels, with half-open limits. As a list it is x0, x1, y0, y1, flat or in two pairs.
func Region(p *image.Rectangle) *Value {
	respell := func(joined string) string {
		x0, rest, _ := strings.Cut(joined, ":")
		return x0 + ":" + strings.Replace(rest, ":", ",", 1)
	}
	return &Value{form: "X0:X1,Y0:Y1", joint: ":", respell: respell, get: At(p), parse: func(text string) error {
		// Other programs write X0,Y0:X1,Y1 or X,Y,W,H, which must not pass for this order.
		columns, rows, _ := strings.Cut(text, ",")
		x0, x1, _ := strings.Cut(columns, ":")
		y0, y1, _ := strings.Cut(rows, ":")
		words, valid := [4]string{x0, x1, y0, y1}, true
		var limits [4]int
		for i := 0; valid && i < len(limits); i++ {
			var err error
			limits[i], err = strconv.Atoi(strings.TrimSpace(words[i]))
			valid = err == nil && limits[i] >= 0
		}
		if !valid || limits[0] >= limits[1] || limits[2] >= limits[3] {
			return errors.New("want columns and rows X0:X1,Y0:Y1 with 0 <= X0 < X1 and 0 <= Y0 < Y1, such as 100:200,0:400")
		}
		*p = image.Rect(limits[0], limits[2], limits[1], limits[3])
		return nil
	}}
}

// File is the name of one file. It refuses an empty name, which is what an unset shell variable gives, and a second one.
func File(p *string, form string) *Value {
	return Func(form, func(text string) error {
		switch {
		case text == "":
			return errors.New("the name is empty")
		case *p != "":
			return fmt.Errorf("the flag takes one file, and %s was already given", *p)
		}
		*p = text
		return nil
	}, At(p))
}

// Files is File for a value that may repeat. The first name goes in *first, and the others in *more.
func Files(first *string, more *[]string, form string) *Value {
	get := func() any { return append([]string{*first}, *more...) }
	return &Value{form: form + "...", repeats: true, get: get, parse: func(text string) error {
		switch {
		case text == "":
			return errors.New("the name is empty")
		case *first == "":
			*first = text
		default:
			*more = append(*more, text)
		}
		return nil
	}}
}

// IsFiles reports whether the value is from Files.
func (v *Value) IsFiles() bool { return strings.HasSuffix(v.form, "...") }

// Point is two finite numbers. *p stays nil until it is given.
func Point(p **[2]float64) *Value {
	get := func() any {
		if *p == nil {
			return nil
		}
		return **p
	}
	return &Value{form: "X,Y", joint: ",", get: get, parse: func(text string) error {
		a, b, _ := strings.Cut(text, ",")
		x, errX := strconv.ParseFloat(strings.TrimSpace(a), 64)
		y, errY := strconv.ParseFloat(strings.TrimSpace(b), 64)
		if errX != nil || errY != nil || math.IsNaN(x-x+y-y) {
			return errors.New("want two finite numbers X,Y")
		}
		*p = &[2]float64{x, y}
		return nil
	}}
}

// Outputs may repeat, and passes each name to add. Given extensions, a name must have one of them, since that
// chooses the format.
func Outputs(add func(path string), form string, extensions ...string) *Value {
	return &Value{form: form, repeats: true, parse: func(path string) error {
		add(path)
		return CheckExtension(path, extensions...)
	}}
}

// Extension returns the end of a file's name from its last dot on, in lower case.
func Extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

// CheckExtension refuses a name that has none of the extensions, if any are given.
func CheckExtension(path string, extensions ...string) error {
	if len(extensions) > 0 && !slices.Contains(extensions, Extension(path)) {
		return fmt.Errorf("the name must end in %s", strings.Join(extensions, " or "))
	}
	return nil
}
