package live

import (
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/monitor"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/report"
)

// warn shows a warning on the page until the next acquisition begins.
func (e *engine) warn(code, format string, args ...any) {
	w := []frame.Warning{report.Warningf(code, format, args...)}
	e.onWarnings(w)
	e.update(func(s *page.Status) { s.Warnings = monitor.AddNew(w, s.Warnings) })
}

// warnOfRetake shows a warning on the page until another retake is asked for.
func (e *engine) warnOfRetake(code, format string, args ...any) {
	w := []frame.Warning{report.Warningf(code, format, args...)}
	e.onWarnings(w)
	e.update(func(*page.Status) { e.ofRetake = w })
}

// showPedestal tells the warnings of a new pedestal now, before any frame is searched.
func (e *engine) showPedestal(warnings []frame.Warning) {
	warnings = e.work.pedestalWarnings(warnings)
	var told []frame.Warning
	e.update(func(*page.Status) { told, e.ofPedestal = e.ofPedestal, warnings })
	isTold := func(w frame.Warning) bool { return slices.Contains(told, w) }
	e.onWarnings(slices.DeleteFunc(slices.Clone(warnings), isTold))
}

func withCode(warnings []frame.Warning, code string) []frame.Warning {
	isOther := func(w frame.Warning) bool { return w.Code != code }
	return slices.DeleteFunc(slices.Clone(warnings), isOther)
}
