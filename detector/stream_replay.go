package detector

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/zmtp"
)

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

type seeker interface{ Seek(position int) error }

// replay is a Replay in progress.
type replay struct {
	*Publisher
	src frame.Source
	opt ReplayOptions
	// The parts of a header that never change.
	opening, name, closing string
	places                 []string
	text                   []byte

	started, due  time.Time
	count, lap    int    // frames so far, and of them before this lap
	number, index uint64 // of the latest
	offset        uint64 // from the source's numbers to ours
}

// Replay publishes src as one acquisition, with its end message even after an error. It can be called again, with a
// source of the same shape. An slsReceiver run goes out as it was recorded, incomplete frames included.
func (p *Publisher) Replay(ctx context.Context, src frame.Source, opt ReplayOptions) error {
	p.replaying.Lock()
	defer p.replaying.Unlock()
	r, err := p.newReplay(src, opt)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(p.closed, cancel)()
	defer context.AfterFunc(ctx, p.wake)()
	for err == nil {
		err = r.sendBlock(ctx)
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	frames := r.index + uint64(min(r.count, 1))
	if ctx.Err() == nil && opt.Rate == 0 {
		err = errors.Join(err, p.end(ctx, frames))
	} else {
		// A subscriber that does not read must not hold us.
		patience := 5 * time.Second
		if ctx.Err() != nil {
			patience = time.Second
		}
		last, stop := context.WithTimeout(p.closed, patience)
		defer stop()
		_ = p.end(last, frames)
	}
	if failure := p.failed.Err(); failure != nil || err != nil && p.closed.Err() != nil {
		return closedError(p.address, failure)
	}
	return err
}

func (p *Publisher) newReplay(src frame.Source, opt ReplayOptions) (*replay, error) {
	info := src.Info()
	s, err := shapeOf(src)
	if err != nil {
		return nil, err
	}
	unread, err := describeMask(info.Mask, info.Cols)
	const leastRate, longestName = 1e-6, 4096
	switch _, seeks := src.(seeker); {
	case err != nil:
		return nil, fmt.Errorf("%s: %w", info.Name, err)
	case s != p.shape:
		return nil, fmt.Errorf("%s: not of the detector and shape that %s was opened for", info.Name, p.address)
	case opt.Rate != 0 && !(opt.Rate >= leastRate):
		return nil, fmt.Errorf("%s: the rate is %v, and must be 0 or at least %v", info.Name, opt.Rate, leastRate)
	case opt.Loop && !seeks:
		return nil, fmt.Errorf("%s: cannot loop over a source that has no Seek", info.Name)
	case len(opt.FileName) > longestName:
		return nil, fmt.Errorf("%s: the name of the acquisition is over %d bytes", info.Name, longestName)
	}
	r := &replay{Publisher: p, src: src, opt: opt}
	r.opening = fmt.Sprintf(`{"jsonversion":5, "bitmode":16, "fileIndex":%d, "detshape":[%d, %d], "shape":[%d, %d], "size":%d`,
		opt.FileIndex, s.across, s.down, s.cols, s.rows, s.imageBytes())
	// Some clients undo escapes and some do not, so the name has nothing that needs one.
	r.name = `, "fname":"` + strings.Map(func(c rune) rune {
		if c == '"' || c == '\\' || unicode.IsControl(c) {
			return '_'
		}
		return c
	}, opt.FileName) + `", "data":1`
	for port := range s.ports() {
		r.places = append(r.places, fmt.Sprintf(`, "modId":%d, "row":%d, "column":%d, "detSpec2":0`, port, port%s.down, port/s.down))
	}
	extra := `"photonflowReplay":"paced"`
	if opt.Rate == 0 {
		extra = `"photonflowReplay":"lossless"`
	}
	if s.adcOrder {
		extra += `, "photonflowOrder":"adc"`
	}
	// The daq word alone will not do, since it cannot say that the setting is not known.
	if info.GainSetting == NormalGain || info.GainSetting == HighGain {
		extra += `, "photonflowGain":"` + info.GainSetting + `"`
	}
	if unread != "" {
		extra += `, "photonflowUnread":"` + unread + `"`
	}
	r.closing = fmt.Sprintf(`, "detSpec4":0, "detType":%d, "version":2, "flipRows":0, "quad":0, "addJsonHeader": {%s } , "rx_roi":[0, %d, 0, %d]}`+"\n",
		s.kind, extra, s.cols-1, s.rows-1)
	return r, nil
}

func (r *replay) takeBlock() *block {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.spare) == 0 {
		return &block{pixels: make([]uint16, r.shape.blockFrames()*r.shape.frameBytes()/2), refs: 1}
	}
	b := r.spare[len(r.spare)-1]
	r.spare, b.frames, b.shares, b.refs = r.spare[:len(r.spare)-1], b.frames[:0], b.shares[:0], 1
	return b
}

func (r *replay) sendBlock(ctx context.Context) (err error) {
	b := r.takeBlock()
	defer func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.release(b)
	}()
	if run := recorded(r.src); run != nil {
		err = b.fillRecords(run, r.shape)
	} else {
		err = b.fill(ctx, r.src, r.shape)
	}
	for i := range b.frames {
		if err := r.sendFrame(ctx, b, i); err != nil {
			return err
		}
	}
	if !errors.Is(err, io.EOF) || !r.opt.Loop || r.count == r.lap {
		return err
	}
	start := 0
	if run, ok := r.src.(*Run); ok {
		start = run.opt.From
	}
	r.lap = r.count
	return r.src.(seeker).Seek(start)
}

func (r *replay) sendFrame(ctx context.Context, b *block, i int) error {
	if err := r.pace(ctx); err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	most := math.MaxInt
	if r.opt.Rate == 0 {
		most = min(2*r.shape.blockFrames(), r.highWater()-1)
	}
	if err := r.await(ctx, r.opt.Rate == 0 || r.opt.Wait && r.count == 0, most); err != nil {
		return err
	}
	number := b.frames[i].number
	switch r.count {
	case 0:
		r.started = time.Now()
		r.due = r.started
	case r.lap:
		r.offset = r.number + 1 - number
	}
	if number += r.offset; r.count > 0 && number > r.number {
		r.index += number - r.number
	} else if r.count > 0 {
		r.index++ // which tells a subscriber that the acquisition goes on
	}
	r.number, r.count = number, r.count+1
	stamp := uint64(time.Since(r.started) / streamTick)
	for port := range r.places {
		r.writeHead(&b.shares[i*len(r.places)+port], port, stamp)
	}
	r.send(b, i)
	return nil
}

// pace waits for the next frame's turn. A short delay is made up for, and a long one is not, as that would be a burst.
func (r *replay) pace(ctx context.Context) error {
	if r.opt.Rate == 0 || r.count == 0 {
		return nil
	}
	r.due = r.due.Add(time.Duration(float64(time.Second) / r.opt.Rate))
	if time.Since(r.due) > leastLag/2 {
		r.due = time.Now().Add(-leastLag / 2)
	}
	for ctx.Err() == nil && time.Until(r.due) > 0 {
		time.Sleep(min(time.Until(r.due), pollTime))
	}
	return ctx.Err()
}

// writeHead writes all of a message but its image.
func (r *replay) writeHead(sh *share, port int, stamp uint64) {
	t := append(r.text[:0], r.opening...)
	put := func(before string, n uint64) { t = strconv.AppendUint(append(t, before...), n, 10) }
	var percent, complete uint64
	if frames := r.src.Info().Frames; frames > 0 {
		percent = uint64(min(100, 100*(r.count-r.lap)/frames))
	}
	if sh.complete {
		complete = 1
	}
	put(`, "acqIndex":`, r.number)
	put(`, "frameIndex":`, r.index)
	put(`, "progress":`, percent)
	t = append(t, r.name...)
	put(`, "completeImage":`, complete)
	put(`, "frameNumber":`, r.number)
	put(`, "expLength":0, "packetNumber":`, uint64(sh.packets))
	put(`, "detSpec1":0, "timestamp":`, stamp)
	t = append(t, r.places[port]...)
	put(`, "detSpec3":`, uint64(sh.state))
	r.text = append(t, r.closing...)
	sh.head = zmtp.AppendPart(append(zmtp.AppendPart(sh.head[:0], len(r.text), true), r.text...), len(sh.image), false)
}
