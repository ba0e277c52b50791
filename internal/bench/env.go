package bench

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"strconv"
	"strings"
	"time"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/output"
)

// Setup is what every benchmark is told.
type Setup struct {
	Device    *device.Device
	Dir       string // for the results
	AllowBusy bool
	Out       io.Writer
}

type environment struct {
	Time     time.Time   `json:"time"`
	Command  []string    `json:"command"`
	Version  string      `json:"version"`
	Go       string      `json:"go"`
	System   string      `json:"system"`
	CPU      device.Info `json:"cpu"`
	Device   device.Info `json:"device"`
	Driver   string      `json:"driver,omitempty"`
	GPUIdle  string      `json:"gpu_idle,omitempty"` // "yes", or why not, or why that is not known
	Ceilings Ceilings    `json:"ceilings"`
}

// begin checks that the GPU is idle, measures the ceilings and writes env.json. The caller closes the gauge.
func (s Setup) begin(ctx context.Context) (*gauge, error) {
	env := environment{
		Time: time.Now().UTC().Truncate(time.Second), Command: os.Args, Go: runtime.Version(),
		System: runtime.GOOS + "/" + runtime.GOARCH, CPU: device.CPU().Info(), Device: s.Device.Info(),
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		env.Version = build.Main.Version
	}
	if err := os.MkdirAll(s.Dir, 0o777); err != nil {
		return nil, err
	}
	fmt.Fprintf(s.Out, "device: %v; host: %d cores of %s\n", s.Device, env.CPU.Processors, env.CPU.Name)
	if s.Device.IsGPU() {
		ask := func(query string) (string, error) {
			out, err := exec.CommandContext(ctx, "nvidia-smi", "--id=GPU-"+env.Device.UUID, query, "--format=csv,noheader,nounits").Output()
			return strings.TrimSpace(string(out)), err
		}
		env.Driver, _ = ask("--query-gpu=driver_version")
		switch use, err := otherUse(ask, time.Sleep); {
		case err != nil:
			env.GPUIdle = "not known: nvidia-smi: " + err.Error()
		case use == "":
			env.GPUIdle = "yes"
		case s.AllowBusy:
			env.GPUIdle = "no: " + use
		default:
			return nil, fmt.Errorf("%v is not idle: %s; wait, or pass --allow-busy to measure anyway", s.Device, use)
		}
		fmt.Fprintln(s.Out, "GPU idle:", env.GPUIdle)
	}
	g, err := newGauge(ctx, s.Device)
	if err != nil {
		return nil, err
	}
	env.Ceilings = g.Ceilings
	env.Ceilings.Print(s.Out)
	if err := s.writeJSON("env.json", env); err != nil {
		g.close()
		return nil, err
	}
	return g, nil
}

func (s Setup) writeJSON(name string, v any) error {
	return output.WriteFile(filepath.Join(s.Dir, name), true, func(w io.Writer) error {
		e := json.NewEncoder(w)
		e.SetIndent("", "  ")
		return e.Encode(v)
	})
}

// otherUse says who else is using the GPU, or "" if nobody is. The load counts too, since a container does not see
// the processes of others; it is an average that takes a moment to fall after work has ended.
func otherUse(ask func(query string) (string, error), sleep func(time.Duration)) (string, error) {
	const mostPercent, tries = 5, 6
	pids, err := ask("--query-compute-apps=pid")
	if err != nil {
		return "", err
	}
	if n := len(strings.Fields(pids)); n > 1 {
		return fmt.Sprintf("%d other processes have it open", n-1), nil
	}
	percent := 0
	for range tries {
		answer, err := ask("--query-gpu=utilization.gpu")
		if err == nil {
			percent, err = strconv.Atoi(answer)
		}
		if err != nil || percent <= mostPercent {
			return "", err
		}
		sleep(400 * time.Millisecond)
	}
	return fmt.Sprintf("its load is %d %%", percent), nil
}
