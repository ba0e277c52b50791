package report

import (
	"context"
	"errors"
	"fmt"
)

// Stopped is the end of a job's context, with word of what the job has left behind.
type Stopped struct{ Left string }

func (e Stopped) Error() string { return e.Left }
func (Stopped) Unwrap() error   { return context.Canceled }

// CutShort adds word of what a job has left behind to the cause that ended it.
func CutShort(cause error, format string, args ...any) error {
	left := fmt.Sprintf(format, args...)
	if errors.Is(cause, context.Canceled) {
		return Stopped{left}
	}
	return fmt.Errorf("%w; %s", cause, left)
}
