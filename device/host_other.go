//go:build !linux

package device

func preferHugePages([]byte) {}
