package tesseract_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/internal/gputest"
	"github.com/photonflow/photonflow/tesseract"
)

const mockDocument = `{"paths":{"/apply":{}},"x-supported-output-formats":["json","json+base64","json+binref"],
	"x-supported-gpu-transports":["none","cuda_ipc"],"x-supported-compressions":["none"]}`

// mockServer answers with a document, and leaves the other routes to handle.
func mockServer(t *testing.T, document string, handle http.HandlerFunc) string {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if r.URL.Path == "/openapi.json" {
			fmt.Fprint(w, document)
		} else {
			handle(w, r)
		}
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func mockClient(t *testing.T, opt tesseract.ClientOptions, handle http.HandlerFunc) *tesseract.Client {
	t.Helper()
	c, err := tesseract.Dial(t.Context(), mockServer(t, mockDocument, handle), opt)
	noError(t, err)
	t.Cleanup(func() { noError(t, c.Close()) })
	return c
}

func answering(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, body)
	}
}

func mockReply(shape, encoding, buffer string) string {
	return fmt.Sprintf(`{"y":{"object_type":"array","shape":%s,"dtype":"float32","data":{"encoding":%q,"buffer":%q}}}`, shape, encoding, buffer)
}

var twoAndFour = mockReply("[2]", "base64", "AAAAQAAAgEA=")

func TestClientStaysInItsDirectory(t *testing.T) {
	top := t.TempDir()
	dir, outside := filepath.Join(top, "output"), filepath.Join(top, "outside.bin")
	noError(t, os.Mkdir(dir, 0o777))
	for _, path := range []string{outside, filepath.Join(dir, "inside.bin")} {
		noError(t, os.WriteFile(path, []byte{0, 0, 0, 0x40}, 0o666))
	}
	call := func(name string) error {
		c := mockClient(t, tesseract.ClientOptions{Encoding: "binref", OutputPath: dir}, answering(200, mockReply("[1]", "binref", name+":0")))
		return doubles(t.Context(), c, device.CPU(), []float32{1})
	}
	names := []string{"../outside.bin", "run/../../outside.bin", outside, "file://" + outside}
	if os.Symlink(outside, filepath.Join(dir, "link.bin")) == nil && os.Symlink("..", filepath.Join(dir, "up")) == nil {
		names = append(names, "link.bin", "up/outside.bin")
	}
	for _, name := range names {
		errorSays(t, call(name), "reading the reply")
		if _, err := os.Stat(outside); err != nil {
			t.Fatalf("%s: %v", name, err)
		}
	}
	noError(t, call("inside.bin"))
	if _, err := os.Stat(filepath.Join(dir, "inside.bin")); err == nil {
		t.Error("the file that was read is still there")
	}
}

func TestClientAcknowledgesEachExportOnce(t *testing.T) {
	var mu sync.Mutex
	var sent, done []string
	c := mockClient(t, tesseract.ClientOptions{}, func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		header, ok := r.Header["Tesseract-Exports-Done"]
		if !ok {
			t.Error("a request does not say that its client acknowledges")
		}
		done = append(done, strings.FieldsFunc(strings.Join(header, ","), func(r rune) bool { return r == ',' })...)
		if r.URL.Path == "/apply" {
			sent = append(sent, strconv.Itoa(100+len(sent)))
			w.Header().Set("Tesseract-Exports", sent[len(sent)-1])
			fmt.Fprint(w, []string{twoAndFour, `{"y":`}[len(sent)%2]) // also those of a reply that cannot be read
		}
	})
	var group sync.WaitGroup
	for range 8 {
		group.Go(func() {
			for range 10 {
				result, _ := c.Apply(t.Context(), nil)
				result.Release()
				result.Release()
			}
		})
	}
	group.Wait()
	noError(t, c.Close())
	mu.Lock()
	defer mu.Unlock()
	if slices.Sort(done); len(sent) != 80 || !slices.Equal(done, sent) {
		t.Errorf("sent %v, and acknowledged %v", sent, done)
	}
}

func TestClientExplainsBadReplies(t *testing.T) {
	for _, c := range []struct {
		status     int
		body, want string
	}{
		{422, `{"detail":[{"type":"missing","loc":["body","inputs","x"],"msg":"Field required","input":{}},{"type":"too_short","loc":["body","inputs","layers",0]}]}`,
			"inputs.x: Field required; inputs.layers.[0]: too_short (422"},
		{422, `{"detail":[{"type":"t","loc":["body","inputs","x"],"msg":"wrong rank","input":{"data":"` + strings.Repeat("A", 3<<20) + `"}}]}`, "inputs.x: wrong rank (422"},
		{406, `{"detail":{"message":"Cannot produce it","available_formats":[]}}`, "Cannot produce it (406"},
		{404, `{"detail":"Not here"}`, "Not here (404"},
		{500, "Traceback\n\x1b[2J" + strings.Repeat("line\n", 10_000) + "ValueError: no", "ValueError: no (500"},
		{503, "", "no reason (503"},
		{200, "<html>", "reading the reply"},
		{200, "[1]", "not an object"},
		{200, twoAndFour[:len(twoAndFour)-8], "reading the reply"},
		{200, mockReply("[3]", "base64", "AAAAQAAAgEA="), "reading the reply: y"},
		{200, mockReply("[1000000000000]", "base64", ""), "reading the reply: y"},
		{200, mockReply("[1]", "binref", "a.bin:0"), "reading the reply: y"},
		{200, mockReply("[1]", "cuda_ipc", "x::0:0"), "reading the reply: y"},
	} {
		_, err := mockClient(t, tesseract.ClientOptions{}, answering(c.status, c.body)).Apply(t.Context(), nil)
		if errorSays(t, err, c.want); err != nil && (len(err.Error()) > 3000 || strings.ContainsAny(err.Error(), "\n\x1b")) {
			t.Errorf("the error is not one short line: %q", err)
		}
	}
}

func TestClientFollowsRedirectsOnlyOnItsHost(t *testing.T) {
	var reached atomic.Bool
	other := mockServer(t, mockDocument, func(http.ResponseWriter, *http.Request) { reached.Store(true) })
	for target, want := range map[string]string{other + "/apply": "another host", "/apply": "over 5 redirects", "/moved": ""} {
		c := mockClient(t, tesseract.ClientOptions{Token: "token"}, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/apply" {
				http.Redirect(w, r, target, http.StatusTemporaryRedirect)
			} else {
				fmt.Fprint(w, twoAndFour)
			}
		})
		if err := doubles(t.Context(), c, device.CPU(), []float32{1, 2}); want == "" {
			noError(t, err)
		} else {
			errorSays(t, err, want)
		}
	}
	if reached.Load() {
		t.Error("the other host got a request")
	}
}

func TestDialRefusesWhatCannotWork(t *testing.T) {
	url := mockServer(t, mockDocument, nil)
	for want, opt := range map[string]tesseract.ClientOptions{
		"want json, base64": {Encoding: "raw"}, "needs a GPU": {Encoding: "cuda_ipc"}, "directory": {Encoding: "binref"},
		"does not offer lz4": {LZ4: true}, "not json": {Encoding: "json", LZ4: true}, "absent": {OutputPath: filepath.Join(t.TempDir(), "absent")},
	} {
		_, err := tesseract.Dial(t.Context(), url, opt)
		errorSays(t, err, want)
	}
	for address, want := range map[string]string{mockServer(t, "<html>", nil): "not a Tesseract", "file:///x": "must be like"} {
		_, err := tesseract.Dial(t.Context(), address, tesseract.ClientOptions{})
		errorSays(t, err, want)
	}
}

// Before version 1.13 a server fails on parameters in Accept.
func TestClientOfAnOldServer(t *testing.T) {
	c, err := tesseract.Dial(t.Context(), mockServer(t, `{"paths":{"/apply":{}}}`, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Accept") == "application/json+base64" {
			fmt.Fprint(w, twoAndFour)
		}
	}), tesseract.ClientOptions{})
	noError(t, err)
	defer c.Close()
	noError(t, doubles(t.Context(), c, device.CPU(), []float32{1, 2}))
	_, err = c.AbstractEval(t.Context(), nil)
	errorSays(t, err, "abstract_eval", "404")
}

func TestClientCallEndsWithItsContextOrClose(t *testing.T) {
	stop := make(chan func(), 1)
	c := mockClient(t, tesseract.ClientOptions{}, func(_ http.ResponseWriter, r *http.Request) {
		go (<-stop)()
		<-r.Context().Done()
	})
	ctx, cancel := context.WithCancel(t.Context())
	stop <- cancel
	if _, err := c.Apply(ctx, nil); !errors.Is(err, context.Canceled) {
		t.Errorf("the error is %v", err)
	}
	stop <- func() { _ = c.Close() }
	_, err := c.Apply(t.Context(), nil)
	errorSays(t, err, "closed")
}

func TestClientTransportCheck(t *testing.T) {
	dev := gputest.Open(t)
	for want, check := range map[string]http.HandlerFunc{
		"no such GPU":   answering(200, `{"ok":false,"reason":"no such GPU"}`),
		"500":           answering(500, "failed"),
		"does not hold": answering(200, `{"ok":true,`+strings.Replace(twoAndFour[1:], `"y"`, `"array"`, 1)),
		"":              answering(404, `{"detail":"Not Found"}`),
	} {
		c := mockClient(t, tesseract.ClientOptions{Device: dev}, func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/check_gpu_transport" {
				check(w, r)
			} else if strings.Contains(r.Header.Get("Accept"), "cuda_ipc") == (want == "") {
				fmt.Fprint(w, twoAndFour)
			}
		})
		if want != "" {
			errorSays(t, c.Fallback(), want)
		}
		noError(t, doubles(t.Context(), c, dev, []float32{1, 2}))
	}
}
