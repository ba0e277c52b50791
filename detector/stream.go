package detector

import (
	"context"
	"errors"
	"time"

	"github.com/photonflow/photonflow/frame"
)

// StreamOptions say how to read a receiver's stream.
type StreamOptions struct {
	// Ports is the number of the detector's UDP ports, each of which has a socket; 0 is 1.
	Ports int
	// ADCOrder says that the detector is an old MOENCH03, whose pixels Read puts in order.
	ADCOrder bool
	// MaxLag is how far the reader may fall behind a detector before it drops frames; 0 is 100 ms, and less is never.
	MaxLag time.Duration
}

// Stream is a subscription to slsReceiver's ZeroMQ stream.
type Stream struct{}

// Subscribe returns at once, and connects to tcp://HOST:PORT whenever a receiver is there.
func Subscribe(address string, opt StreamOptions) (*Stream, error) { return nil, errors.ErrUnsupported }

// Next waits for the first frame of the next acquisition. After a refusal, it can be called again for the one after.
func (s *Stream) Next(ctx context.Context) (*Acquisition, error) { return nil, errors.ErrUnsupported }

// Connected reports whether every socket is connected. It may be called from any goroutine.
func (s *Stream) Connected() bool { return false }

// Close disconnects.
func (s *Stream) Close() error { return nil }

// Acquisition is a frame.Source that ends with the receiver's end message.
type Acquisition struct{ frame.Source }

// FileName returns the receiver's path prefix: untrusted text.
func (a *Acquisition) FileName() string { return "" }

// FileIndex returns the receiver's acquisition index.
func (a *Acquisition) FileIndex() uint64 { return 0 }

// Publisher sends frames as slsReceiver does.
type Publisher struct{}

// ReplayOptions say how to publish an acquisition.
type ReplayOptions struct {
	// Rate is in frames a second. With 0, Replay goes as fast as its subscriber and drops nothing.
	Rate float64
	// Loop starts again at the end, with frame numbers that go on rising. The source must have Seek(int) error.
	Loop bool
	// Wait holds the first frame until there is a subscriber, even with a Rate.
	Wait bool
	// FileName and FileIndex name the acquisition.
	FileName  string
	FileIndex uint64
}

// PublisherStats account for the frames of every Replay.
type PublisherStats struct {
	Sent    int `json:"sent"`
	Dropped int `json:"dropped"` // a subscriber was too far behind
	Unheard int `json:"unheard"` // there was no subscriber
}

// Listen binds a socket for each port of src's detector, from HOST:PORT on. With port 0 it finds free ones.
func Listen(address string, src frame.Source) (*Publisher, error) { return nil, errors.ErrUnsupported }

// Address returns what to give to Subscribe.
func (p *Publisher) Address() string { return "" }

// StreamOptions returns what to give to Subscribe.
func (p *Publisher) StreamOptions() StreamOptions { return StreamOptions{} }

// Replay publishes src as one acquisition, with its end message. It can be called again, with a source of the same shape.
func (p *Publisher) Replay(ctx context.Context, src frame.Source, opt ReplayOptions) error {
	return errors.ErrUnsupported
}

// Stats may be called from any goroutine.
func (p *Publisher) Stats() PublisherStats { return PublisherStats{} }

// Close disconnects.
func (p *Publisher) Close() error { return nil }
