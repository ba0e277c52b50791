package cli

import (
	"errors"
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/photonflow/photonflow/frame"
)

// parsedValue is a flag that checks its text as it is set. The library reads a zero as "the default", so the check
// is also what keeps a zero typed by the user from becoming one.
type parsedValue struct {
	kind, text string
	parse      func(string) error
}

func (v *parsedValue) String() string { return v.text }
func (v *parsedValue) Type() string   { return v.kind }

func (v *parsedValue) Set(text string) error {
	v.text = text
	return v.parse(text)
}

// intValue has *p as its default, which the help shows unless it is 0.
func intValue(p *int, least, most int) pflag.Value {
	return &parsedValue{"N", strconv.Itoa(*p), func(text string) (err error) {
		if *p, err = strconv.Atoi(text); err == nil && *p >= least && *p <= most {
			return nil
		}
		if most == math.MaxInt {
			return fmt.Errorf("want a whole number, at least %d", least)
		}
		return fmt.Errorf("want a whole number from %d to %d", least, most)
	}}
}

func positiveValue(p *float64) pflag.Value {
	return &parsedValue{"X", fmt.Sprint(*p), func(text string) (err error) {
		if *p, err = strconv.ParseFloat(text, 64); err != nil || !(*p > 0) || math.IsInf(*p, 0) {
			return errors.New("want a finite number above 0")
		}
		return nil
	}}
}

// durationValue has *p as its default, which the help shows unless it is 0.
func durationValue(p *time.Duration, zeroAllowed bool) pflag.Value {
	initial := ""
	if *p != 0 {
		initial = p.String()
	}
	return &parsedValue{"TIME", initial, func(text string) (err error) {
		if *p, err = time.ParseDuration(text); err == nil && (*p > 0 || *p == 0 && zeroAllowed) {
			return nil
		}
		if zeroAllowed {
			return errors.New("want a time of 0 or more, such as 500ms")
		}
		return errors.New("want a time above 0, such as 30s")
	}}
}

// choiceValue takes one of the choices, as fmt prints it and in any case.
func choiceValue[T comparable](p *T, choices ...T) pflag.Value {
	names, initial := make([]string, len(choices)), ""
	for i, c := range choices {
		if names[i] = strings.ToLower(fmt.Sprint(c)); c == *p {
			initial = names[i]
		}
	}
	return &parsedValue{strings.Join(names, "|"), initial, func(text string) error {
		i := slices.Index(names, strings.ToLower(text))
		if i < 0 {
			return fmt.Errorf("want one of %s", strings.Join(names, ", "))
		}
		*p = choices[i]
		return nil
	}}
}

func recordTypeValue(p *frame.DType) pflag.Value {
	return choiceValue(p, frame.Int32, frame.Int16, frame.Float32, frame.Float64)
}

func shapeValue(rows, cols *int) pflag.Value {
	return &parsedValue{"ROWSxCOLS", "", func(text string) error {
		r, c, _ := strings.Cut(strings.ToLower(text), "x")
		*rows, _ = strconv.Atoi(r)
		*cols, _ = strconv.Atoi(c)
		if *rows < 1 || *cols < 1 {
			return errors.New("want ROWSxCOLS, such as 400x400")
		}
		return nil
	}}
}

// framesValue takes N, A:B, A: or :B. A to of 0 is the end.
func framesValue(from, to *int) pflag.Value {
	return &parsedValue{"N|A:B", "", func(text string) error {
		a, b, ranged := strings.Cut(text, ":")
		if !ranged {
			a, b = "", a
		}
		var errA, errB error
		if *from, *to = 0, 0; a != "" {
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

func rangeValue(p *[2]float64) pflag.Value {
	initial := ""
	if p[0] < p[1] {
		initial = fmt.Sprintf("%v:%v", p[0], p[1])
	}
	return &parsedValue{"LO:HI", initial, func(text string) error {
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

// inputValue refuses an empty name, which is what an unset shell variable gives, and a second one.
func inputValue(p *string, kind string) pflag.Value {
	return &parsedValue{kind, "", func(text string) error {
		switch {
		case text == "":
			return errors.New("the name is empty")
		case *p != "":
			return fmt.Errorf("the flag takes one file, and %s was already given", *p)
		}
		*p = text
		return nil
	}}
}

// outputsValue may repeat. Given extensions, each name must have one of them, since that chooses the format.
func outputsValue(p *[]string, kind string, extensions ...string) pflag.Value {
	return &parsedValue{kind, "", func(text string) error {
		*p = append(*p, text)
		return checkExtension(text, extensions...)
	}}
}

func extension(path string) string { return strings.ToLower(filepath.Ext(path)) }

func checkExtension(path string, extensions ...string) error {
	if len(extensions) > 0 && !slices.Contains(extensions, extension(path)) {
		return fmt.Errorf("the name must end in %s", strings.Join(extensions, " or "))
	}
	return nil
}
