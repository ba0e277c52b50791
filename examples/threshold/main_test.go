package main

import (
	"bufio"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/tesseract"
)

// The test binary stands in for the program, so that the test runs on a host without Go.
func TestMain(m *testing.M) {
	if os.Getenv("THRESHOLD_TEST_MAIN") == "1" {
		main()
	}
	os.Exit(m.Run())
}

func TestThreshold(t *testing.T) {
	gputest.Each(t, func(t *testing.T, dev *device.Device) {
		program := exec.Command(must(os.Executable()), "127.0.0.1:0")
		program.Env = append(os.Environ(), "THRESHOLD_TEST_MAIN=1")
		if !dev.IsGPU() {
			program.Env = append(program.Env, "CUDA_VISIBLE_DEVICES=-1")
		}
		log := bufio.NewReader(must(program.StderrPipe()))
		if err := program.Start(); err != nil {
			t.Fatal(err)
		}
		defer func() { _, _ = program.Process.Kill(), program.Wait() }()
		line := strings.TrimSpace(must(log.ReadString('\n')))
		_, url, _ := strings.Cut(line, " at ")
		if !strings.Contains(line, "serving on "+dev.Info().ID) {
			t.Fatalf("it says %q, want a server on %v", line, dev)
		}
		client := must(tesseract.Dial(t.Context(), url, tesseract.ClientOptions{Device: dev}))
		defer client.Close()

		x := must(frame.Of(slices.Repeat([]float32{-1, 2, 2.5, 7}, 300), 300, 4))
		result := must(client.Apply(t.Context(), map[string]any{"x": x, "cut": 2}))
		defer result.Release()
		y := must(must(result.Array("y")).To(device.CPU()))
		defer y.Release()
		if got := must(frame.Data[float32](y)); !slices.Equal(got, slices.Repeat([]float32{0, 0, 2.5, 7}, 300)) || !slices.Equal(y.Shape(), x.Shape()) {
			t.Errorf("got %v: %v", y, got)
		}
	})
}
