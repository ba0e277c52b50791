package tesseract_test

import (
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/photonflow/photonflow/device"
	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/tesseract"
)

const (
	jvpRoute = "POST /jacobian_vector_product"
	vjpRoute = "POST /vector_jacobian_product"
)

func TestServerRoutes(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{})
	for _, c := range []struct{ line, body, keys, want string }{
		{"GET /health", "null", "", "map[status:ok]"},
		{"POST /apply", `{"inputs":{"x":[1,2.5]}}`, "y data buffer", "[2 5]"},
		{"POST /apply", `{"inputs":{"x":[1],"offset":null,"tuning":{"adu_scale":-3}}}`, "y data buffer", "[-3]"},
		{"POST /apply", `{"inputs":{"x":[],"tuning":{"repeats":5.0}}}`, "stats", "map[repeats:5]"},
		{"POST /apply", `{"inputs":{"x":[]}}`, "stats", "map[]"},
		{"POST /apply", `{"inputs":{"x":[],"offset":[[1],[2]]}}`, "offset data buffer", "[[1 1 1] [2 2 2]]"},
		{"POST /apply", `{"inputs":{"x":[],"offset":[[1,2,3]]}}`, "offset data buffer", "[[1 2 3] [1 2 3]]"},
		{"POST /abstract_eval", `{"inputs":{"x":{"shape":[7],"dtype":"float64"}}}`, "",
			"map[offset:<nil> stats:map[repeats:<nil>] y:map[dtype:float32 shape:[7]]]"},
		{jvpRoute, `{"inputs":{"x":[1,1]},"jvp_inputs":["x","x"],"jvp_outputs":["y"],"tangent_vector":{"x":[3,4]}}`, "",
			"map[y:map[data:map[buffer:[6 8] encoding:json] dtype:float32 object_type:array shape:[2]]]"},
		{vjpRoute, `{"inputs":{"x":[1,1]},"vjp_inputs":["x"],"vjp_outputs":["y"],"cotangent_vector":{"y":[5,6]}}`, "x data buffer", "[10 12]"},
		{"POST /jacobian", `{"inputs":{"x":[1,1]},"jac_inputs":["x"],"jac_outputs":["y"]}`, "y x data buffer", "[[2 0] [0 2]]"},
		{"POST /check_gpu_transport", `{"gpu_transport":"cuda_ipc"}`, "ok", "false"},
	} {
		a := s.ask(t, c.line, c.body, "Accept", "application/json")
		a.expect(t, 200, "")
		expectText(t, c.line+" "+c.body, a.at(strings.Fields(c.keys)...), c.want)
	}
	s.ask(t, "GET /apply", "").expect(t, 405, `{"detail":"Method Not Allowed"}`)
	s.ask(t, "POST /test", "{}").expect(t, 404, `{"detail":"Not Found"}`)
	docs := s.ask(t, "GET /docs", "")
	docs.expect(t, 200, "x: float32 array [*], differentiable. The <b>vector</b>.")
	expectText(t, "docs", docs.header.Get("Content-Type"), "text/plain; charset=utf-8")
}

func TestServerDocument(t *testing.T) {
	op := affine()
	op.Jacobian = nil
	s := openSite(t, device.CPU(), op, tesseract.ServerOptions{})
	s.ask(t, "POST /jacobian", "{}").expect(t, 404, "")
	a := s.ask(t, "GET /openapi.json", "null")
	const schemas, inputs = "components schemas ", "components schemas Apply_InputSchema properties "
	for keys, want := range map[string]string{
		"paths /jacobian":                                       "<nil>",
		"paths /apply post operationId":                         "apply",
		"x-supported-output-formats":                            "[json json+base64]",
		"x-supported-gpu-transports":                            "[none]",
		"x-supported-compressions":                              "[none lz4]",
		schemas + "ApplyInputSchema differentiable_arrays":      "map[x:map[dtype:float32 shape:[<nil>]]]",
		schemas + "ApplyOutputSchema differentiable_arrays":     "map[y:map[dtype:float32 shape:[<nil>]]]",
		schemas + "Apply_OutputSchema properties y array_flags": "[DIFFERENTIABLE]",
		schemas + "Apply_InputSchema required":                  "[x]",
		inputs + "x title":                                      "EncodedArrayModel__any__float32__DIFFERENTIABLE",
		inputs + "x properties dtype examples":                  "[float32]",
		inputs + "tuning properties adu_scale":                  "map[default:2 maximum:100 minimum:-100 type:number]",
	} {
		expectText(t, keys, a.at(strings.Fields(keys)...), want)
	}
}

func TestServerValidation(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{})
	for inputs, want := range map[string]string{
		`{"z":1}`:                                 "extra_forbidden [body inputs z]; missing [body inputs x]",
		`[]`:                                      "model_attributes_type [body inputs]",
		`{"x":[[1]]}`:                             "array_dimensionality_mismatch [body inputs x]",
		`{"x":["a"]}`:                             "array_non_numeric [body inputs x]",
		`{"x":[1],"offset":[[1,2]]}`:              "array_shape_mismatch [body inputs offset]",
		`{"x":[1],"tuning":{"adu_scale":101}}`:    "less_than_equal [body inputs tuning adu_scale]",
		`{"x":[1],"tuning":{"adu_scale":null}}`:   "float_type [body inputs tuning adu_scale]",
		`{"x":[1],"tuning":{"repeats":1.5}}`:      "int_from_float [body inputs tuning repeats]",
		`{"x":[1],"tuning":{"repeats":128}}`:      "value_error [body inputs tuning repeats]",
		`{"x":[1],"mode":3,"tuning":{"other":1}}`: "extra_forbidden [body inputs tuning other]; string_type [body inputs mode]",
		`{"x":[1],"mode":"invalid"}`:              "value_error [body inputs tuning repeats]",
		`{"x":[1],"mode":"huge"}`:                 "value_error [body inputs]",
	} {
		expectText(t, inputs, s.ask(t, "POST /apply", `{"inputs":`+inputs+`}`).faults(), want)
	}
	for rest, want := range map[string]string{
		`"vjp_inputs":["x"],"vjp_outputs":["y"]`:                                  "missing [body cotangent_vector]",
		`"vjp_inputs":[],"vjp_outputs":["x"],"cotangent_vector":{}`:               "too_short [body vjp_inputs]; literal_error [body vjp_outputs 0]",
		`"vjp_inputs":["x"],"vjp_outputs":["y"],"cotangent_vector":{"x":[1,2]}`:   "extra_forbidden [body cotangent_vector x]; missing [body cotangent_vector y]",
		`"vjp_inputs":["x"],"vjp_outputs":["y"],"cotangent_vector":{"y":[1,2,3]}`: "array_shape_mismatch [body cotangent_vector y]",
	} {
		expectText(t, rest, s.ask(t, vjpRoute, `{"inputs":{"x":[1,2]},`+rest+`}`).faults(), want)
	}
	s.ask(t, "POST /apply", `{"inputs":`).expect(t, 422, "json_invalid")
	s.ask(t, "POST /apply", "").expect(t, 422, `"loc":["body"`)
	s.ask(t, "POST /apply", applyJSON(1), "Content-Type", "text/plain").expect(t, 422, "Content-Type")
	s.ask(t, "POST /apply", `{"inputs":{"x":[1],"offset":[[256]]}}`).expect(t, 422, `"offset"`)
	shared := vectorJSON(0, "cuda_ipc", "00000000-0000-0000-0000-000000000000::0:0")
	s.ask(t, "POST /apply", `{"inputs":{"x":`+shared+`}}`).expect(t, 422, "cuda_ipc")
}

func TestServerOutlivesItsOperation(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{MaxCalls: 1})
	for mode, want := range map[string]string{
		"panic": "a slip", "error": "multiple Read calls", "nothing": "neither", "unset": "output y: the operation gave no array",
		"dtype": "int32, not float32", "rank": "2 dimensions", "abstract": "output y",
	} {
		s.ask(t, "POST /apply", `{"inputs":{"x":[1],"mode":"`+mode+`"}}`).expect(t, 500, want)
		s.ask(t, "POST /apply", applyJSON(1)).expect(t, 200, float32Text(2))
	}
	s.ask(t, vjpRoute, `{"inputs":{"x":[1,2],"mode":"short"},"vjp_inputs":["x"],"vjp_outputs":["y"],"cotangent_vector":{"y":[1,2]}}`).
		expect(t, 500, "the shape is [1], not [2]")
}

func TestServerNegotiation(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{OutputPath: t.TempDir()})
	for accept, want := range map[string]string{
		"":                                  "base64",
		"*/*":                               "base64",
		"application/*; gpu_transport=none": "base64",
		"text/html, Application/JSON":       "json",
		"application/json;q=0.5, application/json+binref":         "binref",
		"application/json, application/json+base64":               "json",
		"application/*; gpu_transport=cuda_ipc, application/json": "json",
		`application/json+base64; Compression="lz4"`:              "base64",
	} {
		a := s.ask(t, "POST /apply", applyJSON(1), "Accept", accept)
		expectText(t, accept, a.at("y", "data", "encoding"), want)
		expectText(t, accept, a.header.Get("Content-Type"), strings.TrimSuffix("application/json+"+want, "+json"))
		if (a.at("y", "data", "compression") == "lz4") != strings.Contains(accept, "lz4") {
			t.Errorf("%s: got %s", accept, a.text)
		}
	}
	for _, accept := range []string{"text/html", "*/*;q=0", "*/*;compression=zstd", "*/*;gpu_transport=cuda_ipc", ";,;="} {
		a := s.ask(t, "POST /apply", `{"inputs":{"x":[1],"mode":"panic"}}`, "Accept", accept)
		a.expect(t, 406, `"available_formats":["json","json+base64","json+binref"]`)
	}
}

func TestServerKeepsInfinitiesAndEmptyArrays(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{})
	inf := float32(math.Inf(1))
	s.ask(t, "POST /apply", applyJSON(inf, -inf, 1), "Accept", "*/*").expect(t, 200, float32Text(inf, -inf, 2))
	expectText(t, "empty", s.ask(t, "POST /apply", applyJSON()).at("y", "shape"), "[0]")
}

func TestServerInProcess(t *testing.T) {
	s := affineSite(t, tesseract.ServerOptions{MaxCalls: 1})
	c, ctx := s.Local(), t.Context()
	x, _ := frame.Of([]float64{1, 2}, 2)
	bytes := []uint8{1, 2, 3, 4, 5, 6}
	offset, _ := frame.Of(bytes, 2, 3)
	first, err := c.Apply(ctx, map[string]any{"x": x, "offset": offset, "tuning": map[string]any{"adu_scale": 3}})
	if err != nil {
		t.Fatal(err)
	}
	defer first.Release()
	clear(bytes)
	second, err := c.Apply(ctx, map[string]any{"x": []int{7, 8}})
	if err != nil {
		t.Fatal(err)
	}
	defer second.Release()
	for want, r := range map[string]*tesseract.Result{"[3 6] <nil>": first, "[14 16] <nil>": second} {
		y, _ := r.Array("y")
		expectText(t, "y", fmt.Sprint(frame.Data[float32](y)), want)
	}
	offset, _ = first.Array("offset")
	expectText(t, "an input given back", fmt.Sprintf("%d", offset.Bytes()), "[1 2 3 4 5 6]")

	_, err = c.Apply(ctx, nil)
	if e, ok := errors.AsType[*tesseract.StatusError](err); !ok || e.Status != 422 || e.Message != "inputs.x: is required" {
		t.Errorf("without x: %v", err)
	}
	_ = s.Close()
	if _, err := c.Apply(ctx, map[string]any{"x": x}); err == nil {
		t.Error("a closed server took a call")
	}
	s.ask(t, "GET /health", "").expect(t, 503, "closed")
}

func schemaError[T any]() error {
	_, err := tesseract.NewServer(device.CPU(), tesseract.Operation[T, T]{
		Name: "bad", Apply: func(_ *tesseract.Call, in *T) (*T, error) { return in, nil },
	}, tesseract.ServerOptions{})
	return err
}

func TestServerRefusesBadStructs(t *testing.T) {
	type loop struct{ Next *loop }
	for want, err := range map[string]error{
		"not a struct":   schemaError[int](),
		"nested":         schemaError[loop](),
		"field A: []int": schemaError[struct{ A []int }](),
		`named "shape"`:  schemaError[struct{ Shape int }](),
		"used twice":     schemaError[struct{ AB, Ab int }](),
		"not like [*,3]": schemaError[struct {
			A frame.Array `shape:"3"`
		}](),
		"no bfloat16": schemaError[struct {
			A frame.Array `dtype:"bfloat16"`
		}](),
		"float or complex": schemaError[struct {
			A frame.Array `tesseract:",differentiable" dtype:"int32"`
		}](),
		"not an option": schemaError[struct {
			A frame.Array `tesseract:",optinal"`
		}](),
		"cannot have": schemaError[struct {
			A int `shape:"[]"`
		}](),
		"at least 1": schemaError[struct {
			A int `default:"0" min:"1"`
		}](),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

// FuzzServerRequest holds that a request is answered or refused, and is never a failure of the server.
func FuzzServerRequest(f *testing.F) {
	routes := []string{"apply", "abstract_eval", "jacobian", "jacobian_vector_product", "vector_jacobian_product", "check_gpu_transport"}
	f.Add(uint8(0), "*/*", applyJSON(1, 2))
	f.Add(uint8(0), "application/json", `{"inputs":{"x":[1],"offset":[[1]],"tuning":{"repeats":1e2,"adu_scale":0.5}}}`)
	f.Add(uint8(1), "", `{"inputs":{"x":{"shape":[9223372036854775807],"dtype":"bool"}}}`)
	f.Add(uint8(2), "*/*;compression=lz4", `{"inputs":{"x":[1]},"jac_inputs":["x"],"jac_outputs":["y"]}`)
	f.Add(uint8(3), "", `{"inputs":{"x":[1,2]},"jvp_inputs":["x"],"jvp_outputs":["y"],"tangent_vector":{"x":[1]}}`)
	f.Add(uint8(4), "", `{"inputs":{"x":[1]},"vjp_inputs":["x"],"vjp_outputs":["y"],"cotangent_vector":{"y":[1]}}`)
	f.Add(uint8(5), "", `{"gpu_transport":"cuda_ipc","array":{},"expected":"AA=="}`)
	op := affine()
	apply, vjp := op.Apply, op.VJP
	op.Apply = func(c *tesseract.Call, in *affineIn) (*affineOut, error) { in.Mode = ""; return apply(c, in) }
	op.VJP = func(c *tesseract.Call, in *affineIn, t tesseract.Arrays, wrt []string) (tesseract.Arrays, error) {
		in.Mode = ""
		return vjp(c, in, t, wrt)
	}
	s := openSite(f, device.CPU(), op, tesseract.ServerOptions{MaxElements: 1 << 12})
	f.Fuzz(func(t *testing.T, route uint8, accept, body string) {
		r := httptest.NewRequest(http.MethodPost, "http://localhost/"+routes[int(route)%len(routes)], strings.NewReader(body))
		r.RemoteAddr, r.Header = "127.0.0.1:1", http.Header{"Content-Type": {"application/json"}, "Accept": {accept}}
		w := httptest.NewRecorder()
		s.ServeHTTP(w, r)
		if a := (answer{text: w.Body.String()}); w.Code != 200 && w.Code != 406 && w.Code != 422 || a.at() == "<nil>" {
			t.Fatalf("%d %s", w.Code, w.Body)
		}
	})
}
