package line

import (
	"math"
	"strings"
	"testing"
)

func TestEnergy(t *testing.T) {
	// Diffraction's mean Kα wavelengths in Å, which owe nothing to the table.
	const keVÅ = 12.39842
	for text, want := range map[string]float64{
		"Cr": keVÅ / 2.29100, "fe": keVÅ / 1.93736, "CO": keVÅ / 1.79026, " Cu ": keVÅ / 1.54184,
		"Mo": keVÅ / 0.71073, "Ag": keVÅ / 0.56087, "12.4": 12.4, "1e1": 10,
	} {
		if got, err := Energy(text); err != nil || math.Abs(got/want-1) > 4e-4 {
			t.Errorf("%q: %v keV, %v; want %.4f", text, got, err, want)
		}
	}
	for _, text := range []string{"", "0", "-8", "NaN", "inf", "1e999", "Au", "copper", "8 keV"} {
		if _, err := Energy(text); err == nil || !strings.Contains(err.Error(), "Fe Co Ni Cu") {
			t.Errorf("%q: the error is %v, want one that lists the elements", text, err)
		}
	}
}

// The root of the energy rises evenly with the atomic number, so a wrong digit or a missing element shows.
func TestTableFollowsMoseleysLaw(t *testing.T) {
	if len(kAlpha) != 56-13+1 {
		t.Fatalf("%d elements from Al to Ba", len(kAlpha))
	}
	root := func(i int) float64 { return math.Sqrt(kAlpha[i].keV) }
	for i := 1; i < len(kAlpha)-1; i++ {
		if bend := root(i-1) - 2*root(i) + root(i+1); math.Abs(bend) > 0.004 {
			t.Errorf("%s is off the curve of its neighbours by %.4f", kAlpha[i].symbol, bend)
		}
	}
}
