package ops

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis/search"
	"github.com/photonflow/photonflow/internal/axis"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/steady"
	"github.com/photonflow/photonflow/internal/track"
	"github.com/photonflow/photonflow/pedestal"
	"github.com/photonflow/photonflow/tesseract"
)

type findIn struct {
	Frames   frame.Array `tesseract:"frames" dtype:"uint16" shape:"[*,*,*]"`
	Mean     frame.Array `tesseract:"mean" dtype:"float32" shape:"[*,*]" doc:"Each pixel's pedestal, in ADU."`
	Variance frame.Array `tesseract:"variance" dtype:"float32" shape:"[*,*]" doc:"Each pixel's variance in the dark, in ADU squared."`
	Mask     frame.Array `tesseract:"mask,optional" dtype:"uint8" shape:"[*,*]" doc:"The pixels to ignore are those that are not 0."`

	Detector     string  `tesseract:"detector" default:"" doc:"jungfrau or moench. JUNGFRAU frames get their gain bits checked."`
	MaxClusters  int     `tesseract:"max_clusters" default:"65536" min:"0" max:"2147483647" doc:"Rows in the arrays of clusters."`
	Size         int     `tesseract:"size" default:"3" doc:"Side of a cluster: 3, 5, 7 or 9."`
	NSigma       float64 `tesseract:"n_sigma" default:"5" doc:"The cut, in units of a pixel's noise."`
	Epoch        int     `tesseract:"epoch" default:"64" doc:"Frames between updates of the pedestal, within the call; 0 for none."`
	Window       int     `tesseract:"pedestal_window" default:"1000" doc:"Frames in the pedestal's moving average."`
	CommonMode   string  `tesseract:"common_mode" default:"" doc:"The blocks whose offset is taken from each frame: frame, rows, cols, adc or ROWSxCOLS."`
	Relock       bool    `tesseract:"relock" default:"false" doc:"Re-seat a pixel whose pedestal has jumped."`
	Negative     bool    `tesseract:"negative" default:"false" doc:"Signals go down from the pedestal."`
	SpectrumBins int     `tesseract:"spectrum_bins" default:"2048" min:"1" max:"1048576"`
	SpectrumLo   float64 `tesseract:"spectrum_lo" default:"0"`
	SpectrumHi   float64 `tesseract:"spectrum_hi" default:"8192"`
}

type findOut struct {
	Counts    frame.Array `tesseract:"counts" dtype:"uint32" shape:"[*]" doc:"Clusters in each frame."`
	HitMap    frame.Array `tesseract:"hitmap" dtype:"uint32" shape:"[*,*]" doc:"How often each pixel was a centre."`
	Spectrum  frame.Array `tesseract:"spectrum" dtype:"uint32" shape:"[*]" doc:"Clusters by their total."`
	Below     frame.Array `tesseract:"below" dtype:"uint32" shape:"[]" doc:"Clusters under the spectrum's range."`
	Above     frame.Array `tesseract:"above" dtype:"uint32" shape:"[]" doc:"Clusters over it."`
	NClusters frame.Array `tesseract:"n_clusters" dtype:"uint32" shape:"[]" doc:"Clusters found, which may be more than max_clusters."`
	Clusters  clusters    `tesseract:"clusters"`

	Mean      frame.Array `tesseract:"mean" dtype:"float32" shape:"[*,*]" doc:"The tracked pedestal, for the next call."`
	Variance  frame.Array `tesseract:"variance" dtype:"float32" shape:"[*,*]" doc:"The variance that goes with it."`
	NWarnings frame.Array `tesseract:"n_warnings" dtype:"uint32" shape:"[]" doc:"If it is not 0, the results may be wrong."`
	Warnings  frame.Array `tesseract:"warnings" dtype:"uint8" shape:"[*]" doc:"A JSON list of code and message, in UTF-8, padded with spaces."`
}

// clusters has the first max_clusters clusters, by frame and then in raster order.
type clusters struct {
	Frame  frame.Array `tesseract:"frame" dtype:"int32" shape:"[*]" doc:"Position in the stack, and -1 in the padding."`
	X      frame.Array `tesseract:"x" dtype:"uint16" shape:"[*]" doc:"Column of the centre."`
	Y      frame.Array `tesseract:"y" dtype:"uint16" shape:"[*]" doc:"Row of the centre."`
	Values frame.Array `tesseract:"values" dtype:"float32" shape:"[*,*,*]" doc:"In ADU above the pedestal."`
}

// warningBytes is the length of the output warnings. It is fixed, since JAX must know each shape before the call.
const warningBytes = 8192

func (s *Server) find() tesseract.Operation[findIn, findOut] {
	return tesseract.Operation[findIn, findOut]{
		Name:         "find",
		Description:  "Finds photon clusters in a stack of frames, starting from the pedestal that is given.",
		Apply:        s.findApply,
		AbstractEval: func(in *findIn) (*findOut, error) { return in.outputs(frame.Abstract) },
	}
}

// invalid blames err, which may be nil, on an input.
func invalid(path string, err error) error {
	if err == nil {
		return nil
	}
	return tesseract.Invalid(path, "%v", err)
}

func (in *findIn) outputs(alloc allocator) (*findOut, error) {
	shape, n := in.Frames.Shape(), in.MaxClusters
	if in.Size < 3 || in.Size > 9 || in.Size%2 == 0 {
		return nil, tesseract.Invalid("size", "cluster size %d: want 3, 5, 7 or 9", in.Size)
	}
	_, axisErr := axis.New[float64](in.SpectrumBins, in.SpectrumLo, in.SpectrumHi)
	m := maker{alloc, cmp.Or(invalid("frames", track.CheckShape(shape[1], shape[2])),
		checkMap("mean", in.Mean, shape[1:]), checkMap("variance", in.Variance, shape[1:]),
		invalid("n_sigma", track.CheckNSigma(in.NSigma)), invalid("pedestal_window", track.CheckWindow(in.Window)),
		invalid("epoch", track.CheckEpoch(in.Epoch, in.Window)), invalid("spectrum_hi", axisErr))}
	if m.err == nil && in.Mask.DType() != 0 {
		m.err = checkMap("mask", in.Mask, shape[1:])
	}
	if m.err == nil && in.Detector != "" {
		m.err = invalid("detector", new(job.Reading).Settings().Lookup("detector").Value.Set(in.Detector))
	}
	if m.err == nil {
		m.err = in.checkCures()
	}
	out := &findOut{
		Mean: m.array(frame.Float32, shape[1:]...), Variance: m.array(frame.Float32, shape[1:]...),
		NWarnings: m.array(frame.Uint32), Warnings: m.array(frame.Uint8, warningBytes),
		Counts: m.array(frame.Uint32, shape[0]), HitMap: m.array(frame.Uint32, shape[1:]...), Spectrum: m.array(frame.Uint32, in.SpectrumBins),
		Below: m.array(frame.Uint32), Above: m.array(frame.Uint32), NClusters: m.array(frame.Uint32),
		Clusters: clusters{m.array(frame.Int32, n), m.array(frame.Uint16, n), m.array(frame.Uint16, n), m.array(frame.Float32, n, in.Size, in.Size)},
	}
	return out, m.err
}

func (in *findIn) checkCures() error {
	rows, cols := in.Frames.Shape()[1], in.Frames.Shape()[2]
	block, err := steady.Shape(in.CommonMode).Block(rows, cols, steady.MoenchBlock)
	if err == nil {
		err = new(steady.Config{Rows: rows, Cols: cols, Block: block}).Check()
	}
	return cmp.Or(invalid("common_mode", err), invalid("relock", new(steady.Config{Relock: in.Relock, Epoch: in.Epoch}).Check()))
}

// pedestalOf makes a pedestal of arrays that are ready. With no variance it is 0.
func pedestalOf(mean, variance frame.Array) (*pedestal.Pedestal, error) {
	const copies = 2 * (4 + 8) // bytes for each pixel
	if err := memory.Check(copies*mean.Size(), "the mean and the variance"); err != nil {
		return nil, err
	}
	means, err := doubles(mean)
	variances := make([]float64, len(means))
	if err == nil && variance.DType() != 0 {
		variances, err = doubles(variance)
	}
	if err != nil {
		return nil, err
	}
	p, err := pedestal.FromArrays(means, variances, mean.Shape()[0], mean.Shape()[1], 0, pedestal.Options{})
	if errors.Is(err, device.ErrOutOfMemory) {
		return nil, err
	}
	return p, invalid("", err)
}

func (s *Server) findApply(c *tesseract.Call, in *findIn) (*findOut, error) {
	out, err := in.outputs(c.New)
	if err == nil {
		err = settle(c)
	}
	if err != nil {
		return nil, err
	}
	p, err := pedestalOf(in.Mean, in.Variance)
	if err != nil {
		return nil, err
	}
	key, err := in.key()
	if err != nil {
		return nil, err
	}
	fresh := func() (*findJob, error) { return openFindJob(c, key, p) }
	return out, s.finders.use(key, fresh, func(j *findJob) error {
		list := &clusterList{server: s, call: c, arrays: out.Clusters, room: in.MaxClusters}
		warnings, err := j.search(c.Context(), in, p, list.add)
		if err != nil {
			return err
		}
		return errors.Join(list.finish(out), putSums(j.runner, out), putWarnings(append(warnings, list.warnings()...), out))
	})
}

func putSums(runner *job.Runner, out *findOut) error {
	for kind, array := range map[*result.Kind]frame.Array{search.HitMap: out.HitMap, search.Spectrum: out.Spectrum} {
		sum, err := runner.Result(kind)
		if err != nil {
			return err
		}
		counts, err := result.Data[uint64](sum)
		err = cmp.Or(err, putCounts(array, counts...))
		if kind == search.Spectrum {
			err = errors.Join(err, putCounts(out.Below, sum.Below), putCounts(out.Above, sum.Above))
		}
		if err != nil {
			return err
		}
	}
	mean, noise, err := runner.Finder().Tracked()
	if err != nil {
		return err
	}
	means, variances := make([]float32, len(mean)), make([]float32, len(mean))
	for i := range mean {
		means[i], variances[i] = float32(mean[i]), float32(noise[i]*noise[i])
	}
	return errors.Join(put(out.Mean, means), put(out.Variance, variances))
}

// putWarnings keeps every code. If the text is too long, the last messages are left out.
func putWarnings(warnings []frame.Warning, out *findOut) error {
	warnings = report.JoinWarnings(warnings)
	text, err := json.Marshal(warnings)
	for i := len(warnings) - 1; err == nil && len(text) > warningBytes && i >= 0; i-- {
		warnings[i].Message = ""
		text, err = json.Marshal(warnings)
	}
	if err != nil {
		return err
	}
	padded := bytes.Repeat([]byte{' '}, warningBytes)
	copy(padded, text)
	return errors.Join(put(out.Warnings, padded), putCounts(out.NWarnings, uint64(len(warnings))))
}
