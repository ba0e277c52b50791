package detector

import (
	"encoding/binary"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/frame"
)

const textMaster = `Version                    : 6.3
TimeStamp                  : Mon Mar  7 09:15:00 2022

Detector Type              : Jungfrau
Timing Mode                : gating
Image Size                 : 48 bytes
Pixels                     : [6, 4]
Max Frames Per File        : 3
Frame Discard Policy       : discardempty
Scan Parameters            : [enabled
dac vb_comp
start 1
]
Total Frames               : 20
Exptime                    : 2.62144ms
Period                     : 0.1s

#Frame Header
Detector Type              : 1 byte
Dynamic Range              : 1 byte
`

const jsonMaster = `{
  "Version": 8.0, "Timestamp": "Mon Mar  7 09:15:00 2022", "Detector Type": "Jungfrau", "Timing Mode": "gating",
  "Geometry": {"x": 1, "y": 2}, "Image Size": 48, "Pixels": {"x": 6, "y": 4}, "Max Frames Per File": 3,
  "Frame Discard Policy": "discardempty", "Scan Parameters": {"enable": 0}, "Total Frames": 20,
  "Receiver Rois": [{"xmin": 0, "xmax": 5, "ymin": 0, "ymax": 7}],
  "Exposure Time": "2.62144ms", "Acquisition Period": "0.1s", "Additional JSON Header": {}
}
`

func TestMastersHoweverSaved(t *testing.T) {
	for _, c := range []struct{ ext, version, text string }{{".raw", "6.3", textMaster}, {".json", "8.0", jsonMaster}} {
		f := newFixture(t, "Jungfrau", 4, 6, 2, 1)
		f.port(0, 0, 0, 4, 6, complete(1, 1, 2))
		f.port(1, 4, 0, 4, 6, complete(1, 1, 2))
		path := f.prefix + "_master_7" + c.ext
		want := Metadata{Path: path, Master: path, Format: "raw", MasterVersion: c.version, Detector: "Jungfrau", Frames: 2, Rows: 8, Cols: 6,
			DType: frame.Uint16, DataFiles: 2, DataBytes: 640, Timestamp: "Mon Mar  7 09:15:00 2022", TimingMode: "gating", Exposure: 0.00262144,
			Period: 0.1, FramesPlanned: 20, FramesPerFile: 3, DiscardPolicy: "discardempty", DynamicRange: 16,
			PortsDown: 2, PortsAcross: 1, PortRows: 4, PortCols: 6, GainSetting: NormalGain}
		want.Files = []string{f.prefix + "_d0_f0_7.raw", f.prefix + "_d1_f0_7.raw"}
		if c.ext == ".raw" {
			want.Scan = &Scan{DAC: "vb_comp", Start: 1}
		}
		wide := []byte{0xff, 0xfe}
		for _, r := range c.text {
			wide = binary.LittleEndian.AppendUint16(wide, uint16(r))
		}
		for _, text := range []string{c.text, "\ufeff" + c.text, strings.ReplaceAll(c.text, "\n", "\r\n"), strings.ReplaceAll(c.text, "\n", "\r"), string(wide)} {
			r := open(t, write(t, path, []byte(text)), Options{})
			if got := r.Metadata(); !reflect.DeepEqual(got, want) {
				t.Errorf("%.20q:\ngot  %+v\nwant %+v", text, got, want)
			}
			expect(t, r, 2, upTo(1, 2), pixel)
		}
	}
}

func TestMastersThatOpen(t *testing.T) {
	f := small(t, "Moench", complete(1, 1, 2))
	for _, keys := range []object{
		{"Version": 7.1}, {"Version": 8, "Receiver Roi": nil}, {"Receiver Rois": []object{}}, {"Receiver Roi": roi(-1, -1, -1, -1)},
		{"Timing Mode": "burst_trigger"}, {"Timing Mode": "trigger_gating", "Frame Discard Policy": "discardempty"}, {"Dynamic Range": 16},
	} {
		expect(t, open(t, f.master(keys), Options{}), 2, upTo(1, 2), pixel)
	}
}

func TestRefusals(t *testing.T) {
	f := small(t, "Moench", complete(1, 1, 2))
	for want, keys := range map[string]object{
		"Eiger counts photons":      {"Detector Type": "Eiger"},
		"Mythen3 counts photons":    {"Detector Type": "Mythen3", "Receiver Rois": []object{roi(0, 5, -1, -1)}},
		"which chip":                {"Detector Type": "ChipTestBoard"},
		`"Dynamic Range" is 32`:     {"Dynamic Range": 32},
		`"Image Size" is 50`:        {"Image Size in bytes": 50},
		"3 or 4":                    {"Version": 4.0},
		"too large":                 {"Pixels": object{"x": 1 << 20, "y": 1 << 20}, "Image Size in bytes": nil},
		"1000000 ports":             {"Geometry": object{"x": 1000, "y": 1000}},
		"a Jungfrau frame header":   {"Detector Type": "Jungfrau"},
		"every port is disabled":    {"UDP Ports Disabled": []int{0}},
		`"Receiver Roi" is`:         {"Receiver Roi": roi(3, 2, 0, 1)},
		`"Number of rows" is "-8"`:  {"Number of rows": -8},
		`the master has no "Pixels`: {"Pixels": nil},
	} {
		path := f.master(keys)
		refused(t, path, Options{}, want)
		if m, err := Describe(path, Options{}); err == nil && !strings.Contains(m.Unreadable, want) {
			t.Errorf("Describe gives %+v, want it to say %q", m, want)
		}
	}
	m, err := Describe(f.master(object{"Detector Type": "Eiger"}), Options{})
	if err != nil || m.Detector != "Eiger" || m.Frames != 2 || m.Rows != 4 || m.Period != 0.0025 {
		t.Errorf("Describe gives %+v, %v", m, err)
	}
	dir := filepath.Dir(f.prefix)
	for name, c := range map[string][2]string{
		"a_master_0.json":          {"{\n\"Version\": 7.2,\n", "line 2"},
		"b_master_0.json":          {"", "empty"},
		"c_master_0.raw":           {strings.Repeat("x", 2<<20), "too large"},
		"d_master_0.json":          {jsonMaster, "d_d0_f0_0.raw is missing"},
		"renamed.json":             {jsonMaster, "must be named"},
		"e_master_0.h5":            {"\x89HDF\r\n\x1a\n", "e_master_0.h5: "},
		"f_d0_f000000000000_0.raw": {"x", "3 or 4"},
		"notes.txt":                {"x", "not a file of frames"},
	} {
		refused(t, write(t, filepath.Join(dir, name), []byte(c[0])), Options{}, c[1])
	}
	refused(t, dir, Options{}, "folder")
	if _, err := Open(filepath.Join(dir, "none_master_0.json"), Options{}); !os.IsNotExist(err) {
		t.Errorf("got %v for a file that does not exist", err)
	}
}

// The ports and the mask of any master that is accepted cover each pixel of the frame once.
func FuzzMaster(f *testing.F) {
	f.Add([]byte(textMaster))
	f.Add([]byte(jsonMaster))
	f.Add([]byte(notedMasters()["text"]))
	f.Add([]byte(notedMasters()["JSON objects"]))
	f.Add([]byte(strings.Replace(jsonMaster, `"ymax": 7}]`, `"ymax": 2}, {"xmin": 1, "xmax": 2, "ymin": 5, "ymax": 6}], "UDP Ports Disabled": [0]`, 1)))
	f.Fuzz(func(t *testing.T, data []byte) {
		m, err := parseMaster(data)
		m.PortsDown, m.PortsAcross, m.RowsRead = max(m.PortsDown, 1), max(m.PortsAcross, 1), 0
		if err != nil || m.check() != nil || m.PortRows*m.PortCols > 1<<12 {
			return
		}
		l, err := newLayout(&m)
		if err != nil {
			return
		}
		covered := make([]uint8, l.rows*l.cols)
		copy(covered, l.mask)
		for _, tile := range l.tiles {
			for i := range tile.Dx() * tile.Dy() {
				covered[(tile.Min.Y+i/tile.Dx())*l.cols+tile.Min.X+i%tile.Dx()]++
			}
		}
		for i, n := range covered {
			if n != 1 {
				t.Fatalf("pixel %d is covered %d times", i, n)
			}
		}
		l.clearHoles(make([]byte, l.frameBytes()))
	})
}
