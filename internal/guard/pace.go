package guard

import (
	"io"
	"net/http"
	"time"
)

// stride is how much a client must move in each period. A deadline for the whole would cut off a large transfer,
// and one for each read would let a byte at a time hold the server for good.
const stride = 256 << 10

// Exchange is a request's body and its response, both of which fail once the client stalls. The time that the
// handler spends before the first read and between writes is not counted against the client.
type Exchange struct {
	http.ResponseWriter
	// Status is the response's, or 0 before there is one. Received and Sent count the bytes of the bodies.
	Status, Received, Sent int
	// ReadErr is what ended the reading: io.EOF if all went well.
	ReadErr error

	body    io.Reader
	control *http.ResponseController
	stall   time.Duration
	due     int // the value of Received at which the next period starts
}

// Pace gives the client stall for each 256 KiB, either way, and fails a body over limit with an http.MaxBytesError.
func Pace(w http.ResponseWriter, r *http.Request, stall time.Duration, limit int) *Exchange {
	e := &Exchange{ResponseWriter: w, control: http.NewResponseController(w), stall: stall}
	if r.ContentLength == 0 || r.Body == nil {
		e.ReadErr = io.EOF
		return e
	}
	e.body = http.MaxBytesReader(w, r.Body, int64(limit))
	if r.ContentLength > int64(limit) {
		e.ReadErr = &http.MaxBytesError{Limit: int64(limit)}
	}
	// net/http reads what a handler leaves of a body, and that must end too.
	_ = e.control.SetReadDeadline(time.Now().Add(stall))
	return e
}

// Read reads the request's body.
func (e *Exchange) Read(p []byte) (n int, err error) {
	// Past the end, net/http watches the connection, and would take a deadline for the client's leaving.
	if e.ReadErr != nil {
		return 0, e.ReadErr
	}
	if e.Received >= e.due {
		e.due = e.Received + stride
		_ = e.control.SetReadDeadline(time.Now().Add(e.stall))
	}
	// A chunked body is read until p is full, which must not span more than a period.
	n, e.ReadErr = e.body.Read(p[:min(len(p), stride)])
	e.Received += n
	return n, e.ReadErr
}

// WriteHeader starts the response.
func (e *Exchange) WriteHeader(status int) {
	e.Status = status
	_ = e.control.SetWriteDeadline(time.Now().Add(e.stall))
	e.ResponseWriter.WriteHeader(status)
}

// Write adds to the response's body.
func (e *Exchange) Write(p []byte) (done int, err error) {
	if e.Status == 0 {
		e.WriteHeader(http.StatusOK)
	}
	for done < len(p) && err == nil {
		_ = e.control.SetWriteDeadline(time.Now().Add(e.stall))
		var n int
		n, err = e.ResponseWriter.Write(p[done:min(done+stride, len(p))])
		done += n
	}
	e.Sent += done
	return done, err
}

// Unwrap is for http.ResponseController.
func (e *Exchange) Unwrap() http.ResponseWriter { return e.ResponseWriter }
