package ring

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
)

const jobVariable = "PHOTONFLOW_RING_TEST_JOB"

// A job is the work of a child process, which is this binary. It talks JSON, and exits when its input ends.
type job struct {
	Role   string // "read", "write" or "lend"
	GPU    bool
	Spec   Spec
	Mode   uint32
	Pause  time.Duration // of a reader, with each slot in hand
	OnHost bool          // a reader takes copies
}

func TestMain(m *testing.M) {
	barrierName = uniqueName()
	text := os.Getenv(jobVariable)
	if text == "" {
		os.Exit(m.Run())
	}
	var j job
	sure(json.Unmarshal([]byte(text), &j))
	dev := device.CPU()
	if j.GPU {
		dev = must(device.Open("cuda"))
	}
	orders := make(chan order)
	go func() {
		for in := json.NewDecoder(os.Stdin); ; {
			var o order
			if in.Decode(&o) != nil {
				os.Exit(0)
			}
			orders <- o
		}
	}()
	say := func(x any) { sure(json.NewEncoder(os.Stdout).Encode(x)) }
	switch r := openRig(dev, j.Spec); j.Role {
	case "read":
		in := must(NewImporter(dev, j.Spec.Name, ImporterOptions{Timeout: patience}))
		say(true)
		say(r.read(in, j))
		sure(in.Close())
	case "write":
		r.write(j, orders, say)
	case "lend":
		r.lend(orders, say)
	}
}

// An order is answered when it has been queued. Without frames it closes the ring.
type order struct {
	Frames int
	Delay  time.Duration // of a kernel before each slot
	Slot   int           // for a lender, which writes frame number Frames there
}

func (r *rig) write(j job, orders <-chan order, say func(any)) {
	e := must(NewExporter(r.dev, r.spec, Policy{Mode: Mode(j.Mode)}))
	say(true)
	for o := <-orders; o.Frames > 0; o = <-orders {
		sure(r.send(e, o.Frames, o.Delay))
		say(true)
	}
	sure(e.Close())
	say(true)
}

// send takes turns between the two ways of publishing.
func (r *rig) send(e *Exporter, frames int, delay time.Duration) (err error) {
	for ; frames > 0 && err == nil; frames -= r.spec.Stack {
		if delay > 0 {
			r.delay(delay)
		}
		if n := min(frames, r.spec.Stack); e.Stats().Publications%2 == 0 {
			err = r.export(e, n)
		} else {
			err = r.render(e, n)
		}
	}
	return err
}

// lend offers GPU memory and events for a stock exporter's slots.
func (r *rig) lend(orders <-chan order, say func(any)) {
	var handles [][2]device.Handle
	var arrays []frame.Array
	var events []*device.Event
	for range r.spec.Slots {
		buf := must(r.dev.Alloc(2 << 20))
		memory, _, _, err := buf.Share()
		event, handle, err2 := r.dev.NewSharedEvent()
		sure(err, err2)
		arrays = append(arrays, must(frame.FromBuffer(buf, 0, frame.Uint8, 1, r.spec.frameBytes())))
		handles, events = append(handles, [2]device.Handle{memory, handle}), append(events, event)
	}
	say(true)
	say(handles)
	for o := range orders {
		r.delay(o.Delay)
		r.fill(arrays[o.Slot], uint64(o.Frames))
		sure(r.stream.Record(events[o.Slot]))
		say(true)
	}
}

// A report is what a reader saw of one session.
type report struct {
	ImporterStats
	Fault string
	Lost  bool // the exporter
}

func (r *rig) read(in *Importer, j job) (rep report) {
	next := in.Next
	if j.OnHost {
		next = in.NextOnHost
	}
	for last := uint64(0); ; {
		f, outcome, err := next(ctx, patience)
		if outcome != NewFrame {
			rep.ImporterStats, rep.Lost = in.Stats(), errors.Is(err, ErrExporterLost)
			if outcome != Shutdown || err != nil && !rep.Lost {
				rep.Fault = fmt.Sprintf("after frame %d: %v, %v", last, outcome, err)
			}
			return rep
		}
		if last == 0 { // it may have joined late
			last = f.Numbers[0] - uint64(f.Missed) - 1
		}
		last += uint64(f.Missed)
		for _, number := range f.Numbers {
			if last++; number != last {
				rep.Fault = fmt.Sprintf("got frame %d, want %d", number, last)
			}
		}
		time.Sleep(j.Pause)
		wrong := r.wrong(f.Array, f.Numbers[0])
		excused := Mode(j.Mode) == Latest && !j.OnHost
		if err := f.Release(r.stream); (wrong != 0 || err != nil) && (!excused || !errors.Is(err, ErrOverwritten)) {
			rep.Fault = fmt.Sprintf("the slot of frame %d has %d wrong words, and its release says %v", f.Numbers[0], wrong, err)
		}
	}
}

type child struct {
	t   *testing.T
	cmd *exec.Cmd
	in  *json.Encoder
	out *json.Decoder
}

// start does not wait for the child; ready does.
func (r *rig) start(j job) *child {
	j.GPU, j.Spec = r.dev.IsGPU(), r.spec
	cmd := exec.Command(must(os.Executable()))
	cmd.Env, cmd.Stderr = append(os.Environ(), jobVariable+"="+string(must(json.Marshal(j)))), os.Stderr
	c := &child{r.T, cmd, json.NewEncoder(must(cmd.StdinPipe())), json.NewDecoder(must(cmd.StdoutPipe()))}
	check(r, cmd.Start())
	r.Cleanup(c.kill)
	return c
}

func (c *child) kill() { _, _ = c.cmd.Process.Kill(), c.cmd.Wait() }

func (c *child) hear(x any) {
	c.t.Helper()
	defer time.AfterFunc(2*patience, func() { _ = c.cmd.Process.Kill() }).Stop()
	if err := c.out.Decode(x); err != nil {
		c.t.Fatalf("no answer from the child: %v", err)
	}
}

func (c *child) ready() *child {
	c.t.Helper()
	c.hear(new(bool))
	return c
}

func (c *child) do(o order) {
	c.t.Helper()
	check(c.t, c.in.Encode(o))
	c.ready()
}

func (c *child) report() (rep report) {
	c.t.Helper()
	if c.hear(&rep); rep.Fault != "" {
		c.t.Error(rep.Fault)
	}
	return rep
}
