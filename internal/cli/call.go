package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/tesseract"
)

type callJob struct {
	options              tesseract.ClientOptions
	device               string
	timeout              time.Duration
	tangents, cotangents []string
	of, wrt              []string
	outputs              callOutputs
}

// callSummary is the JSON of call. Its keys are stable.
type callSummary struct {
	Endpoint string               `json:"endpoint"`
	Encoding string               `json:"encoding"`
	Seconds  float64              `json:"seconds"`
	Arrays   map[string]callArray `json:"arrays"`
	Values   map[string]any       `json:"values"`
	Outputs  []string             `json:"outputs"`
}

type callArray struct {
	DType frame.DType `json:"dtype"`
	Shape []int       `json:"shape"`
}

func newCallCommand() *cobra.Command {
	var j callJob
	cmd := newCommand("call URL [PATH=FILE.npy | PATH=VALUE]...", "Call a Tesseract, with .npy files in and out", nil,
		func(cmd *cobra.Command, c *console, args []string) error { return j.run(cmd.Context(), c, args) })
	cmd.Args = cobra.ArbitraryArgs
	cmd.Long = "Call a Tesseract, ours or a stock one. An input is named by its path, as in maps.gain or layers.[0]. A value that ends\n" +
		"in .npy is an array, and so is FILE.npz:NAME, or FILE.npz if NAME is the input's own.\n" +
		"Any other is JSON if it can be, or else text.\n" +
		"A bearer token is taken from $" + callTokenVariable + "."
	cmd.Example = "  photonflow call http://127.0.0.1:8000 x=x.npy -o y=y.npy"
	fs := cmd.Flags()
	fs.StringArrayVarP(&j.outputs.named, "output", "o", nil, "write one array of the result: `PATH=FILE.npy`")
	fs.StringVar(&j.outputs.dir, "output-dir", "", "write the other arrays as `DIR`/PATH.npy")
	fs.Var(setting.Choice(&j.options.Encoding, "json", "base64", "binref", "cuda_ipc"), "encoding", "how the arrays travel (default the fastest that works)")
	fs.BoolVar(&j.options.LZ4, "lz4", false, "compress base64 and binref")
	fs.StringVar(&j.options.InputPath, "input-path", "", "the server's input `DIR`, for binref")
	fs.StringVar(&j.options.OutputPath, "output-path", "", "the server's output `DIR`, for binref")
	fs.StringVar(&j.device, "device", "", "hold the arrays on the server's GPU: `cuda[:N]` (default cuda for cuda_ipc, else cpu)")
	fs.StringArrayVar(&j.tangents, "tangent", nil, "a JVP along this tangent of an input, with --of: `PATH=FILE.npy`")
	fs.StringArrayVar(&j.cotangents, "cotangent", nil, "a VJP of this cotangent of an output, with --wrt: `PATH=FILE.npy`")
	fs.StringArrayVar(&j.of, "of", nil, "the `PATH` of an output to differentiate; with --wrt, a Jacobian")
	fs.StringArrayVar(&j.wrt, "wrt", nil, "the `PATH` of an input to differentiate by")
	fs.Var(setting.Duration(&j.timeout, false), "timeout", "give up after this long (default never)")
	addSettings(cmd, setting.List{job.ForceSetting(&j.outputs.Force)})
	return cmd
}

const callTokenVariable = "PHOTONFLOW_TOKEN"

func (j *callJob) endpoint() (string, error) {
	switch [4]bool{j.tangents != nil, j.cotangents != nil, j.of != nil, j.wrt != nil} {
	case [4]bool{}:
		return "apply", nil
	case [4]bool{true, false, true, false}:
		return "jacobian_vector_product", nil
	case [4]bool{false, true, false, true}:
		return "vector_jacobian_product", nil
	case [4]bool{false, false, true, true}:
		return "jacobian", nil
	}
	return "", setting.Usagef("a derivative takes --tangent with --of, --cotangent with --wrt, or --of with --wrt")
}

func (j *callJob) run(ctx context.Context, c *console, args []string) error {
	if len(args) == 0 || strings.Contains(args[0], "=") && !strings.Contains(args[0], "://") {
		return setting.Usagef("URL is missing")
	}
	endpoint, err := j.endpoint()
	if err != nil {
		return err
	}
	if j.device == "" {
		if j.device = "cpu"; j.options.Encoding == "cuda_ipc" {
			j.device = "cuda"
		}
	}
	if j.options.Device, err = device.Open(j.device); err != nil {
		return err
	}
	defer j.options.Device.Close()

	in := callInputs{dev: j.options.Device}
	defer in.release()
	inputs, err := in.tree(args[1:])
	if err != nil {
		return err
	}
	vectors, err := in.vectors(slices.Concat(j.tangents, j.cotangents))
	if err != nil {
		return err
	}
	defer j.outputs.Abort()
	if err := j.outputs.create(in.files); err != nil {
		return err
	}

	if j.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, j.timeout)
		defer cancel()
	}
	if u, err := url.Parse(args[0]); err != nil || u.User == nil { // a password in the URL is the token for this server
		j.options.Token = strings.TrimSpace(os.Getenv(callTokenVariable))
	}
	client, err := tesseract.Dial(ctx, args[0], j.options)
	if err != nil {
		return j.explain(err)
	}
	defer client.Close()
	if client.Fallback() != nil {
		c.note("not using cuda_ipc: %v", client.Fallback())
	}
	start := time.Now()
	result, err := j.call(ctx, client, inputs, vectors)
	if err != nil {
		return j.explain(err)
	}
	defer result.Release()
	summary := callSummary{Endpoint: endpoint, Encoding: result.Encoding, Seconds: time.Since(start).Seconds()}
	return j.finish(c, summary, result, in.files)
}

func (j *callJob) call(ctx context.Context, client *tesseract.Client, inputs map[string]any, vectors tesseract.Arrays) (*tesseract.Result, error) {
	switch {
	case j.tangents != nil:
		return client.JVP(ctx, inputs, vectors, j.of)
	case j.cotangents != nil:
		return client.VJP(ctx, inputs, vectors, j.wrt)
	case j.of != nil:
		return client.Jacobian(ctx, inputs, j.wrt, j.of)
	}
	return client.Apply(ctx, inputs)
}

func (j *callJob) explain(err error) error {
	if status, ok := errors.AsType[*tesseract.StatusError](err); ok && status.Status == http.StatusUnauthorized {
		return fmt.Errorf("%w; put the server's token in $%s", err, callTokenVariable)
	}
	if errors.Is(err, context.DeadlineExceeded) && j.timeout > 0 {
		return fmt.Errorf("no answer within --timeout %v: %w", j.timeout, err)
	}
	return err
}

func (j *callJob) finish(c *console, s callSummary, result *tesseract.Result, inputs []string) (err error) {
	s.Arrays, s.Values = map[string]callArray{}, map[string]any{}
	arrays, fields := tesseract.Arrays{}, result.Fields()
	var text report.Lines
	text.Add(s.Endpoint, "%.3g s, %s", s.Seconds, s.Encoding)
	for _, path := range slices.Sorted(maps.Keys(fields)) {
		text.Add(path, "%v", fields[path])
		if a, ok := fields[path].(frame.Array); ok {
			arrays[path], s.Arrays[path] = a, callArray{a.DType(), append([]int{}, a.Shape()...)}
		} else {
			s.Values[path] = fields[path]
		}
	}
	if s.Outputs, err = j.outputs.write(arrays, inputs); err != nil {
		return err
	}
	if len(arrays) > 0 && len(s.Outputs) == 0 {
		c.note("no array was written; give -o PATH=FILE.npy or --output-dir")
	}
	text.AddOutputs(s.Outputs)
	return c.report(s, text, nil)
}
