// Package cluster finds photon clusters in the frames of a charge-integrating detector, and reads and writes them
// in aare's .clust format.
//
// A Finder is trained on dark frames, and then tracks the pedestal as it searches. Its results are the same, byte
// for byte, on the CPU and on a GPU, however the frames are batched. docs/algorithm.md defines them.
package cluster

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/stage"
	"github.com/photonflow/photonflow/internal/track"
	"github.com/photonflow/photonflow/pedestal"
)

// Errors of use, for errors.Is. A released View gives device.ErrReleased.
var (
	ErrStaleTicket = errors.New("cluster: the ticket was already collected, or is another finder's")
	ErrBusy        = errors.New("cluster: too many batches in flight")

	errClosed = fmt.Errorf("cluster: finder %w", device.ErrReleased)
)

// Finder finds clusters in uint16 frames of one shape. Its methods may be called from several goroutines; frames
// count in the order in which they are submitted.
type Finder struct {
	cfg      *config
	dev      *device.Device
	engine   engine
	streams  streams
	timers   stage.Timers
	uploader *stage.Uploader
	records  *stage.Pool

	mu       sync.Mutex // guards the engine and the rest of this group
	closed   bool
	trained  *pedestal.Pedestal
	shared   bool    // trained may be read outside the mutex, so it must not change
	tracking bool    // the engine has started from the trained pedestal as it now is
	origin   *origin // nil until tracking first starts
	nSigma   float64
	length   int
	clock    track.Clock
	slots    []*slot

	timedFrames int
	lastSettled chan struct{} // of the last batch that the CPU searched in the background

	turn      chan struct{}  // held by the one Views that runs
	queue     chan func()    // to the goroutine that settles a GPU's batches
	unsettled sync.WaitGroup // the steps in the queue, or the CPU's background batches
	readers   sync.WaitGroup // snapshots that still use the engine
	statsRoom sync.Pool      // of *statsPlanes
	monitor   tally
	broken    atomic.Pointer[error] // a search that failed part-way, after which no result could be trusted
}

// NewFinder returns an untrained finder for frames of rows×cols pixels. It does not take over dev: close both.
func NewFinder(dev *device.Device, rows, cols int, opt Options) (*Finder, error) {
	cfg, err := newConfig(rows, cols, opt)
	if err != nil {
		return nil, err
	}
	if dev == nil {
		return nil, errors.New("cluster: no device")
	}
	f := &Finder{cfg: cfg, dev: dev, nSigma: cfg.NSigma, length: cfg.Batch, timers: stage.NewTimers(dev, cfg.Timing)}
	f.clock, f.turn = track.Clock{Epoch: cfg.epoch(), Lap: lapFrames}, make(chan struct{}, 1)
	f.monitor.judge = cfg.surveyor.NewJudge(cfg.Size)
	checks := pedestal.Options{
		Window: cfg.PedestalWindow, Mask: cfg.Mask, GainBits: cfg.GainBits, Threads: cfg.Threads,
		CommonMode: cfg.CommonMode, Negative: cfg.Negative, Lit: cfg.LitDarks,
	}
	if f.trained, err = pedestal.New(rows, cols, checks); err != nil {
		return nil, err
	}
	if err := f.start(); err != nil {
		_ = f.Close()
		return nil, err
	}
	return f, nil
}

func (f *Finder) start() (err error) {
	switch {
	case f.dev.IsGPU() && f.cfg.Reference:
		return errors.New("cluster: the reference code runs on the CPU only")
	case f.cfg.Reference:
		f.engine = newReference(f.cfg)
	case !f.dev.IsGPU():
		f.engine, err = newCPU(f.cfg, fastestKernels(f.cfg.format))
	default:
		if err = f.streams.open(f.dev, f.cfg.Streams); err == nil {
			f.engine, err = newCUDA(f.cfg, f.dev, f.streams, f.timers)
		}
	}
	if err != nil {
		return err
	}
	f.uploader = stage.NewUploader(f.dev, f.streams.upload, f.cfg.Threads)
	f.uploader.Timer = f.timers.Upload
	f.records = stage.NewPool(f.dev.AllocHost)
	if f.cfg.Records == OnDevice {
		f.records = stage.NewPool(f.dev.Alloc)
	}
	if f.dev.IsGPU() {
		const snapshots = 8 // that can wait beside the batches without blocking a Submit
		f.queue = make(chan func(), f.cfg.InFlight+snapshots)
		go func() {
			for step := range f.queue {
				step()
				f.unsettled.Done()
			}
		}()
	}
	return nil
}

// lock takes the mutex of a finder that is still open.
func (f *Finder) lock() error {
	f.mu.Lock()
	if f.closed {
		f.mu.Unlock()
		return errClosed
	}
	return nil
}

// inTurn runs step, which must not panic, after those given before it. On a GPU it does not wait for that. The caller
// holds the mutex.
func (f *Finder) inTurn(step func()) {
	if f.queue == nil {
		f.unsettled.Wait()
		step()
		return
	}
	f.unsettled.Add(1)
	f.queue <- step
}

// whenIdle runs do under the mutex, once every submitted batch has been searched.
func (f *Finder) whenIdle(do func() error) error {
	if err := f.lock(); err != nil {
		return err
	}
	defer f.mu.Unlock()
	f.unsettled.Wait()
	return do()
}

// fault returns the failure that has broken the finder, if one has.
func (f *Finder) fault() error {
	if err := f.broken.Load(); err != nil {
		return fmt.Errorf("cluster: an earlier search failed, so close this finder: %w", *err)
	}
	return nil
}

// Options returns the settings in force, with the defaults filled in.
func (f *Finder) Options() Options {
	f.mu.Lock()
	defer f.mu.Unlock()
	o := f.cfg.Options
	o.NSigma, o.Batch, o.Mask = f.nSigma, f.length, slices.Clone(o.Mask)
	return o
}

// Backend names the code that runs: "cuda", "avx512", "avx2", "go" or "reference".
func (f *Finder) Backend() string { return f.engine.name() }

// SetNSigma changes the cut from the next frame submitted on.
func (f *Finder) SetNSigma(nSigma float64) error {
	if err := track.CheckNSigma(nSigma); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.nSigma = nSigma
	return nil
}

// SetBatch changes Options.Batch; 0 is the default.
func (f *Finder) SetBatch(frames int) error {
	if err := checkBatch(frames); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.length = frames
	return nil
}

// BatchFor returns the length of the batches into which Find and Views cut these frames. Unless Options.Batch is
// set it is about 20 MB. When neither frames nor records cross the link it is 320 MB at 3×3 and 160 MB at other
// sizes, rounded up to a multiple of 64 frames but not beyond 512 MiB. The first of several such batches may be
// shorter, to end with an epoch.
func (f *Finder) BatchFor(frames frame.Stack) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	usual := stage.BatchFrames(2 * f.cfg.pixels())
	if f.staysOnGPU(frames) {
		// Each batch, and each epoch that it cuts in two, costs a trip through the whole pedestal.
		times := 8
		if f.cfg.Size == 3 {
			times = 16
		}
		usual = max(min(stage.Ceil(times*usual, 64)*64, 512<<20/(2*f.cfg.pixels())), 1)
	}
	return cmp.Or(f.length, usual)
}

// staysOnGPU reports whether neither these frames nor their records cross the link.
func (f *Finder) staysOnGPU(frames frame.Stack) bool {
	return f.dev.IsGPU() && frames.OnGPU() && !f.cfg.toHost()
}

// intoEpoch returns by how much to shorten the first batch, so that the others cut no epoch in two.
func (f *Finder) intoEpoch(frames frame.Stack, length int) int {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.length != 0 || !f.staysOnGPU(frames) || frames.Len() <= length {
		return 0
	}
	if epoch := f.cfg.epoch(); !f.tracking || epoch == 0 || length%epoch != 0 {
		return 0
	}
	return f.clock.Phase
}

// Close drops the batches that were not collected and frees the finder. Views stay valid until their release.
func (f *Finder) Close() error {
	if f.lock() != nil {
		return nil
	}
	defer f.mu.Unlock()
	f.closed = true
	f.unsettled.Wait()
	f.readers.Wait()
	if f.queue != nil {
		close(f.queue)
	}
	for _, s := range f.slots {
		s.close()
	}
	if f.uploader != nil {
		f.uploader.Close()
		f.engine.close()
	}
	f.records.Close()
	f.timers.Close()
	return f.streams.close()
}
