package device

import (
	"os"
	"runtime"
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
