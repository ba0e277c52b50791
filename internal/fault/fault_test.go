package fault

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func explode(value any) { panic(value) }

func TestCatchPassesErrorsOn(t *testing.T) {
	if err := Catch(func() error { return nil }); err != nil {
		t.Errorf("no error became %v", err)
	}
	if err := Catch(func() error { return io.EOF }); !errors.Is(err, io.EOF) {
		t.Errorf("io.EOF became %v", err)
	}
}

func TestPanicBecomesAnErrorWithItsStack(t *testing.T) {
	err := Try(func() { explode(io.EOF) })
	text := err.Error()
	if !strings.HasPrefix(text, "internal error: EOF\ngoroutine ") || !strings.Contains(text, "fault.explode") {
		t.Errorf("got %v", err)
	}
	if errors.Is(err, io.EOF) {
		t.Error("a panic passes for the end of a file")
	}
	if Try(func() { explode(nil) }) == nil {
		t.Error("a panic with nil was lost")
	}
}

func TestPanicThatIsPassedOnKeepsBothStacks(t *testing.T) {
	caught := make(chan error)
	go func() { caught <- Try(func() { explode("boom") }) }()
	text := Try(func() { panic(<-caught) }).Error()
	first, second, _ := strings.Cut(text, "passed on by goroutine")
	if !strings.HasPrefix(first, "internal error: boom\n") || !strings.Contains(first, "fault.explode") {
		t.Errorf("the first value or stack is missing: %s", text)
	}
	if !strings.Contains(second, "testing.tRunner") {
		t.Errorf("the second stack is missing: %s", text)
	}
}

func TestLogPrintsAPanic(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	stderr := os.Stderr
	os.Stderr = file
	Log(func() {})
	Log(func() { explode("boom") })
	os.Stderr = stderr
	if text, _ := os.ReadFile(file.Name()); !strings.HasPrefix(string(text), "photonflow: internal error: boom\n") {
		t.Errorf("printed %q", text)
	}
}

func TestFirstKeepsTheFirstError(t *testing.T) {
	var first First
	first.Keep(nil)
	if err := first.Err(); err != nil {
		t.Errorf("no error became %v", err)
	}
	for _, err := range []error{io.EOF, io.ErrClosedPipe, nil} {
		first.Keep(err)
	}
	if err := first.Err(); !errors.Is(err, io.EOF) {
		t.Errorf("kept %v", err)
	}
}
