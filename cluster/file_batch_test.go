package cluster_test

import (
	"io"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
)

// readBatches returns the frames of a file with these bytes, how many each batch had, and the error that ended them.
func readBatches(t *testing.T, content string, room *device.Buffer) (frames []cluster.Clusters, lengths []int, err error) {
	path := filepath.Join(t.TempDir(), "a.clust")
	ok(t, os.WriteFile(path, []byte(content), 0o666))
	r := must(cluster.Open(path, fileFormat))
	defer r.Close()
	for {
		batch, err := r.ReadBatch(room)
		if err != nil {
			return frames, lengths, err
		}
		frames = append(frames, must(batch.Clone())...)
		lengths = append(lengths, batch.Len())
		batch.Release()
	}
}

func TestReadBatchFillsItsRoom(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		// The three frames have 12, 0 and 24 bytes of records.
		for size, want := range map[int][]int{1: {2, 1}, 12: {2, 1}, 35: {2, 1}, 36: {3}, 1000: {3}} {
			room := must(dev.AllocHost(size))
			frames, lengths, err := readBatches(t, fileBytes, room)
			wantErr(t, err, io.EOF)
			if diff := cmp.Diff(fileFrames(), frames, cmpopts.EquateEmpty()); diff != "" || !slices.Equal(lengths, want) {
				t.Errorf("room for %d bytes: batches of %v frames, want %v\n%s", size, lengths, want, diff)
			}
			room.Release()
			if dev.IsGPU() && !room.Released() { // the CPU's memory is not counted
				t.Errorf("room for %d bytes: a reference to it is left", size)
			}
		}
	})
}

func TestReadBatchGivesTheFramesBeforeACut(t *testing.T) {
	frames, _, err := readBatches(t, fileBytes[:len(fileBytes)-1], device.Wrap(make([]byte, 100)))
	fileRefused(t, err, "need 24 bytes, and 23 are left")
	if diff := cmp.Diff(fileFrames()[:2], frames, cmpopts.EquateEmpty()); diff != "" {
		t.Error(diff)
	}
	_, _, err = readBatches(t, fileBytes, nil)
	fileRefused(t, err, "host buffer")
}
