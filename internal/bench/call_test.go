package bench

import (
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/tesseract"
)

func TestCallTable(t *testing.T) {
	times, err := ParseCallTimes([]byte(`{"gpu":"G","processes":3,"medians":{"in-process":{"1000":0.1},
		"host":{"1000":3,"20":1},"binref":{"1000":5},"cuda_ipc":{"1000":2,"20":4}}}`))
	if err != nil {
		t.Fatal(err)
	}
	var text strings.Builder
	const want = "elements in-process base64 binref cuda_ipc base64/cuda_ipc binref/cuda_ipc 20 - 1.000 - 4.000 0.2 - 1000 0.100 3.000 5.000 2.000 1.5 2.5"
	if err := times.Print(&text); err != nil || !strings.HasSuffix(strings.Join(strings.Fields(text.String()), " "), want) {
		t.Errorf("%v\n%s", err, &text)
	}
	for _, bad := range []string{`null`, `{"medians":{"base64":{}}}`, `{"medians":{"base64":{"1":0}}}`, `{"medians":{"other":{"1":1}}}`} {
		if _, err := ParseCallTimes([]byte(bad)); err == nil {
			t.Errorf("%s was taken", bad)
		}
	}
}

func TestCallMedianOfRuns(t *testing.T) {
	var runs []map[string]map[int]float64
	for _, ms := range []float64{9, 1, 4, 2} {
		runs = append(runs, map[string]map[int]float64{"binref": {10: ms}})
	}
	if odd, even := medianOfRuns(runs[:3])["binref"][10], medianOfRuns(runs)["binref"][10]; odd != 4 || even != 3 {
		t.Errorf("the medians are %v and %v", odd, even)
	}
}

func TestCallNoticesAStaleResult(t *testing.T) {
	type in struct{ X frame.Array }
	type out struct{ Y frame.Array }
	var first []float32
	server, err := tesseract.NewServer(device.CPU(), tesseract.Operation[in, out]{Name: "stale", Apply: func(_ *tesseract.Call, in *in) (*out, error) {
		x, _ := frame.Data[float32](in.X)
		for _, v := range x[len(first):] {
			first = append(first, 2*v)
		}
		y, err := frame.Of(first, len(first))
		return &out{y}, err
	}}, tesseract.ServerOptions{})
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	if _, err := timeCalls(t.Context(), device.CPU(), server.Local(), 10, CallOptions{MinCalls: 2}); err == nil || !strings.Contains(err.Error(), "wrong result") {
		t.Errorf("the error is %v", err)
	}
}
