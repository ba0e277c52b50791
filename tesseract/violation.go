package tesseract

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/internal/wire"
)

// violation is one entry of a 422's detail, with the type names of pydantic, which the stock client rebuilds.
type violation struct {
	Type string `json:"type"`
	Loc  []any  `json:"loc"`
	Msg  string `json:"msg"`
}

// violations are all that is wrong with a call, up to maxViolations.
type violations []*violation

const maxViolations = 32

var (
	bodyLoc   = []any{"body"}
	inputsLoc = []any{"body", "inputs"}
)

func violated(kind, format string, args ...any) *violation {
	return &violation{Type: kind, Msg: fmt.Sprintf(format, args...)}
}

// at returns v with loc before its place.
func (v *violation) at(loc []any) *violation {
	return &violation{v.Type, slices.Concat(loc, v.Loc), v.Msg}
}

func (v *violation) Error() string {
	if len(v.Loc) < 2 {
		return v.Msg
	}
	return locationText(v.Loc) + ": " + v.Msg
}

func (vs violations) Error() string {
	texts := make([]string, len(vs))
	for i, v := range vs {
		texts[i] = v.Error()
	}
	return strings.Join(texts, "; ")
}

// blame makes a violation of an error that is the message's fault, and leaves any other as it is.
func blame(err error) error {
	if e, ok := errors.AsType[*wire.Error](err); ok {
		return &violation{e.Type, e.Loc, e.Msg}
	}
	return err
}

// within returns loc followed by one name.
func within(loc []any, name string) []any { return append(slices.Clip(loc), clipped(name)) }

// under returns loc followed by the names in a dotted path.
func under(loc []any, path string) []any {
	for name := range strings.SplitSeq(path, ".") {
		if name != "" {
			loc = within(loc, name)
		}
	}
	return loc
}

// clipped keeps a client's text short enough to repeat.
func clipped(text string) string {
	const most = 200
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return text
}
