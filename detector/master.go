package detector

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/hdf5"
	"github.com/photonflow/photonflow/internal/input"
)

const (
	maxMaster = 1 << 20
	tooOld    = "whose files are not read; convert the frames to .npy"
)

// master is what a master file says.
type master struct {
	Metadata
	values       map[string]string // as in fields
	version      float64
	imageBytes   int
	interfaces   int // ports in a module
	tenGiga      bool
	framesInFile int // the first port's
	// Whether it states that count, and when a new file starts.
	counted, rollsOver bool
	gridAssumed        bool // there is no master, and the shape leaves the ports' places open
}

// MasterValues returns all that a master file says, as text. The keys are in lower case.
func MasterValues(path string) (map[string]string, error) {
	read := readMaster
	if start, _ := readStart(path, int64(len(hdf5.Magic))); string(start) == hdf5.Magic {
		read = readHDF5Master
	}
	m, err := read(path)
	return m.values, err
}

func readMaster(path string) (master, error) {
	data, err := readStart(path, maxMaster+1)
	if err != nil {
		return master{}, err
	}
	m, err := parseMaster(data)
	if err != nil {
		return master{}, fmt.Errorf("%s: %w", path, err)
	}
	m.Path, m.Master = path, path
	return m, nil
}

// fields are the values of a master as text, by key in lower case. The first value that is wrong sets err.
type fields struct {
	values map[string]string
	err    error
}

func parseMaster(data []byte) (master, error) {
	if len(data) > maxMaster {
		return master{}, fmt.Errorf("over %d bytes, too large for a master file", maxMaster)
	}
	text := strings.Trim(string(input.DecodeText(data)), "\ufeff \t\r\n\x00\x1a")
	isJSON := strings.HasPrefix(text, "{")
	f := fields{values: map[string]string{}}
	switch {
	case text == "":
		return master{}, errors.New("the master file is empty")
	case isJSON:
		f.readJSON(text)
	default:
		f.readText(text)
	}
	m := master{Metadata: Metadata{Format: "raw", MasterVersion: f.text("Version"), Detector: f.text("Detector Type")}}
	m.values = f.values
	var err error
	if m.version, err = strconv.ParseFloat(m.MasterVersion, 64); f.err != nil || err != nil || math.IsNaN(m.version) {
		return master{}, cmp.Or(f.err, errors.New(`not an slsReceiver master: want a JSON object from the first character on, or lines of text, with a number under "Version"`))
	}
	if m.version == math.Trunc(m.version) {
		m.MasterVersion = strconv.FormatFloat(m.version, 'f', 1, 64) // however a JSON tool has rewritten 8.0
	}
	if m.version < 5 {
		return m, nil // the other keys differ, and check refuses it
	}
	f.require("Detector Type")
	f.require("Pixels")
	for _, name := range []string{Moench, Jungfrau} {
		if strings.EqualFold(m.Detector, name) {
			m.Detector, m.DType = name, frame.Uint16
		}
	}
	m.Timestamp, m.TimingMode, m.DiscardPolicy = f.text("Timestamp"), f.text("Timing Mode"), f.text("Frame Discard Policy")
	m.Exposure, m.Period = f.seconds("Exptime", "Exposure Time"), f.seconds("Period", "Acquisition Period")
	m.FramesPlanned, m.FramesPerFile = f.count("Total Frames"), f.count("Max Frames Per File")
	m.DynamicRange, m.RowsRead = cmp.Or(f.count("Dynamic Range"), 16), f.count("Number of rows")
	m.PortCols, m.PortRows = f.pair("Pixels")
	m.PortsAcross, m.PortsDown = f.pair("Geometry")
	m.imageBytes, m.framesInFile = f.count("Image Size in bytes", "Image Size"), f.count("Frames in File")
	m.counted, m.rollsOver = f.text("Frames in File") != "", f.text("Max Frames Per File") != ""
	m.interfaces, m.tenGiga = max(f.count("Number of UDP Interfaces"), 1), f.count("Ten Giga") != 0
	f.decode("UDP Ports Disabled", &m.DisabledPorts, "a list of ports")
	m.ROIs = f.rois()
	m.Scan, m.ExtraHeader = parseScan(f.text("Scan Parameters")), parseExtraHeader(f.text("Additional Json Header"))
	// Both kinds of MOENCH03 can say version 7.2. Text masters are older than the new kind.
	m.ADCOrder = m.Detector == Moench && (f.text("Analog Samples") != "" || !isJSON && m.PortRows == moenchSide && m.PortCols == moenchSide)
	return m, f.err
}

func fold(key string) string { return strings.ToLower(strings.Join(strings.Fields(key), " ")) }

func (f *fields) readJSON(text string) {
	var object map[string]json.RawMessage
	if err := json.Unmarshal([]byte(text), &object); err != nil {
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			err = fmt.Errorf("line %d: %w", 1+strings.Count(text[:syntax.Offset], "\n"), err)
		}
		f.err = fmt.Errorf("the master is not valid JSON: %w", err)
	}
	for key, value := range object {
		f.values[fold(key)] = strings.TrimSpace(unquoted(value))
	}
}

func (f *fields) readText(text string) {
	open := "" // the key of a value in brackets that goes on in the next line
	for line := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		if strings.HasPrefix(strings.ReplaceAll(fold(line), " ", ""), "#frameheader") {
			return // the legend below uses the key "Detector Type" again
		}
		key, value, named := strings.Cut(line, ":")
		if !named {
			if open != "" && len(f.values[open]) < maxScanText {
				f.values[open] += "\n" + strings.TrimSpace(line)
			}
			continue
		}
		key, value, open = fold(key), strings.TrimSpace(value), ""
		if f.values[key] == "" {
			f.values[key] = value
			if strings.HasPrefix(value, "[enabled") {
				open = key
			}
		}
	}
}

// lookup returns the first of the keys that has a value.
func (f *fields) lookup(keys ...string) (key, value string) {
	for _, key = range keys {
		if value = f.values[fold(key)]; value != "" {
			break
		}
	}
	return key, value
}

func (f *fields) text(key string) string { return f.values[fold(key)] }

func (f *fields) fail(key, want string) {
	if f.err == nil {
		f.err = fmt.Errorf("%q is %.60q: want %s", key, strings.Join(strings.Fields(f.text(key)), " "), want)
	}
}

func (f *fields) require(key string) {
	if f.err == nil && f.text(key) == "" {
		f.err = fmt.Errorf("the master has no %q", key)
	}
}

// whole is an integer, also one that a JSON tool has rewritten as 400.0 or "400".
type whole int

func (w *whole) UnmarshalJSON(text []byte) error {
	x, err := strconv.ParseFloat(strings.Trim(string(text), "\" \t"), 64)
	if err != nil || x != math.Trunc(x) || math.Abs(x) > 1<<62 {
		return errors.New("not an integer")
	}
	*w = whole(x)
	return nil
}

func (f *fields) count(keys ...string) int {
	key, value := f.lookup(keys...)
	var n whole
	if value != "" && (n.UnmarshalJSON([]byte(strings.TrimSuffix(fold(value), "bytes"))) != nil || n < 0) {
		f.fail(key, "a count")
	}
	return int(n)
}

// seconds gives 0 for a time that it cannot read, since no frame depends on one.
func (f *fields) seconds(keys ...string) float64 {
	_, value := f.lookup(keys...)
	d, _ := time.ParseDuration(strings.ReplaceAll(value, " ", ""))
	return d.Seconds()
}

func (f *fields) decode(key string, into any, want string) {
	if value := f.text(key); value != "" && json.Unmarshal([]byte(value), into) != nil {
		f.fail(key, want)
	}
}

// pair reads {"x": 1, "y": 2} or [1, 2].
func (f *fields) pair(key string) (x, y int) {
	value := []byte(f.text(key))
	var p struct{ X, Y whole }
	if list := []whole(nil); json.Unmarshal(value, &list) == nil && len(list) == 2 {
		p.X, p.Y = list[0], list[1]
	} else if len(value) == 0 {
		return 0, 0
	} else if json.Unmarshal(value, &p) != nil {
		p.X = 0
	}
	if p.X < 1 || p.Y < 1 || p.X > maxPixels || p.Y > maxPixels {
		f.fail(key, fmt.Sprintf("x and y from 1 to %d", maxPixels))
	}
	return int(p.X), int(p.Y)
}

func (f *fields) rois() (rois []ROI) {
	type limits struct{ XMin, XMax, YMin, YMax *whole }
	const want = "xmin <= xmax and ymin <= ymax"
	var list []limits
	key, value := f.lookup("Receiver Rois", "Receiver Roi")
	if strings.HasPrefix(value, "{") {
		list = make([]limits, 1)
		f.decode(key, &list[0], want)
	} else {
		f.decode(key, &list, want)
	}
	unset := func(lo, hi *whole) bool { return *lo == *hi && (*lo == -1 || *lo == math.MaxUint32) }
	for _, l := range list {
		if l.XMin == nil || l.XMax == nil || l.YMin == nil || l.YMax == nil {
			f.fail(key, want)
			return nil
		}
		if unset(l.XMin, l.XMax) {
			continue
		}
		if unset(l.YMin, l.YMax) { // a detector of one row
			*l.YMin, *l.YMax = 0, 0
		}
		if *l.XMin < 0 || *l.YMin < 0 || *l.XMax < *l.XMin || *l.YMax < *l.YMin {
			f.fail(key, want)
		}
		rois = append(rois, ROI{int(*l.XMin), int(*l.XMax) + 1, int(*l.YMin), int(*l.YMax) + 1})
	}
	return rois
}

// check says why the frames of this run cannot be read, if they cannot.
func (m *master) check() error {
	if m.version < 5 {
		return fmt.Errorf("master version %s is from slsDetectorPackage 3 or 4, %s", m.MasterVersion, tooOld)
	}
	if err := checkDetector(m.Detector); err != nil {
		return err
	}
	switch {
	case m.DynamicRange != 16:
		return fmt.Errorf(`"Dynamic Range" is %d, and only pixels of 16 bits are read`, m.DynamicRange)
	case m.imageBytes != 0 && m.imageBytes != 2*m.PortRows*m.PortCols:
		return fmt.Errorf(`"Image Size" is %d bytes, but %dx%d "Pixels" take %d`, m.imageBytes, m.PortRows, m.PortCols, 2*m.PortRows*m.PortCols)
	}
	return nil
}

func checkDetector(name string) error {
	switch strings.ToLower(name) {
	case "moench", "jungfrau":
		return nil
	case "eiger", "mythen3":
		return fmt.Errorf("%s counts photons, so its frames hold no charge to cluster; only MOENCH and JUNGFRAU runs are read", name)
	case "gotthard", "gotthard2":
		return fmt.Errorf("%s is a strip detector and gives no images; only MOENCH and JUNGFRAU runs are read", name)
	case "chiptestboard", "xilinx_chiptestboard":
		return fmt.Errorf("a %s run does not say which chip its samples are from; make images of them with aare's CtbRawFile and save those as .npy", name)
	}
	return fmt.Errorf("unknown detector %.40q; only MOENCH and JUNGFRAU runs are read", name)
}
