package shm

import (
	"errors"
	"fmt"
	"os/user"
	"runtime"
	"strconv"
)

// A Group is the number of a group of users.
type Group int

// NoGroup leaves a segment to its owner.
const NoGroup Group = -1

// LookupGroup takes a name, a number, or "" for NoGroup.
func LookupGroup(name string) (Group, error) {
	if name == "" {
		return NoGroup, nil
	}
	if runtime.GOOS != "linux" {
		return NoGroup, fmt.Errorf("sharing with a group needs Linux: %w", errors.ErrUnsupported)
	}
	number := name
	if group, err := user.LookupGroup(name); err == nil {
		number = group.Gid
	}
	id, err := strconv.ParseUint(number, 10, 32)
	if err != nil || id == 1<<32-1 { // chown takes that for no change
		// Without cgo only /etc/group is read, and not a directory service.
		return NoGroup, fmt.Errorf("group %q is not known here; give its number, "+
			"which `getent group` shows", name)
	}
	return Group(id), nil
}
