package npy

import (
	"archive/zip"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/input"
)

// maxExpansion is how much larger than their archive the arrays read from it may be.
const maxExpansion = 1 << 30

// WriteZip writes a .npz archive without compression. The same arrays give the same bytes.
func WriteZip(w io.Writer, arrays map[string]frame.Array) error {
	z := zip.NewWriter(w)
	for _, name := range slices.Sorted(maps.Keys(arrays)) {
		const firstDay = 1<<5 | 1 // 1980-01-01, which NumPy writes too
		member, err := z.CreateHeader(&zip.FileHeader{Name: name + ".npy", Method: zip.Store, ModifiedDate: firstDay})
		if err == nil {
			err = Write(member, arrays[name])
		}
		if err != nil {
			return fmt.Errorf("array %s: %w", name, err)
		}
	}
	return z.Close()
}

// ReadZip returns the arrays of a .npz archive by name. Given names, it reads only those, and leaves out the ones
// that the archive lacks. Its errors name the file.
func ReadZip(path string, names ...string) (map[string]frame.Array, error) {
	f, size, err := input.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	arrays, err := readZip(f, size, names)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return arrays, nil
}

func readZip(r io.ReaderAt, size int64, names []string) (map[string]frame.Array, error) {
	z, err := zip.NewReader(r, size)
	if err != nil {
		return nil, fmt.Errorf("not a whole .npz archive: %w", err)
	}
	arrays := map[string]frame.Array{}
	room := uint64(size) + maxExpansion
	for _, member := range z.File {
		name, ok := strings.CutSuffix(member.Name, ".npy")
		if !ok || len(names) > 0 && !slices.Contains(names, name) {
			continue
		}
		if member.UncompressedSize64 > room {
			return nil, fmt.Errorf("array %q: the archive expands by more than %d MiB; save it without compression", name, maxExpansion>>20)
		}
		room -= member.UncompressedSize64
		if arrays[name], err = readMember(member); err != nil {
			return nil, fmt.Errorf("array %q: %w", name, err)
		}
	}
	return arrays, nil
}

func readMember(member *zip.File) (frame.Array, error) {
	const deflateRatio = 1032 // the most that deflate can reach
	if member.UncompressedSize64/deflateRatio > member.CompressedSize64 {
		return frame.Array{}, fmt.Errorf("%d bytes cannot expand to %d", member.CompressedSize64, member.UncompressedSize64)
	}
	r, err := member.Open()
	if err != nil {
		return frame.Array{}, err
	}
	defer r.Close()
	a, err := Read(r, int64(member.UncompressedSize64))
	if err != nil {
		return frame.Array{}, err
	}
	_, err = io.Copy(io.Discard, r) // the checksum is tested at the end
	return a, err
}
