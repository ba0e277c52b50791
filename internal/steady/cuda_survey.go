package steady

import (
	"errors"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/raw"
)

// surveysAtOnce bounds the scratch memory.
const surveysAtOnce = 16

// A GPUSurveyor surveys frames where they lie.
type GPUSurveyor struct {
	gpu
	words *device.Buffer // zeros between two surveys
}

// OnGPU returns a surveyor that works on stream. It needs SetGates.
func (s *Surveyor) OnGPU(dev *device.Device, stream *device.Stream) (*GPUSurveyor, error) {
	g := new(GPUSurveyor)
	err := g.open(s.cfg, s.grid, dev, stream)
	g.words = g.memory.Zeros(surveysAtOnce * g.surveyBytes())
	if err := errors.Join(err, g.memory.Wait()); err != nil {
		g.Close()
		return nil, err
	}
	return g, nil
}

func (g *GPUSurveyor) surveyBytes() int { return 4 * g.grid.surveyWords() }

// Room returns the bytes that Survey needs for that many frames.
func (g *GPUSurveyor) Room(frames int) int { return MostSurveyed(frames) * g.surveyBytes() }

// Survey queues the surveys of n frames, which so many came before, and appends them. They are written into pinned,
// which is host memory, since a copy would wait behind the records of earlier batches.
func (g *GPUSurveyor) Survey(surveys []Survey, f Frames, before, n int, pinned *device.Buffer) ([]Survey, error) {
	words, done := g.grid.surveyWords(), 0
	for _, all := range Surveyed(before, n) {
		for from := 0; from < all.Count; from += surveysAtOnce {
			s := Series{First: all.First + from*all.Step, Step: all.Step, Count: min(all.Count-from, surveysAtOnce)}
			err := g.tally(g.kernels.survey, surveyStrip, f, s, g.words.Arg(), words, samplePitch, g.words.Arg())
			if err == nil {
				err = g.launch(g.kernels.report, s.Count*words, device.Arg(s.Count*words), g.words.Arg(), pinned.Arg()+device.Arg(4*done*words))
			}
			if err != nil {
				return nil, err
			}
			for i := range s.Count {
				own := raw.As[int32](pinned.Bytes())[done*words:][:words]
				surveys = append(surveys, Survey{Frame: before + s.First + i*s.Step, grid: g.grid, words: own})
				done++
			}
		}
	}
	return surveys, nil
}
