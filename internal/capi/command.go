package capi

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/cli"
)

// A command is find, hist or merge, running beside Python, which comes back to it until it has ended.
type command struct {
	cancel context.CancelCauseFunc
	needs  chan frameNeed
	answer chan frame.Array
	done   chan struct{}

	mu      sync.Mutex
	news    commandNews
	records [][]byte

	// Valid once done is closed.
	summary  json.RawMessage
	err      error
	spectrum cluster.Spectrum
	hits     []uint64
	bad      []uint8
	numbers  []uint64
	counts   []int64
}

// commandNews is what has happened since the last poll.
type commandNews struct {
	Step    string       `json:"step"`
	Done    int          `json:"done"`
	Total   int          `json:"total"`
	Notes   []string     `json:"notes"`
	Records []givenArray `json:"records"`
	Need    *frameNeed   `json:"need"`
	Ended   bool         `json:"ended"`
}

type commandArgs struct {
	Args               []string
	Runs               map[string][3]int // the shapes of those that Python has
	Clusters, Searched bool
}

func startCommand(r request, a commandArgs) (any, error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	c := &command{cancel: cancel, needs: make(chan frameNeed), answer: make(chan frame.Array), done: make(chan struct{})}
	host := cli.Host{Runs: map[string]func(from, to int) (cli.Sequence, error){}, Note: c.note, Progress: c.progress}
	for name, shape := range a.Runs {
		host.Runs[name] = func(from, to int) (cli.Sequence, error) { return newLentRun(c, name, shape, from, to) }
	}
	if lent, ok := r.arrays["mask"]; ok {
		mask, err := frame.Of(slices.Clone(lent.Bytes()), lent.Shape()...)
		if err != nil {
			cancel(nil)
			return nil, err
		}
		host.Masks = map[string]frame.Array{"<mask>": mask}
	}
	if a.Clusters {
		host.Clusters = c.takeClusters
	}
	if a.Searched {
		host.Searched = c.takeSums
	}
	go func() {
		defer close(c.done)
		if panicked := guarded(func() (any, error) {
			c.summary, c.err = host.Run(ctx, a.Args...)
			return nil, nil
		}); panicked.Error != "" {
			c.err = errors.New(panicked.Error)
		}
	}()
	return owned(c, func() { cancel(nil) }), nil
}

func (c *command) note(text string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.news.Notes = append(c.news.Notes, text)
}

func (c *command) progress(step string, done, total int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.news.Step, c.news.Done, c.news.Total = step, done, total
}

func (c *command) takeClusters(v *cluster.View) error {
	c.numbers = append(c.numbers, v.Numbers()...)
	for _, n := range v.Counts() {
		c.counts = append(c.counts, int64(n))
	}
	if v.Total() == 0 {
		return nil
	}
	records, err := v.Records()
	if err != nil {
		return err
	}
	piece := slices.Clone(records.Bytes())
	c.mu.Lock()
	defer c.mu.Unlock()
	c.records = append(c.records, piece)
	return nil
}

func (c *command) takeSums(f *cluster.Finder) error {
	stats, errStats := f.Stats()
	spectrum, errSpectrum := f.Spectrum()
	hits, errHits := f.HitMap()
	c.bad, c.spectrum, c.hits = stats.BadPixels, spectrum, hits
	return errors.Join(errStats, errSpectrum, errHits)
}

// poll waits briefly. After news of a need, the command waits for "command.give".
func (c *command) poll() (any, error) {
	var need *frameNeed
	var ended bool
	select {
	case n := <-c.needs:
		need = &n
	case <-c.done:
		ended = true
	case <-time.After(30 * time.Millisecond):
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	news := c.news
	news.Need, news.Ended = need, ended
	for _, piece := range c.records {
		given, err := giveSlice(piece)
		if err != nil {
			return nil, err
		}
		news.Records = append(news.Records, given)
	}
	c.news.Notes, c.records = nil, nil
	return news, nil
}

func (c *command) result(ctx context.Context) (any, error) {
	select {
	case <-c.done:
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.err != nil {
		return nil, c.err
	}
	s, result := c.spectrum, map[string]any{"summary": c.summary}
	if c.hits == nil {
		return result, nil
	}
	var errs [5]error
	result["spectrum"], errs[0] = giveSlice(s.Counts)
	result["hits"], errs[1] = giveSlice(c.hits)
	result["bad"], errs[2] = giveSlice(c.bad)
	result["numbers"], errs[3] = giveSlice(c.numbers)
	result["counts"], errs[4] = giveSlice(c.counts)
	result["lo"], result["hi"], result["below"], result["above"] = s.Lo, s.Hi, s.Below, s.Above
	return result, errors.Join(errs[:]...)
}

func init() {
	type args struct {
		Command ref[*command]
		Failed  bool
	}
	quick("command.start", startCommand)
	quick("command.poll", func(_ request, a args) (any, error) { return a.Command.v.poll() })
	slow("command.result", func(r request, a args) (any, error) { return a.Command.v.result(r) })
	slow("command.give", func(r request, a args) (any, error) { return nil, a.Command.v.give(r, r.arrays["frames"]) })
	// After a failure to read, the outputs keep their partial names. Otherwise this is the command's Ctrl-C.
	slow("command.stop", func(r request, a args) (any, error) {
		var cause error
		if a.Failed {
			cause = errors.New("the frames could not be read")
		}
		a.Command.v.cancel(cause)
		select {
		case <-a.Command.v.done:
			return nil, nil
		case <-r.Done():
			return nil, r.Err()
		}
	})
}
