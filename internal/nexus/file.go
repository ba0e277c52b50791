// Package nexus writes NeXus files: frames as NXmx, and the results of a job as NXdata groups.
// docs/nexus.md has their layout.
package nexus

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/output"
)

// The attributes of the root.
const (
	creator                 = "photonflow"
	formatVersion           = 1
	kindFrames, kindResults = "frames", "results"
)

// Extensions are those that the files may have.
var Extensions = []string{".h5", ".nxs"}

// Check returns an error if there is no libhdf5 to write that file with.
func Check(path string) error {
	if _, err := hdf5.Load(); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	return nil
}

// A file is what both sorts of file share: an entry, written into an output's partial file.
type file struct {
	*hdf5.Writer
	out *output.File
	// aside, if set, is the file that the library writes, to be copied into the output at the end.
	aside string
}

func newFile(out *output.File, kind string) (*file, error) {
	f := &file{out: out}
	var err error
	if f.Writer, err = hdf5.Create(out.Name()); err != nil {
		// The output's lock keeps out a library that wants a lock of its own, and on Windows any.
		f.aside = out.Name() + output.Suffix
		_ = os.Remove(f.aside) // that of a killed run
		if f.Writer, err = hdf5.Create(f.aside); err != nil {
			_ = os.Remove(f.aside)
			return nil, err
		}
	}
	f.Attach("/", hdf5.Attrs{
		"NX_class": "NXroot", "default": "entry",
		"creator": creator, "kind": kind, "format_version": formatVersion,
	})
	f.group("/entry", "NXentry")
	return f, nil
}

func (f *file) group(name, class string) { f.Group(name, hdf5.Attrs{"NX_class": class}) }

// A Record says how a file was made.
type Record struct {
	Finished bool // its run was not stopped early
	Frames   int
	Inputs   map[string]string // the files that were read, by their role; may be nil
	Settings map[string]any
	Warnings []frame.Warning
}

// close adds the record, and leaves the whole file under the output's partial name.
func (f *file) close(r Record) error {
	if r.Settings == nil {
		r.Settings = map[string]any{}
	}
	warnings := append([]frame.Warning{}, r.Warnings...) // a list, and never null
	texts := map[string]any{"settings": r.Settings, "warnings": warnings}
	if r.Inputs != nil {
		texts["inputs"] = r.Inputs
	}
	f.group("/entry/process", "NXprocess")
	f.Write("/entry/process/program", creator, nil)
	f.Write("/entry/process/finished", r.Finished, nil)
	f.Write("/entry/process/frames", r.Frames, nil)
	for _, name := range slices.Sorted(maps.Keys(texts)) {
		text, err := json.Marshal(texts[name])
		if err != nil {
			return fmt.Errorf("its %s: %w", name, err)
		}
		f.Write("/entry/process/"+name, string(text), nil)
	}
	if err := f.Flush(); err != nil {
		return err
	}
	if err := f.Close(); err != nil || f.aside == "" {
		return err
	}
	whole, err := os.Open(f.aside)
	if err != nil {
		return err
	}
	_, err = io.Copy(f.out, whole)
	return cmp.Or(err, whole.Close(), os.Remove(f.aside))
}

// discard frees the library's file after a failure. The output stays the caller's to abort.
func (f *file) discard() {
	// The library writes as it closes, and holds on to a file for good if that fails. On a full
	// disk, emptying the file makes room.
	if f.aside == "" {
		_ = f.out.Truncate(0)
		_ = f.Close()
		return
	}
	_ = os.Truncate(f.aside, 0)
	_ = f.Close()
	_ = os.Remove(f.aside)
}
