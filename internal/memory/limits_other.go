//go:build !linux

package memory

// The limits of other systems are not known.
func rooms() []room { return nil }

// KeepWithinLimits does nothing here.
func KeepWithinLimits() {}

// ShareMallocArena does nothing here.
func ShareMallocArena() {}
