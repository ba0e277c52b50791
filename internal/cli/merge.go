package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/raw"
)

type mergeJob struct {
	outputs []string
	force   bool
}

// mergeSummary is the JSON of merge. Its keys are stable.
type mergeSummary struct {
	Kind      string           `json:"kind"`
	Finished  bool             `json:"finished"`
	Inputs    []string         `json:"inputs"`
	Outputs   []string         `json:"outputs"`
	Histogram *histContents    `json:"histogram,omitempty"`
	Spectrum  *spectrumSummary `json:"spectrum,omitempty"`
	Warnings  []frame.Warning  `json:"warnings"`
}

func newMergeCommand() *cobra.Command {
	var j mergeJob
	cmd := newCommand("merge -o OUT IN...", "Add histograms, spectra or hit maps", nil,
		func(cmd *cobra.Command, c *console, args []string) error { return j.run(cmd.Context(), c, args) })
	cmd.Args = cobra.ArbitraryArgs
	cmd.Long = "Add pixel histograms (.npy with .npy.json), spectra (.csv) or hit maps (.npy) that have the same axis and shape."
	cmd.Example = "  photonflow merge -o all.npy run1.npy run2.npy"
	cmd.Flags().VarP(outputsValue(&j.outputs, "OUT.npy|OUT.csv", ".npy", ".csv"), "output", "o", "write the sum, in the format of the inputs")
	addForce(cmd.Flags(), &j.force)
	return cmd
}

func (j mergeJob) check(paths []string) error {
	switch {
	case len(j.outputs) != 1:
		return usagef("give -o OUT, once")
	case len(paths) == 0:
		return usagef("IN is missing")
	}
	for i, path := range paths {
		if at := slices.IndexFunc(paths[:i], func(other string) bool { return sameFile(path, other) }); at >= 0 {
			return usagef("%s and %s are the same file, which would count twice", paths[at], path)
		}
	}
	return checkOutputs(withSidecars(j.outputs...), withSidecars(paths...))
}

func (j mergeJob) run(ctx context.Context, c *console, paths []string) error {
	if err := j.check(paths); err != nil {
		return err
	}
	m := merger{mergeSummary: mergeSummary{Finished: true, Inputs: paths, Warnings: joinWarnings()}}
	defer m.close()
	for _, path := range paths {
		if err := errors.Join(ctx.Err(), m.add(path)); err != nil {
			return err
		}
	}
	if want := m.parts[0].extension(); extension(j.outputs[0]) != want {
		return fmt.Errorf("%s is a %s, so the name of the output %s must end in %s", paths[0], m.parts[0].kind, j.outputs[0], want)
	}
	out := results{force: j.force}
	defer out.abort()
	err := out.add(j.outputs, func(w io.Writer, path string) error { return m.write(ctx, w, path) })
	if err == nil && m.Histogram != nil {
		err = out.add([]string{j.outputs[0] + sidecarSuffix}, func(w io.Writer, _ string) error { return m.writeSidecar(w) })
	}
	if err == nil {
		err = out.fill()
	}
	if err == nil {
		m.Outputs, err = out.commit(true)
	}
	if err != nil {
		return err
	}
	return c.report(m.mergeSummary, m.lines(), m.Warnings)
}

// A merger adds up its parts. All but the counts of .npy files are added as each part is opened.
type merger struct {
	mergeSummary
	parts     []*part
	spectrum  cluster.Spectrum
	settings  map[string]any // those on which all histograms agree
	inherited []frame.Warning
}

func (m *merger) warn(code, format string, args ...any) {
	m.Warnings = append(m.Warnings, frame.Warning{Code: code, Message: fmt.Sprintf(format, args...)})
}

func (m *merger) add(path string) error {
	p, err := openPart(path)
	if err != nil {
		return err
	}
	m.parts = append(m.parts, p)
	if err := m.parts[0].matches(p); err != nil {
		return err
	}
	if strings.HasSuffix(path, output.Suffix) || p.kind == kindHistogram && !p.sidecar.Finished {
		m.Finished = false
		m.warn("unfinished", "%s is from a run that was stopped early, so the sum lacks the rest of that run", path)
	}
	switch m.Kind = strings.ReplaceAll(p.kind, " ", ""); p.kind {
	case kindHistogram:
		m.inherit(p)
		m.checkOverlap(p)
		m.addHistogram(p)
	case kindSpectrum:
		m.addSpectrum(p.spectrum)
		p.spectrum = cluster.Spectrum{}
	}
	return nil
}

func (m *merger) addSpectrum(s cluster.Spectrum) {
	sum := &m.spectrum
	if sum.Counts == nil {
		*sum = s
	} else {
		axis.AddCounts[uint64](raw.Bytes(sum.Counts), raw.Bytes(s.Counts))
		sum.Below, sum.Above = axis.SaturatingSum(sum.Below, s.Below), axis.SaturatingSum(sum.Above, s.Above)
	}
	m.Spectrum = summarizeSpectrum(*sum)
}

func (m *merger) addHistogram(p *part) {
	s, first := &p.sidecar, m.parts[0]
	if p == first {
		m.Histogram, m.settings = new(s.histContents), map[string]any{}
		for key, value := range s.Settings {
			if key != "frame_range" {
				m.settings[key] = value
			}
		}
		return
	}
	sum := m.Histogram
	sum.Frames, sum.NaN = axis.SaturatingSum(sum.Frames, s.Frames), axis.SaturatingSum(sum.NaN, s.NaN)
	sum.Below, sum.Above = axis.SaturatingSum(sum.Below, s.Below), axis.SaturatingSum(sum.Above, s.Above)
	for key, value := range m.settings {
		if fmt.Sprint(value) != fmt.Sprint(s.Settings[key]) {
			delete(m.settings, key)
		}
	}
	if a, b := first.sidecar.Settings["pedestal"], s.Settings["pedestal"]; (a == "none") != (b == "none") && a != nil && b != nil {
		m.warn("mixed_pedestals", "one of %s and %s holds raw values, and the other values less a pedestal; check that both belong in the sum", first.path, p.path)
	}
	if a, b := first.sidecar.Settings["mask_hash"], s.Settings["mask_hash"]; a != nil && b != nil && fmt.Sprint(a) != fmt.Sprint(b) {
		m.warn("mixed_masks", "%s and %s were made with different masks, so some pixels of the sum lack the frames of one; "+
			"make both with one mask, or ignore those pixels", first.path, p.path)
	}
}

// inherit passes on an input's warnings, which hold for the sum too.
func (m *merger) inherit(p *part) {
	for _, w := range p.sidecar.Warnings {
		ownCheck := w.Code == "unfinished" || w.Code == "saturated_counts"
		if !ownCheck && !slices.Contains(m.inherited, w) {
			m.inherited = append(m.inherited, w)
			m.warn(w.Code, "%s: %s", p.path, w.Message)
		}
	}
}

// checkOverlap compares the newest part with those before it.
func (m *merger) checkOverlap(p *part) {
	for _, earlier := range m.parts[:len(m.parts)-1] {
		if s, ok := sharedSource(earlier.sidecar.Sources, p.sidecar.Sources); ok {
			m.warn("counted_twice", "%s and %s both hold frames %d:%d of %s, which count twice in the sum; leave one out, or make it again without those frames",
				earlier.path, p.path, s.FrameRange[0], s.FrameRange[1], s.Data)
			return
		}
	}
}

func (m *merger) write(ctx context.Context, w io.Writer, path string) (err error) {
	var saturated int
	if m.Spectrum != nil {
		saturated, err = fullCounts[uint64](raw.Bytes(m.spectrum.Counts)), writeSpectrum(w, path, "", m.spectrum)
	} else {
		saturated, err = m.writeCounts(ctx, w)
	}
	if m.Histogram != nil {
		if !m.Histogram.canSaturate() {
			saturated = 0
		}
		m.Histogram.SaturatedBins = saturated
	}
	m.Warnings = append(m.Warnings, saturationWarning(saturated, m.parts[0].header.DType)...)
	return err
}

// writeCounts holds a piece of the sum, and of one input, at a time.
func (m *merger) writeCounts(ctx context.Context, w io.Writer) (saturated int, err error) {
	first := m.parts[0].header
	if err := npy.WriteHeader(w, first.DType, first.Shape...); err != nil {
		return 0, err
	}
	const pieceWords = 1 << 17
	sums, pieces, ops := raw.Bytes(make([]uint64, pieceWords)), raw.Bytes(make([]uint64, pieceWords)), countOps[first.DType]
	for left := m.parts[0].bytes; left > 0; left -= len(sums) {
		sum, piece := sums[:min(left, len(sums))], pieces[:min(left, len(sums))]
		clear(sum)
		for _, p := range m.parts {
			if err := errors.Join(ctx.Err(), p.read(piece)); err != nil {
				return 0, err
			}
			ops.add(sum, piece)
		}
		saturated += ops.full(sum)
		if _, err := w.Write(sum); err != nil {
			return 0, err
		}
	}
	return saturated, nil
}

func (m *merger) writeSidecar(w io.Writer) error {
	s := histSidecar{
		FormatVersion: histFormatVersion, histContents: *m.Histogram, Settings: m.settings, Inputs: map[string]string{},
		Merged: m.Inputs, Finished: m.Finished, Warnings: m.Warnings, Sources: []histSource{},
	}
	for _, p := range m.parts {
		s.Sources = append(s.Sources, p.sidecar.Sources...)
	}
	return s.write(w)
}

func (m *merger) lines() (l lines) {
	l.add("inputs", "%d, each a %s", len(m.parts), m.parts[0].kind)
	if m.Histogram != nil {
		l.add("frames", "%d", m.Histogram.Frames)
		m.Histogram.describe(&l)
	}
	if s := m.Spectrum; s != nil {
		l.add("spectrum", "%d bins over %v:%v, and %d clusters below and %d above", s.Bins, s.Lo, s.Hi, s.Below, s.Above)
	}
	l.addOutputs(m.Outputs)
	return l
}

func (m *merger) close() {
	for _, p := range m.parts {
		p.close()
	}
}
