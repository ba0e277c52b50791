package scan

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/detector"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/setting"
)

// A stamp tells whether an input has changed. It has no folder in it, so it holds after a move.
type stamp struct {
	Files fileStamps `json:"files"`
	// Sample is a hash of the first and the last bytes of one file. It tells apart runs that differ in nothing else.
	Sample string `json:"sample"`
}

// fileStamps have the size of each file, and its time of change in nanoseconds, by its name.
type fileStamps map[string][2]int64

func (s stamp) equal(other stamp) bool {
	return s.Sample == other.Sample && maps.Equal(s.Files, other.Files)
}

// stampName returns a file's name as it comes back from JSON, which has only UTF-8.
func stampName(path string) string { return strings.ToValidUTF8(filepath.Base(path), "\ufffd") }

func stampFiles(paths []string) (fileStamps, error) {
	stamps := fileStamps{}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		stamps[stampName(path)] = [2]int64{info.Size(), info.ModTime().UnixNano()}
	}
	return stamps, nil
}

// stampOf takes its sample from the first of the files.
func stampOf(paths ...string) (s stamp, err error) {
	if s.Files, err = stampFiles(paths); err != nil || len(paths) == 0 {
		return s, err
	}
	file, size, err := input.Open(paths[0])
	if err != nil {
		return s, err
	}
	defer file.Close()
	const endBytes = 16 << 10
	hash := sha256.New()
	for _, offset := range []int64{0, max(size-endBytes, 0)} {
		if _, err := io.Copy(hash, io.NewSectionReader(file, offset, endBytes)); err != nil {
			return s, err
		}
	}
	s.Sample = hex.EncodeToString(hash.Sum(nil)[:16])
	return s, nil
}

func stampRun(meta detector.Metadata) (stamp, error) {
	files := slices.Clone(meta.Files)
	if meta.Master != "" {
		files = append(files, meta.Master)
	}
	s, err := stampOf(files...)
	s.Sample += meta.Dataset // a file can hold several runs
	return s, err
}

func stampClusters(path string) (stamp, error) {
	if _, err := os.Stat(path + output.SidecarSuffix); err == nil {
		return stampOf(path, path+output.SidecarSuffix)
	}
	return stampOf(path)
}

// stampInputs returns the stamps of the files that the settings name, by setting.
func stampInputs(spec *Spec) (map[setting.Name]stamp, error) {
	stamps := map[setting.Name]stamp{}
	for name, path := range spec.Reads() {
		var err error
		if name.Is("dark") {
			dark := Entry{Run: path}
			dark.describe(spec.Reading)
			stamps[name], err = dark.stamp, dark.err
		} else {
			stamps[name], err = stampOf(path)
		}
		if err != nil {
			return nil, err
		}
	}
	return stamps, nil
}
