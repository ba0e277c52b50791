package live

import (
	"fmt"
	"slices"

	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/page"
	"github.com/photonflow/photonflow/internal/result"
)

// shownKinds returns the results that the page shows: the small ones that can be added.
func shownKinds(spec *job.Spec) []*result.Kind {
	return slices.DeleteFunc(spec.Kept(), func(kind *result.Kind) bool { return kind.Read == nil })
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
		return result.Combine(now, 1, past), nil
	}
	return now, err
}

// EnergyImage implements page.Engine.
func (e *engine) EnergyImage(window [2]float64) (*result.Result, error) {
	e.sampling.Lock()
	defer e.sampling.Unlock()
	if !e.ready || e.runner.Imager() == nil {
		return nil, page.ErrNoData
	}
	return e.runner.Imager().EnergyImage(window)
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
		sums[kind] = result.Combine(past, -1, past)
		if !e.searching {
			continue
		}
		now, err := e.runner.Result(kind)
		if err != nil {
			return fmt.Errorf("the sums could not be reset: %w", err)
		}
		sums[kind] = result.Combine(sums[kind], -1, now) // which takes back what the runner has counted so far
	}
	if imager := e.runner.Imager(); imager != nil {
		if err := imager.ClearEnergyImages(); err != nil {
			return fmt.Errorf("the sums could not be reset: %w", err)
		}
	}
	e.past, e.showsHist = sums, false
	e.update(func(*page.Status) {
		for _, p := range e.probes {
			clear(p.counts[:])
		}
	})
	return nil
}
