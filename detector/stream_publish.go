package detector

import (
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/zmtp"
)

const (
	maxSubscribers = 16      // connections to one port
	maxQueueBytes  = 1 << 30 // of frames that wait for one subscriber
)

// Publisher sends frames as slsReceiver does, on a ZeroMQ PUB socket for each port.
type Publisher struct {
	address   string
	shape     streamShape
	listeners []net.Listener
	closed    context.Context
	close     context.CancelFunc
	workers   sync.WaitGroup
	failed    fault.First // a worker's panic, which closes the publisher
	replaying sync.Mutex

	mu      sync.Mutex
	changed sync.Cond       // a subscriber came or went, or a message left a queue
	subs    [][]*subscriber // of each port
	spare   []*block
	stats   PublisherStats
}

// PublisherStats account for the frames of every Replay.
type PublisherStats struct {
	Sent    int `json:"sent"`
	Dropped int `json:"dropped"` // a subscriber was too far behind, or left with the frame in its queue
	Unheard int `json:"unheard"` // a port had no subscriber
}

type subscriber struct {
	queue  chan message
	queued int  // those and the one being written
	full   bool // as in libzmq, it takes nothing until half its queue has gone
}

// message is a port's share of a frame in a block, or with no block the end message.
type message struct {
	head, image []byte
	block       *block
	frame       int
}

// Listen binds a socket for each port of src's detector, from HOST:PORT on. With port 0 it finds free ones.
// An slsReceiver run with no ROI keeps its ports; any other source has one.
func Listen(address string, src frame.Source) (*Publisher, error) {
	shape, err := shapeOf(src)
	if err != nil {
		return nil, err
	}
	host, base, err := splitAddress(address, shape.ports())
	if err != nil {
		return nil, err
	}
	p := &Publisher{shape: shape, subs: make([][]*subscriber, shape.ports())}
	p.changed.L = &p.mu
	const tries = 50
	for try := 0; p.listeners == nil; try++ {
		if p.listeners, err = listenRow(host, base, shape.ports()); err != nil && (base != 0 || try == tries) {
			return nil, err
		}
	}
	p.address = "tcp://" + net.JoinHostPort(host, strconv.Itoa(p.listeners[0].Addr().(*net.TCPAddr).Port))
	p.closed, p.close = context.WithCancel(context.Background())
	for port, l := range p.listeners {
		p.start(func() { p.accept(port, l) })
	}
	return p, nil
}

// start runs work on a goroutine that Close waits for.
func (p *Publisher) start(work func()) {
	p.workers.Go(func() { p.guard(work) })
}

// guard runs work. A panic in it disconnects every subscriber, and is the error of Replay and of Close.
func (p *Publisher) guard(work func()) {
	if err := fault.Try(work); err != nil {
		p.failed.Keep(err)
		p.close()
	}
}

func listenRow(host string, base, ports int) (row []net.Listener, err error) {
	for range ports {
		l, err := net.Listen("tcp", net.JoinHostPort(host, strconv.Itoa(base)))
		if err != nil {
			for _, l := range row {
				l.Close()
			}
			return nil, fmt.Errorf("cannot publish: %w", err)
		}
		row, base = append(row, l), l.Addr().(*net.TCPAddr).Port+1
	}
	return row, nil
}

// Address returns what to give to Subscribe.
func (p *Publisher) Address() string { return p.address }

// StreamOptions returns what to give to Subscribe.
func (p *Publisher) StreamOptions() StreamOptions {
	return StreamOptions{UDPPorts: p.shape.ports(), ADCOrder: p.shape.adcOrder}
}

// Stats may be called from any goroutine.
func (p *Publisher) Stats() PublisherStats {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.stats
}

// Close disconnects, and ends a Replay in progress.
func (p *Publisher) Close() error {
	p.close()
	for _, l := range p.listeners {
		l.Close()
	}
	p.workers.Wait()
	return p.failed.Err()
}

func (p *Publisher) accept(port int, l net.Listener) {
	places := make(chan struct{}, maxSubscribers)
	for p.closed.Err() == nil {
		c, err := l.Accept()
		if err != nil {
			time.Sleep(pollTime)
			continue
		}
		select {
		case places <- struct{}{}:
			p.start(func() {
				p.serve(port, c)
				<-places
			})
		default:
			c.Close()
		}
	}
}

// highWater is the most frames that wait for a subscriber.
func (p *Publisher) highWater() int {
	return max(2, min(senderQueue, maxQueueBytes/p.shape.frameBytes()))
}

func (p *Publisher) serve(port int, c net.Conn) {
	defer c.Close()
	defer context.AfterFunc(p.closed, func() { c.Close() })()
	z, err := zmtp.Publish(c)
	if err != nil {
		return
	}
	sub := &subscriber{queue: make(chan message, p.highWater()+1)} // and an end message
	p.mu.Lock()
	p.subs[port] = append(p.subs[port], sub)
	p.changed.Broadcast()
	p.mu.Unlock()
	defer p.unsubscribe(port, sub)
	p.start(func() { p.write(c, sub) })
	for err == nil {
		_, _, err = z.Next()
	}
}

// unsubscribe lets the subscriber's writer end, once that has emptied the queue.
func (p *Publisher) unsubscribe(port int, sub *subscriber) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.subs[port] = slices.DeleteFunc(p.subs[port], func(s *subscriber) bool { return s == sub })
	close(sub.queue)
	p.changed.Broadcast()
}

// write sends a subscriber's messages. After an error or a panic it still empties the queue, which holds frames.
func (p *Publisher) write(c net.Conn, sub *subscriber) {
	var parts [2][]byte
	var rest net.Buffers
	broken := false
	for m := range sub.queue {
		written := false
		if !broken {
			p.guard(func() {
				parts = [2][]byte{m.head, m.image}
				rest = parts[:]
				_, err := rest.WriteTo(c)
				written = err == nil
			})
		}
		if !written && !broken {
			broken = true
			c.Close()
		}
		p.guard(func() { p.dequeue(sub, m, written) })
	}
}

// dequeue accounts for a message that has left its subscriber's queue.
func (p *Publisher) dequeue(sub *subscriber, m message, written bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sub.queued--
	p.changed.Broadcast()
	if m.block == nil {
		return
	}
	if f := &m.block.frames[m.frame]; !written && f.sent {
		f.sent = false
		p.stats.Sent--
		p.stats.Dropped++
	}
	p.release(m.block)
}

// release drops a reference to a block, under p.mu.
func (p *Publisher) release(b *block) {
	if b.refs--; b.refs == 0 {
		if b.held != nil {
			b.held.Release()
		}
		b.held, p.spare = nil, append(p.spare, b)
	}
}

// await waits under p.mu until every port has a subscriber, if heard, and no queue has over most messages.
// The end of ctx must wake p.changed.
func (p *Publisher) await(ctx context.Context, heard bool, most int) error {
	for ; ctx.Err() == nil; p.changed.Wait() {
		ready := true
		for _, subs := range p.subs {
			ready = ready && (!heard || len(subs) > 0)
			for _, sub := range subs {
				ready = ready && sub.queued <= most
			}
		}
		if ready {
			return nil
		}
	}
	return ctx.Err()
}

func (p *Publisher) wake() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.changed.Broadcast()
}

// send queues a frame for every subscriber that has room, under p.mu.
func (p *Publisher) send(b *block, i int) {
	unheard, dropped := false, false
	for port, subs := range p.subs {
		unheard = unheard || len(subs) == 0
		share := &b.shares[i*len(p.subs)+port]
		for _, sub := range subs {
			if sub.full = sub.queued >= p.highWater() || sub.full && sub.queued > p.highWater()/2; sub.full {
				dropped = true
				continue
			}
			sub.queued, b.refs = sub.queued+1, b.refs+1
			sub.queue <- message{share.head, share.image, b, i}
		}
	}
	switch b.frames[i].sent = !unheard && !dropped; {
	case unheard:
		p.stats.Unheard++
	case dropped:
		p.stats.Dropped++
	default:
		p.stats.Sent++
	}
}

// end queues the end message of so many frame numbers, and waits for the queues to empty.
func (p *Publisher) end(ctx context.Context, frames uint64) error {
	defer context.AfterFunc(ctx, p.wake)()
	p.mu.Lock()
	defer p.mu.Unlock()
	text := fmt.Sprintf(`%s, "addJsonHeader": {"photonflowFrames":"%d" } }`+"\n", strings.TrimSuffix(endMessage, "}\n"), frames)
	head := append(zmtp.AppendPart(nil, len(text), false), text...)
	for _, sub := range slices.Concat(p.subs...) {
		if sub.queued < cap(sub.queue) {
			sub.queued++
			sub.queue <- message{head: head}
		}
	}
	return p.await(ctx, false, 0)
}

// Clients read every field, also of this message.
const endMessage = `{"jsonversion":5, "bitmode":0, "fileIndex":0, "detshape":[0, 0], "shape":[0, 0], "size":0, "acqIndex":0, ` +
	`"frameIndex":0, "progress":0, "fname":"", "data":0, "completeImage":0, "frameNumber":0, "expLength":0, "packetNumber":0, ` +
	`"detSpec1":0, "timestamp":0, "modId":0, "row":0, "column":0, "detSpec2":0, "detSpec3":0, "detSpec4":0, "detType":0, ` +
	`"version":0, "flipRows":0, "quad":0, "rx_roi":[0, 0, 0, 0]}` + "\n"
