package tesseract

import (
	"fmt"
	"slices"
	"strings"
)

// violation is one entry of a 422's detail, with the type names of pydantic, which the stock client rebuilds.
type violation struct {
	Type string   `json:"type"`
	Loc  []string `json:"loc"`
	Msg  string   `json:"msg"`
}

var (
	bodyLoc   = []string{"body"}
	inputsLoc = []string{"body", "inputs"}
)

func (v *violation) Error() string {
	if len(v.Loc) < 2 {
		return v.Msg
	}
	return fmt.Sprintf("%s: %s", strings.Join(v.Loc[1:], "."), v.Msg)
}

// under returns loc followed by the names in a dotted path.
func under(loc []string, path string) []string {
	if path == "" {
		return loc
	}
	return slices.Concat(loc, strings.Split(path, "."))
}
