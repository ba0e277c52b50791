package job

import (
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/analysis/clusterfile"
	"github.com/photonflow/photonflow/internal/analysis/correction"
	"github.com/photonflow/photonflow/internal/analysis/imaging"
	"github.com/photonflow/photonflow/internal/analysis/pixelhist"
	"github.com/photonflow/photonflow/internal/analysis/search"
)

// Analyses are the settings of each analysis. Those of an analysis that the job cannot have are nil.
type Analyses struct {
	Search     *search.Spec
	Imaging    *imaging.Spec
	Histogram  *pixelhist.Spec
	Correction *correction.Spec
}

// NewFind returns the default spec of a job that searches.
func NewFind() *Spec {
	finder := search.Default()
	return newSpec(Analyses{Search: finder, Imaging: &imaging.Spec{Search: finder}, Histogram: pixelhist.Default(false)})
}

// NewHist returns the default spec of a job that only fills pixel histograms.
func NewHist() *Spec { return newSpec(Analyses{Histogram: pixelhist.Default(true)}) }

// NewCorrect returns the default spec of a job that converts frames to keV or photons.
func NewCorrect() *Spec { return newSpec(Analyses{Correction: new(correction.Spec)}) }

// New returns the default spec of the job with that name, which is find's if it is not known.
func New(name string) *Spec {
	switch name {
	case "hist":
		return NewHist()
	case "correct":
		return NewCorrect()
	}
	return NewFind()
}

// table lists the analyses, in the order in which they get each batch, and in which their outputs are listed.
func (a Analyses) table() []analysis.Spec {
	switch {
	case a.Correction != nil:
		return []analysis.Spec{a.Correction}
	case a.Search == nil:
		return []analysis.Spec{a.Histogram}
	}
	return []analysis.Spec{a.Search, a.Imaging, clusterfile.Spec{}, a.Histogram}
}
