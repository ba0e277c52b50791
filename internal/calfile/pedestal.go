package calfile

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/pedestal"
)

// A Pedestal is one that a file or an array holds.
type Pedestal struct {
	*pedestal.Pedestal
	// High, if set, takes its place for frames in high gain.
	High *pedestal.Pedestal
	// Mask is nil, or is not 0 at the pixels that the file calls bad.
	Mask []uint8
	// Noiseless says that it has only means.
	Noiseless bool
}

// membersOf returns the arrays that stand in for those of the .npz file of that name.
func membersOf(name string, inMemory Arrays) map[string]frame.Array {
	members := map[string]frame.Array{}
	for key, array := range inMemory {
		if member, found := strings.CutPrefix(key, name+"/"); found {
			members[member] = array
		}
	}
	return members
}

// ReadPedestal reads photonflow's .npz file, SwissFEL's .h5 file, or an array of the means alone.
func ReadPedestal(name string, inMemory Arrays, opt pedestal.Options) (p Pedestal, err error) {
	if members := membersOf(name, inMemory); len(members) > 0 {
		p.Pedestal, err = pedestal.FromArchive(members, opt)
		return p, err
	}
	means, found := inMemory[name]
	switch extension := setting.Extension(name); {
	case found:
	case extension == ".npy":
		if means, err = readPlanes("the pedestal "+name, name); err != nil {
			return p, err
		}
	case extension == ".h5":
		return readSwissFEL(name, opt)
	default:
		p.Pedestal, err = pedestal.Load(name, opt)
		return p, err
	}
	planes, err := planesOf("the pedestal "+name, means, 1, 3)
	if err != nil {
		return p, err
	}
	if len(planes) > 1 {
		opt.Detector = detector.Jungfrau
	}
	p.Noiseless = true
	p.Pedestal, err = fromPlanes(name, means, planes, nil, opt)
	return p, err
}

func fromPlanes(name string, shaped frame.Array, planes [][]float64, variance []float64, opt pedestal.Options) (*pedestal.Pedestal, error) {
	var means [3][]float64
	copy(means[:], planes)
	for _, plane := range means[1:] {
		for i, m := range plane {
			if m == 0 { // which aare and SwissFEL write where a gain had no sample
				plane[i] = math.NaN()
			}
		}
	}
	shape := shaped.Shape()
	p, err := pedestal.FromMeans(means, variance, shape[len(shape)-2], shape[len(shape)-1], opt)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return p, nil
}

// readSwissFEL reads a file whose "gains" are the pedestals. If it has a fourth plane, that is HG0's.
func readSwissFEL(path string, opt pedestal.Options) (p Pedestal, err error) {
	var arrays [3]frame.Array
	for i, dataset := range []string{"/gains", "/gainsRMS", "/pixel_mask"} {
		if arrays[i], err = hdf5.ReadArray(path, dataset); err != nil {
			return p, fmt.Errorf("the pedestal is not as SwissFEL writes it: %w", err)
		}
	}
	means, err := planesOf(path+"::/gains", arrays[0], 3, 4)
	if err != nil {
		return p, err
	}
	noise, _ := npy.Floats(arrays[1])
	mask, _ := npy.Floats(arrays[2])
	shape := arrays[0].Shape()
	if noise == nil || mask == nil || !slices.Equal(arrays[1].Shape(), shape) || !slices.Equal(arrays[2].Shape(), shape[1:]) {
		return p, fmt.Errorf("%s: /gains is %v, which does not fit /gainsRMS, %v, or /pixel_mask, %v", path, arrays[0], arrays[1], arrays[2])
	}
	p.Mask = make([]uint8, len(mask))
	for i, m := range mask {
		if m != 0 {
			p.Mask[i] = 1
		}
	}
	opt.Detector = detector.Jungfrau
	withFirst := func(plane int) (*pedestal.Pedestal, error) {
		variance := make([]float64, len(mask))
		for i, rms := range noise[plane*len(mask):][:len(mask)] {
			if m := means[plane][i]; m >= 0 && m <= math.MaxUint16 && rms >= 0 && rms <= math.MaxUint16 {
				variance[i] = rms * rms
			} else {
				means[plane][i], p.Mask[i] = math.NaN(), 1
			}
		}
		return fromPlanes(path, arrays[0], [][]float64{means[plane], means[1], means[2]}, variance, opt)
	}
	if p.Pedestal, err = withFirst(0); err == nil && len(means) == 4 {
		p.High, err = withFirst(3)
	}
	return p, err
}
