package live

import (
	"time"

	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/pedestal"
)

const (
	// surveyPeriod is the least time between two looks at the finder's state, each of which copies a few images.
	surveyPeriod = time.Second
	// watchPeriod is how long after a browser's last request the page counts as watched.
	watchPeriod = 5 * time.Second
)

// pedestalMaps are the tracked pedestal and its noise at one time. They never change.
type pedestalMaps struct {
	levels, noise page.Image
	start         *pedestal.Pedestal // that tracking started from
	// With negative signals, the finder mirrors the words up to top, and the levels are of those.
	// Otherwise it is 0.
	top uint16
}

// seen returns a pixel's word as the finder sees it, apart from the common mode.
func (m *pedestalMaps) seen(word uint16) float32 {
	if word <= m.top {
		word = m.top - word
	}
	return float32(word)
}

// of reports whether the maps, which may be nil, were made while tracking from p.
func (m *pedestalMaps) of(p *pedestal.Pedestal) bool { return m != nil && m.start == p }

// readMaps is for the driving goroutine, which holds sampling.
func (e *engine) readMaps() error { return e.readMapsOf(e.runner.Pedestal()) }

func (e *engine) readMapsOf(start *pedestal.Pedestal) error {
	mean, noise, err := e.runner.Finder().Tracked()
	if err != nil {
		return err
	}
	opt, top := e.runner.Finder().Options(), []float64{0}
	cure := steady.Config{Negative: opt.Negative, GainBits: opt.GainBits}
	cure.Mirror(mean)
	cure.Mirror(top)
	image := func(values []float64) page.Image { return page.NewImage(values, e.info.Rows, e.info.Cols, e.info.Mask) }
	e.maps.Store(&pedestalMaps{image(mean), image(noise), start, uint16(top[0])})
	return nil
}

// Watch implements page.Engine.
func (e *engine) Watch() {
	was := e.isWatched()
	e.watched.Store(time.Now().UnixNano())
	if !was {
		select {
		case e.wakeUp <- struct{}{}:
		default:
		}
	}
}

func (e *engine) isWatched() bool { return time.Since(time.Unix(0, e.watched.Load())) < watchPeriod }

// startSurveys follows the pedestal and the finder's warnings during a search, as far as anyone has a use for them.
func (e *engine) startSurveys() (stop func()) {
	quit, done := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(done)
		tick := time.NewTicker(surveyPeriod / 4)
		defer tick.Stop()
		for {
			select {
			case <-quit:
				return
			case <-tick.C:
			case <-e.wakeUp:
			}
			if watched := e.isWatched(); watched || e.spec.Export.Subtracted {
				e.survey(watched)
			}
		}
	}()
	return func() {
		close(quit)
		<-done
	}
}

// Survey implements page.Engine.
func (e *engine) Survey() { e.survey(true) }

// survey brings the status up to date, and if asked its warnings too.
func (e *engine) survey(warnings bool) {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	if !e.searching {
		return
	}
	e.work.look(e.Status().Frames.Processed, warnings)
}

// A lastSurvey is when something was last looked at, and how many frames had been searched by then.
type lastSurvey struct {
	at     time.Time
	frames uint64
}

// due reports whether another look is worth its cost, and if so counts it as taken.
func (s *lastSurvey) due(frames uint64) bool {
	if frames == s.frames || time.Since(s.at) < surveyPeriod {
		return false
	}
	*s = lastSurvey{time.Now(), frames}
	return true
}
