package search

import (
	"image"
	"slices"
	"strings"
	"sync"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/report"
)

// The lost pixels of a salvaged frame lie far from the pedestal, on the side that no signal goes to. The finder takes
// none for lit or quiet, and so needs to know nothing of them. Only the clusters at their edge are wrong, and those
// are removed here.

// losses counts what the salvaged frames of a run lack.
type losses struct {
	pixels   int // in a frame
	clusters int // that were removed; it belongs to the writer of batches

	mu               sync.Mutex // guards the rest
	frames, salvaged int
	// The lost pixels of the open block of frames, and the largest share of any block.
	inBlock int
	worst   float64
}

// checkedFrames is how many frames the finder's checks judge together.
const checkedFrames = 64

func (l *losses) reset() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.clusters, l.frames, l.salvaged, l.inBlock, l.worst = 0, 0, 0, 0, 0
}

func (l *losses) count(frames frame.Stack) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range frames.Len() {
		if i < len(frames.Lost) && len(frames.Lost[i]) > 0 {
			l.salvaged++
			for _, r := range frames.Lost[i] {
				l.inBlock += r.Dx() * r.Dy()
			}
		}
		if l.frames++; l.frames%checkedFrames == 0 {
			l.worst, l.inBlock = l.share(), 0
		}
	}
}

// share returns the largest share of lost pixels in a block, the open one included.
func (l *losses) share() float64 {
	open := (l.frames+checkedFrames-1)%checkedFrames + 1
	return max(l.worst, float64(l.inBlock)/float64(open*l.pixels))
}

// withoutEdges returns a writer for the pieces of one batch, which passes on the clusters that have no lost pixel.
func (l *losses) withoutEdges(lost [][]image.Rectangle, write func(*cluster.Batch) error) func(*cluster.Batch) error {
	return func(piece *cluster.Batch) error {
		own := lost[:piece.Len()]
		lost = lost[piece.Len():]
		format, counts := piece.Format(), piece.Counts()
		size := format.RecordSize()
		records := make([]byte, 0, piece.Total()*size)
		for f, parts := range own {
			found, err := piece.Frame(f)
			if err != nil {
				return err
			}
			for i := range found.Len() {
				x, y := found.XY(i)
				if window := image.Rect(x, y, x+1, y+1).Inset(-format.Size / 2); slices.ContainsFunc(parts, window.Overlaps) {
					counts[f]--
					l.clusters++
				} else {
					records = append(records, found.Records[i*size:][:size]...)
				}
			}
		}
		array, err := frame.Of(records, len(records)/size, size)
		if err != nil {
			return err
		}
		kept, err := cluster.NewBatch(format, piece.Numbers(), counts, array)
		if err != nil {
			return err
		}
		defer kept.Release()
		return write(kept)
	}
}

// tell adds the counts to the report of a run that has ended.
func (l *losses) tell(r *analysis.Report) {
	r.Keys["clusters_at_lost_rows"] = l.clusters
	r.Lines.AddIf(l.salvaged > 0, "salvaged", "%d incomplete frames, less %d clusters at their lost rows", l.salvaged, l.clusters)
}

// excuse replaces the finder's warnings that the lost pixels alone could have caused.
func (l *losses) excuse(warnings []frame.Warning) []frame.Warning {
	l.mu.Lock()
	defer l.mu.Unlock()
	const harmless = 0.02
	var doubtful, doubted []string
	if l.share() > harmless {
		doubtful = append(doubtful, "dark_mismatch", "lost_lock", "noise_mismatch", "high_flux")
	}
	if l.salvaged > 0 {
		doubtful = append(doubtful, "wrong_sign")
	}
	if 2*l.salvaged > l.frames {
		doubtful = append(doubtful, "never_quiet_pixels")
	}
	warnings = slices.DeleteFunc(warnings, func(w frame.Warning) bool {
		if slices.Contains(doubtful, w.Code) {
			doubted = append(doubted, w.Code)
		}
		return slices.Contains(doubtful, w.Code)
	})
	if doubted != nil {
		warnings = append(warnings, report.Warningf("unchecked_pedestal",
			"the pedestal could not be checked, since lost rows alone would give %s; to check it, search once without --keep-incomplete",
			strings.Join(doubted, " and ")))
	}
	return warnings
}
