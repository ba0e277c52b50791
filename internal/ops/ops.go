// Package ops has the operations that `photonflow serve` offers, each with equal results on the CPU and a GPU.
// docs/service.md defines them. No field is wider than 32 bits, because JAX has 64-bit types off by default.
package ops

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/histogram"
	"github.com/photonflow/photonflow/tesseract"
)

// Names returns the operations that NewServer knows.
func Names() []string { return []string{"double", "correct", "find", "histogram"} }

// CheckName refuses a name that is not among Names.
func CheckName(name string) error {
	if !slices.Contains(Names(), name) {
		return fmt.Errorf("operation %q: want one of %s", name, strings.Join(Names(), ", "))
	}
	return nil
}

// Server serves one of the operations.
type Server struct {
	*tesseract.Server
	kernels    kernels
	finders    spare[findKey, *findJob]
	histograms spare[histogramKey, *histogram.Histogram]
}

// NewServer returns the server of the operation with this name. It does not take over dev: close both.
func NewServer(dev *device.Device, name string, options tesseract.ServerOptions) (*Server, error) {
	if err := CheckName(name); err != nil {
		return nil, err
	}
	s := new(Server)
	err := s.kernels.load(dev)
	if err != nil {
		return nil, err
	}
	switch name {
	case "double":
		s.Server, err = tesseract.NewServer(dev, s.double(), options)
	case "correct":
		s.Server, err = tesseract.NewServer(dev, s.correct(), options)
	case "find":
		s.Server, err = tesseract.NewServer(dev, s.find(), options)
	case "histogram":
		s.Server, err = tesseract.NewServer(dev, s.histogram(), options)
	}
	if err != nil {
		_ = s.kernels.module.Close()
		return nil, err
	}
	return s, nil
}

// Close frees the server and the operation.
func (s *Server) Close() error {
	return errors.Join(s.Server.Close(), s.finders.close(), s.histograms.close(), s.kernels.module.Close())
}
