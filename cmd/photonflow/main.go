// Command photonflow finds photons in the frames of X-ray pixel detectors. docs/commands.md is its manual.
package main

import (
	"os"

	"github.com/photonflow/photonflow/internal/cli"
)

func main() { os.Exit(cli.Main()) }
