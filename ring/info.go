package ring

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/photonflow/photonflow/internal/shm"
)

// Info describes a ring as it is now.
type Info struct {
	Spec
	Protocol Protocol `json:"protocol"`
	Mode     Mode     `json:"mode"`
	OnGPU    bool     `json:"on_gpu"`
	GPU      string   `json:"gpu_uuid,omitempty"`
	// Stock says that the exporter is cuda-link's or TouchDesigner's. Less is known of it then.
	Stock bool `json:"stock"`
	// State is "open", "closed", or "lost" if the exporter died. A stock one of v0.5 that died stays "open".
	State     string `json:"state"`
	PID       int    `json:"pid,omitempty"`
	Session   uint64 `json:"session"`
	Frames    uint64 `json:"frames"` // published since Session began
	Importers int    `json:"importers"`
}

// The states of a ring.
const (
	stateOpen   = "open"
	stateClosed = "closed"
	stateLost   = "lost"
)

// segments are the two segments of a ring, mapped and checked. A stock exporter's has no side.
type segments struct {
	main    *shm.Segment
	wire    wire
	side    side
	spec    Spec
	session uint64
	mode    Mode
	pid     int // of a stock exporter, if we could see it alive
}

func openSegments(name string) (_ *segments, err error) {
	s := new(segments)
	s.main, err = shm.Open(name)
	if errors.Is(err, fs.ErrPermission) {
		return nil, fmt.Errorf("%w; its writer can share it with a group of this user", err)
	}
	if err != nil {
		return nil, err
	}
	if err := s.read(name); err != nil {
		s.close()
		return nil, err
	}
	return s, nil
}

func (s *segments) read(name string) (err error) {
	if s.wire, err = parseWire(s.main.Data); err != nil {
		return err
	}
	s.session = s.wire.session()
	if s.spec, err = s.wire.spec(name); err != nil {
		return err
	}
	segment, err := shm.Open(sideName(name, s.session))
	if errors.Is(err, fs.ErrNotExist) {
		if _, ours := s.main.Named(name + suffix); s.wire.ours() || ours && s.main.Locked(0) {
			return errNotReady // one of our exporters is just arriving or leaving
		}
		// A process in another container cannot be seen, and must not be taken for dead.
		if pid := s.wire.exporterPID(); pid > 0 && shm.Alive(pid) {
			s.pid = pid
		}
		return nil
	} else if err != nil {
		return err
	}
	spec, err := parseSide(segment.Data, s.spec, s.wire.onHost)
	if err != nil || controlOf(segment.Data).wireID != s.main.ID {
		defer segment.Close()
		if err == nil && s.wire.ours() {
			return errNotReady
		}
		if !s.wire.ours() && !segment.Locked(exporterLock) {
			return nil // left by a killed exporter of ours, whose session number a stock one has used again
		}
		return errors.Join(err, errNotReady)
	}
	s.spec, s.side = spec, side{controlOf(segment.Data), segment, spec}
	s.mode = s.side.mode
	return nil
}

func (s *segments) stock() bool { return s.side.control == nil }

func (s *segments) close() {
	s.main.Close()
	s.side.segment.Close()
}

// state makes system calls, so it is not for every frame.
func (s *segments) state() string {
	if s.stock() {
		switch {
		case s.wire.shutDown():
			return stateClosed
		case s.pid != 0 && !shm.Alive(s.pid):
			return stateLost
		}
		return stateOpen
	}
	alive := s.side.segment.Locked(exporterLock) // first: an exporter closes before it lets go
	switch closed := s.side.closed.Load(); {
	case closed == closedWell:
		return stateClosed
	case closed != 0 || !alive:
		return stateLost
	}
	return stateOpen
}

func (s *segments) info() Info {
	i := Info{
		Spec: s.spec, Protocol: s.wire.protocol, Mode: s.mode, OnGPU: !s.wire.onHost, Stock: s.stock(), State: s.state(),
		PID: s.wire.exporterPID(), Session: s.session, Frames: uint64(s.wire.index().Load()),
	}
	if !s.stock() {
		i.GPU, i.PID, i.Frames, i.Importers = text(s.side.gpu[:]), int(s.side.pid), s.side.frames.Load(), s.side.importers()
	}
	return i
}

// Describe looks at a ring without attaching to it. It fails with fs.ErrNotExist if there is none.
func Describe(name string) (Info, error) {
	if err := checkName(name); err != nil {
		return Info{}, err
	}
	s, err := openSegments(name)
	if err != nil {
		return Info{}, named(name, err)
	}
	defer s.close()
	return s.info(), nil
}

// List describes the rings that this user can open. Windows cannot list them.
func List() ([]Info, error) {
	names, err := shm.List()
	var rings []Info
	for _, name := range names {
		if info, err := Describe(name); err == nil {
			rings = append(rings, info)
		}
	}
	return rings, err
}
