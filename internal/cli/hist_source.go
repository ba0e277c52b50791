package cli

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"
)

// histSource is a stretch of a run that a histogram holds. Merges pass it on, to find frames that count twice.
type histSource struct {
	Data       string `json:"data"`
	Time       string `json:"time"` // tells apart runs that had the same name
	FrameRange [2]int `json:"frame_range"`
}

func newHistSource(f *feed, frames int) histSource {
	s, when := histSource{Data: f.in.data.Info().Name, FrameRange: f.in.frameRange()}, f.started
	if f.in.data.Info().Frames >= 0 { // a file, and no ring or stream
		s.Data = canonical(cmp.Or(f.in.master, s.Data))
		if info, err := os.Stat(s.Data); err == nil {
			when = info.ModTime()
		}
	}
	s.Time = when.UTC().Format(time.RFC3339Nano)
	s.FrameRange[0] = max(s.FrameRange[0], f.in.darkFrames)
	if f.stop != nil || s.FrameRange[1] < 0 {
		s.FrameRange[1] = s.FrameRange[0] + frames + skipped(f.frames.Stats())
	}
	return s
}

// canonical gives one name to a file, however it was spelled.
func canonical(path string) string {
	if abs, err := filepath.Abs(path); err == nil {
		path = abs
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return path
}

// sharedSource returns a stretch that both lists hold.
func sharedSource(these, those []histSource) (histSource, bool) {
	for _, a := range these {
		for _, b := range those {
			b.FrameRange = [2]int{max(a.FrameRange[0], b.FrameRange[0]), min(a.FrameRange[1], b.FrameRange[1])}
			if b.FrameRange[0] < b.FrameRange[1] && a.Data == b.Data && a.Time == b.Time {
				return b, true
			}
		}
	}
	return histSource{}, false
}

// maskHash depends only on which pixels are masked.
func maskHash(mask []uint8) string {
	ones := make([]uint8, len(mask))
	for i, m := range mask {
		ones[i] = min(m, 1)
	}
	if !slices.Contains(ones, 1) {
		return "none"
	}
	return fmt.Sprintf("%x", sha256.Sum256(ones))
}
