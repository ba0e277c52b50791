package line

import (
	"fmt"
	"math"
	"strconv"
	"strings"
)

// kAlpha is the mean of Kα1 and Kα2 in keV, weighted by their intensities, since a pixel detector cannot tell the two
// apart. The values are from the tables of Elam, Ravel and Sieber (2002), as xraydb 4.6.2 gives them.
var kAlpha = []struct {
	symbol string
	keV    float64
}{
	{"Al", 1.486}, {"Si", 1.740}, {"P", 2.010}, {"S", 2.309}, {"Cl", 2.621}, {"Ar", 2.957},
	{"K", 3.313}, {"Ca", 3.691}, {"Sc", 4.092}, {"Ti", 4.510}, {"V", 4.950}, {"Cr", 5.412},
	{"Mn", 5.897}, {"Fe", 6.401}, {"Co", 6.926}, {"Ni", 7.474}, {"Cu", 8.040}, {"Zn", 8.629},
	{"Ga", 9.242}, {"Ge", 9.875}, {"As", 10.531}, {"Se", 11.210}, {"Br", 11.908}, {"Kr", 12.630},
	{"Rb", 13.376}, {"Sr", 14.142}, {"Y", 14.932}, {"Zr", 15.746}, {"Nb", 16.583}, {"Mo", 17.444},
	{"Tc", 18.327}, {"Ru", 19.234}, {"Rh", 20.167}, {"Pd", 21.123}, {"Ag", 22.103}, {"Cd", 23.107},
	{"In", 24.138}, {"Sn", 25.192}, {"Sb", 26.272}, {"Te", 27.378}, {"I", 28.509}, {"Xe", 29.662},
	{"Cs", 30.851}, {"Ba", 32.061},
}

// Energy returns the energy that text names: a number of keV above 0, or the symbol of an element from Al to Ba, in
// any case, for its Kα line. The error says what is accepted, and leaves it to the caller to quote the text.
func Energy(text string) (keV float64, err error) {
	text = strings.TrimSpace(text)
	symbols := make([]string, len(kAlpha))
	for i, element := range kAlpha {
		if strings.EqualFold(text, element.symbol) {
			return element.keV, nil
		}
		symbols[i] = element.symbol
	}
	keV, err = strconv.ParseFloat(text, 64)
	if err != nil || !(keV > 0) || math.IsInf(keV, 0) {
		return 0, fmt.Errorf("want an energy in keV above 0, or an element for its Kα line: %s", strings.Join(symbols, " "))
	}
	return keV, nil
}
