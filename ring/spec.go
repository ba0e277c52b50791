// Package ring passes frames from one process to others through a few slots of GPU memory, with no trip through
// the host. It speaks the protocol of cuda-link, so that either side may be a stock peer or TouchDesigner.
//
// Among its own exporters and importers it adds a lossless mode, stacks of frames, and waking without polling. It
// never hands out a torn frame as whole. On the CPU the same API moves frames through shared memory.
// docs/ring.md describes the protocol and its limits.
package ring

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"strings"

	"github.com/photonflow/photonflow/frame"
)

// Limits.
const (
	MaxSlots     = 10 // as in cuda-link
	MaxImporters = 32
	MaxStack     = 1 << 16
	maxName      = 200
)

// Errors, for errors.Is.
var (
	ErrOverwritten  = errors.New("ring: the frame was overwritten while it was in use")
	ErrTimeout      = errors.New("timed out")
	ErrNameTaken    = errors.New("another exporter is using the name")
	ErrExporterLost = errors.New("the exporter ended without closing the ring")
	ErrImporterLost = errors.New("an importer died or gave up")
	ErrDamaged      = errors.New("damaged or foreign header")
	// ErrBarrier means that a frame was left out because TouchDesigner has asked all exporters to pause.
	ErrBarrier = errors.New("ring: TouchDesigner's activation barrier is up")
)

// Spec is the name of a ring and the form of its frames. Pixels are packed as (height, width, channels).
type Spec struct {
	Name     string      `json:"name"`
	Height   int         `json:"height"`
	Width    int         `json:"width"`
	Channels int         `json:"channels"` // default 1
	DType    frame.DType `json:"dtype"`    // Uint8, Uint16, Int8, Int16, Int32, Float16, BFloat16 or Float32
	Slots    int         `json:"slots"`    // default 3
	// Stack is the most frames in one slot; default 1. Processes that take turns on a GPU lose a third of a
	// millisecond a turn, so high rates need stacks. A stock peer sees a slot as one tall frame.
	Stack int `json:"stack"`
	// Flags are cuda-link's hints: 0x2 says that two channels are grey and alpha, and 0x4 that four are BGRA.
	Flags uint16 `json:"flags"`
	// Detector is passed on as frame.Info.Detector; at most 16 bytes.
	Detector string `json:"detector,omitempty"`
}

// Mode says what happens when an importer falls behind.
type Mode uint32

// The modes.
const (
	Latest   Mode = iota // the exporter never waits; an importer gets the newest slot, and learns what it missed
	Lossless             // the exporter waits; each importer gets, in order, every frame since it attached
)

func (m Mode) String() string { return map[Mode]string{Latest: "latest", Lossless: "lossless"}[m] }

// MarshalText returns the name.
func (m Mode) MarshalText() ([]byte, error) { return []byte(m.String()), nil }

// Protocol is a version of cuda-link's wire format. A stock peer speaks only its own.
type Protocol string

// The protocols.
const (
	V05 Protocol = "v0.5" // cuda-link 1.x
	V06 Protocol = "v0.6" // cuda-link 2.x
)

// suffix marks the names of our own segments.
const suffix = ".photonflow"

func checkName(name string) error {
	odd := strings.ContainsFunc(name, func(r rune) bool { return r < ' ' || r > '~' || r == '/' || r == '\\' })
	if odd || strings.Trim(name, ".") == "" || len(name) > maxName || strings.Contains(name, suffix) {
		return fmt.Errorf("ring name %q: want 1 to %d ASCII characters, with no slash and no %q", name, maxName, suffix)
	}
	return nil
}

func (s Spec) withDefaults() Spec {
	s.Channels, s.Slots, s.Stack = cmp.Or(s.Channels, 1), cmp.Or(s.Slots, 3), cmp.Or(s.Stack, 1)
	return s
}

func (s Spec) check() error {
	n, err := frame.ByteSize(frame.Uint8, s.Stack, s.Height, s.Width, s.Channels, s.DType.Size())
	switch _, known := wireTypes[s.DType]; {
	case !known:
		return fmt.Errorf("elements of type %v: want uint8, uint16, int8, int16, int32, float16, bfloat16 or float32", s.DType)
	case s.Slots < 1 || s.Slots > MaxSlots:
		return fmt.Errorf("%d slots: must be 1 to %d", s.Slots, MaxSlots)
	case s.Stack < 1 || s.Stack > MaxStack:
		return fmt.Errorf("stack of %d frames: must be 1 to %d", s.Stack, MaxStack)
	case s.Height < 1 || s.Width < 1 || s.Channels < 1:
		return fmt.Errorf("frames of %d×%d×%d: height, width and channels must be at least 1", s.Height, s.Width, s.Channels)
	case err != nil || n > math.MaxUint32:
		return fmt.Errorf("%d frames of %d×%d×%d %v: a slot must be under 4 GiB", s.Stack, s.Height, s.Width, s.Channels, s.DType)
	case len(s.Detector) > len(control{}.detector):
		return fmt.Errorf("detector %q: at most %d bytes", s.Detector, len(control{}.detector))
	}
	return nil
}

func (s Spec) frameBytes() int { return s.Height * s.Width * s.Channels * s.DType.Size() }
func (s Spec) slotBytes() int  { return s.Stack * s.frameBytes() }

func named(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("ring %s: %w", name, err)
}
