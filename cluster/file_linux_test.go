package cluster_test

import (
	"strings"
	"syscall"
	"testing"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
)

func TestFileSettingsOnAFullDisk(t *testing.T) {
	w, path := startFile(t, fileFormat, fileFrames()...)
	long := map[string]any{"note": strings.Repeat("x", 10000)}
	var was syscall.Rlimit
	fileOK(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &was))
	fileOK(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 4096, Max: was.Max}))
	err := w.SetSettings(long)
	fileOK(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &was))
	fileRefused(t, err, "a.clust.json: file too large")
	fileHolds(t, path+".partial", cluster.Format{}, fileFrames(), "partial_file")
	fileOK(t, w.Commit(true))
	fileHolds(t, path, cluster.Format{}, fileFrames(), "")
}

// No signal can be aimed between two renames, so the second is left out.
func TestFileOldDataIsNeverReadByANewSidecar(t *testing.T) {
	old := cluster.Clusters{Format: cluster.Format{Size: 3, DType: frame.Int32}, Records: make([]byte, 40)}
	for _, records := range []int{1, 2} {
		w, path := startFile(t, old.Format, old)
		fileOK(t, w.Commit(true))
		next := cluster.Clusters{Format: cluster.Format{Size: 3, DType: frame.Float32}, Records: make([]byte, 40*records)}
		w, err := cluster.Create(path, next.Format, cluster.WriterOptions{Force: true})
		fileOK(t, err)
		fileOK(t, w.Write(next))
		fileOK(t, cluster.CommitAllButData(w))

		_, _, err = readWholeFile(path, cluster.Format{})
		fileRefused(t, err, path)
		fileHolds(t, path+".partial", cluster.Format{}, []cluster.Clusters{next}, "partial_file")
	}
}
