package table

import (
	"regexp"
	"strings"

	"github.com/photonflow/photonflow/internal/report"
)

// plainNumber is a number that a spreadsheet shows as it is written: with no leading zero, and no more digits than it keeps.
var plainNumber = regexp.MustCompile(`^-?(0|[1-9]\d{0,14})(\.\d+)?([eE][-+]\d{1,3})?$`)

// convertible is text that a spreadsheet may take for a formula, or for a value that it then rewrites.
var convertible = regexp.MustCompile(`(?i)^\s*(` + strings.Join([]string{formula, number, date, constant}, "|") + `)`)

const (
	formula  = `[-=+@＝＋－＠]`
	number   = `[($€£]*\.?\d[\d\s.,:/e-]*([%)]|[ap]m)?\s*$` // also a time, or a date in digits
	date     = `(\d+[\s./-]*` + month + `[\d\s.,/-]*|` + month + `[\s./-]*\d[\d\s.,/-]*)$`
	constant = `(true|false|#N/A)\s*$`
	month    = `(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?|oct(ober)?|(nov|dec)(ember)?)`
)

// Text returns a user's text as a CSV cell. If a spreadsheet would run or rewrite it, an apostrophe comes first.
func Text(text string) string {
	text = report.Printable(strings.ToValidUTF8(text, "\ufffd"))
	if convertible.MatchString(text) && !plainNumber.MatchString(text) {
		return "'" + text
	}
	return text
}
