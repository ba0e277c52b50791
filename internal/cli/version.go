package cli

import "runtime/debug"

// release must equal RELEASE in python/photonflow/_version.py. A test compares the two.
const release = "0.1.0"

// commit is as in python/photonflow/commit.txt. The Makefile and the wheel's build set it.
var commit string

// version returns the release and the commit, as in 0.1.0+g0123456789ab.
func version() string {
	if commit != "" {
		return release + "+" + commit
	}
	// A plain go build or go install knows the commit in its own way.
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return release
	}
	vcs := map[string]string{}
	for _, s := range info.Settings {
		vcs[s.Key] = s.Value
	}
	const digits = 12
	switch revision := vcs["vcs.revision"]; {
	case len(revision) >= digits && vcs["vcs.modified"] == "true":
		return release + "+g" + revision[:digits] + ".dirty"
	case len(revision) >= digits:
		return release + "+g" + revision[:digits]
	case info.Main.Sum != "": // go install of a module's version
		return info.Main.Version
	}
	return release
}
