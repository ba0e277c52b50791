package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"strings"
	"sync/atomic"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/track"
)

// HoldsClusters goes by the name, or by a sidecar, since a .clust file has no magic number.
func HoldsClusters(path string) bool {
	final, _ := strings.CutSuffix(path, output.Suffix)
	switch setting.Extension(final) {
	case ".clust", ".clust2":
		return true
	case ".npy", ".raw", ".dat", ".json", ".npz", ".tif", ".tiff", ".h5", ".hdf5", ".nxs":
		return false
	}
	_, err := os.Stat(final + ".json" + path[len(final):])
	return err == nil
}

// Clusters is a .clust file as a Sequence. It has no frames to read, but batches; its positions count its frames.
type Clusters struct {
	reader   *cluster.Reader
	info     frame.Info
	sidecar  cluster.Sidecar // zero if there is none
	from, to int             // a to of 0 is the file's end

	position atomic.Int64
	ended    bool
	highBits uint64 // of the frame numbers, of which the file has only the low 32
	lastLow  uint64
}

// OpenClusters opens a .clust file. What its sidecar does not say comes from format and from opt's shape.
func OpenClusters(path string, format cluster.Format, opt Options) (*Clusters, error) {
	reader, err := cluster.Open(output.Described(path), format)
	if err != nil {
		return nil, err
	}
	c := &Clusters{reader: reader, from: opt.From, to: opt.To}
	c.sidecar, _ = reader.Sidecar()
	c.highBits, c.lastLow = c.sidecar.FirstNumber&^math.MaxUint32, c.sidecar.FirstNumber&math.MaxUint32
	c.info = frame.Info{Name: path, DType: frame.Uint16, Frames: -1}
	if c.sidecar.Frames > 0 && !strings.HasSuffix(path, output.Suffix) {
		c.to = min(cmp.Or(c.to, c.sidecar.Frames), c.sidecar.Frames)
		c.info.Frames = max(c.to-c.from, 0)
	}
	if err := c.setShape(opt); err != nil {
		_ = reader.Close()
		return nil, err
	}
	return c, nil
}

func (c *Clusters) setShape(opt Options) error {
	rows, _ := c.sidecar.Settings["rows"].(float64)
	cols, _ := c.sidecar.Settings["cols"].(float64)
	info := &c.info
	info.Rows, info.Cols = cmp.Or(int(rows), opt.Rows), cmp.Or(int(cols), opt.Cols)
	switch {
	case info.Rows == 0:
		return setting.Errorf("%s does not say how large its frames are; give %v ROWSxCOLS, and %v and %v unless its records are 3×3 int32",
			info.Name, setting.Name("shape"), setting.Name("size"), setting.Name("dtype"))
	case opt.Rows != 0 && (opt.Rows != info.Rows || opt.Cols != info.Cols):
		return fmt.Errorf("%s: the frames are %dx%d, not the %dx%d given as their shape", info.Name, info.Rows, info.Cols, opt.Rows, opt.Cols)
	}
	if err := track.CheckShape(info.Rows, info.Cols); err != nil {
		return fmt.Errorf("%s: %w", info.Name, err)
	}
	return nil
}

// Format returns the layout of the records.
func (c *Clusters) Format() cluster.Format { return c.reader.Format() }

// Settings returns those with which the clusters were found, as far as they are known.
func (c *Clusters) Settings() map[string]any { return c.sidecar.Settings }

// HasSidecar reports whether the format and the shape are known, and not only the user's word.
func (c *Clusters) HasSidecar() bool { return c.sidecar.FormatVersion > 0 }

// Unfinished reports whether the run that made the file was stopped early, or is still under way.
func (c *Clusters) Unfinished() bool {
	return strings.HasSuffix(c.info.Name, output.Suffix) || c.HasSidecar() && !c.sidecar.Finished
}

// ReadBatch returns the next frames' clusters, as cluster.Reader does, with all 64 bits of their numbers.
func (c *Clusters) ReadBatch(room *device.Buffer) (*cluster.Batch, error) {
	for {
		if c.to > 0 && c.Tell() >= c.to && c.to != c.sidecar.Frames { // at its real end, the reader checks the file
			c.ended = true
			return nil, io.EOF
		}
		whole, err := c.reader.ReadBatch(room)
		if err != nil {
			c.ended = errors.Is(err, io.EOF)
			return nil, err
		}
		wanted, err := c.trim(whole)
		whole.Release()
		if wanted != nil || err != nil {
			return wanted, err
		}
	}
}

// trim returns the frames of the next batch that lie between the positions, or nil if none does.
func (c *Clusters) trim(whole *cluster.Batch) (*cluster.Batch, error) {
	numbers, counts := c.widen(whole.Numbers()), whole.Counts()
	position := int(c.position.Load())
	first, end := min(max(c.from-position, 0), len(counts)), len(counts)
	if c.to > 0 {
		end = max(min(end, c.to-position), 0)
	}
	c.position.Add(int64(end))
	if first >= end {
		return nil, nil
	}
	records, err := whole.Records()
	if err != nil {
		return nil, err
	}
	if records, err = records.Slice(total(counts[:first]), total(counts[:end])); err != nil {
		return nil, err
	}
	return cluster.NewBatch(whole.Format(), numbers[first:end], counts[first:end], records)
}

func total(counts []int) (sum int) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

// widen takes a large step back for a carry into the high bits.
func (c *Clusters) widen(low []uint64) []uint64 {
	numbers := make([]uint64, len(low))
	for i, n := range low {
		if c.lastLow > n+math.MaxInt32 {
			c.highBits += math.MaxUint32 + 1
		}
		c.lastLow = n
		numbers[i] = c.highBits + n
	}
	return numbers
}

// Stats passes on the warnings of the run that made the file, which hold for all that is made of it.
func (c *Clusters) Stats() frame.SourceStats {
	warnings := c.reader.Warnings()
	for _, w := range c.sidecar.Warnings {
		warnings = append(warnings, report.Warningf(w.Code, "%s: %s", c.info.Name, w.Message))
	}
	return frame.SourceStats{Delivered: max(int(c.position.Load())-c.from, 0), Warnings: warnings}
}

// End implements Sequence.
func (c *Clusters) End() int {
	switch {
	case c.ended:
		return c.Tell()
	case c.to > 0:
		return c.to
	}
	return -1
}

// Read implements Sequence.
func (c *Clusters) Read(context.Context, frame.Array) (frame.Stack, error) {
	return frame.Stack{}, fmt.Errorf("%s holds clusters, and no frames", c.info.Name)
}

func (c *Clusters) Info() frame.Info                           { return c.info }
func (c *Clusters) Traits() Traits                             { return Traits{Lends: true, Files: []string{c.info.Name}} }
func (c *Clusters) Join(context.Context, *device.Device) error { return nil }
func (c *Clusters) Tell() int                                  { return max(int(c.position.Load()), c.from) }
func (c *Clusters) Seek(int) error                             { return errors.ErrUnsupported }
func (c *Clusters) Broken() error                              { return nil }
func (c *Clusters) Close() error                               { return c.reader.Close() }
