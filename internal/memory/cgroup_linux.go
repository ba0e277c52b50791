package memory

import (
	"io/fs"
	"math"
	"path"
	"slices"
	"strconv"
	"strings"
)

// A cgroup is a control group that limits memory, as that of a container or a batch job does.
type cgroup struct {
	*hierarchy
	dir   string
	limit int
}

// A hierarchy has the names that one version of cgroups uses.
type hierarchy struct {
	mount, limitFile, usageFile string
	statPrefix                  string // of the counts that include the groups below
}

var (
	version1 = &hierarchy{
		"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_",
	}
	version2 = &hierarchy{"sys/fs/cgroup", "memory.max", "memory.current", ""}
)

// cgroups returns the process's own group and those above it, if they have a limit. A container
// may have its own group at the mount point, whatever the path says; that is the last one tried.
func cgroups(files fs.FS) (limited []cgroup) {
	for line := range strings.Lines(read(files, "proc/self/cgroup")) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, name, _ := strings.Cut(rest, ":")
		h := version2
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			h = version1
		} else if controllers != "" {
			continue
		}
		for name = path.Clean("/" + name); ; name = path.Dir(name) {
			g := cgroup{hierarchy: h, dir: path.Join(h.mount, name)}
			// No limit is "max" in version 2, and nearly 2⁶³ in version 1.
			if g.limit = g.number(files, h.limitFile); g.limit > 0 && g.limit < math.MaxInt/2 {
				limited = append(limited, g)
			}
			if name == "/" {
				break
			}
		}
	}
	return limited
}

// number returns that of one of the group's files, or 0.
func (g cgroup) number(files fs.FS, name string) int {
	n, _ := strconv.Atoi(strings.TrimSpace(read(files, path.Join(g.dir, name))))
	return n
}

// used returns what the group's processes hold, less the cache of files, which the system drops.
func (g cgroup) used(files fs.FS) int {
	stat := read(files, path.Join(g.dir, "memory.stat"))
	active, _ := field(stat, g.statPrefix+"active_file")
	inactive, _ := field(stat, g.statPrefix+"inactive_file")
	return max(g.number(files, g.usageFile)-active-inactive, 0)
}
