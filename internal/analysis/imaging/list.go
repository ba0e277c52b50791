package imaging

import (
	"io"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/npy"
	"github.com/photonflow/photonflow/internal/output"
	"github.com/photonflow/photonflow/internal/photon"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
)

// Photons is the list of the photons that passed the cuts, as a structured .npy file.
var Photons = &result.Kind{
	Name: "photons", Noun: "list of photons", ScanFile: "photons.npy", ScanSwitch: "photons", StreamsSidecar: true,
	Setting: "photons", Form: "P.npy", Help: "write each photon's frame, x, y and energy, and P.npy.json beside them",
}

// A listed is one element of the list. A float32 would not hold a position to 1/65536 pixel.
type listed struct {
	frame        uint64
	x, y, energy float64
}

const listedType = "[('frame', '<u8'), ('x', '<f8'), ('y', '<f8'), ('energy', '<f8')]"

// photonLists are the open files of one run.
type photonLists struct {
	files   output.Set
	streams []*npy.Stream
	about   result.Result // for their sidecars
	rows    []listed
}

func (l *photonLists) open() bool { return len(l.streams) > 0 }

// Create implements analysis.Streamer.
func (m *Imager) Create(paths []string, _ *analysis.Run) error {
	l := &m.lists
	l.files, l.streams = output.Set{Force: m.env.Force}, nil
	for _, path := range paths {
		if err := setting.CheckExtension(path, ".npy"); err != nil {
			return setting.Usagef("cannot write %s: %w", path, err)
		}
		stream, err := npy.CreateRecordStream(path, m.env.Force, listedType)
		if err != nil {
			return err
		}
		l.files.Adopt(path, stream.File)
		l.streams = append(l.streams, stream)
		describe := func(w io.Writer, _ string) error { return result.WriteDescription(w, &l.about) }
		if err := l.files.Add([]string{path + output.SidecarSuffix}, describe); err != nil {
			return err
		}
	}
	return nil
}

func (l *photonLists) write(batch *cluster.Batch, photons []photon.Photon) error {
	if !l.open() {
		return nil
	}
	const steps = 1 << 16 // in a pixel
	l.rows = l.rows[:0]
	for f := range batch.Len() {
		clusters, err := batch.Frame(f)
		if err != nil {
			return err
		}
		for i, p := range photons[:clusters.Len()] {
			if p.Window >= 0 {
				x, y := clusters.XY(i)
				l.rows = append(l.rows, listed{clusters.Number, float64(x) + float64(p.X)/steps, float64(y) + float64(p.Y)/steps, float64(p.Energy)})
			}
		}
		photons = photons[clusters.Len():]
	}
	for _, stream := range l.streams {
		if err := stream.Append(len(l.rows), raw.Bytes(l.rows)); err != nil {
			return err
		}
	}
	return nil
}

// Update implements analysis.Streamer. A list is of no use until it is committed, so there is nothing to record.
func (*Imager) Update(*analysis.Run) error { return nil }

// Commit implements analysis.Streamer.
func (m *Imager) Commit(*analysis.Run) (names []string, own []frame.Warning, err error) {
	l := &m.lists
	for _, stream := range l.streams {
		if err := stream.Seal(); err != nil {
			return nil, nil, err
		}
	}
	l.about = result.Result{Kind: Photons}
	m.complete(&l.about, nil)
	if err := l.files.Fill(); err != nil {
		return nil, nil, err
	}
	names, err = l.files.Commit()
	return names, nil, err
}

// Abort implements analysis.Streamer.
func (m *Imager) Abort() {
	m.lists.files.Abort()
	m.lists.streams = nil
}
