package memory

import (
	"io/fs"
	"math"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync"

	"github.com/ebitengine/purego"
	"golang.org/x/sys/unix"
)

var (
	root      = os.DirFS("/")
	ownGroups = sync.OnceValue(func() []cgroup { return cgroups(root) })
)

func read(files fs.FS, path string) string {
	text, _ := fs.ReadFile(files, path)
	return string(text)
}

// field returns the bytes that the line with this first word gives.
func field(text, key string) (bytes int, found bool) {
	for line := range strings.Lines(text) {
		if !strings.HasPrefix(line, key) {
			continue
		}
		if words := strings.Fields(line); len(words) >= 2 && words[0] == key {
			n, err := strconv.Atoi(words[1])
			if words[len(words)-1] == "kB" {
				n <<= 10
			}
			return n, err == nil
		}
	}
	return 0, false
}

// A heap is the address space that Go has taken, in bytes.
type heap struct {
	used     int
	idle     int // unused, and still in memory
	released int // unused, and given back to the system
}

func readHeap() heap {
	samples := []metrics.Sample{
		{Name: "/memory/classes/total:bytes"},
		{Name: "/memory/classes/heap/free:bytes"},
		{Name: "/memory/classes/heap/released:bytes"},
	}
	metrics.Read(samples)
	h := heap{idle: int(samples[1].Value.Uint64()), released: int(samples[2].Value.Uint64())}
	h.used = int(samples[0].Value.Uint64()) - h.idle - h.released
	return h
}

func rooms() []room {
	h, status := readHeap(), read(root, "proc/self/status")
	return append(residentRooms(root, ownGroups(), h, status), addressRooms(h, status)...)
}

// residentRooms returns the rooms under the limits that count only pages that have been written.
func residentRooms(files fs.FS, groups []cgroup, h heap, status string) (all []room) {
	// What Go has allocated and not yet written is spoken for, though the system does not count
	// it.
	unwritten := 0
	if resident, known := field(status, "RssAnon:"); known {
		unwritten = max(h.used-resident, 0)
	}
	add := func(limit string, free int) {
		all = append(all, room{limit: limit, free: max(free-unwritten-2*step, 0)})
	}
	if free, known := field(read(files, "proc/meminfo"), "MemAvailable:"); known {
		add("the machine's memory", free)
	}
	for _, g := range groups {
		add("the cgroup's limit of "+size(g.limit), g.limit-g.used(files))
	}
	return all
}

// addressRooms returns the rooms under the limits that count all that is mapped.
func addressRooms(h heap, status string) (all []room) {
	// Go maps its heap 64 MiB at a time, and each thread that is yet to start needs a stack.
	spare := 128<<20 + (runtime.GOMAXPROCS(0)+8)*(8<<20)
	for _, l := range []struct {
		resource  int
		name, key string
	}{{unix.RLIMIT_AS, "ulimit -v", "VmSize:"}, {unix.RLIMIT_DATA, "ulimit -d", "VmData:"}} {
		if limit, set := rlimit(l.resource); set {
			mapped, _ := field(status, l.key)
			name := l.name + " of " + size(limit)
			all = append(all, room{name, max(limit-mapped-spare, 0), h.idle + h.released})
		}
	}
	return all
}

func rlimit(resource int) (bytes int, set bool) {
	var limit unix.Rlimit
	err := unix.Getrlimit(resource, &limit)
	return int(limit.Cur), err == nil && limit.Cur < math.MaxInt/2
}

// KeepWithinLimits has Go collect its garbage before that reaches a limit, and not only when the
// heap has doubled. It acts on the whole process, so it is for a program's start. GOMEMLIMIT
// overrides it.
func KeepWithinLimits() {
	if os.Getenv("GOMEMLIMIT") != "" {
		return
	}
	most := math.MaxInt
	for _, g := range ownGroups() {
		most = min(most, g.limit)
	}
	h := readHeap()
	for _, r := range addressRooms(h, read(root, "proc/self/status")) {
		most = min(most, h.used+r.free+r.holes)
	}
	if most < math.MaxInt {
		debug.SetMemoryLimit(int64(max(most-most/8, 4*step)))
	}
}

// ShareMallocArena keeps glibc from reserving 64 MiB of address space for each new thread, if that
// is limited. It too is for a program's start.
func ShareMallocArena() {
	const arenaMax = -8 // M_ARENA_MAX
	if _, set := rlimit(unix.RLIMIT_AS); !set {
		return
	}
	if address, err := purego.Dlsym(purego.RTLD_DEFAULT, "mallopt"); err == nil {
		var mallopt func(parameter, value int32) int32
		purego.RegisterFunc(&mallopt, address)
		mallopt(arenaMax, 1)
	}
}
