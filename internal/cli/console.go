package cli

import (
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/spf13/cobra"

	"github.com/photonflow/photonflow/frame"
	"github.com/photonflow/photonflow/internal/report"
)

// console is where a command speaks. Standard output has the summary alone, and everything else goes to standard error.
type console struct {
	out, err io.Writer
	json     bool
	bar      bar
}

// newCommand returns a command that has --json and runs with a console.
func newCommand(use, short string, args []string, run func(*cobra.Command, *console, []string) error) *cobra.Command {
	c := new(console)
	cmd := &cobra.Command{Use: use, Short: short}
	cmd.Args = func(cmd *cobra.Command, given []string) error {
		own, _ := splitLists(cmd, given, len(args))
		return positional(args...)(cmd, own)
	}
	cmd.RunE = func(cmd *cobra.Command, given []string) error {
		own, lists := splitLists(cmd, given, len(args))
		if err := setLists(lists); err != nil {
			return err
		}
		c.attach(cmd)
		defer c.bar.show("", 0, 0)
		return run(cmd, c, own)
	}
	cmd.Flags().SortFlags = false
	cmd.PersistentFlags().BoolVar(&c.json, "json", false, "print the summary as JSON")
	return cmd
}

// attach has the console write where the command does.
func (c *console) attach(cmd *cobra.Command) *console {
	c.out, c.err = cmd.OutOrStdout(), cmd.ErrOrStderr()
	c.bar.out = c.err
	return c
}

func (c *console) observer() report.Observer {
	return report.Observer{OnNote: c.note, OnProgress: c.bar.show}
}

func (c *console) note(format string, args ...any) {
	c.bar.printAbove("note: " + report.Printable(fmt.Sprintf(format, args...)))
}

func (c *console) warn(warnings []frame.Warning) {
	for _, w := range warnings {
		fmt.Fprintf(c.err, "warning: %s [%s]\n", report.Printable(w.Message), report.Printable(w.Code))
	}
}

// report prints the warnings, and then the summary in the form that was asked for.
func (c *console) report(summary any, text report.Lines, warnings []frame.Warning) error {
	c.warn(warnings)
	if c.json {
		return report.WriteJSON(c.out, summary)
	}
	table := tabwriter.NewWriter(c.out, 0, 0, 2, ' ', 0)
	for _, line := range text {
		fmt.Fprintf(table, "%s\t%s\n", report.Printable(line[0]), report.Printable(line[1]))
	}
	return table.Flush()
}
