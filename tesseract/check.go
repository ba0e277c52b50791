package tesseract

import (
	"bytes"
	"encoding/base64"
	"errors"
	"slices"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/wire"
)

// checkTransport proves that GPU memory passes both ways: it reads the client's bytes, and lends them back
// reversed. A failure is an answer too, which the client remembers.
func (s *Server) checkTransport(m *wire.Message) (tree object, release func()) {
	a, err := s.reversed(m)
	if err != nil {
		return object{"ok": false, "reason": err.Error()}, func() {}
	}
	return object{"ok": true, "array": a}, a.Release
}

func (s *Server) reversed(m *wire.Message) (none frame.Array, err error) {
	const most = 1 << 16 // clients send 256 bytes
	request, _ := m.Root.(object)
	if request["gpu_transport"] != "cuda_ipc" || !s.shares() {
		return none, errors.New("the only GPU transport is cuda_ipc, on a server that runs on a GPU under Linux")
	}
	text, _ := request["expected"].(string)
	expected, err := base64.StdEncoding.DecodeString(text)
	if err != nil || len(expected) == 0 || len(expected) > most {
		return none, errors.New("expected is not the base64 of up to 64 KiB")
	}
	if d, encoding, err := wire.Describe(request["array"]); err != nil || encoding != wire.CUDAIPC || d.DType() != frame.Uint8 || d.Size() != len(expected) {
		return none, errors.New("array is not a cuda_ipc array of as many uint8 as expected has")
	}
	theirs, err := m.Array(request["array"], frame.Uint8)
	if err != nil {
		return none, err
	}
	defer theirs.Release()
	host, err := s.core.codec.ToHost(theirs)
	if err != nil {
		return none, err
	}
	defer host.Release()
	if !bytes.Equal(host.Bytes(), expected) {
		return none, errors.New("the server read other bytes than the client shared")
	}
	slices.Reverse(host.Bytes())
	return s.core.codec.ToDevice(host, nil)
}
