package memory

import (
	"testing"
	"testing/fstest"
)

func TestTheRoomUnderACgroup(t *testing.T) {
	const mib = 1 << 20
	// Each has 1000 MiB, of which 300 are used, 100 of those by the cache of files.
	for name, tree := range map[string]map[string]string{
		"version 2, with the limit on the job": {
			"proc/self/cgroup":                  "0::/job/step\n",
			"sys/fs/cgroup/job/step/memory.max": "max\n",
			"sys/fs/cgroup/job/memory.max":      "1048576000\n",
			"sys/fs/cgroup/job/memory.current":  "314572800\n",
			"sys/fs/cgroup/job/memory.stat": "file 7\ninactive_file 94371840\n" +
				"active_file 10485760\n",
		},
		"version 1, in a container": {
			"proc/self/cgroup": "5:cpu,cpuacct:/other\n4:memory:/docker/1f\n0::/\n",
			"sys/fs/cgroup/memory/docker/memory.limit_in_bytes": "9223372036854771712\n",
			"sys/fs/cgroup/memory/other/memory.limit_in_bytes":  "4096\n",
			"sys/fs/cgroup/memory/memory.limit_in_bytes":        "1048576000\n",
			"sys/fs/cgroup/memory/memory.usage_in_bytes":        "314572800\n",
			"sys/fs/cgroup/memory/memory.stat": "active_file 1\n" +
				"total_active_file 104857600\n",
		},
	} {
		files := fstest.MapFS{"proc/meminfo": {Data: []byte("MemAvailable:    2048000 kB\n")}}
		for path, text := range tree {
			files[path] = &fstest.MapFile{Data: []byte(text)}
		}
		// Go has allocated 150 MiB, and written 100.
		h, status := heap{used: 150 * mib}, "RssAnon:\t  102400 kB\n"
		got := residentRooms(files, cgroups(files), h, status)
		machine := room{limit: "the machine's memory", free: (2000 - 50 - 32) * mib}
		group := room{limit: "the cgroup's limit of 1000 MiB", free: (800 - 50 - 32) * mib}
		if len(got) != 2 || got[0] != machine || got[1] != group {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
