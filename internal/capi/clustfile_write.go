package capi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/output"
)

// A clustWriter writes a .clust file. To append, it copies the old frames into a new file, so that the old one and
// its sidecar stay whole until the commit.
type clustWriter struct {
	mu     sync.Mutex
	path   string
	file   *cluster.Writer
	format cluster.Format
	old    cluster.Sidecar
	idle   bool // an append that has added nothing
	ended  bool
}

func createClust(path string, format cluster.Format) (*clustWriter, error) {
	format = cluster.Format{Size: cmp.Or(format.Size, 3), DType: cmp.Or(format.DType, frame.Int32)}
	file, err := cluster.Create(path, format, cluster.WriterOptions{Force: true})
	return &clustWriter{path: path, file: file, format: format, old: cluster.Sidecar{Finished: true}}, err
}

func partialName(path string) string {
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	return path + output.Suffix
}

// appendedOrigin keeps a file's origin, as that of its first frames only.
func appendedOrigin(old cluster.Sidecar) cluster.Origin {
	const key = "first_frames"
	if old.Settings[key] != nil || len(old.Settings)+len(old.Inputs) == 0 {
		return old.Origin
	}
	return cluster.Origin{Settings: map[string]any{key: map[string]any{
		"frames": old.Frames, "settings": old.Settings, "inputs": old.Inputs,
	}}}
}

func appendClust(ctx context.Context, path string, format cluster.Format) (*clustWriter, error) {
	if info, err := os.Stat(partialName(path)); err == nil && info.Size() > 0 {
		return nil, fmt.Errorf("cannot append to %s: %s holds the data of a writer that has not ended: %w", path, partialName(path), fs.ErrExist)
	}
	before, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return createClust(path, format)
	}
	in, err := cluster.Open(output.Described(path), format)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	old, described := in.Sidecar()
	old.Finished = old.Finished || !described && len(in.Warnings()) == 0
	file, err := cluster.Create(path, in.Format(), cluster.WriterOptions{Origin: appendedOrigin(old), Force: true})
	if err != nil {
		return nil, err
	}
	w := &clustWriter{path: path, file: file, format: in.Format(), old: old, idle: true}
	// Only now are other writers locked out.
	if now, _ := os.Stat(path); !os.SameFile(before, now) {
		err = fmt.Errorf("cannot append to %s: %w", path, output.ErrBusy)
	} else {
		err = w.copyFrames(ctx, in)
	}
	if err != nil {
		w.close()
		return nil, err
	}
	return w, nil
}

func (w *clustWriter) copyFrames(ctx context.Context, in *cluster.Reader) error {
	for high := w.old.FirstNumber >> 32 << 32; ctx.Err() == nil; {
		c, err := in.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		c.Number |= high
		if err := w.file.Write(c); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (w *clustWriter) write(c cluster.Clusters) ([]frame.Warning, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.file.Write(c); err != nil {
		return nil, err
	}
	w.idle = false
	return w.file.Warnings(), nil
}

func (w *clustWriter) commit(finished bool) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.idle || w.ended {
		return nil
	}
	w.ended = true
	kept := slices.DeleteFunc(w.old.Warnings, func(old frame.Warning) bool {
		return slices.ContainsFunc(w.file.Warnings(), func(now frame.Warning) bool { return now.Code == old.Code })
	})
	return w.file.Commit(finished && w.old.Finished, kept...)
}

func (w *clustWriter) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.ended = true
	_ = w.file.Close()
	if w.idle { // the copy is of no use
		for _, path := range []string{w.path + ".json", w.path} {
			if copied, err := output.Create(path, true); err == nil { // which spares another writer's
				copied.Abort()
			}
		}
	}
}

func init() {
	type args struct {
		cluster.Format
		Path             string
		File             ref[*clustWriter]
		Number           uint64
		Append, Finished bool
	}
	slow("clust.create", func(r request, a args) (_ any, err error) {
		var w *clustWriter
		if a.Append {
			w, err = appendClust(r, a.Path, a.Format)
		} else {
			w, err = createClust(a.Path, a.Format)
		}
		if err != nil {
			return nil, err
		}
		return map[string]any{"file": owned(w, w.close), "format": w.format}, nil
	})
	quick("clust.write", func(r request, a args) (any, error) {
		c, err := r.records(a.Format)
		if err != nil {
			return nil, err
		}
		c.Number = a.Number
		return a.File.v.write(c)
	})
	slow("clust.commit", func(_ request, a args) (any, error) { return nil, a.File.v.commit(a.Finished) })
}
