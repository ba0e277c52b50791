package detector

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// notedMasters have the same scan and extra header, as each generation of the receiver writes them.
func notedMasters() map[string]string {
	const scanLines = "[enabled\ndac 6\nstart 1600\nstop 900\nstep -10\nsettleTime 50ms\n]"
	const header = "{energy: 8.05, note: Cu, thin, start: 10:30}"
	withKeys := func(scan, header string) string {
		return strings.NewReplacer(`{"enable": 0}`, scan, `Header": {}`, `Header": `+header).Replace(jsonMaster)
	}
	text := strings.Replace(textMaster, "[enabled\ndac vb_comp\nstart 1\n]", scanLines+"\nAdditional Json Header     : "+header, 1)
	return map[string]string{
		"text":           text,
		"text with CRLF": strings.ReplaceAll(text, "\n", "\r\n"),
		"JSON strings":   withKeys(string(must(json.Marshal(scanLines))), `"`+header+`"`),
		"other spaces":   strings.Replace(text, scanLines, strings.ReplaceAll(scanLines, " ", "\u00a0"), 1),
		"JSON objects": withKeys(
			`{"enable": 1, "dacInd": 6, "start offset": 1600, "stop offset": 900, "step size": -10, "dac settle time ns": 50000000}`,
			`{"energy": 8.05, "note": "Cu, thin", "start": "10:30"}`),
	}
}

func TestScanAndExtraHeaderOfEachGeneration(t *testing.T) {
	wantScan := &Scan{DAC: "6", Start: 1600, Stop: 900, Step: -10, SettleSeconds: 0.05}
	wantHeader := map[string]string{"energy": "8.05", "note": "Cu, thin", "start": "10:30"}
	for name, text := range notedMasters() {
		m, err := parseMaster([]byte(text))
		if diff := cmp.Diff(wantScan, m.Scan) + cmp.Diff(wantHeader, m.ExtraHeader); err != nil || diff != "" {
			t.Errorf("%s: %v\n%s", name, err, diff)
		}
		if m.FramesPlanned != 20 {
			t.Errorf("%s: the key after the scan gives %d", name, m.FramesPlanned)
		}
	}
	for _, text := range []string{jsonMaster, strings.Replace(jsonMaster, `{"enable": 0}`, `"[disabled]"`, 1)} {
		if m, err := parseMaster([]byte(text)); err != nil || m.Scan != nil || m.ExtraHeader != nil {
			t.Errorf("a master with neither gives %v, %v and %v", m.Scan, m.ExtraHeader, err)
		}
	}
}

// No scan and no extra header makes a master fail, or gives what a summary cannot hold.
func FuzzScanAndExtraHeader(f *testing.F) {
	f.Add("[enabled\ndac vth3\nstart 1600\nstop 900\nstep -1\nsettleTime 50ms\n]", "{a: 1, b: x, y}")
	f.Add(`{"enable": 1, "dacInd": 6, "dac settle time ns": 1e9}`, `{"a": {"b": [1]}, "": null}`)
	f.Add("[enabled\nsettleTime 99999999999h", "no key, : ")
	f.Add(`{"enable": "yes"}`, "null")
	f.Fuzz(func(t *testing.T, scan, header string) {
		keys := strings.NewReplacer(`{"enable": 0}`, string(must(json.Marshal(scan))), `Header": {}`, `Header": `+string(must(json.Marshal(header))))
		m, err := parseMaster([]byte(keys.Replace(jsonMaster)))
		if err != nil {
			t.Fatal(err)
		}
		if _, err := json.Marshal(m.Metadata); err != nil {
			t.Fatal(err)
		}
	})
}
