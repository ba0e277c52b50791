package scan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Names that differ only in their numbers go in the order of those numbers, however many zeros come before them.
func TestNaturalOrderIsThatOfTheNumbers(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		words := rapid.SliceOfN(rapid.StringMatching(`[a-z_./µ]{1,3}`), 1, 4).Draw(t, "words")
		draw := func() (name string, numbers []uint64) {
			for _, word := range words {
				number := rapid.OneOf(rapid.Uint64Max(12), rapid.Uint64()).Draw(t, "number")
				name += fmt.Sprintf("%s%0*d", word, rapid.IntRange(0, 24).Draw(t, "width"), number)
				numbers = append(numbers, number)
			}
			return name, numbers
		}
		a, numbersA := draw()
		b, numbersB := draw()
		if got, want := compareNatural(a, b), slices.Compare(numbersA, numbersB); got != want {
			t.Fatalf("%s against %s gives %d, want %d", a, b, got, want)
		}
	})
}

// A sort needs an order in which no three names go round in a circle.
func TestNaturalOrderIsAnOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		names := rapid.SliceOfN(rapid.StringMatching(`[019a/_]{0,5}`), 3, 12).Draw(t, "names")
		slices.SortFunc(names, compareNatural)
		for i, a := range names {
			for _, b := range names[i:] {
				if order := compareNatural(a, b); order > 0 || compareNatural(b, a) != -order {
					t.Fatalf("%q and %q are out of order in %q", a, b, names)
				}
				if !strings.ContainsAny(a+b, "019") && compareNatural(a, b) != cmp.Compare(a, b) {
					t.Fatalf("%q and %q have no digits, and are not in the order of their letters", a, b)
				}
			}
		}
	})
}
