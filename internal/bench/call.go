package bench

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/ops"
	"github.com/photonflow/photonflow/internal/raw"
	"github.com/photonflow/photonflow/tesseract"
)

// CallSetups are the ways to make a call, in the order of the table.
var CallSetups = []string{inProcess, "base64", "binref", cudaIPC}

const inProcess, cudaIPC = "in-process", "cuda_ipc"

// CallOptions are the settings of Call.
type CallOptions struct {
	Setups    []string
	Sizes     []int // in float32 elements
	Processes int
	// Each size is timed for at least MinCalls calls and MinTime, and at most 300 calls.
	MinCalls int
	MinTime  time.Duration
	// Child returns the command that runs this program with other arguments.
	Child func(ctx context.Context, args ...string) *exec.Cmd
}

// Call times the doubling of a vector that starts and ends on the device. Each setup runs in fresh processes, in
// turn, so that a drift of the machine affects all alike. Progress goes to s.Out.
func Call(ctx context.Context, s Setup, opt CallOptions) (*CallTimes, error) {
	if err := s.requireIdle(ctx); err != nil {
		return nil, err
	}
	sizes := make([]string, len(opt.Sizes))
	for i, n := range opt.Sizes {
		sizes[i] = strconv.Itoa(n)
	}
	var runs []map[string]map[int]float64
	for round := range opt.Processes {
		runs = append(runs, map[string]map[int]float64{})
		for _, setup := range opt.Setups {
			fmt.Fprintf(s.Out, "note: timing %s, process %d of %d\n", setup, round+1, opt.Processes)
			cmd := opt.Child(ctx, "bench", "call", "--run", setup, "--device", s.Device.Info().ID, "--sizes", strings.Join(sizes, ","),
				"--min-calls", strconv.Itoa(opt.MinCalls), "--min-time", opt.MinTime.String())
			ms, err := runCallSweep(ctx, cmd)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", setup, err)
			}
			runs[round][setup] = ms
		}
	}
	times := &CallTimes{
		Device: s.Device.Info().Name, Versions: map[string]string{"go": runtime.Version()},
		Processes: opt.Processes, Medians: medianOfRuns(runs),
	}
	if s.Device.IsGPU() {
		times.Versions["cuda"] = s.Device.Info().CUDA
	}
	return times, nil
}

func (s Setup) requireIdle(ctx context.Context) error {
	if !s.Device.IsGPU() || s.AllowBusy {
		return nil
	}
	use, err := otherUse(func(query string) (string, error) {
		out, err := exec.CommandContext(ctx, "nvidia-smi", "--id=GPU-"+s.Device.Info().UUID, query, "--format=csv,noheader,nounits").Output()
		return strings.TrimSpace(string(out)), err
	}, time.Sleep)
	if err != nil {
		fmt.Fprintf(s.Out, "note: whether the GPU is idle is not known: nvidia-smi: %v\n", err)
	} else if use != "" {
		return fmt.Errorf("%v is not idle: %s; wait, or pass --allow-busy to measure anyway", s.Device, use)
	}
	return nil
}

func runCallSweep(ctx context.Context, cmd *exec.Cmd) (ms map[int]float64, err error) {
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	// The end of its input stops the child in good order, server and files included, however this process ends.
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	cmd.Cancel, cmd.WaitDelay = stdin.Close, 30*time.Second
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, fmt.Errorf("%w: %s", err, strings.TrimPrefix(strings.TrimSpace(stderr.String()), "error: "))
	}
	err = json.Unmarshal(out, &ms)
	return ms, err
}

// CallSweep is one process of Call. It prints the median time in ms at each size, and stops if parent ends.
func CallSweep(ctx context.Context, dev *device.Device, setup string, opt CallOptions, parent io.Reader, out io.Writer) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() {
		_, _ = io.Copy(io.Discard, parent)
		cancel()
	}()
	client, closeServer, err := openDouble(ctx, dev, setup, opt)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, client.Close(), closeServer()) }()
	ms := map[int]float64{}
	for _, n := range opt.Sizes {
		if ms[n], err = timeCalls(ctx, dev, client, n, opt); err != nil {
			return fmt.Errorf("%d elements: %w", n, err)
		}
	}
	return json.NewEncoder(out).Encode(ms)
}

func openDouble(ctx context.Context, dev *device.Device, setup string, opt CallOptions) (*tesseract.Client, func() error, error) {
	if setup == inProcess {
		server, err := ops.NewServer(dev, "double", tesseract.ServerOptions{})
		if err != nil {
			return nil, nil, err
		}
		return server.Local(), server.Close, nil
	}
	cmd := opt.Child(context.WithoutCancel(ctx), "serve", "double", "--device", dev.Info().ID,
		"--listen", "127.0.0.1:{port}", "--input-path", "{input}", "--output-path", "{output}")
	token := rand.Text() // also in place of any that the server would inherit
	cmd.Env = append(cmd.Environ(), "PHOTONFLOW_TOKEN="+token)
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	client, err := tesseract.Start(ctx, cmd, tesseract.ClientOptions{Device: dev, Encoding: setup, Borrow: true, Token: token})
	return client, func() error { return nil }, err
}

// timeCalls returns the median time of a call, with the release of the result before it. The input changes after the
// warm-up, so that the check of the last result cannot pass on what an earlier call left in a pooled buffer.
func timeCalls(ctx context.Context, dev *device.Device, client *tesseract.Client, n int, opt CallOptions) (float64, error) {
	const mostCalls = 300
	x, err := frame.New(dev, frame.Float32, n)
	if err != nil {
		return 0, err
	}
	defer x.Release()
	var result *tesseract.Result
	defer func() { result.Release() }()
	inputs := map[string]any{"x": x}
	var ms []float64
	for seed, least := range []int{min(3, opt.MinCalls), opt.MinCalls} {
		if err := fillVector(x, seed); err != nil {
			return 0, err
		}
		ms = ms[:0]
		for start := time.Now(); len(ms) < least || seed > 0 && len(ms) < mostCalls && time.Since(start) < opt.MinTime; {
			before := time.Now()
			result.Release()
			if result, err = client.Apply(ctx, inputs); err != nil {
				return 0, err
			}
			ms = append(ms, max(time.Since(before), 1).Seconds()*1e3)
		}
	}
	y, err := result.Array("y")
	if err == nil {
		err = checkDoubled(y, n, 1)
	}
	return middle(ms), err
}

const vectorPiece = 1 << 20

// vectorValue is exact in a float32, differs from its neighbours, and differs between seeds.
func vectorValue(i, seed int) float32 { return float32(uint32(i)*2654435761>>9) + float32(seed)/2 }

func fillVector(x frame.Array, seed int) error {
	piece := make([]float32, min(x.Size(), vectorPiece))
	for at := 0; at < x.Size(); at += len(piece) {
		piece = piece[:min(len(piece), x.Size()-at)]
		for i := range piece {
			piece[i] = vectorValue(at+i, seed)
		}
		if err := device.Copy(x.Buffer(), x.Offset()+4*at, device.Wrap(raw.Bytes(piece)), 0, 4*len(piece)); err != nil {
			return err
		}
	}
	return nil
}

func checkDoubled(y frame.Array, n, seed int) error {
	if y.DType() != frame.Float32 || !slices.Equal(y.Shape(), []int{n}) {
		return fmt.Errorf("wrong result: y is %v", y)
	}
	piece := make([]float32, min(n, vectorPiece))
	for at := 0; at < n; at += len(piece) {
		piece = piece[:min(len(piece), n-at)]
		if err := device.Copy(device.Wrap(raw.Bytes(piece)), 0, y.Buffer(), y.Offset()+4*at, 4*len(piece)); err != nil {
			return err
		}
		for i, got := range piece {
			if want := 2 * vectorValue(at+i, seed); got != want {
				return fmt.Errorf("wrong result: y[%d] is %v, not %v", at+i, got, want)
			}
		}
	}
	return nil
}
