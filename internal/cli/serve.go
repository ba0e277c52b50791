package cli

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/internal/guard"
	"github.com/photonflow/photonflow/internal/input"
	"github.com/photonflow/photonflow/internal/job"
	"github.com/photonflow/photonflow/internal/ops"
	"github.com/photonflow/photonflow/internal/report"
	"github.com/photonflow/photonflow/internal/setting"
	"github.com/photonflow/photonflow/tesseract"
)

type serveFlags struct {
	compute           job.Computing
	listen, tokenFile string
	options           tesseract.ServerOptions
}

type serveSummary struct {
	Operation string `json:"operation"`
	Device    string `json:"device"`
	URL       string `json:"url"`
}

func newServeCommand() *cobra.Command {
	var f serveFlags
	cmd := newCommand("serve OP", "Serve an operation to Tesseract clients: "+strings.Join(ops.Names(), ", "), []string{"OP"}, f.run)
	fs := cmd.Flags()
	fs.StringVar(&f.listen, "listen", "127.0.0.1:8000", "`HOST:PORT` to listen on; port 0 takes a free one")
	fs.StringVar(&f.compute.Device, "device", "auto", "where to work: `auto|cpu|cuda[:N]`")
	fs.StringVar(&f.options.InputPath, "input-path", "", "`DIR` that binref inputs are read from")
	fs.StringVar(&f.options.OutputPath, "output-path", "", "`DIR` that binref outputs are written to")
	fs.StringVar(&f.tokenFile, "token-file", "", "`FILE` with the bearer token that calls must bring (default $PHOTONFLOW_TOKEN)")
	fs.BoolVar(&f.options.Insecure, "insecure", false, "listen beyond loopback with no token: whoever reaches the port can call")
	return cmd
}

// readToken takes a file, or "" for the environment. Never the command line, which other users can read.
func readToken(path string) (string, error) {
	if path == "" {
		return strings.TrimSpace(os.Getenv("PHOTONFLOW_TOKEN")), nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("--token-file: %w", err)
	}
	token := strings.TrimSpace(string(input.DecodeText(text)))
	if token == "" || report.Printable(token) != token {
		return "", fmt.Errorf("--token-file %s: want one line, with the token", path)
	}
	return token, nil
}

func listenError(err error) error {
	if errors.Is(err, guard.ErrExposed) {
		return fmt.Errorf("--listen: %w; give --token-file, or --insecure", err)
	}
	return fmt.Errorf("--listen: %w", err)
}

func (f *serveFlags) run(cmd *cobra.Command, c *console, args []string) (err error) {
	if err := ops.CheckName(args[0]); err != nil {
		return setting.Usagef("%w", err)
	}
	if f.options.Token, err = readToken(f.tokenFile); err != nil {
		return err
	}
	f.options.Version, f.options.Logger = version(), slog.New(slog.NewTextHandler(c.err, nil))
	dev, err := c.openDevice(f.compute.Device)
	if err != nil {
		return err
	}
	defer dev.Close()
	server, err := ops.NewServer(dev, args[0], f.options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	listener, err := server.Listen(f.listen)
	if err != nil {
		return listenError(err)
	}
	defer listener.Close()

	s := serveSummary{args[0], dev.Info().ID, "http://" + listener.Addr().String()}
	var l report.Lines
	l.Add("serving", "%s on %s at %s", s.Operation, s.Device, s.URL)
	if err := c.report(s, l, nil); err != nil {
		return err
	}
	return server.Serve(cmd.Context(), listener)
}
