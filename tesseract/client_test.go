package tesseract_test

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/internal/ops"
	"github.com/photonflow/photonflow/tesseract"
)

// childCommand runs the test binary as TestChildProcess, in a role.
func childCommand(role string, args ...string) *exec.Cmd {
	cmd := exec.Command(os.Args[0], append([]string{"-test.run=^TestChildProcess$"}, args...)...)
	cmd.Env = append(os.Environ(), "PHOTONFLOW_TEST_ROLE="+role)
	return cmd
}

func childServer(dev *device.Device) *exec.Cmd {
	return childCommand("server", dev.Info().ID, "127.0.0.1:{port}", "{input}", "{output}")
}

func TestChildProcess(t *testing.T) {
	switch os.Getenv("PHOTONFLOW_TEST_ROLE") {
	case "server":
		args := os.Args[2:]
		dev, err := device.Open(args[0])
		noError(t, err)
		server, err := ops.NewServer(dev, "double", tesseract.ServerOptions{InputPath: args[2], OutputPath: args[3], Token: os.Getenv("PHOTONFLOW_TEST_TOKEN")})
		noError(t, err)
		defer server.Close()
		listener, err := server.Listen(args[1])
		noError(t, err)
		ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
		defer stop()
		fmt.Println("serving at", args[1])
		noError(t, server.Serve(ctx, listener))
	case "parent":
		cmd := childServer(device.CPU())
		cmd.Stdout = os.Stdout
		_, err := tesseract.Start(t.Context(), cmd, tesseract.ClientOptions{InputPath: os.Args[2], OutputPath: os.Args[2]})
		noError(t, err)
		_, _ = os.Stdin.Read(make([]byte, 1))
	case "broken":
		fmt.Fprintln(os.Stderr, strings.Repeat("noise ", 10_000), "no module named jax")
		os.Exit(3)
	}
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func errorSays(t testing.TB, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("the error is %v, want %q", err, text)
		}
	}
}

func startClient(t *testing.T, cmd *exec.Cmd, opt tesseract.ClientOptions) *tesseract.Client {
	t.Helper()
	c, err := tesseract.Start(t.Context(), cmd, opt)
	noError(t, err)
	t.Cleanup(func() { noError(t, c.Close()) })
	return c
}

func randomVector(seed uint64, n int) []float32 {
	r, values := rand.New(rand.NewPCG(seed, uint64(n))), make([]float32, n)
	for i := range values {
		values[i] = float32(r.NormFloat64())
	}
	return values
}

func vectorOn(dev *device.Device, values []float32) (frame.Array, error) {
	a, err := frame.Of(values, len(values))
	if err != nil {
		return a, err
	}
	return a.To(dev)
}

// holdsTwice checks that an array of a result is on dev, and is twice x.
func holdsTwice(result *tesseract.Result, path string, dev *device.Device, x []float32) error {
	y, err := result.Array(path)
	if err != nil {
		return err
	}
	if len(x) > 0 && y.OnGPU() != dev.IsGPU() {
		return fmt.Errorf("%s is not on %v", path, dev)
	}
	if y, err = y.To(device.CPU()); err != nil {
		return err
	}
	got, err := frame.Data[float32](y)
	if err == nil && !slices.EqualFunc(got, x, func(y, x float32) bool { return y == 2*x || math.IsNaN(float64(y)) && math.IsNaN(float64(x)) }) {
		err = fmt.Errorf("%s is not twice the %d inputs: it has %v", path, len(x), got[:min(len(got), 8)])
	}
	return err
}

func applyTo(ctx context.Context, c *tesseract.Client, dev *device.Device, values []float32) (*tesseract.Result, error) {
	x, err := vectorOn(dev, values)
	if err != nil {
		return nil, err
	}
	defer x.Release()
	return c.Apply(ctx, map[string]any{"x": x})
}

func doubles(ctx context.Context, c *tesseract.Client, dev *device.Device, values []float32) error {
	result, err := applyTo(ctx, c, dev, values)
	if err != nil {
		return err
	}
	defer result.Release()
	return holdsTwice(result, "y", dev, values)
}

func travelsAs(t *testing.T, c *tesseract.Client, dev *device.Device, n int, encoding string) {
	t.Helper()
	values := randomVector(0, n)
	result, err := applyTo(t.Context(), c, dev, values)
	noError(t, err)
	defer result.Release()
	noError(t, holdsTwice(result, "y", dev, values))
	if result.Encoding != encoding {
		t.Errorf("%d elements went as %s, want %s", n, result.Encoding, encoding)
	}
}

func filesUnder(t *testing.T, dir string) (names []string) {
	t.Helper()
	noError(t, filepath.WalkDir(dir, func(path string, d fs.DirEntry, err error) error {
		if err == nil && !d.IsDir() {
			names = append(names, path)
		}
		return err
	}))
	return names
}

// callsEveryRoute checks a client of double.
func callsEveryRoute(t *testing.T, c *tesseract.Client, dev *device.Device) {
	ctx := t.Context()
	for _, n := range []int{0, 1, 1000, 100_003} {
		noError(t, doubles(ctx, c, dev, randomVector(1, n)))
	}
	noError(t, doubles(ctx, c, dev, []float32{float32(math.Inf(1)), float32(math.Inf(-1)), float32(math.NaN())}))
	values := randomVector(2, 3)
	x, err := vectorOn(dev, randomVector(3, 3))
	noError(t, err)
	defer x.Release()
	v, err := vectorOn(dev, values)
	noError(t, err)
	defer v.Release()
	inputs := map[string]any{"x": x}

	jvp, err := c.JVP(ctx, inputs, tesseract.Arrays{"x": v}, []string{"y"})
	noError(t, err)
	defer jvp.Release()
	vjp, err := c.VJP(ctx, inputs, tesseract.Arrays{"y": v}, []string{"x"})
	noError(t, err)
	defer vjp.Release()
	jacobian, err := c.Jacobian(ctx, inputs, []string{"x"}, []string{"y"})
	noError(t, err)
	defer jacobian.Release()
	noError(t, holdsTwice(jvp, "y", dev, values))
	noError(t, holdsTwice(vjp, "x", dev, values))
	noError(t, holdsTwice(jacobian, "y.x", dev, []float32{1, 0, 0, 0, 1, 0, 0, 0, 1}))

	abstract, err := c.AbstractEval(ctx, inputs)
	noError(t, err)
	defer abstract.Release()
	if y, err := abstract.Array("y"); err != nil || y.String() != "float32 [3]" || y.Err() == nil {
		t.Errorf("abstract_eval gives %v, %v", y, err)
	}

	_, err = c.Apply(ctx, map[string]any{"z": 1})
	errorSays(t, err, "inputs.x: ", "inputs.z: ")
	if status, ok := errors.AsType[*tesseract.StatusError](err); !ok || status.Status != http.StatusUnprocessableEntity {
		t.Errorf("invalid inputs give %#v", err)
	}
	noError(t, c.Close())
	errorSays(t, doubles(ctx, c, dev, values), "closed")
}

func TestClientInEveryEncoding(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		small, large := "base64", "binref"
		options := []tesseract.ClientOptions{
			{}, {Encoding: "json"}, {Encoding: "base64"}, {Encoding: "binref"}, {Encoding: "base64", LZ4: true}, {Encoding: "binref", LZ4: true},
		}
		if dev.IsGPU() {
			small, large = "cuda_ipc", "cuda_ipc"
			options = append(options, tesseract.ClientOptions{Encoding: "cuda_ipc", Borrow: true})
		}
		for _, opt := range options {
			t.Run(fmt.Sprintf("%s,lz4=%v", opt.Encoding, opt.LZ4), func(t *testing.T) {
				opt.Device, opt.InputPath, opt.OutputPath = dev, t.TempDir(), t.TempDir()
				c := startClient(t, childServer(dev), opt)
				noError(t, c.Fallback())
				travelsAs(t, c, dev, 100_000, cmp.Or(opt.Encoding, small))
				travelsAs(t, c, dev, 300_000, cmp.Or(opt.Encoding, large))
				if left := filesUnder(t, opt.OutputPath); left != nil {
					t.Errorf("a call left %v", left)
				}
				if used := filesUnder(t, opt.InputPath) != nil; used != (cmp.Or(opt.Encoding, large) == "binref") {
					t.Errorf("input files were used: %v", used)
				}
				callsEveryRoute(t, c, dev)
				if left := filesUnder(t, opt.InputPath); left != nil {
					t.Errorf("Close left %v", left)
				}
			})
		}
	})
}

func TestClientInProcess(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		server, err := ops.NewServer(dev, "double", tesseract.ServerOptions{})
		noError(t, err)
		defer server.Close()
		callsEveryRoute(t, server.Local(), dev)
	})
}

// Each goroutine checks a result only after its next call, and after the others', by when a server that takes its
// outputs back too early has written over it. On a GPU this is cuda_ipc between two processes.
func TestClientFromEightGoroutines(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		for _, borrow := range []bool{false, true} {
			c := startClient(t, childServer(dev), tesseract.ClientOptions{Device: dev, Borrow: borrow})
			noError(t, c.Fallback())
			var group sync.WaitGroup
			for g := range 8 {
				group.Go(func() {
					var last *tesseract.Result
					var lastValues []float32
					defer func() { last.Release() }()
					for i := range 20 {
						values := randomVector(uint64(100*g+i), []int{1000, 1000, 270_000}[i%3])
						result, err := applyTo(t.Context(), c, dev, values)
						if err == nil && last != nil {
							err = holdsTwice(last, "y", dev, lastValues)
						}
						last.Release()
						if last, lastValues = result, values; err != nil {
							t.Errorf("borrow %v, goroutine %d, call %d: %v", borrow, g, i, err)
							return
						}
					}
				})
			}
			group.Wait()
			noError(t, c.Close())
		}
	})
}

func TestClientFallsBackFromAServerOnTheCPU(t *testing.T) {
	dev := gputest.Open(t)
	c := startClient(t, childServer(device.CPU()), tesseract.ClientOptions{Device: dev})
	errorSays(t, c.Fallback(), "does not offer")
	noError(t, doubles(t.Context(), c, dev, randomVector(1, 1000)))
	_, err := tesseract.Start(t.Context(), childServer(device.CPU()), tesseract.ClientOptions{Device: dev, Encoding: "cuda_ipc"})
	errorSays(t, err, "cannot use cuda_ipc")
}

func TestClientFallsBackFromTheWrongDirectories(t *testing.T) {
	server := func() *exec.Cmd { return childCommand("server", "cpu", "127.0.0.1:{port}", t.TempDir(), t.TempDir()) }
	c := startClient(t, server(), tesseract.ClientOptions{})
	for range 2 {
		travelsAs(t, c, device.CPU(), 300_000, "base64")
	}
	c = startClient(t, server(), tesseract.ClientOptions{Encoding: "binref"})
	errorSays(t, doubles(t.Context(), c, device.CPU(), []float32{1}), "inputs.x")
}

func TestClientToken(t *testing.T) {
	t.Setenv("PHOTONFLOW_TEST_TOKEN", "a-token-for-this-test")
	c := startClient(t, childServer(device.CPU()), tesseract.ClientOptions{Token: "a-token-for-this-test"})
	noError(t, doubles(t.Context(), c, device.CPU(), []float32{1}))
	_, err := tesseract.Start(t.Context(), childServer(device.CPU()), tesseract.ClientOptions{})
	errorSays(t, err, "401")
}

func ExampleClient() {
	type vectors struct {
		X frame.Array `dtype:"float32" shape:"[*]"`
	}
	type total struct{ Sum float32 }
	server, err := tesseract.NewServer(device.CPU(), tesseract.Operation[vectors, total]{
		Name: "sum",
		Apply: func(_ *tesseract.Call, in *vectors) (*total, error) {
			values, err := frame.Data[float32](in.X)
			var out total
			for _, v := range values {
				out.Sum += v
			}
			return &out, err
		},
	}, tesseract.ServerOptions{})
	if err != nil {
		panic(err)
	}
	defer server.Close()

	client := server.Local() // or Dial, or Start
	defer client.Close()
	x, _ := frame.Of([]float32{1, 2, 3.5}, 3)
	result, err := client.Apply(context.Background(), map[string]any{"x": x})
	if err != nil {
		panic(err)
	}
	defer result.Release()
	fmt.Println(result.Values["sum"].(json.Number))
	// Output: 6.5
}
