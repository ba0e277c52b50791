package tesseract

import (
	"cmp"
	"errors"
	"log/slog"
	"time"
)

// ServerOptions configures a server. The zero value serves loopback only, and admits arrays of 10⁸ float32.
type ServerOptions struct {
	// Version goes into the OpenAPI document.
	Version string
	// InputPath and OutputPath are the directories of binref files. Without one, binref is refused that way.
	InputPath, OutputPath string

	// Token, if set, must come with every request but GET /health, as "Authorization: Bearer TOKEN". A
	// client that takes only a URL can give it as the password: http://any:TOKEN@host:8000.
	Token string
	// Insecure lets a server without a Token be reached beyond loopback, under any host name.
	Insecure bool

	// MaxCalls is how many calls are computed at once: 8. As many are read and answered whatever their size, and more
	// while they fit in 1 GiB together. Memory grows with it. Others wait, up to 1024 of them, and the rest get 503.
	MaxCalls int
	// MaxBodyBytes bounds a request's body: 2 GiB.
	MaxBodyBytes int
	// MaxElements bounds the input arrays of a call together, once decompressed, and each array of [Call.New]: 2²⁹.
	MaxElements int
	// MaxCallBytes bounds the inputs of a call, as sent and as decoded, and again what it takes from [Call.New]: 4 GiB.
	MaxCallBytes int
	// MaxExportBytes bounds the GPU outputs that clients have not acknowledged: a quarter of the GPU. An array
	// takes at least 2 MiB. Beyond the bound, outputs go through the host.
	MaxExportBytes int
	// MaxOutputBytes bounds the binref files that this server has left in OutputPath: 8 GiB. The oldest go first.
	MaxOutputBytes int
	// Retention is how long unacknowledged GPU outputs and binref files are kept: 5 minutes.
	Retention time.Duration
	// StallTimeout is how long a client may take over each further 256 KiB of a request or a response: 30 s.
	StallTimeout time.Duration
	// DrainTimeout is how long Serve waits for calls in progress once its context ends: 30 s.
	DrainTimeout time.Duration

	// Logger gets the failures of the operation, with the stack of a panic. The default is slog's.
	Logger *slog.Logger
}

func (o *ServerOptions) fill(gpuMemory int) error {
	if min(o.MaxCalls, o.MaxBodyBytes, o.MaxElements, o.MaxCallBytes, o.MaxExportBytes, o.MaxOutputBytes) < 0 ||
		min(o.Retention, o.StallTimeout, o.DrainTimeout) < 0 {
		return errors.New("a limit of the server is negative")
	}
	o.Version = cmp.Or(o.Version, "unknown")
	o.MaxCalls = cmp.Or(o.MaxCalls, 8)
	o.MaxBodyBytes = cmp.Or(o.MaxBodyBytes, 2<<30)
	o.MaxElements = cmp.Or(o.MaxElements, 1<<29)
	o.MaxCallBytes = cmp.Or(o.MaxCallBytes, 4<<30)
	o.MaxExportBytes = cmp.Or(o.MaxExportBytes, gpuMemory/4)
	o.MaxOutputBytes = cmp.Or(o.MaxOutputBytes, 8<<30)
	o.Retention = cmp.Or(o.Retention, 5*time.Minute)
	o.StallTimeout = cmp.Or(o.StallTimeout, 30*time.Second)
	o.DrainTimeout = cmp.Or(o.DrainTimeout, 30*time.Second)
	o.Logger = cmp.Or(o.Logger, slog.Default())
	return nil
}
