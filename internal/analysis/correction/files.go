package correction

import (
	"errors"
	"io"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/nexus"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
)

// Frames are the converted frames, which exist only as files.
var Frames = &result.Kind{
	Name: "frames", Noun: "file of frames", ScanFile: "frames.h5", ScanSwitch: "write_frames",
	Setting: "output", Form: "OUT.h5|OUT.npy", Help: "write the converted frames",
	Streams: append([]string{".npy"}, nexus.Extensions...), StreamsSidecar: true,
}

var errFramesInFiles = errors.New("the converted frames are in their files, and not in memory")

// frameFiles are those of one run. They are made when it starts, since the mask of an HDF5 file needs the pedestal.
type frameFiles struct {
	paths []string
	nexus []*nexus.Writer
	npy   []*npy.Stream
	set   output.Set // the .npy files and their sidecars
	// described is what the sidecars say.
	described *result.Result
}

func isNexus(path string) bool { return slices.Contains(nexus.Extensions, setting.Extension(path)) }

// CheckLibrary refuses a file of frames that needs libhdf5, if that is lacking.
func CheckLibrary(path string) error {
	if !isNexus(path) {
		return nil
	}
	return nexus.Check(path)
}

// Create implements analysis.Streamer.
func (c *Corrector) Create(paths []string, _ *analysis.Run) error {
	c.files = frameFiles{paths: paths}
	for _, path := range paths {
		if err := setting.CheckExtension(path, Frames.Extensions()...); err != nil {
			return setting.Usagef("cannot write %s: %w", path, err)
		}
		if err := CheckLibrary(path); err != nil {
			return err
		}
	}
	return output.CheckWritable(Frames.Files(paths...), c.env.Force)
}

func (c *Corrector) fileSpec() nexus.Spec {
	s := c.spec
	spec := nexus.Spec{
		DType: s.dtype(), Rows: c.rows, Cols: c.cols, Detector: c.env.Info.Detector, Unit: s.unit(), Marked: true,
		PhotonEnergy: s.PhotonEnergy, Distance: s.Distance, BeamCenter: s.BeamCenter,
		GainSetting: c.env.Info.GainSetting, Threads: c.env.Pipeline.Threads(), Force: c.env.Force,
	}
	if slices.ContainsFunc(c.files.paths, isNexus) {
		spec.Mask = c.placedMask()
	}
	return spec
}

func (f *frameFiles) start(spec nexus.Spec) error {
	f.set.Force = spec.Force
	for _, path := range f.paths {
		if isNexus(path) {
			w, err := nexus.Create(path, spec)
			if err != nil {
				return err
			}
			f.nexus = append(f.nexus, w)
			continue
		}
		stream, err := npy.CreateStream(path, spec.Force, spec.DType, spec.Rows, spec.Cols)
		if err != nil {
			return err
		}
		f.npy = append(f.npy, stream)
		f.set.Adopt(path, stream.File)
		describe := func(w io.Writer, _ string) error { return result.WriteDescription(w, f.described) }
		if err := f.set.Add([]string{path + output.SidecarSuffix}, describe); err != nil {
			return err
		}
	}
	return nil
}

func (f *frameFiles) append(frames frame.Stack) error {
	for _, w := range f.nexus {
		if err := w.Append(frames); err != nil {
			return err
		}
	}
	for _, stream := range f.npy {
		if err := stream.Append(frames.Len(), frames.Bytes()); err != nil {
			return err
		}
	}
	return nil
}

// Update implements analysis.Streamer. A file that was never committed has no settings to bring up to date.
func (*Corrector) Update(*analysis.Run) error { return nil }

// Commit implements analysis.Streamer. The files of an unfinished run keep their partial names.
func (c *Corrector) Commit(run *analysis.Run) (names []string, own []frame.Warning, err error) {
	f := &c.files
	f.described = c.describe(&result.Result{Kind: Frames})
	for _, stream := range f.npy {
		if err := stream.Seal(); err != nil {
			return nil, nil, err
		}
	}
	if err := f.set.Fill(); err != nil {
		return nil, nil, err
	}
	settings := run.ClusterSettings()
	settings["inputs"] = run.Inputs
	for _, w := range f.nexus {
		name, err := w.Commit(!run.Unfinished, settings, f.described.Warnings)
		if err != nil {
			return nil, nil, err
		}
		names = append(names, name)
	}
	more, err := f.set.End(!run.Unfinished)
	return append(names, more...), nil, err
}

// Abort implements analysis.Streamer.
func (c *Corrector) Abort() {
	for _, w := range c.files.nexus {
		w.Abort()
	}
	c.files.set.Abort()
	c.files = frameFiles{}
}
