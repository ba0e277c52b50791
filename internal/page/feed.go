package page

import (
	"bytes"
	"context"
	"errors"
	"hash/maphash"
	"maps"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/internal/table"
)

// What browsers may cost the run, however many there are.
const (
	statusPeriod = 10 * time.Millisecond
	framePeriod  = 50 * time.Millisecond
	pixelPeriod  = 100 * time.Millisecond
	sumsPeriod   = 500 * time.Millisecond
	// A feed rests for restFactor times as long as it took to make, up to longestRest, and for its size at byteRate.
	restFactor  = 4
	longestRest = 2 * time.Second
	byteRate    = 32 << 20
	// A stalled reader keeps one answer in memory until it is cut off.
	maxReaders = 64
)

// A turn is a lock that a client can stop waiting for, with the time before which its holder must not ask the engine.
type turn struct {
	held chan struct{}
	due  time.Time
}

func newTurn() turn { return turn{held: make(chan struct{}, 1)} }

func (t *turn) take(ctx context.Context) error {
	select {
	case t.held <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *turn) give() { <-t.held }

func (t *turn) rest(began time.Time, period time.Duration, size int) {
	worked := min(time.Since(began)*restFactor, longestRest)
	t.due = began.Add(max(period, worked, time.Duration(size)*time.Second/byteRate))
}

// An answer is never changed, so it is sent with no lock held.
type answer struct {
	body     []byte
	tag      string
	spectrum cluster.Spectrum // in the spectrum's feed, for the CSV
	unit     string           // likewise
	err      error
}

// A feed keeps its last answer for all browsers. Nothing is made unless one asks.
type feed struct {
	turn
	period time.Duration
	build  func(context.Context) answer
	// progress, if set, moves when there is something new. While it stands still, the period is sumsPeriod.
	progress func() uint64
	stale    atomic.Bool

	last answer
	made time.Time
	seen uint64
}

var tagSeed = maphash.MakeSeed()

func (f *feed) get(ctx context.Context) answer {
	if err := f.take(ctx); err != nil {
		return answer{err: err}
	}
	defer f.give()
	now, progress := time.Now(), f.seen
	if f.progress != nil {
		progress = f.progress()
	}
	wanted := f.progress == nil || progress != f.seen || now.Sub(f.made) >= sumsPeriod
	if f.stale.Swap(false) || wanted && !now.Before(f.due) {
		// The answer is for all, so it does not end with the browser that happened to ask.
		limit, cancel := context.WithTimeout(context.WithoutCancel(ctx), drain/2)
		defer cancel()
		next := f.build(limit)
		if errors.Is(next.err, context.DeadlineExceeded) {
			next.err = ErrNoData
		}
		next.tag = strconv.FormatUint(maphash.Bytes(tagSeed, next.body), 36)
		// What was counted may not have reached the picture yet: then it is asked for again.
		if next.tag != f.last.tag {
			f.seen = progress
		}
		f.last, f.made = next, now
		f.rest(now, f.period, len(next.body))
	}
	return f.last
}

// expire waits until the next get is sure to give an answer made after this call began.
func (f *feed) expire(ctx context.Context) error {
	if err := f.take(ctx); err != nil {
		return err
	}
	due := f.due
	f.give()
	return sleepUntil(ctx, due)
}

func sleepUntil(ctx context.Context, t time.Time) error {
	select {
	case <-time.After(time.Until(t)):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (s *Server) newFeeds() map[string]*feed {
	slow := func(build func() answer) *feed {
		return &feed{turn: newTurn(), period: sumsPeriod, build: func(context.Context) answer { return build() }}
	}
	feeds := map[string]*feed{
		"frame": {
			turn: newTurn(), period: framePeriod,
			build: func(ctx context.Context) answer {
				latest, err := s.engine.Frame(ctx)
				return encodeImage(latest, nil, err)
			},
			progress: func() uint64 { return s.currentStatus().Frames.Processed },
		},
		"noise-map": slow(func() answer {
			noise, err := s.engine.NoiseMap()
			return encodeImage(Frame{Image: noise}, nil, err)
		}),
	}
	for _, name := range s.engine.Sums() {
		feeds[name] = slow(func() answer { return encodeSum(s.engine.Sum(name)) })
	}
	return feeds
}

func (s *Server) serveFeed(w http.ResponseWriter, r *http.Request) error {
	f := s.feeds[r.PathValue("name")]
	if f == nil {
		return refuse(http.StatusNotFound, "the feeds are %s", strings.Join(slices.Sorted(maps.Keys(s.feeds)), ", "))
	}
	s.engine.Watch()
	select {
	case s.readers <- struct{}{}:
		defer func() { <-s.readers }()
	default:
		w.Header().Set("Retry-After", "1")
		return refuse(http.StatusServiceUnavailable, "%d feeds are being sent already", maxReaders)
	}
	a := f.get(r.Context())
	if a.err != nil {
		return a.err
	}
	tag := `"` + a.tag + `"`
	w.Header().Set("ETag", tag)
	if r.Header.Get("If-None-Match") == tag {
		w.WriteHeader(http.StatusNotModified)
		return nil
	}
	send(w, "application/octet-stream", a.body)
	return nil
}

func (s *Server) servePixel(w http.ResponseWriter, r *http.Request) error {
	status, query := s.currentStatus(), r.URL.Query()
	if status.Rows == 0 {
		return ErrNoData
	}
	x, errX := strconv.Atoi(query.Get("x"))
	y, errY := strconv.Atoi(query.Get("y"))
	if errX != nil || errY != nil || x < 0 || x >= status.Cols || y < 0 || y >= status.Rows {
		return refuse(http.StatusBadRequest, "x must be a column from 0 to %d, and y a row from 0 to %d", status.Cols-1, status.Rows-1)
	}
	return s.serveInTurn(w, r, &s.pixels, func() answer {
		counts, err := s.engine.Pixel(x, y)
		return encodeCounts(counts, nil, err)
	})
}

func (s *Server) serveEnergyImage(w http.ResponseWriter, r *http.Request) error {
	query := r.URL.Query()
	lo, errLo := strconv.ParseFloat(query.Get("lo"), 64)
	hi, errHi := strconv.ParseFloat(query.Get("hi"), 64)
	if errLo != nil || errHi != nil || !(lo < hi) || math.IsInf(hi-lo, 0) {
		return refuse(http.StatusBadRequest, "lo and hi must be finite numbers in the spectrum's unit, with lo below hi")
	}
	return s.serveInTurn(w, r, &s.energies, func() answer { return encodeSum(s.engine.EnergyImage([2]float64{lo, hi})) })
}

// serveInTurn makes browsers take turns, since each may want another answer.
func (s *Server) serveInTurn(w http.ResponseWriter, r *http.Request, t *turn, build func() answer) error {
	s.engine.Watch()
	a := t.do(r.Context(), build)
	if a.err == nil {
		send(w, "application/octet-stream", a.body)
	}
	return a.err
}

func (t *turn) do(ctx context.Context, build func() answer) answer {
	if err := t.take(ctx); err != nil {
		return answer{err: err}
	}
	defer t.give()
	if err := sleepUntil(ctx, t.due); err != nil {
		return answer{err: err}
	}
	began := time.Now()
	a := build()
	t.rest(began, pixelPeriod, len(a.body))
	return a
}

func (s *Server) serveCSV(w http.ResponseWriter, r *http.Request) error {
	f := s.feeds["spectrum"]
	if f == nil {
		return refuse(http.StatusNotFound, "a conversion has no spectrum")
	}
	// A saved file must hold all that was counted before it was asked for.
	if err := f.expire(r.Context()); err != nil {
		return err
	}
	a := f.get(r.Context())
	if errors.Is(a.err, ErrNoData) {
		return refuse(http.StatusConflict, "there is no spectrum yet")
	} else if a.err != nil {
		return a.err
	}
	var text bytes.Buffer
	if err := table.WriteSpectrum(&text, a.spectrum, a.unit); err != nil {
		return err
	}
	w.Header().Set("Content-Disposition", `attachment; filename="spectrum.csv"`)
	send(w, "text/csv; charset=utf-8", text.Bytes())
	return nil
}
