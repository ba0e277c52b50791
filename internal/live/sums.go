package live

import (
	"fmt"
	"slices"

	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/result"
)

// shownKinds returns the results that the page shows: the small ones that can be added.
func shownKinds(spec *Spec) []*result.Kind {
	return slices.DeleteFunc(spec.Implied(), func(kind *result.Kind) bool { return !kind.Small || kind.Read == nil })
}

// Sums implements page.Engine.
func (e *engine) Sums() (names []string) {
	for _, kind := range e.kinds {
		names = append(names, kind.Name)
	}
	return names
}

// Sum implements page.Engine.
func (e *engine) Sum(name string) (*result.Result, error) {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	kind := e.kinds[slices.Index(e.Sums(), name)]
	switch {
	case !e.ready:
		return nil, page.ErrNoData
	case !e.searching:
		return e.past[kind], nil
	}
	return e.total(kind)
}

// total returns the runner's counts plus the past ones. The caller holds sampling.
func (e *engine) total(kind *result.Kind) (*result.Result, error) {
	now, err := e.runner.Result(kind)
	if past := e.past[kind]; err == nil && past != nil {
		combine(now, past, func(now, past uint64) uint64 { return now + past })
	}
	return now, err
}

// combine sets each of a's counts from it and from b's. They may wrap around: a past below zero takes back what was
// counted before a reset.
func combine(a, b *result.Result, op func(a, b uint64) uint64) {
	counts, others := raw.As[uint64](a.Values.(result.Memory)), raw.As[uint64](b.Values.(result.Memory))
	for i, other := range others {
		counts[i] = op(counts[i], other)
	}
	a.Below, a.Above = op(a.Below, b.Below), op(a.Above, b.Above)
}

// keepSums adds the runner's results to the past ones, before they are cleared. The caller holds sampling.
func (e *engine) keepSums() error {
	sums := map[*result.Kind]*result.Result{}
	for _, kind := range e.kinds {
		total, err := e.total(kind)
		if err != nil {
			return err
		}
		sums[kind] = total
	}
	e.past = sums
	return nil
}

// ResetSums implements page.Engine. The runner's own results go into the acquisition's files, and stay as they are.
func (e *engine) ResetSums() error {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	if !e.ready {
		return nil
	}
	sums := map[*result.Kind]*result.Result{}
	for kind, past := range e.past {
		zeros := *past
		zeros.Values, zeros.Outside = result.Memory(raw.Bytes(make([]uint64, len(past.Values.(result.Memory))/8))), result.Outside{}
		sums[kind] = &zeros
		if !e.searching {
			continue
		}
		now, err := e.runner.Result(kind)
		if err != nil {
			return fmt.Errorf("the sums could not be reset: %w", err)
		}
		combine(&zeros, now, func(_, now uint64) uint64 { return -now })
	}
	e.past, e.showsHist = sums, false
	e.update(func(*page.Status) {
		for _, p := range e.probes {
			clear(p.counts[:])
		}
	})
	return nil
}
