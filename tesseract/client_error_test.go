package tesseract

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

func FuzzStatusError(f *testing.F) {
	for _, body := range []string{`{"detail":[{"type":"t","loc":["body",0,{},[1]],"msg":"m"}]}`, `{"detail":[{"loc":[[],[]]}]}`, `{"detail":{"message":1}}`, `{"detail":"\u001b"}`, "\xff"} {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		if m := newStatusError(422, body).Message; m == "" || len(m) > 2100 || !utf8.ValidString(m) || strings.ContainsFunc(m, unicode.IsControl) {
			t.Errorf("%q gives %q", body, m)
		}
	})
}

func TestNoProxyForThisHost(t *testing.T) {
	for host, want := range map[string]bool{
		"127.0.0.1": true, "127.3.2.1": true, "::1": true, "0.0.0.0": true, "LocalHost.": true, "a.localhost": true,
		"notlocalhost": false, "localhost.example": false, "192.0.2.1": false,
	} {
		if isThisHost(host) != want {
			t.Errorf("%s: want %v", host, want)
		}
	}
}
