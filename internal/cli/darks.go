package cli

import (
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/spf13/pflag"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/pipeline"
	"github.com/photonflow/photonflow/internal/track"
	"github.com/photonflow/photonflow/pedestal"
)

// pedestalFlags say where the pedestal comes from, and which pixels to ignore.
type pedestalFlags struct {
	dark, file, mask   string
	darkFrames, window int
	host               *Host // nil on the command line
	raw                bool  // there is no pedestal, so the frames may be of any type
}

func (f *pedestalFlags) addTraining(fs *pflag.FlagSet) {
	fs.Var(intValue(&f.window, 2, track.MaxWindow), "pedestal-window", "frames in the pedestal's moving average (default 1000)")
	fs.Var(inputValue(&f.mask, "M.npy"), "mask", "ignore the pixels that are not 0 in this image")
}

func (f *pedestalFlags) add(fs *pflag.FlagSet) {
	fs.Var(inputValue(&f.dark, "DARK"), "dark", "train the pedestal on this run")
	fs.Var(intValue(&f.darkFrames, 2, math.MaxInt), "dark-frames", "train on the first N complete frames of DATA, and leave them out of the result")
	fs.Var(inputValue(&f.file, "P.npz"), "pedestal", "take a saved pedestal, and by default its window")
	f.addTraining(fs)
}

// sources counts the flags that name a pedestal.
func (f pedestalFlags) sources() (n int) {
	for _, given := range []bool{f.dark != "", f.darkFrames > 0, f.file != ""} {
		if given {
			n++
		}
	}
	return n
}

// A Sequence is a source whose frames have positions: a run or a ring.
type Sequence interface {
	frame.Source
	Tell() int
	Seek(position int) error
}

// inputs are the open runs of a command, with the mask and the pedestal that go with them.
type inputs struct {
	pedestalFlags
	data       Sequence
	darkRun    Sequence
	darkMaster string
	master     string  // of the data
	trained    bool    // on darkRun
	from       int     // the first position to search
	merged     []uint8 // --mask, and what the detector did not read out
	pedestal   *pedestal.Pedestal
}

// openInputs does all that is quick, so that a wrong file is refused before the long work.
func openInputs(path string, source sourceFlags, f pedestalFlags, threads int) (_ *inputs, err error) {
	in := &inputs{pedestalFlags: f, from: source.from}
	defer func() {
		if err != nil {
			in.close()
		}
	}()
	if source, err = f.widen(source); err != nil {
		return nil, err
	}
	if in.data, in.master, err = f.host.openRun(path, source, threads); err != nil {
		return nil, err
	}
	if dtype := in.data.Info().DType; !f.raw && dtype != frame.Uint16 {
		return nil, notRaw(path, dtype)
	}
	if err := in.openDark(source, threads); err != nil {
		return nil, err
	}
	return in, in.fit(in.data.Info(), threads)
}

// widen returns the positions to read, which start with the dark frames if there are any.
func (f pedestalFlags) widen(source sourceFlags) (sourceFlags, error) {
	if f.darkFrames == 0 {
		return source, nil
	}
	if source.to > 0 && source.to <= f.darkFrames {
		return source, usagef("--frames ends at %d, within the %d dark frames; it counts from the start of the run", source.to, f.darkFrames)
	}
	source.from = 0
	return source, nil
}

func (in *inputs) openDark(source sourceFlags, threads int) (err error) {
	if in.dark == "" {
		return nil
	}
	source.from, source.to = 0, 0
	in.darkRun, in.darkMaster, err = in.host.openRun(in.dark, source, threads)
	if err == nil && in.darkRun.Info().DType != frame.Uint16 {
		return notRaw(in.dark, in.darkRun.Info().DType)
	}
	return err
}

// fit makes the mask and the pedestal for data like that of info.
func (in *inputs) fit(info frame.Info, threads int) (err error) {
	masks := [][]uint8{info.Mask}
	if in.darkRun != nil {
		dark := in.darkRun.Info()
		if err := sameShape(in.dark, dark.Rows, dark.Cols, info); err != nil {
			return err
		}
		masks = append(masks, dark.Mask)
	}
	if in.mask != "" {
		mask, rows, cols, err := in.host.readMask(in.mask)
		if err != nil {
			return err
		}
		if err := sameShape(in.mask, rows, cols, info); err != nil {
			return err
		}
		if !slices.Contains(mask, 0) {
			return fmt.Errorf("%s masks every pixel; those to ignore are the ones that are not 0", in.mask)
		}
		masks = append(masks, mask)
	}
	if in.merged, err = pipeline.MergeMasks(masks...); err != nil {
		return err
	}
	if in.raw {
		return nil
	}
	return in.newPedestal(info, threads)
}

func openUint16(path string, source sourceFlags, threads int) (*detector.Run, error) {
	run, err := source.open(path, threads)
	if err == nil && run.Info().DType != frame.Uint16 {
		_ = run.Close()
		return nil, notRaw(path, run.Info().DType)
	}
	return run, err
}

func notRaw(name string, dtype frame.DType) error {
	return fmt.Errorf("%s: the frames are %v, and a pedestal needs the detector's raw integers, as uint16", name, dtype)
}

func sameShape(path string, rows, cols int, data frame.Info) error {
	if rows != data.Rows || cols != data.Cols {
		return fmt.Errorf("%s has %d×%d pixels, and %s has %d×%d", path, rows, cols, data.Name, data.Rows, data.Cols)
	}
	return nil
}

func (in *inputs) newPedestal(info frame.Info, threads int) (err error) {
	opt := pedestal.Options{Window: in.window, Mask: in.merged, GainBits: info.Detector == detector.Jungfrau, Threads: threads}
	if in.file == "" {
		in.pedestal, err = pedestal.New(info.Rows, info.Cols, opt)
		return err
	}
	if in.pedestal, err = pedestal.Load(in.file, opt); err != nil {
		return err
	}
	rows, cols := in.pedestal.Shape()
	return sameShape(in.file, rows, cols, info)
}

// train makes the pedestal ready, and leaves the data at the first frame to search.
func (in *inputs) train(ctx context.Context, p *pipeline.Pipeline, c *console) error {
	switch {
	case in.trained:
		return nil
	case in.darkRun != nil:
		return in.trainOn(ctx, p, c, in.darkRun, pipeline.All)
	case in.darkFrames == 0:
		return nil
	}
	if err := in.trainOn(ctx, p, c, in.data, in.darkFrames); err != nil {
		return err
	}
	info := in.data.Info()
	switch start := max(in.from, in.data.Tell()); {
	case info.Frames >= 0 && start >= info.Frames:
		return fmt.Errorf("%s: no frame is left to search after the %d dark frames: the search would start at %d of %d",
			info.Name, in.darkFrames, start, info.Frames)
	case start > in.data.Tell():
		return in.data.Seek(start)
	}
	return nil
}

func (in *inputs) trainOn(ctx context.Context, p *pipeline.Pipeline, c *console, src frame.Source, count int) error {
	total := count
	if count == pipeline.All {
		total = src.Info().Frames
	}
	defer c.startBar("pedestal", total, src.Stats())()
	if err := p.Train(ctx, src, in.pedestal, count); err != nil {
		return err
	}
	if _, err := in.pedestal.Mean(); err != nil {
		return fmt.Errorf("%s: %w", src.Info().Name, err)
	}
	return nil
}

// remaining returns how many positions of the data have not been read yet, or 0 if that is not known.
func (in *inputs) remaining() int {
	if r, ok := in.data.(*ringData); ok {
		return max(r.to-r.Tell(), 0)
	}
	end := in.data.Info().Frames
	if in.darkFrames == 0 {
		end += in.from
	}
	return end - in.data.Tell()
}

// frameRange returns the positions that --frames stands for. The end is -1 while that of a ring is not known.
func (in *inputs) frameRange() [2]int {
	if r, ok := in.data.(*ringData); ok {
		return [2]int{in.from, r.end()}
	}
	return [2]int{in.from, in.data.Tell() + in.remaining()}
}

// names returns the files as they were given, by their role.
func (in *inputs) names() map[string]string {
	names := map[string]string{}
	for role, path := range map[string]string{"data": in.data.Info().Name, "dark": in.dark, "pedestal": in.file, "mask": in.mask} {
		if path != "" {
			names[role] = path
		}
	}
	return names
}

// paths returns what no output may replace.
func (in *inputs) paths() []string {
	paths := []string{in.master, in.darkMaster, in.dark, in.file, in.mask}
	if in.data != nil {
		paths = append(paths, in.data.Info().Name)
	}
	return paths
}

func (in *inputs) close() {
	if in.data != nil {
		_ = in.data.Close()
	}
	if in.darkRun != nil {
		_ = in.darkRun.Close()
	}
}
