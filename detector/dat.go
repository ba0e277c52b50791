package detector

import (
	"errors"
	"fmt"
	"image"
	"io/fs"
	"os"
	"strconv"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/setting"
)

const jungfrauRows, jungfrauCols = 512, 1024

// loadDat opens a JUNGFRAU .dat file and those that follow it in number. Nothing in them gives the shape.
func (r *Run) loadDat(path string) error {
	size, err := fileSize(path)
	if err != nil {
		return err
	}
	files := []numberedFile{{path: path, size: size}}
	if m := datName.FindStringSubmatch(path); m != nil {
		n, _ := strconv.Atoi(m[2])
		name := func(n int) string { return fmt.Sprintf("%s%06d%s", m[1], n, m[3]) }
		for n++; ; n++ {
			size, err := fileSize(name(n))
			if errors.Is(err, fs.ErrNotExist) {
				break
			} else if err != nil {
				return err
			}
			files = append(files, numberedFile{path: name(n), number: n, size: size})
		}
		if _, err := os.Stat(name(n + 1)); err == nil {
			r.warn("missing_file", "%s is missing, so %s and later files are not read; copy the whole series", name(n), name(n+1))
		}
	}
	for _, f := range files {
		r.meta.addFile(f.path, f.size)
	}
	r.meta.Format, r.meta.Detector, r.meta.DType, r.meta.DynamicRange = "dat", Jungfrau, frame.Uint16, 16
	if size == 0 {
		return fmt.Errorf("%s: the file is empty", path)
	}
	rows, cols := r.opt.Rows, r.opt.Cols
	if rows > jungfrauRows && cols < jungfrauCols {
		return fmt.Errorf("%s: %w", path, errSwappedShape(rows, cols))
	}
	fits := func(rows, cols int) bool { return size%int64(datHeaderBytes+2*rows*cols) == 0 }
	for _, shape := range [][2]int{{jungfrauRows, jungfrauCols}, {256, jungfrauCols}, {256, 256}} {
		// A shape that was given yields only if it does not fit and this does; load then refuses it.
		if fits(shape[0], shape[1]) && (rows == 0 || !fits(rows, cols)) {
			rows, cols = shape[0], shape[1]
		}
	}
	if rows == 0 {
		return setting.Errorf("%s: %d bytes are no whole number of JUNGFRAU frames of 512x1024, 256x1024 or 256x256; "+
			"if the file was cut short, give its shape, as with %v ROWSxCOLS", path, size, setting.Name("shape"))
	}
	r.meta.Rows, r.meta.Cols = rows, cols
	s := &series{tile: tile{Rectangle: image.Rect(0, 0, cols, rows)}, headerBytes: datHeaderBytes}
	if err := r.addFiles(s, files); err != nil {
		return err
	}
	return r.start(&layout{rows: rows, cols: cols, tiles: []tile{s.tile}}, []*series{s})
}

// errSwappedShape refuses a shape that may fit the files' sizes, but would scramble the pixels.
func errSwappedShape(rows, cols int) error {
	return fmt.Errorf("the shape %dx%d does not fit JUNGFRAU modules of %d rows and %d columns; rows come first, so try %dx%d",
		rows, cols, jungfrauRows, jungfrauCols, cols, rows)
}
