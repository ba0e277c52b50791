package tesseract

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"unicode"
)

// StatusError is a server's refusal of a call, or its failure.
type StatusError struct {
	Status  int    // of HTTP: 422 for invalid inputs, 404 for a route that the operation lacks, 500 for a failure
	Message string // on one line; for a 422, each field at fault and what is wrong with it
}

func (e *StatusError) Error() string {
	return fmt.Sprintf("%s (%d %s)", e.Message, e.Status, http.StatusText(e.Status))
}

// readStatusError reads only the start of the body, because a stock server echoes the bad input, however large.
func readStatusError(resp *http.Response) *StatusError {
	const mostBody = 1 << 20
	body, _ := io.ReadAll(io.LimitReader(resp.Body, mostBody))
	return newStatusError(resp.StatusCode, body)
}

func newStatusError(status int, body []byte) *StatusError {
	message := explainDetail(body)
	if message == "" {
		message = string(body)
	}
	if message = oneLine(message); message == "" {
		message = "the server gave no reason"
	}
	return &StatusError{status, message}
}

// explainDetail returns what {"detail": …} says, or "". It goes by tokens, so a body that is cut short still gives
// the problems that came before the cut.
func explainDetail(body []byte) string {
	d := json.NewDecoder(bytes.NewReader(body))
	d.UseNumber()
	next := func() json.Token { t, _ := d.Token(); return t }
	if next() != json.Delim('{') || next() != "detail" {
		return ""
	}
	switch first := next(); first {
	case json.Delim('{'):
		message, _ := decodeMembers(d)["message"].(string)
		return message
	case json.Delim('['):
		var problems []string
		for next() == json.Delim('{') {
			members := decodeMembers(d)
			problem, _ := members["msg"].(string)
			if problem == "" {
				problem, _ = members["type"].(string)
			}
			if loc, _ := members["loc"].([]any); len(loc) > 0 {
				problem = locationText(loc) + ": " + problem
			}
			if problem == "" {
				break // what follows a cut
			}
			problems = append(problems, problem)
		}
		return strings.Join(problems, "; ")
	default:
		text, _ := first.(string)
		return text
	}
}

// decodeMembers reads the rest of an object, as far as it is valid.
func decodeMembers(d *json.Decoder) map[string]any {
	members := map[string]any{}
	for {
		token, _ := d.Token()
		key, ok := token.(string)
		var v any
		if !ok || d.Decode(&v) != nil {
			return members
		}
		members[key] = v
	}
}

func locationText(loc []any) string {
	if len(loc) > 1 && loc[0] == "body" {
		loc = loc[1:]
	}
	parts := make([]string, len(loc))
	for i, part := range loc {
		if parts[i] = fmt.Sprint(part); part != any(parts[i]) {
			parts[i] = "[" + parts[i] + "]"
		}
	}
	return strings.Join(parts, ".")
}

// oneLine keeps another program's text from steering a terminal. Of a long one it keeps both ends, since a
// traceback has its cause last.
func oneLine(text string) string {
	const half = 1000
	text = strings.ToValidUTF8(text, "?")
	text = strings.Join(strings.FieldsFunc(text, func(r rune) bool { return unicode.IsControl(r) || unicode.IsSpace(r) }), " ")
	if len(text) > 2*half {
		text = text[:half] + " … " + text[len(text)-half:]
	}
	return strings.ToValidUTF8(text, "")
}
