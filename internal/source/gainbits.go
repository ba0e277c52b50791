package source

import (
	"context"
	"sync"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/track"
)

// HasGainBits reports whether the two top bits of each pixel name its gain, as in JUNGFRAU's frames.
func HasGainBits(info frame.Info) bool { return info.Detector == detector.Jungfrau }

// A GainWatch looks for JUNGFRAU's gain bits in uint16 frames whose detector is not known.
//
// It samples: 32 frames in a row, then 32 at every 4th position, then at every 16th, and so on. So it costs next to
// nothing, and its verdict does not depend on the batches.
type GainWatch struct {
	frame.Source
	Mask []uint8 // nil, or the pixels to pass over

	position, next, samples int
	landing                 []uint16 // for a frame that is on a GPU

	mu sync.Mutex
	// codes counts the sampled words by their two top bits. JUNGFRAU writes 0 in G0, 1 in G1, 3 in G2, and never 2.
	codes [4]int
}

// Read implements frame.Source.
func (w *GainWatch) Read(ctx context.Context, into frame.Array) (frame.Stack, error) {
	frames, err := w.Source.Read(ctx, into)
	if err != nil {
		return frames, err
	}
	const samplesAtOneStride = 32
	for w.next < w.position+frames.Len() {
		if err := w.sample(frames, w.next-w.position); err != nil {
			frames.Release()
			return frame.Stack{}, err
		}
		w.samples++
		w.next += 1 << (2 * (w.samples / samplesAtOneStride))
	}
	w.position += frames.Len()
	return frames, nil
}

func (w *GainWatch) sample(frames frame.Stack, i int) error {
	pixels := frames.Size() / frames.Len()
	if err := frames.Buffer().Ready().Wait(context.Background()); err != nil {
		return err
	}
	if !frames.OnGPU() {
		w.count(raw.As[uint16](frames.Bytes())[i*pixels:][:pixels])
		return nil
	}
	if w.landing == nil {
		w.landing = make([]uint16, pixels)
	}
	if err := device.Copy(device.Wrap(raw.Bytes(w.landing)), 0, frames.Buffer(), frames.Offset()+2*i*pixels, 2*pixels); err != nil {
		return err
	}
	w.count(w.landing)
	return nil
}

func (w *GainWatch) count(words []uint16) {
	codes := [4]int{0: len(words)}
	if track.AnyGainBit(raw.Bytes(words)) {
		codes[0] = 0
		for i, word := range words {
			const padding = 0xFFFF // of a lost packet
			if word != padding && (w.Mask == nil || w.Mask[i] == 0) {
				codes[word>>14]++
			}
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for code, n := range codes {
		w.codes[code] += n
	}
}

// Stats adds the warning unnamed_detector if the frames so far look like JUNGFRAU's: some pixels have left G0, and
// next to none has the code that JUNGFRAU never writes.
func (w *GainWatch) Stats() frame.SourceStats {
	stats := w.Source.Stats()
	w.mu.Lock()
	plain, switched, invalid := w.codes[0], w.codes[1]+w.codes[3], w.codes[2]
	w.mu.Unlock()
	const rarely = 100
	if switched > 0 && plain > switched/rarely && invalid <= switched/rarely {
		stats.Warnings = append(stats.Warnings, report.Warningf("unnamed_detector",
			"%s does not name its detector, and looks like JUNGFRAU's: some values have a gain bit set, which gives wrong energies "+
				"if it is taken for signal; give --detector jungfrau to check the gains, or --detector moench if the frames have no gain bits",
			w.Info().Name))
	}
	return stats
}
