package table

import (
	"regexp"
	"strings"

	"github.com/photonflow/photonflow/internal/report"
)

// plainNumber is a number that a spreadsheet shows as it is written: with no leading zero, and no more digits than it keeps.
var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d{1,3})?$`)

// convertible is text that a spreadsheet may take for a formula, or for a number, a date or a time that it then rewrites.
var convertible = regexp.MustCompile(`^\s*([-=+@＝＋－＠]|\d[\d\s.,:/eE-]*$)`)

// Text returns a user's text as a CSV cell. If a spreadsheet would run or rewrite it, an apostrophe comes first.
func Text(text string) string {
	text = report.Printable(strings.ToValidUTF8(text, "\ufffd"))
	if convertible.MatchString(text) && !plainNumber.MatchString(text) {
		return "'" + text
	}
	return text
}
