//go:build !linux

package mapfile

import "os"

// Map returns an empty window: only Linux has a use for this package.
func Map(*os.File, int64, int) Window { return Window{} }

// MakeHuge fails.
func (Window) MakeHuge(int64) bool { return false }

// Close does nothing.
func (*Window) Close() {}
