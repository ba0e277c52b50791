package page

import (
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"time"
)

// controlRest follows each control, since one may wait for the finder's batches, and a script could call it in a loop.
const controlRest = 20 * time.Millisecond

func (s *Server) controlled(act func(*http.Request) error) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := act(r); err != nil {
			if errors.As(err, new(refusal)) {
				return err
			}
			return refuse(http.StatusConflict, "%v", err)
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
}

// button serves a control that takes no value.
func (s *Server) button(change func() error) handler {
	return s.controlled(func(*http.Request) error { return s.apply(change) })
}

// apply runs one control at a time, and sees to it that nothing from before it is served after it.
func (s *Server) apply(change func() error) error {
	s.control.Lock()
	defer s.control.Unlock()
	err := change()
	for _, f := range s.feeds {
		f.stale.Store(true)
	}
	time.Sleep(max(controlRest, statusPeriod))
	return err
}

func (s *Server) setNSigma(r *http.Request) error {
	var in struct {
		NSigma float64 `json:"n_sigma"`
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBody+1))
	if err != nil || len(body) > maxBody || json.Unmarshal(body, &in) != nil || in.NSigma <= 0 {
		return refuse(http.StatusBadRequest, `n_sigma must be a number above 0, sent as {"n_sigma": 5}`)
	}
	return s.apply(func() error { return s.engine.SetNSigma(in.NSigma) })
}
