package tesseract

import (
	"slices"
	"strconv"
	"strings"
)

// offer is what a server can produce, under the names of a 406's detail.
type offer struct {
	Message      string   `json:"message"`
	Formats      []string `json:"available_formats"`
	Transports   []string `json:"available_gpu_transports"`
	Compressions []string `json:"available_compressions"`
}

// choice is how one response is encoded.
type choice struct{ format, transport, compression string }

// negotiate picks the first range of the highest quality that is on offer. A wildcard gets base64, which clients
// read as well as plain json, and which is far faster and keeps infinities.
func (o offer) negotiate(accept string) (best choice, ok bool) {
	if strings.TrimSpace(accept) == "" {
		accept = "*/*"
	}
	highest := 0.0 // a quality of 0 is a refusal
	for entry := range strings.SplitSeq(accept, ",") {
		media, parameters, _ := strings.Cut(entry, ";")
		media = strings.ToLower(strings.TrimSpace(media))
		format, known := strings.CutPrefix(media, "application/")
		if media == "*/*" || media == "application/*" {
			format, known = "json+base64", true
		}
		c, quality := choice{format, "none", "none"}, 1.0
		for parameter := range strings.SplitSeq(parameters, ";") {
			name, value, _ := strings.Cut(parameter, "=")
			value = strings.Trim(strings.TrimSpace(value), `"`)
			switch strings.ToLower(strings.TrimSpace(name)) {
			case "q":
				quality, _ = strconv.ParseFloat(value, 64)
			case "gpu_transport":
				c.transport = value
			case "compression":
				c.compression = value
			}
		}
		if known && quality > highest && slices.Contains(o.Formats, c.format) &&
			slices.Contains(o.Transports, c.transport) && slices.Contains(o.Compressions, c.compression) {
			best, highest, ok = c, quality, true
		}
	}
	return best, ok
}
