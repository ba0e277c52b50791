// Package report has what a job tells its front end: notes and progress while it works, and a summary's lines and
// warnings at its end.
package report

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/photonflow/photonflow/frame"
)

// An Observer hears from a job while it works, from any of the job's goroutines. Either function may be nil.
type Observer struct {
	// OnNote gets remarks that are no warnings. An argument may be a setting.Name.
	OnNote func(format string, args ...any)
	// OnProgress tells that done of a step's total frames are through. The total is not above 0 if it is not known.
	// An empty step says that the last one is over.
	OnProgress func(step string, done, total int)
}

// Note passes a remark on.
func (o Observer) Note(format string, args ...any) {
	if o.OnNote != nil {
		o.OnNote(format, args...)
	}
}

// Progress passes the progress on.
func (o Observer) Progress(step string, done, total int) {
	if o.OnProgress != nil {
		o.OnProgress(step, done, total)
	}
}

// A Step is the progress through the frames of one source.
type Step struct {
	observer    Observer
	name        string
	total, base int
}

// Begin starts a step through total frames of a source whose counts are now at.
func (o Observer) Begin(name string, total int, at frame.SourceStats) Step {
	o.Progress(name, 0, total)
	return Step{o, name, total, Passed(at)}
}

// Advance takes the source's counts so far. The zero Step ignores them.
func (s Step) Advance(at frame.SourceStats) { s.observer.Progress(s.name, Passed(at)-s.base, s.total) }

// End says that the step is over.
func (s Step) End() { s.observer.Progress("", 0, 0) }

// Skipped returns how many frames a source has had, and left out.
func Skipped(s frame.SourceStats) int { return s.Incomplete + s.ForcedGain }

// Passed returns how many positions a source has gone through.
func Passed(s frame.SourceStats) int { return s.Delivered + Skipped(s) }

// PerSecond is finite also for a time of 0.
func PerSecond(n int, d time.Duration) float64 {
	return float64(n) / max(d, time.Microsecond).Seconds()
}

// Lines are a summary for people: a label and a text each.
type Lines [][2]string

// Add appends a line.
func (l *Lines) Add(label, format string, args ...any) {
	*l = append(*l, [2]string{label, fmt.Sprintf(format, args...)})
}

// AddIf appends a line if when is true.
func (l *Lines) AddIf(when bool, label, format string, args ...any) {
	if when {
		l.Add(label, format, args...)
	}
}

// AddOutputs appends a line for each file that was written.
func (l *Lines) AddOutputs(paths []string) {
	for _, path := range paths {
		l.Add("wrote", "%s", path)
	}
}

// Printable keeps text from a file from steering a terminal or faking a line.
func Printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

// Warningf returns a warning with that code.
func Warningf(code, format string, args ...any) frame.Warning {
	return frame.Warning{Code: code, Message: fmt.Sprintf(format, args...)}
}

// JoinWarnings drops repeats. It is never nil, so that JSON always has a list.
func JoinWarnings(lists ...[]frame.Warning) []frame.Warning {
	all := []frame.Warning{}
	for _, w := range slices.Concat(lists...) {
		if !slices.Contains(all, w) {
			all = append(all, w)
		}
	}
	return all
}

// WriteJSON writes a value as summaries and sidecars have it: indented, and with no escapes for HTML.
func WriteJSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// JoinJSON returns one JSON object with the keys of the struct fixed, and then those of more.
func JoinJSON(fixed any, more map[string]any) ([]byte, error) {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(fixed); err != nil || len(more) == 0 {
		return text.Bytes(), err
	}
	text.Truncate(text.Len() - len("}\n"))
	second := text.Len()
	if err := encoder.Encode(more); err != nil {
		return nil, err
	}
	joined := text.Bytes()
	joined[second] = ',' // in place of the second object's opening brace
	return joined, nil
}
