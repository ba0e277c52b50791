package tesseract

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/photonflow/photonflow/internal/guard"
)

// metrics has a registry of its own, so that servers can share a process. Labels are routes and statuses only.
type metrics struct {
	handler        http.Handler
	requests       *prometheus.CounterVec
	seconds        *prometheus.HistogramVec
	received, sent prometheus.Counter
}

func newMetrics(s *Server) *metrics {
	const prefix = "photonflow_"
	counter := func(name, help string) prometheus.CounterOpts {
		return prometheus.CounterOpts{Name: prefix + name, Help: help}
	}
	gauge := func(name, help string, value func() int) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: prefix + name, Help: help}, func() float64 { return float64(value()) })
	}
	registry, k := prometheus.NewRegistry(), s.core
	m := &metrics{
		handler:  promhttp.HandlerFor(registry, promhttp.HandlerOpts{}),
		requests: prometheus.NewCounterVec(counter("requests_total", "Requests answered."), []string{"route", "code"}),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: prefix + "request_duration_seconds", Help: "Time from a request's headers to the end of its response.",
			Buckets: prometheus.ExponentialBuckets(100e-6, 4, 10),
		}, []string{"route"}),
		received: prometheus.NewCounter(counter("received_bytes_total", "Bytes of request bodies.")),
		sent:     prometheus.NewCounter(counter("sent_bytes_total", "Bytes of response bodies.")),
	}
	registry.MustRegister(m.requests, m.seconds, m.received, m.sent,
		gauge("calls_running", "Calls being computed.", func() int { return cap(k.turns) - len(k.turns) }),
		gauge("calls_waiting", "Calls waiting for their turn.", func() int { return int(k.waiting.Load()) }),
		gauge("exports", "Responses whose GPU memory clients may still be reading.", func() int { n, _ := s.exports.Held(); return n }),
		gauge("exported_bytes", "GPU memory of those responses.", func() int { _, n := s.exports.Held(); return int(n) }),
		collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) observe(route string, e *guard.Exchange, took time.Duration) {
	m.requests.WithLabelValues(route, strconv.Itoa(e.Status)).Inc()
	m.seconds.WithLabelValues(route).Observe(took.Seconds())
	m.received.Add(float64(e.Received))
	m.sent.Add(float64(e.Sent))
}
