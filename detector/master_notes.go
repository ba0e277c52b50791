package detector

import (
	"encoding/json"
	"strconv"
	"strings"
	"time"
)

// No frame depends on a run's scan or on its extra header, so neither can make a master fail.

const maxScanText = 1 << 10

// parseScan returns nil if no scan was on. Up to master version 7.3 the text is "[disabled]", or "[enabled" and then
// lines such as "start 1600". From 8.0 on it is a JSON object.
func parseScan(text string) *Scan {
	if lines, enabled := strings.CutPrefix(text, "[enabled"); enabled {
		return parseScanLines(lines)
	}
	var object struct {
		Enable whole `json:"enable"`
		DAC    whole `json:"dacInd"`
		Start  whole `json:"start offset"`
		Stop   whole `json:"stop offset"`
		Step   whole `json:"step size"`
		Settle whole `json:"dac settle time ns"`
	}
	if json.Unmarshal([]byte(text), &object) != nil || object.Enable == 0 {
		return nil
	}
	return &Scan{
		DAC: strconv.Itoa(int(object.DAC)), Start: int(object.Start), Stop: int(object.Stop), Step: int(object.Step),
		SettleSeconds: time.Duration(object.Settle).Seconds(),
	}
}

func parseScanLines(lines string) *Scan {
	values := map[string]string{}
	for line := range strings.Lines(lines) {
		if words := strings.Fields(line); len(words) > 0 {
			values[words[0]] = strings.Join(words[1:], " ")
		}
	}
	s := &Scan{DAC: values["dac"]}
	s.Start, _ = strconv.Atoi(values["start"])
	s.Stop, _ = strconv.Atoi(values["stop"])
	s.Step, _ = strconv.Atoi(values["step"])
	settle, _ := time.ParseDuration(values["settleTime"])
	s.SettleSeconds = settle.Seconds()
	return s
}

// parseExtraHeader returns nil if there is no entry. From master version 8.0 on the text is a JSON object. Before, it
// is "{key: value, key: value}", with nothing quoted.
func parseExtraHeader(text string) map[string]string {
	header := map[string]string{}
	var object map[string]json.RawMessage
	if json.Unmarshal([]byte(text), &object) == nil {
		for key, value := range object {
			header[key] = unquoted(value)
		}
	} else {
		parseUnquotedHeader(header, strings.TrimSuffix(strings.TrimPrefix(text, "{"), "}"))
	}
	if len(header) == 0 {
		return nil
	}
	return header
}

// parseUnquotedHeader takes a part that has no key for the rest of a value that has a comma.
func parseUnquotedHeader(header map[string]string, text string) {
	if text == "" {
		return
	}
	key, parts := "text", []string(nil) // the key of whatever comes before the first one
	for part := range strings.SplitSeq(text, ", ") {
		if name, value, named := strings.Cut(part, ": "); named {
			if parts != nil {
				header[key] = strings.Join(parts, ", ")
			}
			key, part, parts = name, value, nil
		}
		parts = append(parts, part)
	}
	header[key] = strings.Join(parts, ", ")
}

// unquoted returns a JSON string's text, and any other value as it is written.
func unquoted(value json.RawMessage) string {
	var text string
	if json.Unmarshal(value, &text) != nil {
		return string(value)
	}
	return text
}
