package page

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"strconv"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/line"
	"github.com/photonflow/photonflow/internal/result"
)

// begin starts a message: the length of a JSON header as uint32, and the header, padded so that arrays are aligned.
func begin(header map[string]any, payload int) ([]byte, error) {
	text, err := json.Marshal(header)
	for (4+len(text))%8 != 0 {
		text = append(text, ' ')
	}
	b := binary.LittleEndian.AppendUint32(make([]byte, 0, 4+len(text)+payload), uint32(len(text)))
	return append(b, text...), err
}

// encodeImage sends float32 values, and then the centres. More, which may be nil, joins the header.
func encodeImage(f Frame, more map[string]any, err error) answer {
	if err != nil {
		return answer{err: err}
	}
	if len(f.Values) != f.Rows*f.Cols {
		return answer{err: fmt.Errorf("an image of %d×%d pixels has %d values", f.Rows, f.Cols, len(f.Values))}
	}
	// JavaScript would round a number of 64 bits.
	header := map[string]any{"rows": f.Rows, "cols": f.Cols, "clusters": len(f.Centres), "number": strconv.FormatUint(f.Number, 10)}
	maps.Copy(header, more)
	b, err := begin(header, 4*len(f.Values)+4*len(f.Centres))
	for _, v := range f.Values {
		b = binary.LittleEndian.AppendUint32(b, math.Float32bits(v))
	}
	for _, c := range f.Centres {
		b = binary.LittleEndian.AppendUint32(b, uint32(c[0])|uint32(c[1])<<16)
	}
	return answer{body: b, err: err}
}

// encodeCounts sends float64 counts. More, which may be nil, joins the header.
func encodeCounts(s cluster.Spectrum, more map[string]any, err error) answer {
	if err != nil {
		return answer{err: err}
	}
	header := map[string]any{"lo": s.Lo, "hi": s.Hi, "bins": len(s.Counts), "below": s.Below, "above": s.Above}
	maps.Copy(header, more)
	b, err := begin(header, 8*len(s.Counts))
	for _, n := range s.Counts {
		b = binary.LittleEndian.AppendUint64(b, math.Float64bits(float64(n)))
	}
	return answer{body: b, spectrum: s, err: err}
}

// encodeSum sends a result with one axis as counts, and any other as an image.
func encodeSum(r *result.Result, err error) answer {
	if err != nil {
		return answer{err: err}
	}
	more := map[string]any{}
	if len(r.Windows) > 0 {
		more["windows"] = r.Windows
	}
	if r.DType == frame.Float64 {
		sums, err := result.Data[float64](r)
		more["frames"], more["unit"] = r.Frames, r.Label
		return encodeImage(Frame{Image: NewImage(sums, r.Axes[0].Bins, r.Axes[1].Bins, nil)}, more, err)
	}
	if r.DType == frame.Uint32 {
		counts, err := result.Data[uint32](r)
		image, zoom := binned(counts, r.Axes)
		more["zoom"] = zoom
		return encodeImage(Frame{Image: image}, more, err)
	}
	counts, err := result.Data[uint64](r)
	if len(r.Axes) > 1 {
		return encodeImage(Frame{Image: NewImage(counts, r.Axes[0].Bins, r.Axes[1].Bins, r.Mask)}, more, err)
	}
	a := r.Axes[0]
	more["unit"] = a.Unit
	if main, found := line.Main(counts, a.Lo, a.Hi); found {
		more["line"] = map[string]float64{"position": main.Position, "fwhm": main.FWHM}
	}
	encoded := encodeCounts(cluster.Spectrum{Lo: a.Lo, Hi: a.Hi, Counts: counts, Below: r.Below, Above: r.Above}, more, err)
	encoded.unit = a.Unit
	return encoded
}

// mostImageValues bounds what is sent of an image with a zoom: 16 MiB, twice a second.
const mostImageValues = 2048 * 2048

// binned adds an image's windows, and lowers its zoom until it is small enough, or 1. The new zoom divides the old, so
// that every value stands for the same area.
func binned(counts []uint32, axes []result.Axis) (_ Image, zoom int) {
	y, x := axes[len(axes)-2], axes[len(axes)-1]
	full, pixels := x.Bins/int(x.Hi), int(y.Hi)*int(x.Hi)
	zoom = full
	for zoom > 1 && (full%zoom != 0 || pixels*zoom*zoom > mostImageValues) {
		zoom--
	}
	group := full / zoom
	image := Image{Rows: y.Bins / group, Cols: x.Bins / group}
	image.Values = make([]float32, image.Rows*image.Cols)
	for row := range len(counts) / x.Bins {
		sums := image.Values[row%y.Bins/group*image.Cols:][:image.Cols]
		for col := range sums {
			for _, n := range counts[row*x.Bins+col*group:][:group] {
				sums[col] += float32(n)
			}
		}
	}
	return image, zoom
}
