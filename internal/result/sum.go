package result

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/report"
)

// A Sum adds stored results of one kind. Counts stop at the maximum of their type.
type Sum struct {
	first *Result
	total Result
	size  int // of the values, in bytes

	// Values that are short or in memory are added as they come, and longer files when the sum is read.
	counts, scratch []byte
	parts           []randomAccess

	inherited map[frame.Warning]bool
	holders   map[[2]string][]holder // by a run's name and time
}

// A holder is a file that has some frames of a run.
type holder struct {
	path       string
	frameRange [2]int
}

// Add takes a result from Open. It refuses one that does not fit those before it.
func (s *Sum) Add(r *Result) error {
	if s.first == nil {
		s.start(r)
	}
	if err := s.check(r); err != nil {
		return err
	}
	if err := s.addValues(r.Values.(randomAccess)); err != nil {
		return err
	}
	t := &s.total
	t.Frames = axis.SaturatingSum(t.Frames, r.Frames)
	t.Below = axis.SaturatingSum(t.Below, r.Below)
	t.Above = axis.SaturatingSum(t.Above, r.Above)
	t.NaN = axis.SaturatingSum(t.NaN, r.NaN)
	t.Merged = append(t.Merged, r.Path)
	t.Stretches = append(t.Stretches, r.Stretches...)
	maps.DeleteFunc(t.Settings, func(key string, _ any) bool { return !s.first.Agrees(r, key) })

	if r.Unfinished {
		t.Unfinished = true
		s.warn("unfinished", "%s is from a run that was stopped early, so the sum lacks the rest of that run", r.Path)
	}
	s.inherit(r)
	s.checkOverlap(r)
	if t.Kind.Compare != nil {
		t.Warnings = append(t.Warnings, t.Kind.Compare(s.first, r)...)
	}
	return nil
}

func (s *Sum) start(r *Result) {
	s.first = r
	s.size, _ = frame.ByteSize(r.DType, r.Shape()...) // Open has read or checked that many
	s.inherited, s.holders = map[frame.Warning]bool{}, map[[2]string][]holder{}
	s.total = Result{
		Kind: r.Kind, Label: r.Label, Windows: r.Windows, DType: r.DType, Axes: r.Axes,
		Settings: map[string]any{}, Inputs: map[string]string{}, Stretches: []Stretch{}, Warnings: []frame.Warning{},
	}
	maps.Copy(s.total.Settings, r.Settings)
	delete(s.total.Settings, "frame_range")
	s.scratch = aligned(min(s.size, pieceBytes))
}

// Agrees reports whether two results have the same value of a setting.
func (r *Result) Agrees(other *Result, key string) bool {
	return fmt.Sprint(r.Settings[key]) == fmt.Sprint(other.Settings[key])
}

// settingText returns a setting as its sidecar has it.
func (r *Result) settingText(key string) string {
	text, err := json.Marshal(r.Settings[key])
	if err != nil || r.Settings[key] == nil {
		return "none"
	}
	return strings.Trim(string(text), `"`)
}

// check says why r cannot be added to the first result, if so.
func (s *Sum) check(r *Result) error {
	a := s.first
	if a.Kind != r.Kind {
		return fmt.Errorf("different kinds: %s is %s, and %s is %s", a.Path, a.Kind.One(), r.Path, r.Kind.One())
	}
	for _, key := range a.Kind.MustAgree {
		if !a.Agrees(r, key) {
			return fmt.Errorf("different settings: %s has the %s %v, and %s has %v", a.Path, key, a.settingText(key), r.Path, r.settingText(key))
		}
	}
	lastA, lastR := a.Axes[len(a.Axes)-1], r.Axes[len(r.Axes)-1]
	lastR.Name, lastR.Label = lastA.Name, lastA.Label // which only describe it
	switch {
	case lastA.DType != 0 && lastA != lastR:
		return fmt.Errorf("different axes: %s has %v, and %s has %v", a.Path, lastA, r.Path, lastR)
	case !slices.Equal(a.Shape(), r.Shape()):
		return fmt.Errorf("different shapes: %s has %s pixels, and %s has %s", a.Path, a.pixels(), r.Path, r.pixels())
	case a.DType != r.DType:
		return fmt.Errorf("different count types: %s has %v, and %s has %v", a.Path, a.DType, r.Path, r.DType)
	}
	return nil
}

// pixels returns the lengths of the axes that do not bin values, as in "400×400".
func (r *Result) pixels() string {
	var lengths []string
	for _, a := range r.Axes {
		if a.DType == 0 {
			lengths = append(lengths, strconv.Itoa(a.Bins))
		}
	}
	return strings.Join(lengths, "×")
}

func (s *Sum) addValues(part randomAccess) error {
	if _, inMemory := part.(Memory); !inMemory && s.size > pieceBytes {
		s.parts = append(s.parts, part)
		return nil
	}
	if s.counts == nil {
		s.counts = aligned(s.size)
	}
	for offset := 0; offset < s.size; offset += pieceBytes {
		if err := s.addPiece(s.counts[offset:min(offset+pieceBytes, s.size)], part, offset); err != nil {
			return err
		}
	}
	return nil
}

func (s *Sum) addPiece(sum []byte, part randomAccess, offset int) error {
	piece := s.scratch[:len(sum)]
	if err := part.readAt(piece, offset); err != nil {
		return err
	}
	countOps[s.total.DType].add(sum, piece)
	return nil
}

func (s *Sum) warn(code, format string, args ...any) {
	s.total.Warnings = append(s.total.Warnings, report.Warningf(code, format, args...))
}

// inherit passes on a part's warnings, which hold for the sum too.
func (s *Sum) inherit(r *Result) {
	for _, w := range r.Warnings {
		checkedAgain := w.Code == "unfinished" && r.Unfinished || w.Code == "saturated_counts"
		if !checkedAgain && !s.inherited[w] {
			s.inherited[w] = true
			s.warn(w.Code, "%s: %s", r.Path, w.Message)
		}
	}
}

// checkOverlap warns once if r has frames that an earlier part has too.
func (s *Sum) checkOverlap(r *Result) {
	if earlier, shared, found := s.overlap(r); found {
		s.warn("counted_twice", "%s and %s both hold frames %d:%d of %s, which count twice in the sum; "+
			"leave one out, or make it again without those frames", earlier, r.Path, shared.FrameRange[0], shared.FrameRange[1], shared.Data)
	}
	for _, stretch := range r.Stretches {
		run := [2]string{stretch.Data, stretch.Time}
		s.holders[run] = append(s.holders[run], holder{r.Path, stretch.FrameRange})
	}
}

func (s *Sum) overlap(r *Result) (earlier string, shared Stretch, found bool) {
	for _, stretch := range r.Stretches {
		for _, h := range s.holders[[2]string{stretch.Data, stretch.Time}] {
			from := max(h.frameRange[0], stretch.FrameRange[0])
			to := min(h.frameRange[1], stretch.FrameRange[1])
			if from < to {
				stretch.FrameRange = [2]int{from, to}
				return h.path, stretch, true
			}
		}
	}
	return "", Stretch{}, false
}

// Result returns the sum, after at least one Add. Reading its values stops when ctx ends.
func (s *Sum) Result(ctx context.Context) *Result {
	total := s.total
	if len(s.parts) > 0 {
		total.Values = pendingSum{ctx, s}
		return &total
	}
	total.Values = Memory(s.counts)
	if total.Frames == 0 { // with a count of frames, WriteCounts judges this
		total.Warnings = append(total.Warnings, saturationWarning(countOps[total.DType].full(s.counts), total.DType, largerType(total.DType))...)
	}
	return &total
}

// pendingSum adds the parts as it is read. It holds one piece of the sum, and one of a part.
type pendingSum struct {
	ctx context.Context
	sum *Sum
}

func (p pendingSum) Pieces(yield func([]byte) error) error { return inPieces(p, p.sum.size, yield) }

func (p pendingSum) readAt(piece []byte, offset int) error {
	clear(piece)
	if p.sum.counts != nil {
		copy(piece, p.sum.counts[offset:])
	}
	for _, part := range p.sum.parts {
		if err := p.ctx.Err(); err != nil {
			return err
		}
		if err := p.sum.addPiece(piece, part, offset); err != nil {
			return err
		}
	}
	return nil
}
