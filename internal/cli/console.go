package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"github.com/spf13/cobra"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"

	"github.com/photonflow/photonflow/frame"
)

// console is where a command speaks. Standard output has the summary alone, and everything else goes to standard error.
type console struct {
	out, err io.Writer
	json     bool
	host     *Host // nil on the command line

	bar  *mpb.Bar
	tell func(done int) // the host's bar
	base int            // positions that its source had passed before the bar began
}

// newCommand returns a command that has --json and runs with a console.
func newCommand(use, short string, args []string, run func(*cobra.Command, *console, []string) error) *cobra.Command {
	c := new(console)
	cmd := &cobra.Command{Use: use, Short: short, Args: positional(args...), RunE: func(cmd *cobra.Command, args []string) error {
		c.out, c.err = cmd.OutOrStdout(), cmd.ErrOrStderr()
		c.host, _ = cmd.Context().Value(hostKey{}).(*Host)
		return run(cmd, c, args)
	}}
	cmd.Flags().SortFlags = false
	cmd.PersistentFlags().BoolVar(&c.json, "json", false, "print the summary as JSON")
	return cmd
}

// printable keeps text from a file from steering the terminal or faking a line.
func printable(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, text)
}

func (c *console) note(format string, args ...any) {
	if c.host != nil && c.host.Note != nil {
		c.host.Note(fmt.Sprintf(format, args...))
	}
	fmt.Fprintf(c.err, "note: %s\n", printable(fmt.Sprintf(format, args...)))
}

// joinWarnings drops repeats, and is never nil, so that JSON always has a list.
func joinWarnings(lists ...[]frame.Warning) []frame.Warning {
	all := []frame.Warning{}
	for _, w := range slices.Concat(lists...) {
		if !slices.Contains(all, w) {
			all = append(all, w)
		}
	}
	return all
}

// lines are a summary for people: a label and a text each.
type lines [][2]string

func (l *lines) add(label, format string, args ...any) { l.addIf(true, label, format, args...) }

func (l *lines) addIf(when bool, label, format string, args ...any) {
	if when {
		*l = append(*l, [2]string{label, fmt.Sprintf(format, args...)})
	}
}

func (l *lines) addOutputs(paths []string) {
	for _, path := range paths {
		l.add("wrote", "%s", path)
	}
}

func (c *console) warn(warnings []frame.Warning) {
	for _, w := range warnings {
		fmt.Fprintf(c.err, "warning: %s [%s]\n", printable(w.Message), printable(w.Code))
	}
}

// report prints the warnings, and then the summary in the form that was asked for.
func (c *console) report(summary any, text lines, warnings []frame.Warning) error {
	c.warn(warnings)
	if c.json {
		enc := json.NewEncoder(c.out)
		enc.SetIndent("", "  ")
		enc.SetEscapeHTML(false)
		return enc.Encode(summary)
	}
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	for _, line := range text {
		fmt.Fprintf(table, "%s\t%s\n", printable(line[0]), printable(line[1]))
	}
	return table.Flush()
}

func skipped(s frame.SourceStats) int { return s.Incomplete + s.ForcedGain }

func perSecond(n int, d time.Duration) float64 {
	return float64(n) / max(d, time.Microsecond).Seconds()
}

// startBar shows the progress through total frames of a source whose account is now at, if standard error is a
// terminal and the total is known. mpb makes sure of the first: it draws nothing on another character device.
func (c *console) startBar(name string, total int, at frame.SourceStats) (stop func()) {
	c.base = at.Delivered + skipped(at)
	if c.host != nil && c.host.Progress != nil {
		c.tell = func(done int) { c.host.Progress(name, done, total) }
		c.tell(0)
		return func() { c.tell = nil }
	}
	f, ok := c.err.(*os.File)
	if !ok || total <= 0 || os.Getenv("TERM") == "dumb" {
		return func() {}
	}
	if info, err := f.Stat(); err != nil || info.Mode()&os.ModeCharDevice == 0 {
		return func() {}
	}
	bars := mpb.New(mpb.WithOutput(f), mpb.WithWidth(40))
	c.bar = bars.AddBar(int64(total), mpb.BarRemoveOnComplete(),
		mpb.PrependDecorators(decor.Name(name+" "), decor.CountersNoUnit("%d/%d")),
		mpb.AppendDecorators(decor.AverageSpeed(0, "%.0f frames/s, "), decor.AverageETA(decor.ET_STYLE_GO), decor.Name(" left")))
	return func() {
		c.bar.Abort(true)
		bars.Wait()
		c.bar = nil
	}
}

func (c *console) advance(s frame.SourceStats) {
	switch done := s.Delivered + skipped(s) - c.base; {
	case c.bar != nil:
		c.bar.SetCurrent(int64(done))
	case c.tell != nil:
		c.tell(done)
	}
}
