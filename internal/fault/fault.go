// Package fault turns panics into errors.
//
// A panic that reaches the top of any goroutine ends the process, and in the Python library that is the user's
// interpreter. So each goroutine runs its work in Catch, and hands the error to whoever waits for that work.
package fault

import (
	"fmt"
	"os"
	"runtime/debug"
	"slices"
	"sync/atomic"
)

// A Panic is the error that Catch makes of a panic. It does not wrap its value, so that a panic with io.EOF or
// context.Canceled is never taken for an orderly end.
type Panic struct {
	Value any
	Stack []byte // of the goroutine that panicked, and then of each that passed the panic on
}

func (p *Panic) Error() string { return fmt.Sprintf("internal error: %v\n%s", p.Value, p.Stack) }

// Catch returns do's error, or a *Panic if do panics. Another goroutine may pass that on with panic(err): the next
// Catch then keeps the first value and stack.
func Catch(do func() error) (err error) {
	defer func() {
		switch value := recover().(type) {
		case nil:
		case *Panic:
			err = &Panic{value.Value, slices.Concat(value.Stack, []byte("\npassed on by "), debug.Stack())}
		default:
			err = &Panic{value, debug.Stack()}
		}
	}()
	return do()
}

// Try is Catch for work that has no error of its own.
func Try(do func()) error {
	return Catch(func() error {
		do()
		return nil
	})
}

// Log is Try for work that nobody waits for, such as freeing memory. It prints a panic on standard error.
func Log(do func()) {
	if err := Try(do); err != nil {
		fmt.Fprintf(os.Stderr, "photonflow: %v\n", err)
	}
}

// First keeps the first error of background work, for a later call to return. Its zero value has none, and its
// methods may be called from several goroutines.
type First struct{ err atomic.Pointer[error] }

// Keep does nothing if err is nil, or if an error is kept already.
func (f *First) Keep(err error) {
	if err != nil {
		f.err.CompareAndSwap(nil, new(err))
	}
}

// Err returns the error that is kept, or nil.
func (f *First) Err() error {
	if err := f.err.Load(); err != nil {
		return *err
	}
	return nil
}
