package input

import (
	"os"

	"golang.org/x/sys/windows"
)

// Identify returns the ID of the file that path leads to.
func Identify(path string) (ID, error) {
	f, err := os.Open(path)
	if err != nil {
		return ID{}, err
	}
	defer f.Close()
	var info windows.ByHandleFileInformation
	if err := windows.GetFileInformationByHandle(windows.Handle(f.Fd()), &info); err != nil {
		return ID{}, &os.PathError{Op: "stat", Path: path, Err: err}
	}
	index := uint64(info.FileIndexHigh)<<32 | uint64(info.FileIndexLow)
	return ID{uint64(info.VolumeSerialNumber), index}, nil
}
