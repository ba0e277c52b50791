package capi

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/photonflow/photonflow/cluster"
	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/analysis"
	"github.com/photonflow/photonflow/internal/fault"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/memory"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/result"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/internal/source"
)

// A running is a job that works beside Python, which comes back to it until it has ended.
type running struct {
	cancel context.CancelCauseFunc
	needs  chan frameNeed
	answer chan frame.Array
	done   chan struct{}

	mu      sync.Mutex // guards this group
	news    news
	records [][]byte

	// The rest belongs to the job until done is closed.
	outcome outcome
	err     error
	numbers []uint64 // of the frames whose clusters were kept
	counts  []int64
}

// An outcome is what a job leaves: a summary that JSON can encode, and the results that are in memory.
type outcome struct {
	summary any
	results []*result.Result
	lines   report.Lines // the summary for people
}

// news is what has happened since the last poll.
type news struct {
	Step    string       `json:"step"`
	Done    int          `json:"done"`
	Total   int          `json:"total"`
	Notes   []string     `json:"notes"`
	Records []givenArray `json:"records"`
	Need    *frameNeed   `json:"need"`
	Ended   bool         `json:"ended"`
}

// startArgs are the arguments of job.start. Each of its arrays stands in for the file whose name is the array's.
type startArgs struct {
	Task     string                   // a key of tasks
	Lent     map[string][3]int        // the shapes of the runs that Python has, by the names that stand for them
	Types    map[string]frame.DType   // of those that are not uint16
	Parts    map[string]result.Record // the results to merge, whose values are the arrays of those names
	Clusters bool                     // pass the records to Python
	taskArgs
}

func startJob(r request, a startArgs) (any, error) {
	work := tasks[a.Task]
	if work == nil {
		return nil, fmt.Errorf("the library has no task %q; reinstall photonflow", a.Task)
	}
	j := &running{needs: make(chan frameNeed), answer: make(chan frame.Array), done: make(chan struct{})}
	hooks := job.Hooks{
		Observer:   report.Observer{OnNote: j.note, OnProgress: j.progress},
		OpenDevice: func(name string) (*device.Device, error) { return deviceName(name).open() },
		Sources:    source.Opener{}, Arrays: map[string]frame.Array{},
	}
	for name, shape := range a.Lent {
		hooks.Sources[name] = source.InMemory(name, cmp.Or(a.Types[name], frame.Uint16), shape, j.fetcher(name))
	}
	for name, lent := range r.arrays {
		if _, isPart := a.Parts[name]; isPart {
			continue
		}
		image, err := lent.To(device.CPU()) // the job outlasts this call
		if err != nil {
			return nil, err
		}
		hooks.Arrays[name] = image
	}
	giveBack, err := borrowParts(&hooks, a.Parts, r.arrays)
	if err != nil {
		return nil, err
	}
	if a.Clusters {
		hooks.OnClusters, hooks.Records = j.keepClusters, analysis.HostRecords
	}
	ctx, cancel := context.WithCancelCause(context.Background())
	j.cancel = cancel
	go func() {
		defer close(j.done)
		defer giveBack()
		j.err = fault.Catch(func() (err error) {
			j.outcome, err = work(ctx, a.taskArgs, hooks)
			return err
		})
	}()
	return owned(j, func() { cancel(nil) }), nil
}

func (j *running) note(format string, args ...any) {
	text := setting.Keywordsf(format, args...)
	if strings.Contains(text, "no NVIDIA driver") { // Python shows a note as a warning, and a machine without a GPU is none
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.news.Notes = append(j.news.Notes, text)
}

func (j *running) progress(step string, done, total int) {
	if step == "" { // the next poll should still see how far the last step came
		return
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.news.Step, j.news.Done, j.news.Total = step, done, total
}

func (j *running) keepClusters(batch *cluster.Batch) error {
	j.numbers = append(j.numbers, batch.Numbers()...)
	for _, n := range batch.Counts() {
		j.counts = append(j.counts, int64(n))
	}
	if batch.Total() == 0 {
		return nil
	}
	records, err := batch.Records()
	if err != nil {
		return err
	}
	return j.keep(records.Bytes())
}

// keep has a copy of data wait for the next poll.
func (j *running) keep(data []byte) error {
	if err := memory.CheckArray(len(data), "the results that are kept"); err != nil {
		return fmt.Errorf("%w; write them to a file instead", err)
	}
	piece := slices.Clone(data)
	j.mu.Lock()
	defer j.mu.Unlock()
	j.records = append(j.records, piece)
	return nil
}

// poll waits briefly. After news of a need, the job waits for "job.give".
func (j *running) poll() (any, error) {
	var need *frameNeed
	var ended bool
	select {
	case n := <-j.needs:
		need = &n
	case <-j.done:
		ended = true
	case <-time.After(30 * time.Millisecond):
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	latest := j.news
	latest.Need, latest.Ended = need, ended
	for _, piece := range j.records {
		given, err := giveSlice(piece)
		if err != nil {
			return nil, err
		}
		latest.Records = append(latest.Records, given)
	}
	j.news.Notes, j.records = nil, nil
	return latest, nil
}

func (j *running) wait(ctx context.Context) error {
	select {
	case <-j.done:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// result returns the summary, each result under its name, and the frames of the clusters that were kept.
func (j *running) result(ctx context.Context) (any, error) {
	if err := j.wait(ctx); err != nil {
		return nil, err
	}
	if j.err != nil {
		return nil, j.err
	}
	results := map[string]any{}
	for _, r := range j.outcome.results {
		given, err := giveResult(r)
		if err != nil {
			return nil, err
		}
		results[r.Kind.Name] = given
	}
	numbers, errNumbers := giveSlice(j.numbers)
	counts, errCounts := giveSlice(j.counts)
	reply := map[string]any{"summary": j.outcome.summary, "results": results, "numbers": numbers, "counts": counts}
	reply["lines"] = j.outcome.lines
	return reply, errors.Join(errNumbers, errCounts)
}

func init() {
	type args struct {
		Job    ref[*running]
		Failed bool
	}
	quick("job.start", startJob)
	quick("job.poll", func(_ request, a args) (any, error) { return a.Job.v.poll() })
	slow("job.result", func(r request, a args) (any, error) { return a.Job.v.result(r) })
	slow("job.give", func(r request, a args) (any, error) { return nil, a.Job.v.give(r, r.arrays["frames"]) })
	// After a failure to read, the outputs keep their partial names. Otherwise this is the job's Ctrl-C.
	slow("job.stop", func(r request, a args) (any, error) {
		var cause error
		if a.Failed {
			cause = errors.New("the frames could not be read")
		}
		a.Job.v.cancel(cause)
		return nil, a.Job.v.wait(r)
	})
}
