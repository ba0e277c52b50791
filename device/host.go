package device

import (
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
)

var cpuName = sync.OnceValue(func() string {
	if name := fileField("/proc/cpuinfo", "model name"); name != "" {
		return name
	}
	return runtime.GOARCH
})

// fileField returns what follows the key on the first line that has it, or "".
func fileField(path, key string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if rest, ok := strings.CutPrefix(line, key); ok {
			return strings.Trim(rest, " \t\n:")
		}
	}
	return ""
}

// freeHostMemory is Linux's estimate, held to the limit of a container or batch job. Elsewhere there is no bound.
func freeHostMemory() int {
	free := math.MaxInt
	if kB, err := strconv.Atoi(strings.TrimSuffix(fileField("/proc/meminfo", "MemAvailable"), " kB")); err == nil {
		free = kB << 10
	}
	// A job's limit may be set on any group above the process's own.
	group := "/sys/fs/cgroup"
	for name := range strings.SplitSeq(fileField("/proc/self/cgroup", "0::"), "/") {
		group += "/" + name
		if limit, err := strconv.Atoi(fileField(group+"/memory.max", "")); err == nil {
			free = min(free, limit)
		}
	}
	return free
}
