package cli

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
)

func TestServeWantsItsTokenAndStopsCleanly(t *testing.T) {
	t.Chdir(t.TempDir())
	sh := shell{t}
	sh.must(os.WriteFile("token", []byte("from-file\r\n"), 0o600))
	self, err := os.Executable()
	sh.must(err)
	for flags, token := range map[string]string{"": "from-environment", "--token-file token": "from-file"} {
		server := exec.CommandContext(t.Context(), self, strings.Fields("serve double --json --device cpu --listen 127.0.0.1:0 "+flags)...)
		server.Env = append(os.Environ(), "PHOTONFLOW_TEST_MAIN=1", "PHOTONFLOW_TOKEN=from-environment")
		out, err := server.StdoutPipe()
		sh.must(err)
		sh.must(server.Start())
		var s serveSummary
		sh.must(json.NewDecoder(out).Decode(&s))
		for given, want := range map[string]int{token: http.StatusOK, "wrong": http.StatusUnauthorized} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL+"/openapi.json", nil)
			sh.must(err)
			request.Header.Set("Authorization", "Bearer "+given)
			reply, err := http.DefaultClient.Do(request)
			sh.must(err)
			sh.must(reply.Body.Close())
			if reply.StatusCode != want {
				t.Errorf("%q with token %s: status %d, want %d", flags, given, reply.StatusCode, want)
			}
		}
		sh.must(server.Process.Signal(syscall.SIGTERM))
		sh.must(server.Wait())
	}
}

func TestServeRefusals(t *testing.T) {
	t.Chdir(t.TempDir())
	t.Setenv("PHOTONFLOW_TOKEN", "")
	sh := shell{t}
	sh.must(os.WriteFile("empty", []byte("\n"), 0o600))
	const serve = "serve double --device cpu --listen 127.0.0.1:0 "
	sh.fails(exitUsage, "serve triple", "want one of double, correct, find, histogram")
	sh.fails(exitFailed, "serve double --device cpu --listen 0.0.0.0:0", "give --token-file, or --insecure")
	sh.fails(exitFailed, serve+"--token-file empty", "want one line")
	sh.fails(exitFailed, serve+"--token-file absent", "absent")
	sh.fails(exitFailed, serve+"--input-path absent", "absent")
}
