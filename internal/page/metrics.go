package page

import (
	"net/http"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("photonflow_live_"+name, help, labels, nil)
}

// No label takes a name from the stream: there would be no end to the series.
var (
	framesDesc       = describe("frames_total", "Frame numbers, by what became of the frame.", "outcome")
	clustersDesc     = describe("clusters_total", "Clusters found.")
	acquisitionsDesc = describe("acquisitions_total", "Acquisitions begun.")
	stateDesc        = describe("state", "1 for the state that the run is in.", "state")
	connectedDesc    = describe("connected", "1 while the source is connected.")
	nSigmaDesc       = describe("n_sigma", "The cut, in units of a pixel's noise.")
	pedestalDesc     = describe("pedestal", "1 for the state that the pedestal is in.", "state")
	idleDesc         = describe("idle_seconds", "How long the acquisition has had no frame.")
	warningDesc      = describe("warning", "1 for each warning in force.", "code")
	markedDesc       = describe("marked_readings_total", "Readings that got a mark.", "cause")
	badPixelsDesc    = describe("bad_pixels", "Raw pixels that are bad in every frame.")
	zeroPeakDesc     = describe("zero_peak_kev", "Where the peak of no photon lies.")
)

// newMetrics has a registry of its own, so that servers can share a process.
func newMetrics(s *Server) http.Handler {
	registry := prometheus.NewRegistry()
	surveyed := func() Status {
		s.engine.Survey()
		return s.engine.Status()
	}
	registry.MustRegister(statusCollector(surveyed),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return promhttp.HandlerFor(registry, promhttp.HandlerOpts{})
}

// A statusCollector takes all its values from one Status, so that they add up.
type statusCollector func() Status

func (statusCollector) Describe(out chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{
		framesDesc, clustersDesc, acquisitionsDesc, stateDesc, connectedDesc, nSigmaDesc,
		pedestalDesc, idleDesc, warningDesc, markedDesc, badPixelsDesc, zeroPeakDesc,
	} {
		out <- d
	}
}

func (c statusCollector) Collect(out chan<- prometheus.Metric) {
	count := func(d *prometheus.Desc, n uint64, labels ...string) {
		out <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, float64(n), labels...)
	}
	flag := func(d *prometheus.Desc, set bool, labels ...string) {
		var v float64
		if set {
			v = 1
		}
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, v, labels...)
	}
	gauge := func(d *prometheus.Desc, v float64) {
		out <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, v)
	}
	s := c()
	count(framesDesc, s.Frames.Processed, "processed")
	count(framesDesc, s.Frames.Dark, "dark")
	count(framesDesc, s.Frames.Incomplete, "incomplete")
	count(framesDesc, s.Frames.Missing, "missing")
	count(framesDesc, s.Frames.Dropped, "dropped")
	count(framesDesc, s.Frames.Refused, "refused")
	count(acquisitionsDesc, uint64(s.Acquisition))
	for _, state := range []State{Waiting, Training, Running, Ended} {
		flag(stateDesc, s.State == state, string(state))
	}
	for _, state := range []Darks{Ready, Missing, Retaking} {
		flag(pedestalDesc, s.Pedestal == state, string(state))
	}
	flag(connectedDesc, s.Connected)
	gauge(idleDesc, s.IdleSeconds)
	if s.Job != "correct" {
		count(clustersDesc, s.Clusters)
		gauge(nSigmaDesc, s.NSigma)
	}
	if c := s.Conversion; c != nil {
		count(markedDesc, c.Marked.Saturated, "saturated")
		count(markedDesc, c.Marked.Overflow, "overflow")
		count(markedDesc, c.Marked.Invalid, "invalid")
		count(markedDesc, c.Marked.Uncalibrated, "uncalibrated")
		gauge(badPixelsDesc, float64(c.BadPixels))
		if c.ZeroPeak != nil {
			gauge(zeroPeakDesc, *c.ZeroPeak)
		}
	}
	seen := map[string]bool{} // a series that came twice would fail the whole scrape
	for _, w := range s.Warnings {
		if code := strings.ToValidUTF8(w.Code, "?"); !seen[code] {
			seen[code] = true
			flag(warningDesc, true, code)
		}
	}
}
