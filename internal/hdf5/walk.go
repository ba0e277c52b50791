package hdf5

import (
	"fmt"
	"path"
	"path/filepath"
	"unsafe"
)

var h5OgetInfo = declare("H5Oget_info3", "H5Oget_info2") // both begin with the file and the address

// maxObjects is the most groups and datasets that Walk goes through.
const maxObjects = 100_000

// Entry describes a dataset that Walk has found.
type Entry struct {
	Name   string // a path to it, with the fewest parts
	Shape  []int
	Number bool // the elements are plain numbers
}

// Walk lists each dataset under a group once, however many links lead to it, and also the links
// that it could not follow.
func (f *File) Walk(group string) (entries []Entry, broken []error, err error) {
	type identity struct {
		file    string
		address uint64
	}
	seen := map[identity]bool{}
	for queue, objects := []string{path.Join("/", group)}, 0; len(queue) > 0; objects++ {
		if objects+len(queue) > maxObjects {
			return nil, nil, fmt.Errorf("%s has over %d objects; name the frames as %[1]s::/PATH",
				f.path, maxObjects)
		}
		name := queue[0]
		queue = queue[1:]
		err := locked(func(c *calls) {
			at := c.find(f.root(), name)
			var info [32]uint64
			const basic = 1
			c.do(h5OgetInfo, at.id, uintptr(unsafe.Pointer(&info)), basic)
			file, _ := filepath.Abs(at.file)
			key := identity{file, info[1]}
			if c.err != nil || seen[key] {
				return
			}
			seen[key] = true
			switch c.do(h5IgetType, at.id) {
			case kindFile, kindGroup:
				for _, member := range c.members(at.id) {
					queue = append(queue, path.Join(name, member))
				}
			case kindDataset:
				dtype, _ := c.numberType(c.temp(h5DgetType, at.id))
				entries = append(entries, Entry{name, c.shape(c.temp(h5DgetSpace, at.id)), dtype != 0})
			}
		})
		if err != nil {
			broken = append(broken, fmt.Errorf("%s::%s: %w", f.path, name, err))
		}
	}
	return entries, broken, nil
}
