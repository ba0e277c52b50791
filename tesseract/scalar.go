package tesseract

import (
	"encoding/json"
	"errors"
	"math"
	"reflect"
	"strconv"
)

// numberText returns a number of a message, or one of Go's from a call in process, as text.
func numberText(v any) (string, bool) {
	if n, ok := v.(json.Number); ok {
		return string(n), true
	}
	switch r := reflect.ValueOf(v); {
	case r.CanInt():
		return strconv.FormatInt(r.Int(), 10), true
	case r.CanUint():
		return strconv.FormatUint(r.Uint(), 10), true
	case r.CanFloat():
		return strconv.FormatFloat(r.Float(), 'g', -1, r.Type().Bits()), true
	}
	return "", false
}

// setScalar stores v in dst, exactly or not at all.
func (f *field) setScalar(dst reflect.Value, v any) *violation {
	switch dst.Kind() {
	case reflect.Bool:
		b, ok := v.(bool)
		if !ok {
			return violated("bool_type", "must be true or false")
		}
		dst.SetBool(b)
		return nil
	case reflect.String:
		s, ok := v.(string)
		if !ok {
			return violated("string_type", "must be a string")
		}
		dst.SetString(s)
		return nil
	}
	text, _ := numberText(v)
	x, err := strconv.ParseFloat(text, 64)
	switch {
	case errors.Is(err, strconv.ErrSyntax) && dst.CanFloat():
		return violated("float_type", "must be a number")
	case errors.Is(err, strconv.ErrSyntax):
		return violated("int_type", "must be an integer")
	case math.IsNaN(x) || math.IsInf(x, 0):
		return violated("finite_number", "must be finite")
	case x < f.min:
		return violated("greater_than_equal", "must be at least %v", f.min)
	case x > f.max:
		return violated("less_than_equal", "must be at most %v", f.max)
	case !dst.CanFloat() && x != math.Trunc(x):
		return violated("int_from_float", "must be an integer")
	case !dst.CanFloat() && math.Abs(x) < 1<<53: // 5.0 and 1e3 are integers too
		text = strconv.FormatInt(int64(x), 10)
	}
	switch bits := dst.Type().Bits(); {
	case dst.CanFloat():
		x, err = strconv.ParseFloat(text, bits)
		dst.SetFloat(x)
	case dst.CanInt():
		var n int64
		n, err = strconv.ParseInt(text, 10, bits)
		dst.SetInt(n)
	default:
		var n uint64
		n, err = strconv.ParseUint(text, 10, bits)
		dst.SetUint(n)
	}
	if err != nil {
		return violated("value_error", "%v does not fit %v", x, dst.Kind())
	}
	return nil
}

// scalarValue returns a scalar as a message holds it. JSON has only null for a float that is not finite.
func scalarValue(v reflect.Value) any {
	switch {
	case v.Kind() == reflect.Bool:
		return v.Bool()
	case v.Kind() == reflect.String:
		return v.String()
	case v.CanFloat() && (math.IsNaN(v.Float()) || math.IsInf(v.Float(), 0)):
		return nil
	}
	text, _ := numberText(v.Interface())
	if _, err := strconv.Atoi(text); err == nil && v.CanFloat() {
		text += ".0" // or Python reads an int
	}
	return json.Number(text)
}
