package imaging

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/calfile"
	"github.com/photonflow/photonflow/internal/raw"
)

// noHash stands in a result's settings for a gain map or tables that were not given.
const noHash = "none"

func hash(data []byte) string {
	digest := sha256.Sum256(data)
	return hex.EncodeToString(digest[:16])
}

// hashGain is the same for a map that was saved again as float32.
func hashGain(gain []float64) string {
	rounded := make([]float32, len(gain))
	for i, g := range gain {
		if g > 0 {
			rounded[i] = float32(g)
		}
	}
	return hash(raw.Bytes(rounded))
}

// readGain returns G0's gain for each pixel of frames like those of info. It is 0 or NaN for a pixel that has none.
func readGain(names []string, inMemory map[string]frame.Array, info frame.Info) ([]float64, error) {
	gains, err := calfile.ReadGains(names, inMemory, info)
	if err != nil {
		return nil, err
	}
	gain, name := gains[0], strings.Join(names, ", ")
	if gains[1] != nil { // PSI's files have a few pixels whose fit failed
		for i, g := range gain {
			if g < 0 {
				gain[i] = 0
			}
		}
	}
	for i, g := range gain {
		if g < 0 || g > math.MaxFloat32 || g > 0 && math.IsInf(float64(float32(1/g)), 0) {
			return nil, fmt.Errorf("the gain map %s has %v at row %d, column %d: want ADU/keV above 0, or 0 or NaN to mask the pixel",
				name, g, i/info.Cols, i%info.Cols)
		}
	}
	if !slices.ContainsFunc(gain, func(g float64) bool { return g > 0 }) {
		return nil, fmt.Errorf("the gain map %s has only 0 and NaN, which mask every pixel", name)
	}
	return gain, nil
}
