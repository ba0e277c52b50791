package wire

import (
	"cmp"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/photonflow/photonflow/device"
)

// The headers of GPU exports.
const (
	ExportsHeader = "Tesseract-Exports"
	DoneHeader    = "Tesseract-Exports-Done"
)

// Holder is who a reply's GPU memory is kept for.
type Holder int

// The holders.
const (
	Acknowledging Holder = iota // a client that sent DoneHeader, even empty: until it names the id
	Silent                      // any other client: until ReleaseSilent
	Check                       // the transport check, which may never be acknowledged: the last 16
)

const maxChecks = 16

// ErrExportsFull is a reply that cannot be kept. Send its arrays through the host instead.
var ErrExportsFull = errors.New("too many GPU results are not yet acknowledged")

// ExportOptions bound the table. Zero means the default.
type ExportOptions struct {
	MaxCount int           // 1024
	MaxBytes int64         // 16 GiB
	MaxAge   time.Duration // 300 s
}

// Exports keeps the GPU memory of a server's replies while clients read it. When it is full it refuses a new
// reply: to drop an old one would let its client read another call's result.
type Exports struct {
	opts   ExportOptions
	mu     sync.Mutex
	held   map[string]*export
	checks []string // ids, oldest first
	bytes  int64
	closed bool
}

type export struct {
	buffers []*device.Buffer
	bytes   int64
	holder  Holder
	made    time.Time
	timer   *time.Timer
}

// NewExports returns an empty table.
func NewExports(o ExportOptions) *Exports {
	o = ExportOptions{cmp.Or(o.MaxCount, 1024), cmp.Or(o.MaxBytes, 16<<30), cmp.Or(o.MaxAge, 300*time.Second)}
	return &Exports{opts: o, held: map[string]*export{}}
}

// Hold takes references of its own to the GPU memory that b names, and returns the value for ExportsHeader.
func (e *Exports) Hold(b *Body, h Holder) (string, error) {
	x := &export{buffers: b.shared, holder: h, made: time.Now()}
	for _, buf := range x.buffers {
		x.bytes += int64(max(buf.Len(), gpuBlock))
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	if h == Check {
		e.checks = slices.DeleteFunc(e.checks, func(id string) bool { return e.held[id] == nil })
		if len(e.checks) == maxChecks {
			e.drop(e.checks[0])
		}
	}
	if e.closed || len(e.held) >= e.opts.MaxCount || x.bytes > e.opts.MaxBytes-e.bytes {
		return "", ErrExportsFull
	}
	for i, buf := range x.buffers {
		if err := buf.Retain(); err != nil {
			release(x.buffers[:i])
			return "", err
		}
	}
	id := rand.Text()
	x.timer = time.AfterFunc(e.opts.MaxAge, func() { e.Done(id) })
	if e.held[id], e.bytes = x, e.bytes+x.bytes; h == Check {
		e.checks = append(e.checks, id)
	}
	return id, nil
}

func (e *Exports) drop(id string) {
	if x := e.held[id]; x != nil {
		x.timer.Stop()
		release(x.buffers)
		e.bytes -= x.bytes
		delete(e.held, id)
	}
}

// Done releases the ids in the values of DoneHeader. Call it first, for a request to any route.
func (e *Exports) Done(values ...string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, value := range values {
		for id := range strings.SplitSeq(value, ",") {
			e.drop(strings.TrimSpace(id))
		}
	}
}

// ReleaseSilent is for the start of a compute request without DoneHeader.
func (e *Exports) ReleaseSilent() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for id, x := range e.held {
		if x.holder == Silent {
			e.drop(id)
		}
	}
}

// Held returns how much is kept.
func (e *Exports) Held() (count int, bytes int64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.held), e.bytes
}

// Linger waits until all that is kept has been so for age. A server that has stopped listening hears no more
// acknowledgements, and the clients of its last calls have yet to read their results.
func (e *Exports) Linger(age time.Duration) {
	var wait time.Duration
	e.mu.Lock()
	for _, x := range e.held {
		wait = max(wait, age-time.Since(x.made))
	}
	e.mu.Unlock()
	time.Sleep(wait)
}

// Close releases everything.
func (e *Exports) Close() {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.closed = true
	for id := range e.held {
		e.drop(id)
	}
}
