package frame

import "context"

// Source gives frames in order: a run on disk, a stream or a ring.
type Source interface {
	// Info describes the frames.
	Info() Info
	// Read returns the next frames, at least one and at most as many as fit into, a host array of shape
	// (n, rows, cols), and io.EOF after the last. They lie at the start of into, or in memory of the source's own.
	// Either way the stack holds a reference of its own, which the caller releases.
	Read(ctx context.Context, into Array) (Stack, error)
	// Stats accounts for the frames so far. It may be called during a Read.
	Stats() SourceStats
	Close() error
}

// Info describes the frames of a source.
type Info struct {
	Name     string // a path or an address, for messages
	Detector string // "Moench", "Jungfrau", or "" if not known
	// GainSetting is JUNGFRAU's "gain0" or "highgain0", or "" if not known.
	GainSetting string
	DType       DType
	Rows, Cols  int
	// Frames is how many Read will go through, those that it skips included, or -1 if that is not known.
	Frames int
	// Mask is nil, or has a byte for each pixel that is not 0 where the detector was not read out.
	Mask []uint8
	// Crop is zero, unless the frames are known to be a part of the detector.
	Crop Crop
}

// A Crop says where frames lie on a larger detector.
type Crop struct {
	Row, Col                   int // of the frames' first pixel
	DetectorRows, DetectorCols int
}

// SourceStats accounts for the frames of a source.
type SourceStats struct {
	Delivered  int `json:"delivered"`
	Incomplete int `json:"incomplete"` // skipped: packets or a port were missing
	Missing    int `json:"missing"`    // numbers that never arrived
	Dropped    int `json:"dropped"`    // arrived, and were lost because the reader fell behind
	// ForcedGain counts the frames that JUNGFRAU took in forced G1 or G2. They are left out.
	ForcedGain int `json:"forced_gain"`
	// KeptForcedGain counts those that were delivered instead, by a source that was asked for them.
	KeptForcedGain int `json:"kept_forced_gain,omitempty"`
	// Salvaged counts the delivered frames that lack some rows, and LostPixels the pixels in those rows.
	Salvaged   int `json:"salvaged,omitempty"`
	LostPixels int `json:"lost_pixels,omitempty"`
	// Warnings each say what is wrong and what to do.
	Warnings []Warning `json:"-"`
}

// Warning is a sign that a result may be wrong.
type Warning struct {
	Code    string `json:"code"`    // stable, for programs: "incomplete_frames"
	Message string `json:"message"` // what was seen, and what to do
}
