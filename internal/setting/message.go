package setting

import (
	"errors"
	"fmt"
	"strings"
)

// A Name is the name of a setting, in snake case. In a message it prints as the command's flag.
type Name string

// Flag returns the name of the flag, with no dashes before it.
func (n Name) Flag() string { return strings.ReplaceAll(string(n), "_", "-") }

func (n Name) String() string {
	if n == "output" {
		return "-o"
	}
	return "--" + n.Flag()
}

// On is the name of a switch, in a message that tells the user to turn it on.
type On Name

func (n On) String() string { return Name(n).String() }

// ErrUsage matches the error of settings that are wrong whatever the files hold.
var ErrUsage = errors.New("wrong settings")

// message is an error that can name its settings in the spelling of each front end.
type message struct {
	error
	format string
	args   []any
	usage  bool
}

func (m *message) Unwrap() error        { return m.error }
func (m *message) Is(target error) bool { return m.usage && target == ErrUsage }

// Errorf is fmt.Errorf for a message that has a Name or an On among its arguments.
func Errorf(format string, args ...any) error {
	return &message{fmt.Errorf(format, args...), format, args, false}
}

// Usagef is Errorf for an error that matches ErrUsage.
func Usagef(format string, args ...any) error {
	return &message{fmt.Errorf(format, args...), format, args, true}
}

// Keywordsf is fmt.Sprintf with the settings spelled as Python's keywords.
func Keywordsf(format string, args ...any) string {
	spelled := make([]any, len(args))
	for i, arg := range args {
		switch arg := arg.(type) {
		case Name:
			spelled[i] = string(arg)
		case On:
			spelled[i] = string(arg) + "=True"
		case error:
			spelled[i] = errors.New(Keywords(arg))
		default:
			spelled[i] = arg
		}
	}
	return fmt.Errorf(format, spelled...).Error() // Sprintf does not know %w
}

// Keywords returns the text of err with the settings spelled as Python's keywords. All else in it, such as the name
// of a user's file, stays as it is.
func Keywords(err error) string {
	m, ok := errors.AsType[*message](err)
	if !ok {
		return err.Error()
	}
	return strings.Replace(err.Error(), m.Error(), Keywordsf(m.format, m.args...), 1)
}
