// Package result is the one form of what analyses give: a named array with its axes, and what is known of how it was
// made. A result is written in the format that a file's extension names, and results of one kind can be added.
package result

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
)

// A Kind is one sort of result, such as a spectrum. The analysis that makes it defines it, and the front ends loop
// over the kinds.
type Kind struct {
	Name string // in JSON, in Python, and in the page's routes
	Noun string // in messages

	// The setting that names its files.
	Setting    setting.Name
	Form, Help string
	// ScanFile is its name in the folder of a scan's run, or "" if a scan leaves it out.
	ScanFile string
	// ScanSwitch, if set, is the setting that asks a scan for it.
	ScanSwitch setting.Name

	// Formats write it, by the extension of the file. A kind with none is streamed: its analysis writes the files
	// during the run.
	Formats map[string]WriteFunc
	// Sidecar, if set, writes the JSON file that goes beside each of its files but a picture, after them.
	Sidecar WriteFunc
	// Archive, if set, returns all the arrays of its .npz file. Python gets them too, and can pass them back.
	Archive func(*Result) (map[string]frame.Array, error)
	// Streams are the extensions of a streamed kind's files. With none, any name will do.
	Streams []string
	// StreamsSidecar says that those files have a sidecar. With Streams, only .npy files do.
	StreamsSidecar bool
	// Saturates says that a frame adds at most one to a count, which stops at its type's maximum.
	Saturates bool
	// Small says that it is small enough to be handed to Go, to Python and to the page.
	Small bool

	// Read, if set, says that results of this kind can be added. It returns nil, and no error, for a file of
	// another kind. Open fills in the Kind and the Path of what it returns.
	Read func(*File) (*Result, error)
	// MustAgree are the settings that must be equal in results that are added.
	MustAgree []string
	// Compare, if set, warns of differences between two results that can be added nevertheless.
	Compare func(a, b *Result) []frame.Warning
	// Describe, if set, gives its part of a summary: keys of the JSON, and lines of text.
	Describe func(*Result) (map[string]any, report.Lines)
}

// A WriteFunc writes a result in one format.
type WriteFunc func(io.Writer, *Result) error

// One returns the noun with its article, as in "an image".
func (k *Kind) One() string {
	if strings.ContainsAny(k.Noun[:1], "aeiou") {
		return "an " + k.Noun
	}
	return "a " + k.Noun
}

// Streamed reports whether the kind's analysis writes its files.
func (k *Kind) Streamed() bool { return k.Formats == nil }

// Extensions returns those that its files may have. With none, any name will do.
func (k *Kind) Extensions() []string {
	return append(slices.Sorted(maps.Keys(k.Formats)), k.Streams...)
}

// IsPicture reports whether a file only shows a result, which cannot be read back from it.
func IsPicture(path string) bool { return setting.Extension(path) == ".png" }

// HasSidecar reports whether a file of this kind with that name has one.
func (k *Kind) HasSidecar(path string) bool {
	if k.Streams != nil {
		return k.StreamsSidecar && setting.Extension(path) == ".npy"
	}
	return k.StreamsSidecar || k.Sidecar != nil && !IsPicture(path)
}

// Files returns the paths, each followed by that of its sidecar if the kind has one.
func (k *Kind) Files(paths ...string) (files []string) {
	for _, path := range paths {
		files = append(files, path)
		if k.HasSidecar(path) {
			files = append(files, path+output.SidecarSuffix)
		}
	}
	return files
}

// Create adds to a set the files of a result, which get returns when the set is filled.
func (k *Kind) Create(set *output.Set, path string, get func() (*Result, error)) error {
	writes := []WriteFunc{k.Formats[setting.Extension(path)], k.Sidecar}
	if writes[0] == nil {
		return setting.Usagef("cannot write %s: %w", path, setting.CheckExtension(path, k.Extensions()...))
	}
	for i, file := range k.Files(path) {
		err := set.Add([]string{file}, func(w io.Writer, _ string) error {
			r, err := get()
			if err != nil {
				return err
			}
			return writes[i](w, r)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// A Result is an array that an analysis has made, or that a file holds.
type Result struct {
	Kind   *Kind
	Path   string // of the file that it was read from
	Title  string // for a picture
	Label  string // what the values are, such as "clusters"
	DType  frame.DType
	Axes   []Axis
	Values Values
	Outside
	// Mask, for an image of the frames' shape, is nil or marks the pixels that were ignored.
	Mask []uint8
	// Windows are the ranges of energy that select its clusters, or that a picture of a spectrum marks.
	Windows [][2]float64

	// The rest is known only for some kinds.

	Frames uint64
	// Saturated is how many counts are at the maximum of their type. Writing the counts finds that out.
	Saturated int
	Settings  map[string]any
	Inputs    map[string]string
	Stretches []Stretch
	Merged    []string // the files that were added to make it
	// Unfinished says that its run was stopped early.
	Unfinished bool
	Warnings   []frame.Warning
}

// Outside counts the values that are in no bin of the last axis.
type Outside struct {
	Below uint64 `json:"below"`
	Above uint64 `json:"above"`
	NaN   uint64 `json:"nan"`
}

// A Stretch is the frames of one run that a result holds. Sums pass it on, to find frames that count twice.
type Stretch struct {
	Data       string `json:"data"`
	Time       string `json:"time"` // tells apart runs that had the same name
	FrameRange [2]int `json:"frame_range"`
}

// An Axis has equal bins over [Lo, Hi).
type Axis struct {
	Name  string  `json:"-"` // in a NeXus file
	Label string  `json:"-"`
	Unit  string  `json:"-"`
	Bins  int     `json:"bins"`
	Lo    float64 `json:"lo"`
	Hi    float64 `json:"hi"`
	// DType is that of the arithmetic that bins values, to which Lo and Hi are rounded. It is 0 for an axis of pixels.
	DType frame.DType `json:"dtype"`
}

// PixelAxes returns the axes of an image.
func PixelAxes(rows, cols int) []Axis {
	return []Axis{
		{Name: "y", Label: "Row (y)", Unit: "pixel", Bins: rows, Hi: float64(rows)},
		{Name: "x", Label: "Column (x)", Unit: "pixel", Bins: cols, Hi: float64(cols)},
	}
}

func (a Axis) String() string {
	if a.Unit == "keV" {
		return fmt.Sprintf("%d bins over %v:%v keV", a.Bins, a.Lo, a.Hi)
	}
	if a.DType == frame.Float32 {
		return fmt.Sprintf("%d bins over %v:%v in float32", a.Bins, float32(a.Lo), float32(a.Hi))
	}
	return fmt.Sprintf("%d bins over %v:%v in float64", a.Bins, a.Lo, a.Hi)
}

// Shape returns the dimensions of the array.
func (r *Result) Shape() []int {
	shape := make([]int, len(r.Axes))
	for i, a := range r.Axes {
		shape[i] = a.Bins
	}
	return shape
}

// Values are the elements of a result, in C order. They need not fit in memory.
type Values interface {
	// Pieces passes them to yield in order. A piece is valid until yield returns.
	Pieces(yield func(piece []byte) error) error
}

// Memory is values that are in memory.
type Memory []byte

// Pieces implements Values.
func (m Memory) Pieces(yield func([]byte) error) error { return yield(m) }

// Of returns a result in memory, which shares values.
func Of[T frame.Element](kind *Kind, values []T, axes ...Axis) *Result {
	return &Result{Kind: kind, DType: frame.DTypeOf[T](), Axes: axes, Values: Memory(raw.Bytes(values))}
}

// Array returns the values in memory, with no copy if they are there already.
func (r *Result) Array() (frame.Array, error) {
	all, inMemory := r.Values.(Memory)
	if !inMemory {
		size, _ := frame.ByteSize(r.DType, r.Shape()...)
		all = aligned(size)[:0]
		err := r.Values.Pieces(func(piece []byte) error {
			all = append(all, piece...)
			return nil
		})
		if err != nil {
			return frame.Array{}, err
		}
	}
	return frame.FromBuffer(device.Wrap(all), 0, r.DType, r.Shape()...)
}

// Data is Array as a slice. T must be the result's type.
func Data[T frame.Element](r *Result) ([]T, error) {
	a, err := r.Array()
	if err != nil {
		return nil, err
	}
	return frame.Data[T](a)
}
