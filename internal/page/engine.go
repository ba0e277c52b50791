// Package page serves the web page of a live run, the feeds and controls behind it, and its Prometheus metrics.
package page

import (
	"context"
	"errors"
	"math"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/result"
)

// ErrNoData is an Engine's answer when it has nothing to show yet.
var ErrNoData = errors.New("there is nothing to show yet")

// Engine is the run that the page shows. Its methods are called from several goroutines, and what they return is
// the caller's to read for good.
//
// Apart from Status and the controls, they are called only while someone watches, and one answer serves all
// browsers: Frame at most 20 times a second, Pixel and EnergyImage 10 times, the others twice, and less often if they are slow.
type Engine interface {
	// Status must not wait for the finder. It is called up to 100 times a second.
	Status() Status

	// Watch says that a browser is there, so that the warnings and the maps are kept fresh for a while. It must not wait.
	Watch()
	// Survey makes them fresh before it returns, for a client that asks too seldom for Watch.
	Survey()

	// Frame returns the latest frame that was searched. It is called when Status.Frames.Processed has moved, so at
	// low rates, and at the end of an acquisition, the frame that was counted last must be at hand.
	Frame(ctx context.Context) (Frame, error)
	// Sums names the results that the page shows, each as a feed. They do not change.
	Sums() []string
	// Sum returns one of them, as counts since ResetSums: a spectrum or an image.
	Sum(name string) (*result.Result, error)
	// EnergyImage is a hit map of the clusters in a window of the spectrum, which its Windows has as it was taken.
	EnergyImage(window [2]float64) (*result.Result, error)
	// NoiseMap is in ADU.
	NoiseMap() (Image, error)
	// Pixel is the histogram of column x and row y, of values less the pedestal.
	Pixel(x, y int) (cluster.Spectrum, error)

	// The controls. The text of an error is shown to the user.
	ResetSums() error
	RetakePedestal() error // from the next frames; it does not wait for them
	CancelRetake() error
	SetNSigma(nSigma float64) error
}

// Image has Rows×Cols values, row by row. NaN stands for a masked or bad pixel, and +Inf for a
// saturated one.
type Image struct {
	Rows, Cols int
	Values     []float32
}

// NewImage returns a copy of values, with NaN where mask, which may be nil, is not 0.
func NewImage[T float64 | uint64](values []T, rows, cols int, mask []uint8) Image {
	image := Image{Rows: rows, Cols: cols, Values: make([]float32, len(values))}
	for i, v := range values {
		image.Values[i] = float32(v)
		if mask != nil && mask[i] != 0 {
			image.Values[i] = float32(math.NaN())
		}
	}
	return image
}

// Frame is a frame less its pedestal, in ADU, with the clusters found in it. Or it is a converted one.
type Frame struct {
	Image
	Number  uint64
	Centres [][2]uint16 // the column and the row of each cluster
}

// State is what an Engine is doing.
type State string

// The states.
const (
	Waiting  State = "waiting"  // for the first acquisition
	Training State = "training" // the frames go into the pedestal
	Running  State = "running"
	Ended    State = "ended" // an acquisition is over, and the next may come
)

// Darks says whether the next frames go into a pedestal.
type Darks string

// The states of the pedestal.
const (
	Ready    Darks = "ready"    // they are searched
	Missing  Darks = "missing"  // they go into the first
	Retaking Darks = "retaking" // they go into another, unless that is cancelled
)

// Status is an Engine's settings and counts. The counts run from its start, over all acquisitions, and ResetSums
// leaves them alone.
type Status struct {
	Job         string `json:"job"` // find or correct
	State       State  `json:"state"`
	Source      string `json:"source"`      // the stream's address
	Connected   bool   `json:"connected"`   // to the source
	Device      string `json:"device"`      // as the user would name it
	Name        string `json:"name"`        // of the acquisition, as the stream gives it
	Output      string `json:"output"`      // the file being written, if any
	Acquisition int    `json:"acquisition"` // how many have begun

	Rows        int     `json:"rows"`
	Cols        int     `json:"cols"`
	ClusterSize int     `json:"size"`
	NSigma      float64 `json:"n_sigma"`
	// Sums names the feeds of results. EnergyImages says that /energy-image answers.
	Sums         []string `json:"sums"`
	EnergyImages bool     `json:"energy_images"`
	// Conversion is nil in a search, and until the form of the frames is known. It is never changed.
	Conversion *Conversion `json:"conversion,omitempty"`

	Pedestal Darks `json:"pedestal"`
	Retaken  int   `json:"pedestal_retaken"` // how often
	LitDarks bool  `json:"lit_darks"`        // the frames for a pedestal may have photons
	// NoRetake says why the pedestal cannot be retaken, if that is so.
	NoRetake string `json:"no_retake,omitempty"`
	// Unless the pedestal is Ready, DarkFrames of DarkFramesWanted have come.
	DarkFrames       int `json:"dark_frames"`
	DarkFramesWanted int `json:"dark_frames_wanted"`

	Frames   Frames          `json:"account"`
	Clusters uint64          `json:"clusters"`
	Warnings []frame.Warning `json:"warnings"`

	// Read counts the frames read in this acquisition, which may yet have to be searched.
	Read int `json:"-"`
	// IdleSeconds is how long it has gone without one. The Server fills it in.
	IdleSeconds float64 `json:"idle_seconds"`
}

// Conversion tells of the converted frames.
type Conversion struct {
	Rows  int         `json:"rows"`
	Cols  int         `json:"cols"`
	DType frame.DType `json:"dtype"`
	Unit  string      `json:"unit"`
	Sum   int         `json:"sum"` // raw frames in each

	// These two are of the latest acquisition.
	BadPixels int      `json:"bad_pixels"`    // raw ones, in every frame
	ZeroPeak  *float64 `json:"zero_peak_kev"` // nil if the peak does not show

	Marked Marked `json:"marked"`
}

// Marked counts the readings that a conversion has marked, by the cause.
type Marked struct {
	Saturated    uint64 `json:"saturated"`
	Overflow     uint64 `json:"overflow"`     // the type cannot hold the value
	Invalid      uint64 `json:"invalid"`      // the word is no measurement
	Uncalibrated uint64 `json:"uncalibrated"` // its gain lacks a pedestal or a gain factor
}

// Frames accounts for every frame number once.
type Frames struct {
	Processed  uint64 `json:"processed"`
	Dark       uint64 `json:"dark"`       // taken for a pedestal, and not searched
	Incomplete uint64 `json:"incomplete"` // a port's part or a packet was lacking
	Missing    uint64 `json:"missing"`    // from the stream
	Dropped    uint64 `json:"dropped"`    // because we fell behind, or could not write its clusters
	Refused    uint64 `json:"refused"`    // with their acquisition
}
